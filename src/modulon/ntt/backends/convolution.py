"""A polynomial product on the CPU or a GPU: term by term, or by transforms over some primes."""

import itertools
from typing import NamedTuple

import numpy as np

from modulon.device import arrays
from modulon.device.array_types import Array
from modulon.field import prime_fields
from modulon.field.prime_fields import Field
from modulon.ntt import crt
from modulon.ntt.backends.protocol import Kernels
from modulon.ntt.backends.stockham import copy_rows, resized, transform
from modulon.ntt.plan import Transform

# On a CPU, a product by transforms over one prime costs as much as this many term-by-term products
# for each coefficient, and this many to start.
_PRODUCTS_PER_TERM = 24
_PRODUCTS_PER_CALL = 50_000


class _Terms(NamedTuple):
    """A run of the terms of a factor."""

    array: Array
    rows: range


def multiply(kernels: Kernels, f: Array, g: Array, target: Array, modulus: int) -> None:
    """Carry out `Backend.multiply` by the cheapest method."""
    batch, length, width = target.shape
    size, field = _power_of_two(length), prime_fields.find(modulus)
    if field is not None and size > 1 << field.two_adicity:
        field = None
    shorter = min(f.shape[1], g.shape[1], crt.MAX_SIZE // 2)
    n_words = len(crt.primes_for(modulus, shorter)) if field is None else field.dtype.itemsize // 4
    transforms_cost = n_words * (_PRODUCTS_PER_TERM * target.size + _PRODUCTS_PER_CALL)

    if shorter * max(f.size, g.size) <= transforms_cost:
        _schoolbook(kernels, f, g, target, modulus)
    elif field is not None:
        product = arrays.empty(kernels.device, (batch, size, width), field.dtype)
        factors = _Terms(f, range(f.shape[1])), _Terms(g, range(g.shape[1]))
        _cyclic_product(kernels, field, *factors, product, reduce=False)
        copy_rows(kernels, product, target)
    else:
        _multiply_by_crt(kernels, f, g, target, modulus)


def _schoolbook(kernels: Kernels, f: Array, g: Array, target: Array, modulus: int) -> None:
    dtype, f_rows, g_rows = target.dtype, f.shape[1], g.shape[1]
    kernels.launch(
        "schoolbook",
        target.size,
        f=f if f.dtype == dtype else resized(kernels, f, f_rows, dtype),
        g=g if g.dtype == dtype else resized(kernels, g, g_rows, dtype),
        target=target,
        word_bytes=dtype.itemsize,
        f_rows=f_rows,
        g_rows=g_rows,
        width=target.shape[2],
        weights=kernels.constant(crt.word_weights(modulus)),
    )


def _multiply_by_crt(kernels: Kernels, f: Array, g: Array, target: Array, modulus: int) -> None:
    """Multiply over several primes, a run of each factor at a time if their roots are too few."""
    arrays.clear(target)
    f, g = (f, g) if f.shape[1] <= g.shape[1] else (g, f)
    f_rows, g_rows = range(f.shape[1]), range(g.shape[1])
    f_step = min(len(f_rows), crt.MAX_SIZE // 2)
    g_step = crt.MAX_SIZE + 1 - f_step
    for i, j in itertools.product(f_rows[::f_step], g_rows[::g_step]):
        factors = _Terms(f, f_rows[i : i + f_step]), _Terms(g, g_rows[j : j + g_step])
        _add_product(kernels, *factors, target, modulus)


def _add_product(kernels: Kernels, f: _Terms, g: _Terms, target: Array, modulus: int) -> None:
    """Add the product of two runs of terms to its place in `target`, by way of several primes."""
    batch, target_rows, width = target.shape
    length = len(f.rows) + len(g.rows) - 1
    size = _power_of_two(length)
    primes = crt.primes_for(modulus, min(len(f.rows), len(g.rows)))
    residues = arrays.empty(kernels.device, (len(primes), batch, size, width), np.uint32)
    for k, prime in enumerate(primes):
        _cyclic_product(kernels, prime_fields.get(prime), f, g, residues[k], reduce=modulus > prime)
    kernels.launch(
        "combine",
        batch * length * width,
        record=False,
        residues=residues,
        prime_pitch=batch * size * width,
        source_pitch=size * width,
        target=target.reshape(-1)[(f.rows.start + g.rows.start) * width :],
        target_bytes=target.dtype.itemsize,
        target_pitch=target_rows * width,
        length=length * width,
        crt=kernels.constant(crt.constants(modulus, len(primes))),
    )


def _cyclic_product(
    kernels: Kernels, field: Field, f: _Terms, g: _Terms, target: Array, *, reduce: bool
) -> None:
    """Multiply two runs of terms over `field`, modulo x**n - 1 for the target's n rows."""
    forward, dtype = Transform(field), field.dtype

    def evaluate(array: Array, rows: range) -> Array:
        shape = len(array), _power_of_two(len(rows)), array.shape[2]
        if reduce or len(rows) < array.shape[1] or array.shape != shape:
            padded = arrays.empty(kernels.device, shape, dtype)
            copy_rows(kernels, array, padded, rows, field.p if reduce else 0)
            array = padded
        values = arrays.empty(kernels.device, target.shape, dtype)
        transform(kernels, forward, array, values)
        return values

    values = evaluate(*f)
    is_square = f.array is g.array and f.rows == g.rows
    kernels.pointwise(field, values, values if is_square else evaluate(*g))
    transform(kernels, Transform(field, inverse=True), values, target)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
