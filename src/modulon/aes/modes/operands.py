"""A caller's data, IVs and output as rows of bytes, and results in the caller's own kind."""

import math
from collections.abc import Sequence
from typing import Self, TypeAlias, TypeGuard

import numpy as np

from modulon.aes.backends.cpu_short import IN_PLACE_BYTES
from modulon.aes.backends.key import Bytes, Key
from modulon.aes.backends.protocol import Job, as_row
from modulon.aes.reference import BLOCK
from modulon.arguments import is_integer
from modulon.device import arrays, tensors
from modulon.device.array_types import Array, ArrayLike, OutArray, ResultArray, on_host
from modulon.device.arrays import Call
from modulon.device.base import DeviceName
from modulon.errors import InputError

Data: TypeAlias = ArrayLike | bytearray | memoryview | Sequence[ArrayLike]
"""What a caller may pass as bytes: a buffer, an array of any library, or a list of those."""

# Copies of these types preserve every bit pattern, unlike those of bool, strings or records.
_BIT_EXACT_TYPES = "bBhHiIlLqQnNpPefdFDmM"


def is_list_of_messages(data: object) -> TypeGuard[Sequence[object]]:
    """Whether `data` is several buffers, and not the byte values of one."""
    return isinstance(data, (list, tuple)) and not (data and isinstance(data[0], int | np.integer))


def shape_of(value: object) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


def is_matrix(value: object) -> TypeGuard[ArrayLike]:
    return len(shape_of(value)) == 2


def sized_bytes(value: object, size: int = BLOCK, name: str = "iv") -> bytes:
    """Fetch a short argument that must have exactly `size` bytes."""
    found = host_bytes(value, name)
    if len(found) != size:
        raise InputError(f"{name} has {len(found)} bytes; it must have {size}")
    return found


def host_bytes(value: object, name: str) -> bytes:
    """Fetch a short argument from wherever it lives."""
    if type(value) is bytes:
        return value
    with Call(value, None) as call:
        return arrays.move(_flat(call, value, name), None).tobytes()


