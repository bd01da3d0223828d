"""The forward and inverse transforms, and low-degree extension."""

from functools import lru_cache, partial
from typing import Literal

import numpy as np

from modulon.arguments import whole_number
from modulon.device import arrays, small_calls
from modulon.device.array_types import Array, ArrayLike, OutArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import DeviceName
from modulon.device.streaming import map_rows
from modulon.field import elements
from modulon.field.prime_fields import GOLDILOCKS, Field
from modulon.ntt import domains, operands
from modulon.ntt.backends import backend_for
from modulon.ntt.backends.cpu import SmallCall, prepare_small_call
from modulon.ntt.plan import Transform, transform_work

_Operation = Literal["forward", "inverse", "extend"]
_INPUT_NAMES = {"forward": "coefficients", "inverse": "values", "extend": "values"}


def forward(
    coefficients: ArrayLike,
    *,
    axis: int = 0,
    modulus: int = GOLDILOCKS,
    convention: str = "winterfell",
    offset: int = 1,
    device: DeviceName = None,
    out: OutArray | None = None,
    check: bool = True,
) -> ResultArray:
    """Evaluate polynomials at ``offset * w**i`` for i = 0, ..., n - 1, in natural order.

    Here w is the field's root of unity of order n.

    Parameters
    ----------
    coefficients : array_like
        Integers below `modulus`. Each polynomial has n of them along `axis`, constant term first,
        and n is a power of two. Any other axes are a batch.
    axis : int, default 0
        The axis to transform.
    modulus : int, default Goldilocks
        Goldilocks, or an odd prime below 2**31.
    convention : {"winterfell", "plonky3"}
        Whose roots of unity to use in Goldilocks.
    offset : int, default 1
        A nonzero element, which chooses the coset.
    device : str, optional
        Where to run. By default, that is where the input is.
    out : array, optional
        Where to put the result. It may be the input.
    check : bool, default True
        False trusts that every entry is at least 0 and below the modulus, which leaves a GPU call
        asynchronous.

    Returns
    -------
    array
        The values, of the input's shape and library and on its device. Their type is uint64, or
        uint32 if both the input's type and the modulus have at most 32 bits.

    Raises
    ------
    ValueError
        If an entry is out of range, or the field has no root of unity of order n.
    TypeError
        If the entries are not integers.

    Examples
    --------
    >>> forward([1, 2, 3, 4], modulus=17).tolist()
    [10, 6, 15, 7]
    """
    field = domains.read_field(modulus, convention)
    return _apply("forward", coefficients, field, axis, offset, 1, device, out, check)


def inverse(
    values: ArrayLike,
    *,
    axis: int = 0,
    modulus: int = GOLDILOCKS,
    convention: str = "winterfell",
    offset: int = 1,
    device: DeviceName = None,
    out: OutArray | None = None,
    check: bool = True,
) -> ResultArray:
    """Interpolate: find the coefficients that `forward`, with the same keywords, takes to `values`.

    Parameters
    ----------
    values : array_like
        Each polynomial's values at ``offset * w**i``, along `axis`.
    axis, modulus, convention, offset, device, out, check
        As for `forward`.

    Returns
    -------
    array
        The coefficients, constant term first, with the shape and type that `forward` gives.

    Raises
    ------
    ValueError, TypeError
        As for `forward`.

    Examples
    --------
    >>> inverse([10, 6, 15, 7], modulus=17).tolist()
    [1, 2, 3, 4]
    """
    field = domains.read_field(modulus, convention)
    return _apply("inverse", values, field, axis, offset, 1, device, out, check)


def extend(
    values: ArrayLike,
    blowup: int = 8,
    *,
    axis: int = 0,
    modulus: int = GOLDILOCKS,
    convention: str = "winterfell",
    offset: int | None = None,
    device: DeviceName = None,
    out: OutArray | None = None,
    check: bool = True,
) -> ResultArray:
    """Make the low-degree extension: polynomials' values on a coset `blowup` times as large.

    Parameters
    ----------
    values : array_like
        Each polynomial's values at the n roots of unity, along `axis`.
    blowup : int, default 8
        A power of two.
    offset : int, optional
        The coset's offset. By default it is the field's least generator, which is 7 in Goldilocks.
    axis, modulus, convention, device, out, check
        As for `forward`.

    Returns
    -------
    array
        The values at ``offset * w**i``, where w has order ``n * blowup``. That is the length
        along `axis`. The type is the one that `forward` gives.

    Raises
    ------
    ValueError, TypeError
        As for `forward`.

    Examples
    --------
    >>> extend([3, 16], blowup=2, modulus=17, offset=1).tolist()
    [3, 10, 16, 9]
    """
    field = domains.read_field(modulus, convention)
    offset = field.generator if offset is None else offset
    return _apply("extend", values, field, axis, offset, blowup, device, out, check)


