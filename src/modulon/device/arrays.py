"""Callers' arrays in and out: NumPy, CuPy, PyTorch and DLPack, without copies.

Every public operation opens a `Call` on its main argument. Inside it, an array is either a NumPy
array or a `DeviceArray`, whichever library it came from.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import TypeGuard, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from modulon.device import auto, plans, registry, tensors, transfers
from modulon.device.array_types import (
    Array,
    ArrayLike,
    DeviceArray,
    HostArray,
    OutArray,
    ResultArray,
    SupportsDLPack,
    Untyped,
    on_gpu,
)
from modulon.device.base import Device, DeviceName
from modulon.device.cupy_gpu import CupyGpu
from modulon.device.gpu import Gpu
from modulon.device.tensors import Tensor, is_tensor
from modulon.errors import InputError, InputTypeError

_BYTE = np.dtype(np.uint8)
_DLPACK_GPUS = {2: "cuda", 13: "cuda", 10: "hip"}  # CUDA, CUDA managed, ROCm


def home_of(data: object) -> Gpu | None:
    """Find the GPU on which a caller's array lives, or None for the host."""
    if isinstance(data, np.ndarray):
        return None
    if isinstance(data, DeviceArray):
        return data.device
    cupy = sys.modules.get("cupy")
    array_type: Untyped = getattr(cupy, "ndarray", ())
    if cupy and isinstance(data, array_type):  # DLPack would ask the driver
        return registry.gpu("hip" if cupy.cuda.runtime.is_hip else "cuda", data.data.device_id)
    if is_tensor(data):
        place = tensors.place_of(data)
    else:
        locate = getattr(data, "__dlpack_device__", None)
        code, index = locate() if locate else (None, 0)
        place = (_DLPACK_GPUS[code], index) if code in _DLPACK_GPUS else None
    return None if place is None else registry.gpu(*place)


def is_foreign(data: object) -> TypeGuard[SupportsDLPack | DeviceArray]:
    """Whether `data` is an array, but not NumPy's."""
    is_array = isinstance(data, DeviceArray) or hasattr(data, "__dlpack__")
    return is_array and not isinstance(data, np.ndarray)


