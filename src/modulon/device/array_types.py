"""The types of arrays: those that callers pass, and those that back ends work on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
import numpy.typing
from numpy.typing import DTypeLike, NDArray

from modulon.errors import InputError, InputTypeError

if TYPE_CHECKING:
    from modulon.device.gpu import Gpu

HostArray: TypeAlias = NDArray[Any]
"""A NumPy array whose element type is known only at run time."""

Untyped: TypeAlias = Any
"""An object of an optional library, such as a buffer, queue or module of CuPy or pyopencl."""


@dataclass(slots=True, eq=False, repr=False)
class DeviceArray:
    """A C-contiguous array in a GPU's memory. Reshapes, views and row slices share that memory."""

    device: "Gpu"
    memory: Untyped
    """The object of CuPy or pyopencl that owns the bytes."""
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def address(self) -> int:
        """The first byte's address, or under OpenCL its offset in an aligned buffer."""
        return self.device.address_of(self.memory) + self.offset

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={str(self.device)!r})"

    def __array__(self, dtype: object = None, copy: object = None) -> HostArray:
        raise InputTypeError(f"the array is on {self.device}: fetch it with modulon.to_host")

    def reshape(self, shape: int | Sequence[int], *more: int) -> "DeviceArray":
        wanted = (shape, *more) if isinstance(shape, int) else tuple(shape)
        if wanted == self.shape:
            return self
        sizes, total = wanted, self.size
        if -1 in wanted and (known := -math.prod(wanted)):
            sizes = tuple(total // known if size == -1 else size for size in wanted)
        if math.prod(sizes) != total or (sizes and min(sizes) < 0):
            raise InputError(f"cannot reshape an array of shape {self.shape} to {wanted}")
        return DeviceArray(self.device, self.memory, self.offset, sizes, self.dtype)

    def part(self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "DeviceArray":
        """The array of this shape and type that begins `offset` bytes in."""
        return DeviceArray(self.device, self.memory, self.offset + offset, shape, dtype)

    def view(self, dtype: DTypeLike) -> "DeviceArray":
        """The same bytes as another type; the last axis changes length to suit."""
        new = np.dtype(dtype)
        if new.itemsize == self.dtype.itemsize:
            return DeviceArray(self.device, self.memory, self.offset, self.shape, new)
        length, rest = divmod(math.prod(self.shape[-1:]) * self.dtype.itemsize, new.itemsize)
        if rest or self.address % new.itemsize:
            raise InputError(f"{self!r} does not divide into aligned items of type {new}")
        return replace(self, shape=(*self.shape[:-1], length), dtype=new)

    def __getitem__(self, index: int | slice) -> "DeviceArray":
        """One row, or a run of rows."""
        if not self.shape or not (isinstance(index, slice) or hasattr(index, "__index__")):
            raise InputTypeError(f"{self!r} gives only rows: fetch it with modulon.to_host")
        row_shape = self.shape[1:]
        rows = range(self.shape[0])[index]
        if isinstance(rows, int):
            first, shape = rows, row_shape
        elif rows.step == 1:
            first, shape = rows.start, (len(rows), *row_shape)
        else:
            raise InputError("a slice of a device array must have step 1")
        offset = self.offset + first * math.prod(row_shape) * self.dtype.itemsize
        return DeviceArray(self.device, self.memory, offset, shape, self.dtype)


class SupportsDLPack(Protocol):
    """An array of another library, such as a CuPy array or a PyTorch tensor."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


Array: TypeAlias = HostArray | DeviceArray
"""An array inside modulon, whichever library it came from."""

ArrayLike: TypeAlias = numpy.typing.ArrayLike | SupportsDLPack | DeviceArray
"""What a caller may pass as data: an array of any library, a buffer, or nested lists."""

OutArray: TypeAlias = HostArray | SupportsDLPack | DeviceArray | bytearray | memoryview
"""What a caller may pass as ``out=``."""

ResultArray: TypeAlias = Any
"""An array of the same library as the caller's input, which is known only at run time."""


def on_host(array: Array) -> HostArray:
    """Narrow the type of an array that is known to be in host memory."""
    assert isinstance(array, np.ndarray)
    return array


def on_gpu(array: Array) -> DeviceArray:
    """Narrow the type of an array that is known to be in a GPU's memory."""
    assert isinstance(array, DeviceArray)
    return array
