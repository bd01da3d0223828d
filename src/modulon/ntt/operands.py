"""Callers' arrays as the back ends take them: unsigned words, shaped (batch, rows, width)."""

import math

import numpy as np

from modulon.arguments import shown, whole_number
from modulon.device import memory
from modulon.device.array_types import Array, DeviceArray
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


def three_axes(shape: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    """Return the shape with the axes before `axis` joined into one, and those after it too."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def result_type(modulus: int, *inputs: Array) -> type[np.uint32] | type[np.uint64]:
    """Return uint32 if the inputs have at most 32 bits and the modulus allows, or else uint64."""
    narrow = modulus <= 2**32 and all(array.dtype.itemsize <= 4 for array in inputs)
    return np.uint32 if narrow else np.uint64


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


def budget_to_cut_to(device: Device, result: Array, working_bytes: int) -> int | None:
    """Return the room on a GPU, if work whose `result` is on the host needs more than that."""
    # Asking a driver for its free memory takes longer than a small transform.
    if isinstance(result, DeviceArray) or working_bytes <= memory.PIECE_BYTES:
        return None
    room = memory.room(device)
    return room if room and room < working_bytes else None
