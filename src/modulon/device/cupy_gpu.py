"""The ``cuda`` and ``hip`` devices, through CuPy, which also caches compiled kernels on disk."""

import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from modulon.device.array_types import Array, DeviceArray, HostArray, Untyped
from modulon.device.flags import FLAG_WORDS, Flag
from modulon.device.gpu import MAX_GROUP_THREADS, NO_CHANGE, Gpu
from modulon.device.plans import Launch, Pointer, Step
from modulon.device.program import Target
from modulon.errors import DeviceError, InputTypeError

Value = TypeVar("Value")

_INSTALL = {"cuda": "modulon's cuda12 or cuda13 extra", "hip": "ROCm 7 and modulon's rocm extra"}
_DEFAULT_SHARED_BYTES = 48 << 10
_NOT_READY = 600  # cudaErrorNotReady and hipErrorNotReady
_OUT_OF_MEMORY = 2  # in the runtimes and the drivers of both vendors
_PER_THREAD_STREAM = 2  # one handle, which names another stream in each thread
_FLAGS_AT_ONCE = 256
_NULL = (np.uint64(0),)
# NVIDIA's other chips run doubles at a 32nd of the single-precision rate, or less.
_FAST_FP64_CAPABILITIES = (60, 70, 80, 90, 100)


def discover(kind: str) -> list[Gpu]:
    """The GPUs of `kind`, ``"cuda"`` or ``"hip"``."""
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(f"CuPy cannot be imported: install {_INSTALL[kind]}") from error
    if cupy.cuda.runtime.is_hip != (kind == "hip"):
        raise DeviceError(f"CuPy is built for the other vendor: install {_INSTALL[kind]}")
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise DeviceError(f"no GPU or no driver was found ({error})") from error
    gpus: list[Gpu] = [CupyGpu(cupy, kind, index) for index in range(count)]
    if kind == "cuda" and gpus:
        _mark_too_old(cupy, gpus)
    return gpus


def _mark_too_old(cupy: Untyped, gpus: list[Gpu]) -> None:
    """Mark the GPUs that the compiler has dropped. CUDA 13's begins at capability 7.5."""
    try:
        major, minor = cupy.cuda.nvrtc.getVersion()
        oldest = min(cupy.cuda.nvrtc.getSupportedArchs())
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f"NVRTC cannot be loaded: install {_INSTALL['cuda']}") from error
    for gpu in gpus:
        if gpu.target.capability < oldest:
            remedy = "modulon's cuda12 extra in an environment without CUDA 13, or " * (major > 12)
            gpu.why_unusable = (
                f"{gpu.description}, has compute capability {gpu.target.capability / 10}, and "
                f"CUDA {major}.{minor} compiles for {oldest / 10} and later: use {remedy}opencl"
            )


class _ForeignStream:
    """Another library's stream, in the form that CuPy adopts."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


class _MappedFlag(Flag):
    """A flag that a kernel also writes to the host's memory, so that reading it takes no copy."""

    __slots__ = ("event", "on_host")
    device: "CupyGpu"
    event: Untyped
    on_host: memoryview

    def _mark(self) -> None:
        self.device.record(self.event)

    def _read(self) -> bool:
        self.device.wait_for(self.event)
        return self.on_host[0] != 0

    def _lower(self) -> None:
        super()._lower()
        self.on_host[0] = 0