def _flat(call: Call, data: object, name: str) -> Array:
    if type(data) is bytes or type(data) is bytearray:
        return np.frombuffer(data, np.uint8)
    if isinstance(data, (list, tuple)) and not is_list_of_messages(data):
        if not all(is_integer(item) and 0 <= int(item) < 256 for item in data):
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

    def __init__(self, data: object, out: OutArray | None, device: DeviceName) -> None:
        super().__init__(data, device)
        self.data = data
        self.out = out
        self.batch: tuple[int, ...] = ()
        self.n_messages = 1
        self.in_place = False
        self._dtype = None if isinstance(data, np.generic) else getattr(data, "dtype", None)
        self._new_bytes: _NewBytes | None = None

    def __enter__(self) -> Self:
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

    def ivs(self, iv: object, size: int | None = BLOCK) -> Array:
        """Return a row for each message. A list, or an array of several rows, makes a batch."""
        if type(iv) is bytes:
            rows: Array = as_row(iv)
        else:
            if is_list_of_messages(iv):
                iv = _stack_equal(iv, "iv", size)
            if len(shape := shape_of(iv)) > 1:
                self._make_batch(shape[:-1])
            rows = self.rows(self._copy_of_ivs(iv))
        if size is not None and rows.shape[1] != size and self.n_messages:
            raise InputError(f"iv has {rows.shape[1]} bytes; it must have {size}")
        return rows

    def _make_batch(self, batch: tuple[int, ...]) -> None:
        shape = shape_of(self.data)
        if shape[: len(batch)] != batch:
            found = f"has shape {shape}" if shape else "is one message"
            raise InputError(f"iv is a batch of shape {batch}, but data {found}")
        self.batch, self.n_messages = batch, math.prod(batch)

    def _copy_of_ivs(self, iv: object) -> Array:
        """Make a copy that writing the output cannot change."""
        with Call(iv, None) as call:
            flat = _flat(call, iv, "iv")
            stays = self.batch and call.home is self.device and call.home is self.home
            return arrays.duplicate(flat if stays else arrays.move(flat, None))

    def per_message(self, value: object, name: str, *, shared: bool = False) -> Array:
        """Return a row for each message, or if that may be `shared`, one row for them all."""
        if type(value) is bytes and (shared or not self.batch):
            return as_row(value)
        if self.batch and is_list_of_messages(value):
            value = _stack_equal(value, name, None)
        shape = shape_of(value)
        flat = _flat(self, value, name)
        if not self.batch or (shared and len(shape) <= 1):
            return flat.reshape(1, flat.size)
        if shape[:-1] != self.batch:
            raise InputError(f"{name} must have a row for each message of the batch {self.batch}")
        return self.rows(flat)

    def target(self, size: int) -> Array:
        """Return `size` flat bytes to fill. The source is then the target, or is apart from it."""
        if self.out is not None:
            target = self.output_bytes(self.out, size)
            self.in_place = arrays.overlap(self.source, target)
            if self.in_place and not arrays.same_memory(self.source, target):
                self.source = arrays.duplicate(self.source)
            return target
        if self._dtype is not None or size < IN_PLACE_BYTES:
            return self.output(None, (size,), np.uint8)
        self._new_bytes = _NewBytes(size)
        return np.asarray(self._new_bytes)

    def job(self, key: Key) -> Job:
        """Make the target of a mode that keeps lengths, and return the work, a row a message."""
        key.schedule()  # a wiped key is refused even when there is no data
        target, shape = self.target(self.source.size), (self.n_messages, self.length)
        return Job(self.device, key, target.reshape(shape), self.source.reshape(shape))

    def finish(self, target: Array) -> ResultArray:
        """Return `out`, or a result of the data's type and shape, for a mode that keeps lengths."""
        if self.out is not None:
            return self.out
        if (dtype := self._dtype) is None:
            return self.as_bytes(target)
        flat, shape = self.result(target.reshape(target.size)), shape_of(self.data)
        of_numpy = isinstance(dtype, np.dtype)
        if dtype.char not in _BIT_EXACT_TYPES if of_numpy else "bool" in str(dtype):
            return flat.reshape((*shape[:-1], math.prod(shape[-1:]) * dtype.itemsize))
        empty_tensor = self._tensor and not target.size  # which PyTorch cannot view as a wider type
        return (flat.to(dtype) if empty_tensor else flat.view(dtype)).reshape(shape)

    def start_of_out(self, target: Array, size: int) -> ResultArray:
        """Return the first bytes of `out`. A tensor's are a view, so autograd sees changes."""
        if tensors.is_tensor(self.out):
            return tensors.as_bytes(self.out)[:size]
        start = target[:size]
        return self.result(start) if hasattr(self.out, "dtype") else on_host(start).data

    def as_bytes(self, target: Array) -> ResultArray:
        """Return a result of its own length: bytes, or for arrays a uint8 row a message."""
        if self._dtype is not None:
            return self.result(target.reshape((*self.batch, target.size // (self.n_messages or 1))))
        if self._new_bytes is not None and len(self._new_bytes.value) == target.size:
            return self._new_bytes.value
        return on_host(target).tobytes()


def stack(rows: Sequence[bytes], empty_width: int = 0) -> Bytes:
    """Make byte strings the rows of an array, filled up with zeros."""
    width = max(map(len, rows), default=empty_width)
    joined = b"".join(row.ljust(width, b"\0") for row in rows)
    return np.frombuffer(joined, np.uint8).reshape(len(rows), width)


def _stack_equal(items: Sequence[object], name: str, size: int | None) -> Bytes:
    rows = [host_bytes(item, name) for item in items]
    if len(set(map(len, rows))) > 1:
        raise InputError(f"each {name} of a batch in one array must have the same length")
    return stack(rows, size or 0)
