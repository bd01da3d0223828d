"""Products of polynomials modulo any word."""

from functools import lru_cache, partial

import numpy as np

from modulon.arguments import shown, whole_number
from modulon.device import arrays, small_calls
from modulon.device.array_types import Array, ArrayLike, OutArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import Device, DeviceName
from modulon.device.streaming import is_ready
from modulon.errors import InputError
from modulon.field import elements
from modulon.field.prime_fields import GOLDILOCKS
from modulon.ntt import operands
from modulon.ntt.backends import backend_for
from modulon.ntt.backends.cpu import SmallProduct, prepare_small_product
from modulon.ntt.operands import in_pieces
from modulon.ntt.plan import transform_work

# A product's transforms are up to twice its length, and five primes' worth are held at once.
_WORKING_BYTES_PER_TERM = 80


def multiply(
    f: ArrayLike,
    g: ArrayLike,
    modulus: int = GOLDILOCKS,
    *,
    axis: int = 0,
    device: DeviceName = None,
    out: OutArray | None = None,
    check: bool = True,
) -> ResultArray:
    """Multiply polynomials whose coefficients are integers modulo `modulus`.

    Parameters
    ----------
    f, g : array_like
        Coefficients below `modulus`, along `axis`, constant term first. The two lengths are free.
        Any other axes are a batch, and must match.
    modulus : int, default Goldilocks
        Any integer from 2 to 2**64 - 1.
    axis, device, out, check
        As for `forward`.

    Returns
    -------
    array
        The ``len(f) + len(g) - 1`` coefficients, leading zeros included, or none if a factor has
        none. It is of the library of `f` and on its device. Its type is uint64, or uint32 if both
        inputs' types and the modulus have at most 32 bits.

    Raises
    ------
    ValueError
        If the shapes do not match, or a coefficient or the modulus is out of range.
    TypeError
        If the coefficients are not integers.

    Examples
    --------
    >>> multiply([1, 2, 3], [4, 5], modulus=10).tolist()
    [4, 3, 2, 5]
    """
    modulus = whole_number(modulus, "modulus")
    if not 2 <= modulus < 2**64:
        raise InputError(f"modulus is {shown(modulus)}; it must be from 2 to 2**64 - 1")
    if (
        out is None
        and type(f) is np.ndarray
        and type(g) is np.ndarray
        and type(axis) is int
        and small_calls.size_of(f, device)
        and small_calls.size_of(g, device)
        and (run := _small_call(f.shape, g.shape, f.dtype, g.dtype, axis, modulus))
        and (product := run(f, g)) is not None
    ):
        return product

    with Call(f, device) as call:
        first = elements.integers(call, f, "f", modulus)
        second = first if g is f else elements.integers(call, g, "g", modulus)
        axis = operands.read_axis(first.shape, axis, "f")
        if first.ndim != second.ndim or second.shape != operands.with_length(
            first.shape, axis, second.shape[axis]
        ):
            raise InputError(
                f"f has shape {first.shape} and g has shape {second.shape}; "
                f"they may differ only along axis {axis}"
            )
        lengths = first.shape[axis], second.shape[axis]
        shape = operands.with_length(first.shape, axis, sum(lengths) - 1 if all(lengths) else 0)
        dtype = operands.result_type(modulus, max(first.dtype.itemsize, second.dtype.itemsize))
        result = call.output(out, shape, dtype)
        # There are three transforms of up to twice the length, and perhaps several primes.
        operations = 6 * transform_work(result.size, min(lengths))
        column_bytes = _WORKING_BYTES_PER_TERM * shape[axis]
        call.weigh(("multiply", modulus), operations, 2 * result.nbytes, column_bytes)
        if check:
            elements.require_below(first, modulus, "f")
            elements.require_below(second, modulus, "g")
        left = operands.as_words(first, axis, "f")
        right = left if g is f else operands.as_words(second, axis, "g")
        if result.size:
            target = operands.as_words(result, axis, "out")
            work, (batch, _, width) = partial(_on_device, call.device, modulus), target.shape
            in_pieces(call.device, work, (left, right), target, batch * width, column_bytes)
        return call.result(result, out)


@lru_cache(maxsize=1024)
def _small_call(
    f_shape: tuple[int, ...],
    g_shape: tuple[int, ...],
    dtype: np.dtype[np.integer],
    g_dtype: np.dtype[np.integer],
    axis: int,
    modulus: int,
) -> SmallProduct | None:
    """Prepare a small call's launch, if its shapes match and its words need no conversion."""
    if dtype != g_dtype or dtype.kind not in "iu" or not dtype.isnative:
        return None
    if dtype.itemsize != np.dtype(operands.result_type(modulus, dtype.itemsize)).itemsize:
        return None
    if len(f_shape) != len(g_shape) or not -len(f_shape) <= axis < len(f_shape):
        return None
    axis %= len(f_shape)
    if g_shape != operands.with_length(f_shape, axis, g_shape[axis]):
        return None
    result_shape = operands.with_length(f_shape, axis, f_shape[axis] + g_shape[axis] - 1)
    shape = operands.three_axes(f_shape, axis)
    return prepare_small_product(shape, g_shape[axis], dtype, modulus, result_shape)


def _on_device(device: Device, modulus: int, f: Array, g: Array, target: Array) -> None:
    """Bring the factors to the device, multiply them there, and bring the product back."""
    left = arrays.move(f, device)
    right = left if g is f else arrays.move(g, device)
    overlaps = arrays.overlap(left, target) or arrays.overlap(right, target)
    direct = is_ready(target, device) and not overlaps
    product = target if direct else arrays.empty(device, target.shape, target.dtype)
    backend_for(device).multiply(left, right, product, modulus)
    if not direct:
        arrays.assign(target, product)
