"""Callers' arrays as the back ends take them: unsigned words, shaped (batch, rows, width)."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from modulon.arguments import shown, whole_number
from modulon.device import arrays, memory
from modulon.device.array_types import Array, DeviceArray, on_host
from modulon.device.base import Device
from modulon.errors import InputError, InputTypeError


def read_axis(shape: tuple[int, ...], axis: int, name: str) -> int:
    """Return `axis` counted from the front."""
    axis = whole_number(axis, "axis")
    if not shape:
        raise InputError(f"{name} is a single number; it must be an array")
    if not -len(shape) <= axis < len(shape):
        raise InputError(f"axis is {shown(axis)}, but {name} has shape {shape}")
    return axis % len(shape)


def with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


@lru_cache(maxsize=256)
def three_axes(shape: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    """Return the shape with the axes before `axis` joined into one, and those after it too."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def result_type(modulus: int, input_bytes: int) -> type[np.uint32 | np.uint64]:
    """Return uint32 if the inputs' words have at most 32 bits and the modulus allows, or uint64."""
    return np.uint32 if modulus <= 2**32 and input_bytes <= 4 else np.uint64


def as_words(array: Array, axis: int, name: str) -> Array:
    """Return integers that are not negative as uint32 or uint64, with `axis` in the middle."""
    if array.dtype.itemsize in (4, 8) and array.dtype.isnative:
        if array.dtype.kind != "u":
            array = array.view(f"u{array.dtype.itemsize}")
    elif isinstance(array, DeviceArray):
        raise InputTypeError(f"{name} has type {array.dtype}; on a GPU it must have 32 or 64 bits")
    else:
        array = array.astype(f"u{max(array.dtype.itemsize, 4)}")
    return array.reshape(three_axes(array.shape, axis))


def in_pieces(
    device: Device,
    work: Callable[..., None],
    sources: Sequence[Array],
    target: Array,
    n_columns: int,
    column_bytes: int,
) -> None:
    """Call ``work(*sources, target)``, a piece at a time if host data overfills a GPU.

    The work holds up to `n_columns` columns at once, and takes `column_bytes` for each.
    """
    needed = n_columns * column_bytes
    # Asking a driver for its free memory takes longer than a small transform.
    may_cut = needed > memory.PIECE_BYTES and n_columns > 1 and isinstance(target, np.ndarray)
    room = memory.room(device) if may_cut else None
    if room is None or needed <= room:
        work(*sources, target)
        return
    given = [arrays.move(x, None) if isinstance(x, DeviceArray) else x for x in sources]
    for number, source in enumerate(given):
        if arrays.overlap(source, target) and not arrays.same_memory(source, target):
            given[number] = source.copy()
    batch, _, width = target.shape
    for matrices, columns in itertools.product(
        memory.cut(batch, width * column_bytes, room), memory.cut(width, column_bytes, room)
    ):
        piece = matrices, slice(None), columns
        part = np.empty_like(on_host(target)[piece], order="C")
        work(*(source[piece] for source in given), part)
        on_host(target)[piece] = part
