"""The ``opencl`` device, through pyopencl. It and the drivers cache compiled kernels on disk."""

import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from modulon.device.array_types import Array, DeviceArray, HostArray, Untyped
from modulon.device.flags import Flag
from modulon.device.gpu import MAX_GROUP_THREADS, Gpu
from modulon.device.plans import Launch
from modulon.device.program import Program, Target
from modulon.errors import DeviceError

# PoCL offers megabytes of local memory. Holding it to a GPU's keeps its tests faithful.
_MAX_SHARED_BYTES = 64 << 10


def discover() -> list[Gpu]:
    """Every OpenCL device, GPUs before processors."""
    try:
        import pyopencl as cl
    except ImportError as error:
        raise DeviceError("pyopencl cannot be imported: install modulon's opencl extra") from error
    try:
        found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:
        found = []
    if not found:
        raise DeviceError("no OpenCL driver was found: install your GPU's, or PoCL")
    found.sort(key=lambda device: not device.type & cl.device_type.GPU)
    return [OpenclGpu(cl, device, index) for index, device in enumerate(found)]


class OpenclGpu(Gpu):
    """An OpenCL device. A `DeviceArray`'s memory is a buffer."""

    def __init__(self, cl: Untyped, device: Untyped, index: int) -> None:
        super().__init__("opencl", f"{device.name.strip()} ({device.platform.name})", index)
        self._cl = cl
        self._device = device
        self._local = threading.local()
        self._queues: weakref.WeakSet[_Queue] = weakref.WeakSet()
        on_cpu = bool(device.type & cl.device_type.CPU)
        self.target = Target("opencl", on_cpu=on_cpu)
        # A GPU's driver takes far longer to allocate than to launch. A processor's does not.
        self.pools_memory = not on_cpu
        self.multiprocessors = device.max_compute_units
        self.max_threads = min(
            device.max_work_group_size, device.max_work_item_sizes[0], MAX_GROUP_THREADS
        )
        self.max_shared_bytes = min(device.local_mem_size, _MAX_SHARED_BYTES)
        self.max_array_bytes = device.max_mem_alloc_size
        self.max_grid_threads = 2**32 - 1  # AMD's GPUs count them in 32 bits, as 32-bit devices do
        self.has_fp64 = "cl_khr_fp64" in device.extensions.split()
        self._group_limits: dict[Hashable, int] = {}

    @cached_property
    def _context(self) -> Untyped:
        with self._lock:
            return self.__dict__.get("_context") or self._cl.Context([self._device])

    @cached_property
    def _default_queue(self) -> "_Queue":
        with self._lock:
            return self.__dict__.get("_default_queue") or self.new_queue()

    @property
    def _queue(self) -> "_Queue":
        return getattr(self._local, "queue", None) or self._default_queue

    def group_limit(self, program: Program, name: str) -> int:
        limit = self._group_limits.get((program.key, name))
        if limit is None:
            (code, _), _ = self._compiled(program)
            query = self._cl.kernel_work_group_info.WORK_GROUP_SIZE
            with self._memory_errors():
                own = self._cl.Kernel(code, name).get_work_group_info(query, self._device)
            limit = self._group_limits[program.key, name] = min(own, self.max_threads)
        return limit

    def _clear(self, array: DeviceArray) -> None:
        if array.nbytes:
            with self._memory_errors():
                self._cl.enqueue_fill_buffer(
                    self._queue.handle, array.memory, np.uint8(0), array.offset, array.nbytes
                )

    def _download_later(self, array: DeviceArray) -> Callable[[], HostArray]:
        host = np.empty(array.shape, array.dtype)
        with self._memory_errors():
            copied = self._cl.enqueue_copy(
                self._queue.handle, host, array.memory, src_offset=array.offset, is_blocking=False
            )

        done = self._progress()

        def fetch() -> HostArray:
            self.poll(done)
            copied.wait()
            return host

        return fetch

    def wait_all(self) -> None:
        for queue in list(self._queues):
            queue.finish()

    def free_bytes(self) -> int:
        """Take half of all the memory to be free, since OpenCL does not say what is in use."""
        return int(self._device.global_mem_size // 2)

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        cl = self._cl
        access = cl.map_flags.READ | cl.map_flags.WRITE
        with self._memory_errors():
            buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            host: NDArray[np.uint8] = cl.enqueue_map_buffer(
                self._default_queue.handle, buffer, access, 0, (nbytes,), np.uint8
            )[0]
        return host

    def is_pinned(self, host: HostArray) -> bool:
        owner: object = host
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return self.target.on_cpu or isinstance(owner, self._cl.MemoryMap)

    def new_queue(self) -> "_Queue":
        queue = _Queue(self._cl.CommandQueue(self._context))
        self._queues.add(queue)
        return queue

    @contextmanager
    def using(self, queue: Untyped) -> Iterator[None]:
        before = getattr(self._local, "queue", None)
        self._local.queue = queue
        try:
            yield
        finally:
            self._local.queue = before

    def address_of(self, memory: Untyped) -> int:
        return 0

    def overlap(self, first: DeviceArray, second: DeviceArray) -> bool:
        end = min(first.offset + first.nbytes, second.offset + second.nbytes)
        return first.memory is second.memory and max(first.offset, second.offset) < end

    @contextmanager
    def _memory_errors(self, *, launching: bool = False) -> Iterator[None]:
        """Raise MemoryError when memory runs out. Drivers allocate late, so any call may fail."""
        try:
            yield
        except self._cl.Error as error:
            codes = self._cl.status_code
            # Except at a launch, OUT_OF_RESOURCES is how NVIDIA reports a fault in a kernel.
            if error.code in (codes.MEM_OBJECT_ALLOCATION_FAILURE, codes.OUT_OF_HOST_MEMORY) or (
                launching and error.code == codes.OUT_OF_RESOURCES
            ):
                raise MemoryError(f"{self} is out of memory ({error})") from error
            raise

    def _progress(self) -> Callable[[], bool]:
        queue = self._queue.handle
        with self._memory_errors():
            marker = self._cl.enqueue_marker(queue)
            queue.flush()
        return lambda: marker.command_execution_status <= 0  # complete, or else an error

    def _spare_flags(self) -> list[Flag]:
        return self._queue.spare_flags

    def _finish(self) -> None:
        self._queue.finish()

    def _allocate(self, nbytes: int) -> Untyped:
        """Allocate from the current queue's pool, so that earlier work on the memory ends first."""
        if self.pools_memory and nbytes <= self.max_array_bytes // 2:
            with suppress(self._cl.MemoryError):
                return self._queue.pool.allocate(nbytes)
        for queue in list(self._queues):
            queue.pool.free_held()
        with self._memory_errors():
            return self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, nbytes)

    def _copy(self, target: Array, source: Array) -> None:
        options: dict[str, int] = {}
        ends = []
        for array, side in ((target, "dst"), (source, "src")):
            if isinstance(array, DeviceArray):
                options[f"{side}_offset"] = array.offset
                ends.append(array.memory)
            else:
                ends.append(array.reshape(-1).view(np.uint8))
        queue = self._queue
        with self._memory_errors():
            if len(options) == 2:
                self._cl.enqueue_copy(queue.handle, *ends, byte_count=target.nbytes, **options)
            else:
                event = self._cl.enqueue_copy(queue.handle, *ends, is_blocking=False, **options)
                queue.host_copies.append(event)

    def _compile(self, source: str) -> Untyped:
        # Not `catch_warnings`, which would undo what other threads do to the filters meanwhile.
        warnings.simplefilter("ignore", self._cl.CompilerWarning)
        with self._memory_errors():
            return self._cl.Program(self._context, source).build(["-cl-std=CL1.2", "-w"]), {}

    def pointer(self, array: DeviceArray | None) -> tuple[object, ...]:
        return (None, np.uint64(0)) if array is None else (array.memory, np.uint64(array.offset))

    def _launch(self, launch: Launch) -> None:
        (code, kernels), name, groups, threads, values, _ = launch
        # A kernel object holds one set of arguments.
        with self._lock, self._memory_errors(launching=True):
            kernel = kernels.get(name)
            if kernel is None:
                kernel = kernels[name] = self._cl.Kernel(code, name)
                # Without its type, pyopencl takes 13 microseconds to set each scalar.
                kernel.set_scalar_arg_dtypes([getattr(value, "dtype", None) for value in values])
            kernel.set_args(*values)
            self._cl.enqueue_nd_range_kernel(
                self._queue.handle, kernel, (groups * threads,), (threads,)
            )


class _Queue:
    """A queue, its spare memory, and its host copies: dropping one's event would wait for it."""

    def __init__(self, handle: Untyped) -> None:
        from pyopencl import tools

        self.handle = handle
        self.pool = tools.MemoryPool(tools.ImmediateAllocator(handle))
        self.host_copies: list[Untyped] = []
        self.spare_flags: list[Flag] = []

    def finish(self) -> None:
        self.handle.finish()
        self.host_copies.clear()