class Call:
    """One operation on a caller's data: where it runs, and how its results go back.

    As a context, it orders the work on the stream that the data's library is using.
    """

    _new_tensors: tuple[tuple[Tensor, DeviceArray], ...] = ()
    _out_array: Array | None = None
    _checks: tuple[Callable[[], None], ...] = ()
    _stream: AbstractContextManager[object] | None = None
    _replayed: tuple[object, DeviceArray] | None = None
    _recording: plans.Recording | None = None

    def __init__(self, data: object, device: DeviceName) -> None:
        plain = type(data) is np.ndarray or type(data) is bytes
        self.home = None if plain else home_of(data)
        """The GPU that holds the data and will hold the results, or None for the host."""
        self._is_auto = device is not None and registry.is_auto(device)
        self._device = self.home if device is None or self._is_auto else registry.get(device)
        self._tensor = not plain and is_tensor(data)

    @property
    def device(self) -> Device:
        """Where the work runs. A call that only reads or moves arrays needs no extension."""
        return self._device or registry.host()

    @property
    def on_gpu(self) -> bool:
        """Whether the work runs on a GPU."""
        return isinstance(self._device, Gpu)

    def __enter__(self) -> "Call":
        if self._tensor and isinstance(self.home, CupyGpu):
            handle = sys.modules["torch"].cuda.current_stream(self.home.index).cuda_stream
            if handle != self.home.stream_handle():
                self._stream = self.home.using(self.home.foreign_queue(handle))
                self._stream.__enter__()
        return self

    def __exit__(self, *error: Untyped) -> None:
        try:
            if error[0] is None:
                for check in self._checks:
                    check()
                if self._recording:
                    self._recording.keep()
        finally:
            if self._recording:
                self._recording.close()
            if self._stream is not None:
                self._stream.__exit__(*error)

    def weigh(
        self,
        name: Hashable,
        operations: float,
        n_bytes: int,
        held_bytes: int = 0,
        *,
        needs_fp64: bool = False,
    ) -> None:
        """Let ``"auto"`` move host data to a GPU, given an `auto.Work`. Call it before `device`.

        Otherwise ``"auto"`` is where the data is, which suits work that is quicker than a copy.
        """
        if self._is_auto and self.home is None:
            work = auto.Work(name, operations, n_bytes, held_bytes, needs_fp64)
            self._device, note_time = auto.choose(work)
            self.at_end(note_time)

    def at_end(self, check: Callable[[], None]) -> None:
        """Run `check`, which may raise, before the caller gets a result."""
        self._checks += (check,)

    def replay(self, key: Hashable, data: object, out: OutArray | None = None) -> Array | None:
        """Repeat an earlier call's steps on `data`, and return the result for `result` to hand on.

        None means that the caller must take the steps itself: there is no plan for them, or a check
        failed. The second call that does so, with its data on the GPU, is recorded as a plan.

        Those steps must depend only on `key`, on the shape and type of `data`, and on whether `out`
        is absent, `data` or apart from it. They make one `output`, read no other array of the
        caller's, and leave `data` as it was if a check fails. Their arguments outlive the call, so
        none may be a secret.
        """
        gpu = self.home
        if gpu is None or gpu is not self._device or gpu.forked:
            return None
        source, thread = self._resident(data, gpu), gpu.thread
        thread.recording, self._replayed = None, (data, source)
        key = key, source.shape, source.dtype, out is None, out is data, thread.token
        if plan := gpu.plans.get(key):
            target = on_gpu(self.output(out, plan.shape, plan.dtype))
            if out is None or out is data or not gpu.overlap(source, target):
                return target if plan.run(source, target) else None
        elif source.size:
            self._recording = plans.Recording(gpu, key, source)
        return None

    def array(self, data: object) -> Array:
        """A caller's array, where it is. A host array keeps its strides; a GPU's is contiguous."""
        if type(data) is np.ndarray:
            return data
        if isinstance(data, np.ndarray):
            if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
                raise InputError("an array has masked entries: fill or remove them first")
            return np.asarray(data)
        if self._replayed and data is self._replayed[0]:
            return self._replayed[1]
        gpu = home_of(data)
        if gpu is None:
            if is_tensor(data):
                return tensors.host_array(data)
            try:
                return np.asarray(data)
            except ValueError:
                raise InputError("the rows of an array differ in length") from None
            except (TypeError, RuntimeError) as error:
                raise InputTypeError(f"an argument cannot be read as an array: {error}") from None
        return self._resident(data, gpu)

    def _resident(self, data: object, gpu: Gpu) -> DeviceArray:
        """A caller's array whose home is `gpu`."""
        if isinstance(data, DeviceArray):
            return data
        assert isinstance(gpu, CupyGpu)
        if isinstance(data, gpu.cupy.ndarray):
            return gpu.adopt(data)
        if is_tensor(data):
            return tensors.device_array(data, gpu, same_stream=self._tensor and gpu is self.home)
        with gpu.selected():
            return gpu.adopt(gpu.cupy.from_dlpack(data))

    def bytes(self, data: Untyped, name: str) -> Array:
        """The bytes of any buffer or array, in C order, as a flat uint8 array."""
        if type(data) is bytes:
            return np.frombuffer(data, np.uint8)
        if is_tensor(data):
            data = tensors.as_bytes(data)
        if isinstance(data, np.ndarray | DeviceArray) or hasattr(data, "__dlpack__"):
            array = self.array(data)
        else:
            try:
                view = memoryview(data)
            except TypeError:
                raise InputTypeError(
                    f"{name} must be bytes, a buffer or an array, not {type(data).__name__}"
                ) from None
            except ValueError as error:
                raise InputError(f"{name} cannot be read: {error}") from None
            array = np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)
        if array.dtype.hasobject:
            raise InputTypeError(f"{name} holds Python objects, which have no bytes of their own")
        if isinstance(array, DeviceArray):
            return DeviceArray(array.device, array.memory, array.offset, (array.nbytes,), _BYTE)
        return np.ascontiguousarray(array).reshape(-1).view(np.uint8)

    def output(self, out: OutArray | None, shape: Sequence[int], dtype: DTypeLike) -> Array:
        """The array to fill: the caller's `out` once checked, or a new one beside the input."""
        if out is None:
            array = self._new_output(shape, dtype)
        else:
            array = self._out_array = self._read_out(out)
            if array.dtype != dtype:
                raise InputTypeError(f"out has type {array.dtype}; it must be {np.dtype(dtype)}")
            if array.shape != tuple(shape):
                raise InputError(f"out has shape {array.shape}; it must be {tuple(shape)}")
            if type(array) is np.ndarray and not array.flags.aligned:
                raise InputError("out is not aligned to the size of its elements")
            tensors.mark_written(out)
        if self._recording:
            self._recording.add_target(on_gpu(array))
        return array

    def _new_output(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        if self.home is None:
            return np.empty(shape, dtype)
        if not (self._tensor and isinstance(self.home, CupyGpu)):
            return self.home.empty(shape, dtype)
        self._new_tensors += (tensors.empty(self.home, shape, dtype),)
        return self._new_tensors[-1][1]

    def _read_out(self, out: OutArray) -> Array:
        is_source = self._replayed and out is self._replayed[0]
        if isinstance(self.home, CupyGpu) and not is_source and self.home.holds(out):
            return self.home.wrap(out)
        if not hasattr(out, "__dlpack__") and not isinstance(out, DeviceArray):
            raise InputTypeError(f"out must be an array, not {type(out).__name__}")
        self._check_out(out)
        return self.array(out)

    def output_bytes(self, out: OutArray, size: int | None = None) -> Array:
        """The flat bytes to fill of a caller's `out`, array or buffer, once checked."""
        self._check_out(out)
        array = self.bytes(out, "out")
        if size is not None and array.size != size:
            raise InputError(f"out has {array.size} bytes; it must have {size}")
        tensors.mark_written(out)
        return array

    def _check_out(self, out: Untyped) -> None:
        """Refuse an `out`, array or buffer, that is elsewhere, strided or read-only."""
        if home_of(out) is not self.home:
            raise InputError(f"out must be where the input is, on {self.home or 'the host'}")
        if is_tensor(out):
            tensors.check_writable(out)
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

    def result(self, array: Array, out: OutArray | None = None) -> ResultArray:
        """Hand `array` to the caller: in `out` if given, else beside the input and of its kind."""
        if out is not None:
            if array is self._out_array:
                return out
            target = self.output(out, array.shape, array.dtype)
            if not same_memory(target, array):
                assign(target, array)
            return out
        if type(array) is np.ndarray and self.home is None and not self._tensor:
            return array if array.flags.carray else move(array, None)
        if self._tensor:
            return self._as_tensor(array)
        array = move(array, self.home)
        if isinstance(array, DeviceArray) and isinstance(self.home, CupyGpu):
            return self.home.export(array)
        return array

    def _as_tensor(self, array: Array) -> Tensor:
        """Make a tensor. On a GPU, what `output` did not make is copied to PyTorch's memory."""
        if self.home is None:
            return tensors.from_host(move(array, None))
        for tensor, whole in self._new_tensors:
            if isinstance(array, DeviceArray) and array.memory is whole.memory and array.size:
                return tensors.view(tensor, array)
        assign(self.output(None, array.shape, array.dtype), array)
        return self._new_tensors[-1][0]


@overload
def move(array: Array, device: None) -> HostArray: ...
@overload
def move(array: Array, device: Gpu) -> DeviceArray: ...
@overload
def move(array: Array, device: Device | None) -> Array: ...
def move(array: Array, device: Device | None) -> Array:
    """Put `array`, contiguous, in the memory that `device` works on, copying only if need be."""
    if isinstance(array, DeviceArray):
        if array.device is device:
            return array
        source, array = array, np.empty(array.shape, array.dtype)
        transfers.download(array, source, is_new=True)
    if isinstance(device, Gpu):
        target = device.empty(array.shape, array.dtype)
        transfers.upload(target, array)
        return target
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")


def objects(data: object, name: str) -> NDArray[np.object_]:
    """Read nested lists item for item. NumPy would turn small and large integers into floats."""
    try:
        return np.array(data, dtype=object)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    except (TypeError, RuntimeError) as error:  # from an item that is another library's array
        raise InputTypeError(f"{name} cannot be read as an array: {error}") from None


def empty(device: Device | None, shape: Sequence[int], dtype: DTypeLike) -> Array:
    """A new array in the memory that `device` works on."""
    return device.empty(shape, dtype) if isinstance(device, Gpu) else np.empty(shape, dtype)


def zeros(device: Device | None, shape: Sequence[int], dtype: DTypeLike) -> Array:
    """A new array of zeros in the memory that `device` works on."""
    return device.zeros(shape, dtype) if isinstance(device, Gpu) else np.zeros(shape, dtype)


def clear(array: Array) -> None:
    """Fill an array with zeros, wherever it lives."""
    if isinstance(array, DeviceArray):
        array.device.clear(array)
    else:
        array.fill(0)


def wait_for(array: Array) -> None:
    """Wait for the current queue of the GPU that holds an array, if one does."""
    if isinstance(array, DeviceArray):
        array.device.wait()


def assign(target: Array, source: Array) -> None:
    """Copy `source` into a contiguous `target` of its shape and type, wherever each lives."""
    if isinstance(target, DeviceArray):
        if isinstance(source, np.ndarray):
            transfers.upload(target, source)
        elif source.device is target.device:
            target.device.copy(target, source)
        else:
            transfers.upload(target, move(source, None))
    elif isinstance(source, DeviceArray):
        transfers.download(target, source)
    else:
        target[...] = source


def duplicate(array: Array) -> Array:
    """A contiguous copy beside the original."""
    copy = empty(home_of(array), array.shape, array.dtype)
    assign(copy, array)
    return copy


def overlap(first: Array, second: Array) -> bool:
    """Whether two arrays may share a byte."""
    if isinstance(first, DeviceArray):
        return isinstance(second, DeviceArray) and first.device.overlap(first, second)
    if isinstance(second, DeviceArray):
        return False
    if first.flags.owndata and second.flags.owndata:
        return first is second
    return np.may_share_memory(first, second)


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


def to_device(array: ArrayLike, device: str | Device) -> ResultArray:
    """Put data on a device, so that it stays there between calls.

    Parameters
    ----------
    array
        An array of any library, a list of integers or a bytes-like object. Lists of non-negative
        integers become uint64. PyTorch's bfloat16 and 8-bit floats become ml_dtypes' types of the
        same names, here and in `to_host`.
    device
        A name such as ``"cuda"``, or one of `devices`.

    Returns
    -------
    array
        A CuPy array on ``cuda`` and ``hip``, a NumPy array on ``cpu`` and ``python``, and on
        ``opencl`` an array with ``shape``, ``dtype``, ``reshape`` and row slices. An array that is
        already there is not copied.

    Raises
    ------
    DeviceError
        If the device cannot be used.

    Examples
    --------
    >>> to_device([1, 2, 3], "cpu")
    array([1, 2, 3], dtype=uint64)
    """
    target = registry.get(device)
    with Call(array, target) as call:
        moved = move(_numbers(call, array), target)
    return target.export(on_gpu(moved)) if isinstance(target, CupyGpu) else moved


def to_host(array: ArrayLike) -> HostArray:
    """Fetch data from any device as a NumPy array.

    Parameters
    ----------
    array
        Anything that `to_device` takes.

    Returns
    -------
    numpy.ndarray
        The same values, shape and type. An array that is already on the host is not copied.

    Examples
    --------
    >>> to_host(b"ab")
    array([97, 98], dtype=uint8)
    """
    with Call(array, None) as call:
        found = _numbers(call, array)
        return move(found, None) if isinstance(found, DeviceArray) else found


def _numbers(call: Call, data: object) -> Array:
    """Read what `to_device` takes as an array of numbers, in the native byte order."""
    if isinstance(data, bytes | bytearray | memoryview):
        return call.bytes(data, "array")
    if isinstance(data, list | tuple):
        items = objects(data, "array")
        kinds = set(map(type, items.flat))
        if kinds & {bool, np.bool_}:
            if kinds - {bool, np.bool_}:
                raise InputTypeError("a list mixes bools with other items")
        elif all(issubclass(kind, int | np.integer) for kind in kinds):
            try:
                return items.astype(np.int64 if items.min(initial=0) < 0 else np.uint64)
            except OverflowError:
                raise InputError("the integers do not all fit one 64-bit type") from None
    array = call.array(data)
    if array.dtype.kind not in "biufc" and array.dtype.type.__module__ != "ml_dtypes":
        raise InputTypeError(f"an array of type {array.dtype} holds no numbers")
    return array if array.dtype.isnative else np.asarray(array, array.dtype.newbyteorder("="))