class CupyGpu(Gpu):
    """A GPU. A `DeviceArray`'s memory is a CuPy memory pointer, and a queue is a stream."""

    def __init__(self, cupy: Untyped, kind: str, index: int) -> None:
        self.cupy = cupy
        self._runtime = cupy.cuda.runtime
        properties = self._runtime.getDeviceProperties(index)
        self.max_array_bytes = properties["totalGlobalMem"]
        name = properties["name"].decode()
        super().__init__(kind, f"{name}, {self.max_array_bytes / 2**30:.0f} GiB", index)
        capability = 10 * properties["major"] + properties["minor"]
        if kind == "cuda":
            self.target = Target(kind, capability, capability in _FAST_FP64_CAPABILITIES)
        else:
            self.target = Target(kind, fast_fp64=capability // 10 == 9)  # the Instinct line
            self.max_grid_threads = 2**32 - 1  # hipModuleLaunchKernel's limit
        self.multiprocessors = properties["multiProcessorCount"]
        self.max_threads = min(properties["maxThreadsPerBlock"], MAX_GROUP_THREADS)
        self.max_shared_bytes = max(
            properties["sharedMemPerBlock"], properties.get("sharedMemPerBlockOptin", 0)
        )
        # A kernel may still write to a flag that an interrupt has left, so none is ever freed.
        self._flag_blocks: list[tuple[DeviceArray, HostArray]] = []
        self._n_flags = 0
        self._flags: dict[Hashable, list[Flag]] = {}

    def selected(self) -> Untyped:
        """A context in which this GPU is CuPy's current one."""
        current = self._runtime.getDevice() == self.index
        return NO_CHANGE if current else self.cupy.cuda.Device(self.index)

    def adopt(self, array: Untyped) -> DeviceArray:
        """A CuPy array as a `DeviceArray`: the same memory, unless it is strided."""
        if not array.flags.c_contiguous:
            with self.selected():
                array = array.copy(order="C")
        return self.wrap(array)

    def holds(self, array: Untyped) -> bool:
        """Whether `array` is a contiguous CuPy array on this GPU."""
        is_cupys = type(array) is self.cupy.ndarray
        return is_cupys and array.data.device_id == self.index and array.flags.c_contiguous

    def wrap(self, array: Untyped) -> DeviceArray:
        """A contiguous CuPy array's memory as a `DeviceArray`."""
        return DeviceArray(self, array.data, 0, array.shape, array.dtype)

    def export(self, array: DeviceArray) -> Untyped:
        """The same memory as a CuPy array."""
        memory = array.memory + array.offset if array.offset else array.memory
        with self.selected():
            try:
                return self.cupy.ndarray(array.shape, array.dtype, memory)
            except ValueError as error:
                raise InputTypeError(f"CuPy has no arrays of type {array.dtype}") from error

    def borrow(self, address: int, nbytes: int, owner: object) -> Untyped:
        """Another library's memory as a `DeviceArray`'s, which keeps `owner` alive."""
        cuda = self.cupy.cuda
        return cuda.MemoryPointer(cuda.UnownedMemory(address, nbytes, owner, self.index), 0)

    def release_spare_memory(self) -> None:
        """Give the driver what CuPy's and PyTorch's pools hold unused."""
        with self.selected():
            self.cupy.get_default_memory_pool().free_all_blocks()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()

    def _with_memory(self, call: Callable[..., Value], *arguments: object) -> Value:
        """Make a call that allocates. If memory runs out, empty the pools and try once more."""
        is_last = False
        while True:
            try:
                if self._runtime.getDevice() == self.index:
                    return call(*arguments)
                with self.selected():
                    return call(*arguments)
            except (MemoryError, RuntimeError) as error:
                status = getattr(error, "status", None)
                if not (isinstance(error, MemoryError) or status == _OUT_OF_MEMORY):
                    raise
                if is_last:
                    raise MemoryError(f"{self} is out of memory ({error})") from error
            self.release_spare_memory()
            is_last = True

    def foreign_queue(self, handle: int) -> Untyped:
        streams = self.cupy.cuda.Stream
        with self.selected():
            return streams.from_external(_ForeignStream(handle)) if handle else streams.null

    def _clear(self, array: DeviceArray) -> None:
        with self.selected():
            self._runtime.memsetAsync(array.address, 0, array.nbytes, self._stream().ptr)

    def _download_later(self, array: DeviceArray) -> Callable[[], HostArray]:
        runtime, cuda, nbytes = self._runtime, self.cupy.cuda, array.nbytes
        pinned = self._with_memory(cuda.alloc_pinned_memory, nbytes)
        with self.selected():
            stream = self._stream()
            runtime.memcpyAsync(
                pinned.ptr, array.address, nbytes, runtime.memcpyDeviceToHost, stream.ptr
            )
            copied = stream.record(self.new_event())

        def fetch() -> HostArray:
            self.wait_for(copied)
            return np.ndarray(array.shape, array.dtype, pinned)

        return fetch

    def wait_all(self) -> None:
        self.cupy.cuda.Device(self.index).synchronize()

    def free_bytes(self) -> int:
        free, _ = self._with_memory(self._runtime.memGetInfo)  # it may be what makes the context
        with self.selected():
            return int(free + self.cupy.get_default_memory_pool().free_bytes())

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        memory = self._with_memory(self.cupy.cuda.alloc_pinned_memory, nbytes)
        return np.frombuffer(memory, np.uint8, nbytes)

    def is_pinned(self, host: HostArray) -> bool:
        try:
            with self.selected():
                attributes = self._runtime.pointerGetAttributes(host.ctypes.data)
        except RuntimeError:  # ROCm's answer for memory that it does not know
            return False
        return bool(attributes.hostPointer and attributes.devicePointer)

    def new_queue(self) -> Untyped:
        return self._with_memory(lambda: self.cupy.cuda.Stream(non_blocking=True))

    @contextmanager
    def using(self, queue: Untyped) -> Iterator[None]:
        with self.cupy.cuda.Device(self.index), queue:
            yield

    def address_of(self, memory: Untyped) -> int:
        return int(memory.ptr)

    def overlap(self, first: DeviceArray, second: DeviceArray) -> bool:
        if second.device is not self:
            return False
        gap: int = second.memory.ptr + second.offset - first.memory.ptr - first.offset
        return gap < first.nbytes and -gap < second.nbytes and bool(first.size and second.size)

    def _stream(self) -> Untyped:
        return self.cupy.cuda.get_current_stream(self.index)

    def stream_handle(self) -> int:
        """The driver's handle of the current queue."""
        handle: int = self.cupy.cuda.get_current_stream(self.index).ptr
        return handle

    def new_event(self) -> Untyped:
        with self.selected():
            return self.cupy.cuda.Event(disable_timing=True)

    def record(self, event: Untyped) -> None:
        """Put an event in the current queue."""
        with self.selected():
            self._runtime.eventRecord(event.ptr, self.stream_handle())

    def wait_for(self, event: Untyped) -> None:
        """Wait for an event, and raise if a kernel had a fault."""
        self.poll(self._reached(event))
        event.synchronize()

    def _reached(self, event: Untyped) -> Callable[[], bool]:
        # Not `event.done`, which stays false for ever after a fault in a kernel.
        return lambda: self._runtime.eventQuery(event.ptr) != _NOT_READY

    def _progress(self) -> Callable[[], bool]:
        event = self.new_event()
        self.record(event)
        return self._reached(event)

    def _is_idle(self) -> bool:
        with self.selected():
            return bool(self._runtime.streamQuery(self.stream_handle()) == 0)

    def _spare_flags(self) -> list[Flag]:
        handle = self.stream_handle()
        key = (threading.get_ident(),) if handle == _PER_THREAD_STREAM else handle
        return self._flags.setdefault(key, [])

    def _new_flag(self) -> Flag:
        if self.kind != "cuda":
            return super()._new_flag()
        with self._lock:
            block, index = divmod(self._n_flags, _FLAGS_AT_ONCE)
            if block == len(self._flag_blocks):
                self._flag_blocks.append(self._new_flag_block())
            self._n_flags += 1
        words, on_host = self._flag_blocks[block][0][index], self._flag_blocks[block][1][index]
        flag = _MappedFlag(self, words.memory, words.offset, words.shape, words.dtype)
        flag.event, flag.on_host = self.new_event(), on_host.data
        return flag

    def _new_flag_block(self) -> tuple[DeviceArray, HostArray]:
        """Make flags outside CuPy's pool, where they could keep a large block from being freed."""
        cuda, word = self.cupy.cuda, np.dtype(np.uint64)
        on_host = self.pinned(_FLAGS_AT_ONCE * word.itemsize).view(word).reshape(-1, 1)
        on_host[:] = 0
        words = np.zeros((_FLAGS_AT_ONCE, FLAG_WORDS), word)
        words[:, 1] = on_host.ctypes.data + word.itemsize * np.arange(_FLAGS_AT_ONCE)
        memory = cuda.MemoryPointer(self._with_memory(cuda.Memory, words.nbytes), 0)
        block = DeviceArray(self, memory, 0, words.shape, word)
        self.copy(block, words)
        return block, on_host

    def _finish(self) -> None:
        with self.selected():
            self._stream().synchronize()

    def _allocate(self, nbytes: int) -> Untyped:
        return self._with_memory(self.cupy.cuda.alloc, nbytes)

    def _copy(self, target: Array, source: Array) -> None:
        to, origin = (
            array.address if isinstance(array, DeviceArray) else array.ctypes.data
            for array in (target, source)
        )
        runtime = self._runtime
        with self.selected():
            runtime.memcpyAsync(
                to, origin, target.nbytes, runtime.memcpyDefault, self._stream().ptr
            )

    def _compile(self, source: str) -> Untyped:
        with self.selected():
            module = self.cupy.RawModule(code=source, options=("-std=c++17",))
        self._with_memory(module.compile)
        return module, {}

    def pointer(self, array: DeviceArray | None) -> tuple[object, ...]:
        return _NULL if array is None else (np.uint64(array.memory.ptr + array.offset),)

    def _launch(self, launch: Launch) -> None:
        # Loading a module takes memory, and so do its threads' stacks.
        self._with_memory(self._call_kernel, launch)

    def _call_kernel(self, launch: Launch) -> None:
        (code, kernels), name, groups, threads, values, shared_bytes = launch
        kernel, allowed = kernels.get(name) or (code.get_function(name), _DEFAULT_SHARED_BYTES)
        if shared_bytes > allowed and self.kind == "cuda":
            kernel.max_dynamic_shared_size_bytes = allowed = shared_bytes
        kernels[name] = kernel, allowed
        kernel((groups,), (threads,), values, shared_mem=shared_bytes)

    def launch_step(self, launch: Launch, pointers: list[Pointer]) -> Step:
        """Pack the arguments once, as the driver takes them. CuPy would convert each every time."""
        (_, kernels), name, groups, threads, values, shared_bytes = launch
        with self.selected():
            function = kernels[name][0].kernel.ptr
        packed = [np.asarray(value).tobytes() for value in values]
        starts = np.cumsum([0, *(-(-len(one) // 8) for one in packed)]).tolist()
        # The arguments, each in whole words, and then their addresses.
        block = np.zeros(starts[-1] + len(packed), np.uint64)
        for start, one in zip(starts, packed, strict=False):
            block.data.cast("B")[8 * start : 8 * start + len(one)] = one
        block[starts[-1] :] = [block.ctypes.data + 8 * start for start in starts[:-1]]
        words, addresses = block.data, block.ctypes.data + 8 * starts[-1]
        changing = [(starts[place], slot, offset) for place, slot, offset in pointers]
        cuda, index = self.cupy.cuda, self.index
        start_kernel, stream = cuda.driver.launchKernel, cuda.get_current_stream

        def step(slots: Sequence[DeviceArray]) -> None:
            for word, slot, offset in changing:
                array = slots[slot]
                words[word] = array.memory.ptr + array.offset + offset
            queue = stream(index).ptr
            start_kernel(function, groups, 1, 1, threads, 1, 1, shared_bytes, queue, addresses, 0)

        return step
