"""Products of polynomials modulo any word."""

import itertools
from typing import Any

import numpy as np

from modulon.device import arrays
from modulon.device.arrays import Call
from modulon.device.base import Device, record_reference
from modulon.device.gpu import Gpu
from modulon.errors import InputError
from modulon.field import elements, prime_fields
from modulon.field.prime_fields import GOLDILOCKS, Field
from modulon.ntt import crt, engine, operands, reference
from modulon.ntt.backends.protocol import Lines

# A product's transforms are up to twice its length, and five primes' worth are held at once.
_WORKING_BYTES_PER_TERM = 80
# On a CPU, a product by transforms over one prime costs as much as this many term-by-term products
# for each coefficient, and this many to start.
_PRODUCTS_PER_TERM = 24
_PRODUCTS_PER_CALL = 50_000


def multiply(
    f: Any,
    g: Any,
    modulus: int = GOLDILOCKS,
    *,
    axis: int = 0,
    device: str | Device | None = None,
    out: Any = None,
    check: bool = True,
) -> Any:
    """The product of polynomials whose coefficients lie along `axis`, constant term first.

    `modulus` is any integer from 2 to 2**64 - 1, and every coefficient is below it. The lengths
    are free; any other axes are a batch, and must match. The product has ``len(f) + len(g) - 1``
    coefficients, leading zeros included, or none if a factor has none.

    The result has the place and kind of `f`. It is uint64, or uint32 if both inputs' types and the
    modulus have at most 32 bits. ``check=False`` trusts the coefficients' range.

    >>> multiply([1, 2, 3], [4, 5], modulus=10).tolist()
    [4, 3, 2, 5]
    """
    modulus = prime_fields.integer(modulus, "modulus")
    if not 2 <= modulus < 2**64:
        raise InputError(f"modulus is {modulus}; it must be from 2 to 2**64 - 1")
    with Call(f, device) as call:
        first = elements.integers(call, f, "f", modulus)
        second = first if g is f else elements.integers(call, g, "g", modulus)
        axis = operands.axis_of(first.shape, axis, "f")
        if first.ndim != second.ndim or second.shape != operands.with_length(
            first.shape, axis, second.shape[axis]
        ):
            raise InputError(
                f"f has shape {first.shape} and g has shape {second.shape}; "
                f"they may differ only along axis {axis}"
            )
        lengths = first.shape[axis], second.shape[axis]
        shape = operands.with_length(first.shape, axis, sum(lengths) - 1 if all(lengths) else 0)
        result = call.output(out, shape, operands.result_type(modulus, first, second))
        if check:
            elements.require_below(first, modulus, "f")
            elements.require_below(second, modulus, "g")
        left = operands.as_words(first, axis, "f")
        right = left if g is f else operands.as_words(second, axis, "g")
        if result.size:
            _in_pieces(call.device, left, right, operands.as_words(result, axis, "out"), modulus)
        return call.result(result, out)


def _in_pieces(device: Device, f: Any, g: Any, target: Any, modulus: int) -> None:
    """Bring the operands to the device: host data in as many pieces as its memory demands."""
    batch, length, width = target.shape
    column_bytes = _WORKING_BYTES_PER_TERM * length
    batches = operands.runs_that_fit(device, target, batch, width * column_bytes)
    groups = operands.runs_that_fit(device, target, width, column_bytes)
    if len(batches) == len(groups) == 1:
        _fill(device, f, g, target, modulus)
        return
    f, g = (arrays.move(factor, None) for factor in (f, g))
    f, g = (factor.copy() if arrays.overlap(factor, target) else factor for factor in (f, g))
    for rows, columns in itertools.product(batches, groups):
        piece = rows, slice(None), columns
        part = np.empty_like(target[piece], order="C")
        _fill(device, f[piece], g[piece], part, modulus)
        target[piece] = part


def _fill(device: Device, f: Any, g: Any, target: Any, modulus: int) -> None:
    left = arrays.move(f, device)
    right = left if g is f else arrays.move(g, device)
    at_hand = arrays.home_of(target) is (device if isinstance(device, Gpu) else None)
    if at_hand and not (arrays.overlap(left, target) or arrays.overlap(right, target)):
        _multiply(device, left, right, target, modulus)
    else:
        product = arrays.empty(device, target.shape, target.dtype)
        _multiply(device, left, right, product, modulus)
        arrays.assign(target, product)


