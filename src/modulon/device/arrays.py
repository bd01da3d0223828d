"""Callers' arrays in and out: NumPy, CuPy, PyTorch and DLPack, without copies.

Every public operation opens a `Call` on its main argument. Inside it, an array is either a NumPy
array or a `DeviceArray`, whichever library it came from.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from modulon.device import registry
from modulon.device.base import Device
from modulon.device.cupy_gpu import CupyGpu
from modulon.device.gpu import Array, DeviceArray, Gpu
from modulon.errors import InputError, InputTypeError

_BYTE = np.dtype(np.uint8)
_DLPACK_GPUS = {2: "cuda", 13: "cuda", 10: "hip"}  # CUDA, CUDA managed, ROCm


def _is_tensor(data: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def home_of(data: Any) -> Gpu | None:
    """The GPU on which a caller's array lives, or None for the host."""
    if isinstance(data, np.ndarray):
        return None
    if isinstance(data, DeviceArray):
        return data.device
    cupy = sys.modules.get("cupy")
    array_type: Any = getattr(cupy, "ndarray", ())
    if cupy and isinstance(data, array_type):  # DLPack would ask the driver
        kind, index = "hip" if cupy.cuda.runtime.is_hip else "cuda", data.data.device_id
    else:
        locate = getattr(data, "__dlpack_device__", None)
        code, index = locate() if locate else (None, 0)
        if code not in _DLPACK_GPUS:
            return None
        kind = _DLPACK_GPUS[code]
    gpu = registry.get(f"{kind}:{index}")
    assert isinstance(gpu, Gpu)
    return gpu


class Call:
    """One operation on a caller's data: where it runs, and how its results go back.

    As a context, it orders the work on the stream that the data's library is using.
    """

    def __init__(self, data: object, device: str | Device | None) -> None:
        plain = type(data) is np.ndarray or type(data) is bytes
        self.home = None if plain else home_of(data)
        self.device = (self.home or registry.host()) if device is None else registry.get(device)
        self._tensor = not plain and _is_tensor(data)
        self._checks: tuple[Callable[[], None], ...] = ()
        self._stream: AbstractContextManager[object] | None = None

    def __enter__(self) -> "Call":
        if self._tensor and isinstance(self.home, CupyGpu):
            handle = sys.modules["torch"].cuda.current_stream(self.home.index).cuda_stream
            self._stream = self.home.using(self.home.foreign_queue(handle))
            self._stream.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            if error[0] is None:
                for check in self._checks:
                    check()
        finally:
            if self._stream is not None:
                self._stream.__exit__(*error)

    def at_end(self, check: Callable[[], None]) -> None:
        """Run `check`, which may raise, before the caller gets a result."""
        self._checks += (check,)

    def array(self, data: Any) -> Array:
        """A caller's array, where it is. A host array keeps its strides; a GPU's is contiguous."""
        if type(data) is np.ndarray:
            return data
        if isinstance(data, np.ndarray):
            if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
                raise InputError("an array has masked entries: fill or remove them first")
            return np.asarray(data)
        if isinstance(data, DeviceArray):
            return data
        if _is_tensor(data):
            data = data.detach()
        gpu = home_of(data)
        if not isinstance(gpu, CupyGpu):
            return np.asarray(data)
        if not isinstance(data, gpu.cupy.ndarray):
            with gpu.selected():
                data = gpu.cupy.from_dlpack(data)
        return gpu.adopt(data)

    def bytes(self, data: Any, name: str) -> Array:
        """The bytes of any buffer or array, in C order, as a flat uint8 array."""
        if type(data) is bytes:
            return np.frombuffer(data, np.uint8)
        if _is_tensor(data):  # its types, such as bfloat16, may be unknown to NumPy and CuPy
            data = data.detach().contiguous().reshape(-1).view(sys.modules["torch"].uint8)
        if isinstance(data, np.ndarray | DeviceArray) or hasattr(data, "__dlpack__"):
            array = self.array(data)
        else:
            try:
                view = memoryview(data)
            except TypeError:
                raise InputTypeError(
                    f"{name} must be bytes, a buffer or an array, not {type(data).__name__}"
                ) from None
            array = np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)
        if array.dtype.hasobject:
            raise InputTypeError(f"{name} holds Python objects, which have no bytes of their own")
        if isinstance(array, DeviceArray):
            return DeviceArray(array.device, array.memory, array.offset, (array.nbytes,), _BYTE)
        return np.ascontiguousarray(array).reshape(-1).view(np.uint8)

    def output(self, out: Any, shape: Sequence[int], dtype: DTypeLike) -> Array:
        """The array to fill: the caller's `out` once checked, or a new one beside the input."""
        if out is None:
            return np.empty(shape, dtype) if self.home is None else self.home.empty(shape, dtype)
        if not isinstance(out, np.ndarray | DeviceArray) and not hasattr(out, "__dlpack__"):
            raise InputTypeError(f"out must be an array, not {type(out).__name__}")
        self.check_writable(out)
        array = self.array(out)
        if array.dtype != dtype:
            raise InputTypeError(f"out has type {array.dtype}; it must be {np.dtype(dtype)}")
        if array.shape != tuple(shape):
            raise InputError(f"out has shape {array.shape}; it must be {tuple(shape)}")
        if isinstance(array, np.ndarray) and not array.flags.aligned:
            raise InputError("out is not aligned to the size of its elements")
        return array

    def check_writable(self, out: Any) -> None:
        """Refuse an `out`, array or buffer, that is elsewhere, strided or read-only."""
        if home_of(out) is not self.home:
            raise InputError(f"out must be where the input is, on {self.home or 'the host'}")
        if _is_tensor(out):
            contiguous, writable = out.is_contiguous(), True
        elif isinstance(out, DeviceArray):
            contiguous = writable = True
        elif hasattr(out, "flags"):
            contiguous, writable = out.flags.c_contiguous, getattr(out.flags, "writeable", True)
        else:
            try:
                view = memoryview(out)
            except TypeError:
                raise InputTypeError(f"out cannot be a {type(out).__name__}") from None
            contiguous, writable = view.c_contiguous, not view.readonly
        if not writable:
            raise InputError("out is read-only")
        if not contiguous:
            raise InputError("out must be contiguous, in C order")

    def result(self, array: Array, out: Any = None) -> Any:
        """Hand `array` to the caller: in `out` if given, else beside the input and of its kind."""
        if out is not None:
            target = self.output(out, array.shape, array.dtype)
            if not same_memory(target, array):
                assign(target, array)
            return out
        if type(array) is np.ndarray and self.home is None and not self._tensor:
            return array if array.flags.carray else move(array, None)
        array = move(array, self.home)
        if isinstance(array, np.ndarray):
            return sys.modules["torch"].from_numpy(array) if self._tensor else array
        if not isinstance(self.home, CupyGpu):
            return array
        exported = self.home.export(array)
        return sys.modules["torch"].from_dlpack(exported) if self._tensor else exported