def _apply(
    operation: _Operation,
    data: ArrayLike,
    field: Field,
    axis: int,
    offset: int,
    blowup: int,
    device: DeviceName,
    out: OutArray | None,
    check: bool,
) -> ResultArray:
    name, offset = _INPUT_NAMES[operation], domains.read_offset(field, offset)
    axis, blowup = whole_number(axis, "axis"), whole_number(blowup, "blowup")
    if (
        out is None
        and type(data) is np.ndarray
        and small_calls.size_of(data, device)
        and data.dtype is field.dtype
        and (run := _small_call(operation, field, data.shape, axis, offset, blowup))
    ):
        if check:
            elements.require_below(data, field.p, name)
        return run(data)

    with Call(data, device) as call:
        key = operation, field, axis, offset, blowup, not check
        if (result := call.replay(key, data, out)) is not None:
            return call.result(result) if out is None else out

        array = elements.integers(call, data, name, field.p)
        axis, shape = _result_shape(field, array.shape, axis, blowup, name)
        result = call.output(out, shape, operands.result_type(field.p, array.dtype.itemsize))
        source, target = operands.as_words(array, axis, name), operands.as_words(result, axis, name)
        work = transform_work(result.size, shape[axis])
        # A column is held as the input, the coefficients, the result and scratch.
        column_bytes = 4 * shape[axis] * result.dtype.itemsize
        call.weigh((operation, field), work, array.nbytes + result.nbytes, column_bytes)
        backend = backend_for(call.device)

        # A GPU checks what it reads. Data from the host is checked there first if a refusal would
        # come too late to save `out`, or if waiting for each matrix would stall the transfers.
        checks_on_gpu = call.on_gpu and (
            call.home is call.device or (out is None and len(source) == 1)
        )
        # Read as unsigned, a negative 64-bit integer may be below Goldilocks.
        if check and not (checks_on_gpu and (array.dtype.kind == "u" or field.p != GOLDILOCKS)):
            elements.require_below(array, field.p, name)
            check = False

        last = Transform(field, offset, operation == "inverse")

        def require_range(given: Array) -> None:
            if not elements.all_below(given, field.p):
                elements.refuse_first_outside(array, field.p, name)

        def compute(given: Array, wanted: Array, first: int) -> None:
            check_range = partial(require_range, given) if check else None
            if operation == "extend":
                coefficients = arrays.empty(call.device, given.shape, field.dtype)
                backend.transform(Transform(field, inverse=True), given, coefficients, check_range)
                backend.transform(last, coefficients, wanted)
            else:
                backend.transform(last, given, wanted, check_range)

        if target.size:
            # `map_rows` can pass the matrices through a GPU one at a time.
            by_rows, width = partial(map_rows, call.device, compute), target.shape[2]
            operands.in_pieces(call.device, by_rows, [source], target, width, column_bytes)
        return call.result(result) if out is None else out


@lru_cache(maxsize=256)
def _small_call(
    operation: _Operation, field: Field, shape: tuple[int, ...], axis: int, offset: int, blowup: int
) -> SmallCall | None:
    """Check a small call's shape once, and prepare its launches if the CPU's back end can."""
    axis, result_shape = _result_shape(field, shape, axis, blowup, _INPUT_NAMES[operation])
    steps = [(Transform(field, inverse=True), shape[axis])] if operation == "extend" else []
    steps.append((Transform(field, offset, operation == "inverse"), result_shape[axis]))
    return prepare_small_call(operands.three_axes(shape, axis), steps, result_shape)


@lru_cache(maxsize=256)
def _result_shape(
    field: Field, shape: tuple[int, ...], axis: int, blowup: int, name: str
) -> tuple[int, tuple[int, ...]]:
    """Return `axis` counted from the front and the result's shape, if the field has the roots."""
    axis = operands.read_axis(shape, axis, name)
    size = shape[axis]
    domains.require_size(field, size, f"the length of {name} along axis {axis}")
    return axis, operands.with_length(shape, axis, size * domains.read_blowup(field, size, blowup))
