"""The forward and inverse transforms, and low-degree extension."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from modulon.device import arrays, registry
from modulon.device.array_types import DeviceArray
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.device.streaming import is_ready, map_rows
from modulon.field import elements, prime_fields
from modulon.field.prime_fields import GOLDILOCKS, Field
from modulon.ntt import engine, operands

_SHORT_ELEMENTS = 1 << 14


def forward(
    coefficients: Any,
    *,
    axis: int = 0,
    modulus: int = GOLDILOCKS,
    convention: str = "winterfell",
    offset: int = 1,
    device: str | Device | None = None,
    out: Any = None,
    check: bool = True,
) -> Any:
    """Evaluate polynomials at ``offset * w**i`` for i = 0, ..., n - 1, in natural order.

    The n coefficients of each lie along `axis`, constant term first; n is a power of two, and w is
    the root of unity of order n. `modulus` is Goldilocks or an odd prime below 2**31. `convention`,
    ``"winterfell"`` or ``"plonky3"``, chooses w in Goldilocks.

    The result has the input's shape, place and kind. It is uint64, or uint32 if both the input's
    type and the modulus have at most 32 bits. `out` may be the input. ``check=False`` trusts that
    every entry is at least 0 and below the modulus, and leaves a GPU call asynchronous.

    >>> forward([1, 2, 3, 4], modulus=17).tolist()
    [10, 6, 15, 7]
    """
    field = prime_fields.get(modulus, convention)
    return _apply("forward", coefficients, field, axis, offset, 1, device, out, check)


def inverse(
    values: Any,
    *,
    axis: int = 0,
    modulus: int = GOLDILOCKS,
    convention: str = "winterfell",
    offset: int = 1,
    device: str | Device | None = None,
    out: Any = None,
    check: bool = True,
) -> Any:
    """The coefficients that `forward`, with the same keywords, takes to `values`.

    >>> inverse([10, 6, 15, 7], modulus=17).tolist()
    [1, 2, 3, 4]
    """
    field = prime_fields.get(modulus, convention)
    return _apply("inverse", values, field, axis, offset, 1, device, out, check)


def extend(
    values: Any,
    blowup: int = 8,
    *,
    axis: int = 0,
    modulus: int = GOLDILOCKS,
    convention: str = "winterfell",
    offset: int | None = None,
    device: str | Device | None = None,
    out: Any = None,
    check: bool = True,
) -> Any:
    """From polynomials' values at the n roots of unity, their values at ``offset * w**i``.

    Here w has order ``n * blowup``, which is the result's length along `axis`. `blowup` is a power
    of two. `offset` is by default the field's least generator: 7 in Goldilocks. The other keywords
    are those of `forward`.

    >>> extend([3, 16], blowup=2, modulus=17, offset=1).tolist()
    [3, 10, 16, 9]
    """
    field = prime_fields.get(modulus, convention)
    return _apply("extend", values, field, axis, offset, blowup, device, out, check)


def _apply(
    operation: Literal["forward", "inverse", "extend"],
    data: Any,
    field: Field,
    axis: int,
    offset: int | None,
    blowup: int,
    device: str | Device | None,
    out: Any,
    check: bool,
) -> Any:
    name = "coefficients" if operation == "forward" else "values"
    if operation != "extend":
        offset = prime_fields.integer(offset, "offset")
    shift = field.coset_offset(offset)
    axis, blowup = prime_fields.integer(axis, "axis"), prime_fields.integer(blowup, "blowup")
    if type(data) is np.ndarray and data.dtype is field.dtype and out is None and device is None:
        run = _short(operation, field, data.shape, axis, shift, blowup, name)
        if run and is_ready(data, registry.host()):
            if check:
                elements.require_below(data, field.p, name)
            return run(data)

    with Call(data, device) as call:
        array = elements.integers(call, data, name, field.p)
        axis, shape = _result_shape(field, array.shape, axis, blowup, name)
        result = call.output(out, shape, operands.result_type(field.p, array))
        source, target = operands.as_words(array, axis, name), operands.as_words(result, axis, name)

        refuse = partial(elements.require_below, array, field.p, name) if check else None
        where = call.device
        in_kernel = isinstance(array, DeviceArray) and array.device is where
        # Read as unsigned, a negative 64-bit integer may be below Goldilocks.
        if refuse and not (in_kernel and (array.dtype.kind == "u" or field.p != GOLDILOCKS)):
            refuse()
            refuse = None

        def compute(given: Any, wanted: Any, first: int) -> None:
            if operation == "extend":
                coefficients = arrays.empty(where, given.shape, field.dtype)
                engine.transform(where, field, given, coefficients, inverse=True, refuse=refuse)
                engine.transform(where, field, coefficients, wanted, offset=shift)
            else:
                back = operation == "inverse"
                engine.transform(
                    where, field, given, wanted, inverse=back, offset=shift, refuse=refuse
                )

        if target.size:
            _in_pieces(where, compute, source, target)
        return call.result(result) if out is None else out


@lru_cache(maxsize=256)
def _short(
    operation: str,
    field: Field,
    given: tuple[int, ...],
    axis: int,
    shift: int,
    blowup: int,
    name: str,
) -> Callable[[Any], Any] | None:
    """The operation on a small host array, whose general route would cost more than its kernels."""
    axis, wanted = _result_shape(field, given, axis, blowup, name)
    if not 0 < math.prod(wanted) <= _SHORT_ELEMENTS:
        return None
    source, target, rows = operands.folded(given, axis), operands.folded(wanted, axis), given[axis]
    last = engine.short_transform(field, rows, target, operation == "inverse", shift)
    if operation != "extend":
        return last and (lambda data: last(data).reshape(wanted))
    first = engine.short_transform(field, rows, source, True, 1)
    return first and last and (lambda data: last(first(data)).reshape(wanted))


@lru_cache(maxsize=256)
def _result_shape(
    field: Field, shape: tuple[int, ...], axis: int, blowup: int, name: str
) -> tuple[int, tuple[int, ...]]:
    """`axis` counted from the front, and the shape, if the field has roots for it."""
    axis = operands.axis_of(shape, axis, name)
    size = shape[axis]
    field.require_size(size, f"the length of {name} along axis {axis}")
    return axis, operands.with_length(shape, axis, size * field.require_blowup(size, blowup))


def _in_pieces(device: Device, compute: Any, source: Any, target: Any) -> None:
    """`map_rows`, and a few columns at a time if one matrix of host data overfills a GPU."""
    _, size, width = target.shape
    groups = operands.runs_that_fit(device, target, width, 4 * size * target.dtype.itemsize)
    if len(groups) == 1:
        map_rows(device, compute, source, target)
        return
    if arrays.overlap(source, target) and not arrays.same_memory(source, target):
        source = source.copy()
    for columns in groups:
        part = np.empty_like(target[:, :, columns], order="C")
        map_rows(device, compute, source[:, :, columns], part)
        target[:, :, columns] = part
