"""A polynomial product on the CPU or a GPU: term by term, or by transforms over some primes."""

import itertools
from typing import NamedTuple

import numpy as np

from modulon.device import arrays, cpu, headers
from modulon.device.array_types import Array
from modulon.device.base import Device
from modulon.field import prime_fields
from modulon.field.prime_fields import Field
from modulon.ntt import crt
from modulon.ntt.backends.protocol import Kernels
from modulon.ntt.backends.stockham import copy_rows, resized, transform
from modulon.ntt.plan import Transform

# Without wide SIMD lanes, a product by transforms over one prime costs as much as this many
# term-by-term products for each coefficient, and this many to start.
_PRODUCTS_PER_TERM = 24
_PRODUCTS_PER_CALL = 50_000
# With them, these are the nanoseconds on an Ice Lake: of one term's product, by the bits of the
# modulus; of the transforms, for each 32-bit word and layer; and of the launches for one prime.
_PRODUCT_NS = {30: 0.06, 31: 0.075, 32: 0.14, 64: 0.35}
_LAYER_NS, _LAUNCHES_NS, _PLANNED_LAUNCHES_NS = 0.65, 70_000, 20_000
# Copying and reducing a coefficient costs as much as this many more terms would.
_OVERHEAD_TERMS = 32
_MAX_VECTOR_TERMS = headers.constants("ntt/kernels/schoolbook.hpp")["MAX_VECTOR_TERMS"]


class _Terms(NamedTuple):
    """A run of the terms of a factor."""

    array: Array
    rows: range


def multiply(kernels: Kernels, f: Array, g: Array, target: Array, modulus: int) -> None:
    """Carry out `Backend.multiply` by the cheapest method."""
    batch, length, width = target.shape
    size, field = _power_of_two(length), own_field(modulus, length)
    if is_short(kernels.device, modulus, f.shape[1], g.shape[1], batch * width):
        _schoolbook(kernels, f, g, target, modulus)
    elif field is not None:
        product = arrays.empty(kernels.device, (batch, size, width), field.dtype)
        factors = _Terms(f, range(f.shape[1])), _Terms(g, range(g.shape[1]))
        _cyclic_product(kernels, field, *factors, product, reduce=False)
        copy_rows(kernels, product, target)
    else:
        _multiply_by_crt(kernels, f, g, target, modulus)


def is_short(
    device: Device, modulus: int, f_rows: int, g_rows: int, n_columns: int, planned: bool = False
) -> bool:
    """Say whether these products cost less term by term than by transforms.

    The transforms of a small call are `planned` once, which makes their launches cheaper.
    """
    shorter, longer = min(f_rows, g_rows, crt.MAX_SIZE // 2), max(f_rows, g_rows)
    length = f_rows + g_rows - 1
    field = own_field(modulus, length)
    n_primes = len(crt.primes_for(modulus, shorter)) if field is None else 1
    n_words = n_primes if field is None else field.dtype.itemsize // 4
    wide = device.kind == "cpu" and cpu.isa_of("ntt_products.schoolbook") in ("avx2", "avx512")
    if not wide or shorter > _MAX_VECTOR_TERMS:
        transforms_cost = n_words * (_PRODUCTS_PER_TERM * length * n_columns + _PRODUCTS_PER_CALL)
        return shorter * longer * n_columns <= transforms_cost
    product_ns = next(ns for bits, ns in _PRODUCT_NS.items() if modulus <= 1 << bits)
    size = _power_of_two(length)
    layers_ns = _LAYER_NS * n_words * size * (size.bit_length() - 1) * n_columns
    terms_ns = product_ns * min(shorter + _OVERHEAD_TERMS, 2 * shorter) * longer * n_columns
    return terms_ns <= layers_ns + n_primes * (_PLANNED_LAUNCHES_NS if planned else _LAUNCHES_NS)


def own_field(modulus: int, length: int) -> Field | None:
    """Return the field of the modulus, if it has the roots for a product of this length."""
    field = prime_fields.find(modulus)
    return field if field is not None and length <= 1 << field.two_adicity else None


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