def move(array: Array, device: Device | None) -> Any:
    """`array`, contiguous, in the memory that `device` works on; copied only if it must be."""
    if isinstance(array, DeviceArray):
        if array.device is device:
            return array
        array = array.device.download(array)
    if isinstance(device, Gpu):
        return device.upload(array)
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")


def empty(device: Device | None, shape: Sequence[int], dtype: DTypeLike) -> Any:
    """A new array in the memory that `device` works on."""
    return device.empty(shape, dtype) if isinstance(device, Gpu) else np.empty(shape, dtype)


def assign(target: Array, source: Array) -> None:
    """Copy `source` into a contiguous `target` of its shape and type, wherever each lives."""
    if isinstance(target, DeviceArray):
        local = isinstance(source, DeviceArray) and source.device is target.device
        target.device.copy(target, source if local else move(source, None))
    elif isinstance(source, DeviceArray):
        source.device.copy(target, source)
    else:
        target[...] = source


def duplicate(array: Array) -> Any:
    """A contiguous copy beside the original."""
    copy = empty(home_of(array), array.shape, array.dtype)
    assign(copy, array)
    return copy


def overlap(first: Array, second: Array) -> bool:
    """Whether two arrays may share a byte."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        if first.flags.owndata and second.flags.owndata:
            return first is second
        return np.may_share_memory(first, second)
    if not (isinstance(first, DeviceArray) and isinstance(second, DeviceArray)):
        return False
    if first.device is not second.device:
        return False
    if first.device.kind == "opencl" and first.memory is not second.memory:
        return False
    start = max(first.address, second.address)
    return start < min(first.address + first.nbytes, second.address + second.nbytes)


def same_memory(first: Array, second: Array) -> bool:
    """Whether two arrays are contiguous over exactly the same bytes."""
    if first is second:
        return True
    if first.nbytes != second.nbytes or not overlap(first, second):
        return False
    if isinstance(first, DeviceArray) and isinstance(second, DeviceArray):
        return first.address == second.address
    assert isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
    contiguous = first.flags.c_contiguous and second.flags.c_contiguous
    return contiguous and first.ctypes.data == second.ctypes.data


def to_device(array: Any, device: str | Device) -> Any:
    """Put an array, a list of integers or a bytes-like object on `device`, to stay between calls.

    The result is a CuPy array on ``cuda`` and ``hip``, a NumPy array on ``cpu`` and ``python``,
    and on ``opencl`` an array with ``shape``, ``dtype``, ``reshape`` and row slices. Lists of
    non-negative integers become uint64. An array that is already there is not copied.
    """
    target = registry.get(device)
    with Call(array, target) as call:
        moved = move(_plain(call, array), target)
    return target.export(moved) if isinstance(target, CupyGpu) else moved


def to_host(array: Any) -> NDArray[Any]:
    """Any array as a NumPy array. One that is already on the host is not copied."""
    with Call(array, None) as call:
        plain = _plain(call, array)
        return plain.device.download(plain) if isinstance(plain, DeviceArray) else plain


def _plain(call: Call, data: Any) -> Array:
    if isinstance(data, bytes | bytearray | memoryview):
        return call.bytes(data, "array")
    if isinstance(data, list | tuple):
        # NumPy would turn a mix of small and large integers into floats.
        items = np.array(data, dtype=object)
        if all(isinstance(item, int | np.integer) for item in items.flat):
            try:
                return items.astype(np.int64 if items.min(initial=0) < 0 else np.uint64)
            except OverflowError:
                raise InputError("the integers do not all fit one 64-bit type") from None
    array = call.array(data)
    if array.dtype.kind not in "biufc":
        raise InputTypeError(f"an array of type {array.dtype} holds no numbers")
    return array if array.dtype.isnative else np.asarray(array, array.dtype.newbyteorder("="))
