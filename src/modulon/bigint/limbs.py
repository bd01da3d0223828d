"""Integers as the kernels take them: rows of little-endian 32-bit limbs."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modulon.arguments import element_name, is_integer
from modulon.device import arrays
from modulon.device.array_types import Array, DeviceArray, HostArray
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.errors import InputError, InputTypeError


class Limbs(NamedTuple):
    """Integers with a row of limbs each, which are in two's complement if `signed`."""

    words: Array
    signed: bool = True

    @property
    def width(self) -> int:
        return self.words.shape[1]

    def to(self, device: Device) -> "Limbs":
        return Limbs(arrays.move(self.words, device), self.signed)


def read_integers(call: Call, data: object, name: str) -> Array:
    """Read a caller's `data` as an array of a NumPy integer type, or of Python integers."""
    if isinstance(data, np.ndarray | DeviceArray) or hasattr(data, "__dlpack__"):
        array = call.array(data)
    elif isinstance(data, str | bytes | bytearray):
        raise InputTypeError(f"{name} must hold integers, not be {type(data).__name__}")
    else:
        array = arrays.objects(data.tolist() if hasattr(data, "tolist") else data, name)
    if isinstance(array, np.ndarray) and array.dtype == object:
        return array if set(map(type, array.flat)) <= {int} else _as_ints(array, name)
    if array.dtype.kind not in "iu":
        raise InputTypeError(f"{name} has type {array.dtype}; it must hold integers")
    if isinstance(array, DeviceArray) and array.dtype.itemsize < 4:
        raise InputTypeError(f"{name} has type {array.dtype}; on a GPU it must have 32 or 64 bits")
    return array


def _as_ints(items: HostArray, name: str) -> HostArray:
    numbers = []
    for position, item in enumerate(items.flat):
        if isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0:
            raise InputError(f"the rows of {name} differ in length")
        if not is_integer(item):
            where = element_name(name, position, items.shape)
            raise InputTypeError(f"{where} is a {type(item).__name__}, not an integer")
        numbers.append(int(operator.index(item)))
    return np.array(numbers, dtype=object).reshape(items.shape)


def bit_length(integers: HostArray) -> int:
    """Count the bits of the largest magnitude in an array."""
    if integers.dtype == object:
        return max(map(int.bit_length, integers.flat), default=0)
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0))).bit_length()


def from_ints(integers: Sequence[int], bits: int | None = None) -> Limbs:
    """Convert Python integers of at most `bits` bits to limbs on the host."""
    if bits is None:
        bits = max(map(int.bit_length, integers), default=0)
    if bits < 32:
        return from_array(np.array(integers, np.int32))
    if bits < 64:
        return from_array(np.array(integers, np.int64))
    size = 4 * (bits // 32 + 1)
    packed = b"".join([x.to_bytes(size, "little", signed=True) for x in integers])
    return Limbs(np.frombuffer(packed, np.uint32).reshape(len(integers), size // 4))


def from_array(integers: Array, bits: int | None = None) -> Limbs:
    """Convert an array from `read_integers`, where it is. Words of 32 or 64 bits are not copied."""
    flat = integers.reshape(-1)
    if isinstance(flat, np.ndarray):
        if flat.dtype == object:
            return from_ints(flat.tolist(), bits)
        flat = np.require(flat, f"<{flat.dtype.kind}{max(flat.itemsize, 4)}", ["C", "A"])
    words = flat.view(np.uint32).reshape(flat.size, flat.dtype.itemsize // 4)
    return Limbs(words, flat.dtype.kind == "i")


def to_ints(limbs: Limbs) -> list[int]:
    words = arrays.move(limbs.words, None)
    rows = words.reshape(-1).view(f"V{4 * limbs.width}").tolist()
    from_bytes, signed = int.from_bytes, limbs.signed
    return [from_bytes(row, "little", signed=signed) for row in rows]