def _multiply(device: Device, f: Any, g: Any, target: Any, modulus: int) -> None:
    if device.kind == "python":
        _reference(f, g, target, modulus)
        return
    batch, length, width = target.shape
    size, field = _power_of_two(length), prime_fields.find(modulus)
    if field is not None and size > 1 << field.two_adicity:
        field = None
    shorter = min(f.shape[1], g.shape[1], crt.MAX_SIZE // 2)
    n_words = len(crt.primes_for(modulus, shorter)) if field is None else field.dtype.itemsize // 4
    transforms_cost = n_words * (_PRODUCTS_PER_TERM * target.size + _PRODUCTS_PER_CALL)

    if shorter * max(f.size, g.size) <= transforms_cost:
        f, g = (
            x if x.dtype == target.dtype else engine.resized(device, x, x.shape[1], target.dtype)
            for x in (f, g)
        )
        engine.kernels_for(device).schoolbook(f, g, target, crt.word_weights(modulus))
    elif field is not None:
        product = arrays.empty(device, (batch, size, width), field.dtype)
        runs = (f, range(f.shape[1])), (g, range(g.shape[1]))
        _cyclic_product(device, field, *runs, product, reduce=False)
        engine.copy_rows(device, product, target)
    else:
        _through_primes(device, f, g, target, modulus)


def _through_primes(device: Device, f: Any, g: Any, target: Any, modulus: int) -> None:
    """A product too long for the primes' roots is a sum of products of runs of the factors."""
    if isinstance(device, Gpu):
        device.clear(target)
    else:
        target.fill(0)
    f, g = (f, g) if f.shape[1] <= g.shape[1] else (g, f)
    f_rows, g_rows = range(f.shape[1]), range(g.shape[1])
    f_step = min(len(f_rows), crt.MAX_SIZE // 2)
    g_step = crt.MAX_SIZE + 1 - f_step
    for i, j in itertools.product(f_rows[::f_step], g_rows[::g_step]):
        runs = (f, f_rows[i : i + f_step]), (g, g_rows[j : j + g_step])
        _add_product(device, *runs, target, modulus)


def _add_product(
    device: Device, f: tuple[Any, range], g: tuple[Any, range], target: Any, modulus: int
) -> None:
    """Add the product of two runs of rows to its place in `target`, by way of several primes."""
    batch, target_rows, width = target.shape
    length = len(f[1]) + len(g[1]) - 1
    size = _power_of_two(length)
    primes = crt.primes_for(modulus, min(len(f[1]), len(g[1])))
    residues = arrays.empty(device, (len(primes), batch, size, width), np.uint32)
    for k, prime in enumerate(primes):
        _cyclic_product(device, prime_fields.get(prime), f, g, residues[k], reduce=modulus > prime)
    place = target.reshape(-1)[(f[1].start + g[1].start) * width :]
    lines = Lines(batch, length * width, size * width, target_rows * width)
    engine.kernels_for(device).combine(residues, place, lines, crt.constants(modulus, len(primes)))


def _cyclic_product(
    device: Device,
    field: Field,
    f: tuple[Any, range],
    g: tuple[Any, range],
    target: Any,
    *,
    reduce: bool,
) -> None:
    """The product of two runs of rows over `field`, modulo x**n - 1 for the target's n rows."""

    def evaluate(array: Any, rows: range) -> Any:
        shape = len(array), _power_of_two(len(rows)), array.shape[2]
        if reduce or len(rows) < array.shape[1] or array.shape != shape:
            padded = arrays.empty(device, shape, field.dtype)
            engine.copy_rows(device, array, padded, rows, field.p if reduce else None)
            array = padded
        values = arrays.empty(device, target.shape, field.dtype)
        engine.transform(device, field, array, values)
        return values

    values = evaluate(*f)
    is_square = f[0] is g[0] and f[1] == g[1]
    engine.kernels_for(device).pointwise(field, values, values if is_square else evaluate(*g))
    engine.transform(device, field, values, target, inverse=True)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _reference(f: Any, g: Any, target: Any, modulus: int) -> None:
    record_reference("ntt.reference")
    for batch, column in np.ndindex(len(target), target.shape[2]):
        factors = f[batch, :, column].tolist(), g[batch, :, column].tolist()
        target[batch, :, column] = np.array(reference.multiply(*factors, modulus), target.dtype)
