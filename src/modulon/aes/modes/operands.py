"""A caller's data, IVs and output as rows of bytes, and results in the caller's own kind."""

import math
from typing import Any

import numpy as np

from modulon.aes.backends.protocol import Bytes, as_row
from modulon.aes.reference import BLOCK
from modulon.arguments import is_integer
from modulon.device import arrays, tensors
from modulon.device.array_types import Array
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.errors import InputError

# A smaller result is cheaper to copy into a bytes object than to write in place.
IN_PLACE_BYTES = 1 << 15
# Types whose every bit pattern is a value that copies preserve. Not so bool, strings or records.
_FAITHFUL_TYPES = "bBhHiIlLqQnNpPefdFDmM"


def is_list_of_messages(data: object) -> bool:
    """Whether `data` is several buffers, and not the byte values of one."""
    return isinstance(data, list | tuple) and not (data and isinstance(data[0], int | np.integer))


def host_bytes(value: Any, name: str) -> bytes:
    """A short argument, from wherever it lives."""
    if type(value) is bytes:
        return value
    with Call(value, None) as call:
        return bytes(arrays.move(_flat(call, value, name), None))


def _flat(call: Call, data: Any, name: str) -> Array:
    if type(data) in (bytes, bytearray):
        return np.frombuffer(data, np.uint8)
    if isinstance(data, list | tuple) and not is_list_of_messages(data):
        if not all(is_integer(item) and 0 <= item < 256 for item in data):
            raise InputError(
                f"{name} is a list of numbers, so each must be from 0 to 255, and no bool"
            )
        return np.array(data, np.uint8)
    return call.bytes(data, name)


class _NewBytes:
    """A bytes object that nobody else has seen yet, open to NumPy for filling."""

    def __init__(self, size: int) -> None:
        self.value = bytes(size)
        address = np.frombuffer(self.value, np.uint8).ctypes.data
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1"}


class Operands(Call):
    """The arguments of one call. `batch` is the shape of its IVs: () for a lone message."""

    source: Array
    """The data's bytes, flat."""

    def __init__(self, data: Any, out: Any, device: str | Device | None) -> None:
        super().__init__(data, device)
        self.data = data
        self.out = out
        self.batch: tuple[int, ...] = ()
        self.n_messages = 1
        self.in_place = False
        self._is_array = hasattr(data, "dtype") and not isinstance(data, np.generic)
        self._new_bytes: _NewBytes | None = None

    def __enter__(self) -> "Operands":
        super().__enter__()
        try:
            self.source = _flat(self, self.data, "data")
        except BaseException:
            self.__exit__(None, None, None)
            raise
        return self

    @property
    def length(self) -> int:
        """The bytes in each message."""
        return self.source.size // self.n_messages if self.n_messages else 0

    def rows(self, flat: Array) -> Array:
        return flat.reshape(self.n_messages, flat.size // max(self.n_messages, 1))

    def ivs(self, iv: Any, name: str = "iv", size: int | None = BLOCK) -> Array:
        """A row for each message. A list, or an array with batch dimensions, makes a batch."""
        if type(iv) is bytes:
            rows: Array = as_row(iv)
        else:
            if is_list_of_messages(iv):
                iv = _stack(iv, name, size)
            if len(getattr(iv, "shape", ())) > 1:
                self._make_batch(tuple(iv.shape[:-1]), name)
            rows = self.rows(self._private(iv, name))
        if size is not None and rows.shape[1] != size and self.n_messages:
            raise InputError(f"{name} has {rows.shape[1]} bytes; it must have {size}")
        return rows

    def _make_batch(self, batch: tuple[int, ...], name: str) -> None:
        shape = tuple(getattr(self.data, "shape", ()))
        if shape[: len(batch)] != batch:
            found = f"has shape {shape}" if shape else "is one message"
            raise InputError(f"{name} is a batch of shape {batch}, but data {found}")
        self.batch, self.n_messages = batch, math.prod(batch)

    def _private(self, value: Any, name: str) -> Array:
        """A copy that writing the output cannot change."""
        with Call(value, None) as call:
            flat = _flat(call, value, name)
            stays = self.batch and call.home is self.device and call.home is self.home
            return arrays.duplicate(flat if stays else arrays.move(flat, None))  # type: ignore[no-any-return]

    def per_message(self, value: Any, name: str, *, shared: bool = False) -> Array:
        """A row for each message, or if that may be `shared`, one row for them all."""
        if type(value) is bytes and (shared or not self.batch):
            return as_row(value)
        if self.batch and is_list_of_messages(value):
            value = _stack(value, name, None)
        shape = tuple(getattr(value, "shape", ()))
        flat = _flat(self, value, name)
        if not self.batch or (shared and len(shape) <= 1):
            return flat.reshape(1, flat.size)
        if shape[:-1] != self.batch:
            raise InputError(f"{name} must have a row for each message of the batch {self.batch}")
        return self.rows(flat)

    def target(self, size: int) -> Array:
        """`size` flat bytes to fill. From now on the source is the target or is apart from it."""
        if self.out is not None:
            target = self.output_bytes(self.out, size)
            self.in_place = arrays.overlap(self.source, target)
            if self.in_place and not arrays.same_memory(self.source, target):
                self.source = arrays.duplicate(self.source)
            return target
        if self._is_array or size < IN_PLACE_BYTES:
            return self.output(None, (size,), np.uint8)
        self._new_bytes = _NewBytes(size)
        return np.asarray(self._new_bytes)

    def finish(self, target: Array) -> Any:
        """The result of a mode that keeps the length: `out`, or like the data in type and shape."""
        if self.out is not None:
            return self.out
        if not self._is_array:
            return self.as_bytes(target)
        flat, dtype, shape = self.result(target), self.data.dtype, tuple(self.data.shape)
        if (
            dtype.char in _FAITHFUL_TYPES
            if isinstance(dtype, np.dtype)
            else "bool" not in str(dtype)
        ):
            return (flat.view(dtype) if target.size else self._empty_like(flat)).reshape(shape)
        last = math.prod(shape[-1:]) * dtype.itemsize
        return flat.reshape((*shape[:-1], last))

    def start_of_out(self, target: Array, size: int) -> Any:
        """The first bytes of `out`. A tensor's are a view, so autograd knows of their changes."""
        if tensors.is_tensor(self.out):
            return tensors.as_bytes(self.out)[:size]
        return self.result(target[:size]) if hasattr(self.out, "dtype") else target[:size].data  # type: ignore[union-attr]

    def _empty_like(self, flat: Any) -> Any:
        """PyTorch cannot view no bytes as a wider type."""
        return flat.to(self.data.dtype) if self._tensor else flat.view(self.data.dtype)

    def as_bytes(self, target: Array) -> Any:
        """A result of its own length: bytes, or for arrays a uint8 row for each message."""
        if self._is_array:
            return self.result(self.rows(target).reshape((*self.batch, self.rows(target).shape[1])))
        if self._new_bytes is not None and len(self._new_bytes.value) == target.size:
            return self._new_bytes.value
        assert isinstance(target, np.ndarray)
        return target.tobytes()


def _stack(items: Any, name: str, size: int | None) -> Bytes:
    rows = [host_bytes(item, name) for item in items]
    sizes = {len(row) for row in rows}
    if len(sizes) > 1:
        raise InputError(f"each {name} of a batch in one array must have the same length")
    width = sizes.pop() if sizes else size or 0
    return np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), width)
