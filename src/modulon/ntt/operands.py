"""Callers' arrays as the engine wants them: unsigned words, shaped (batch, rows, width)."""

import math
from typing import Any

import numpy as np

from modulon.device.array_types import Array, DeviceArray
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError, InputTypeError
from modulon.field.prime_fields import integer

# Asking a driver for its free memory takes longer than a small transform.
_ALWAYS_FITS_BYTES = 64 << 20


def axis_of(shape: tuple[int, ...], axis: int, name: str) -> int:
    """`axis` counted from the front."""
    axis = integer(axis, "axis")
    if not shape:
        raise InputError(f"{name} is a single number; it must be an array")
    if not -len(shape) <= axis < len(shape):
        raise InputError(f"axis is {axis}, but {name} has shape {shape}")
    return axis % len(shape)


def with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def result_type(modulus: int, *inputs: Array) -> type[np.uint32] | type[np.uint64]:
    """uint32 if the inputs have at most 32 bits and the modulus allows; otherwise uint64."""
    narrow = modulus <= 2**32 and all(array.dtype.itemsize <= 4 for array in inputs)
    return np.uint32 if narrow else np.uint64


def as_words(array: Array, axis: int, name: str) -> Any:
    """An array of integers that are not negative, as uint32 or uint64 with `axis` in the middle."""
    if array.dtype.itemsize in (4, 8) and array.dtype.isnative:
        if array.dtype.kind != "u":
            array = array.view(f"u{array.dtype.itemsize}")
    elif isinstance(array, DeviceArray):
        raise InputTypeError(f"{name} has type {array.dtype}; on a GPU it must have 32 or 64 bits")
    else:
        array = array.astype(f"u{max(array.dtype.itemsize, 4)}")
    return array.reshape(folded(array.shape, axis))


def folded(shape: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def runs_that_fit(device: Device, result: Array, count: int, item_bytes: int) -> list[slice]:
    """`count` items in runs that a GPU has room to work on, if their `result` is on the host."""
    on_host = isinstance(result, np.ndarray)
    if not (on_host and isinstance(device, Gpu) and count * item_bytes > _ALWAYS_FITS_BYTES):
        return [slice(count)]
    step = max(min(device.free_bytes(), device.max_array_bytes) // item_bytes, 1)
    return [slice(first, first + step) for first in range(0, count, step)]
