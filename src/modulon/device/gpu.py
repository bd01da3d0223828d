"""What every GPU runtime provides: memory, copies, queues and the launch of kernels."""

import math
import threading
import time
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from modulon.device.array_types import Array, DeviceArray, HostArray, Untyped
from modulon.device.base import Device, KernelRun, record_kernel
from modulon.device.program import Parameter, Program, Target
from modulon.errors import DeviceError, InputError, InputTypeError

MAX_GROUPS = 2**31 - 1
MAX_GROUP_THREADS = 1024
AFTER_FORK = (
    "its driver was started before a fork, and does not survive one: "
    "use multiprocessing's 'spawn' method"
)
_CACHED_BYTES = 256 << 20
_SPIN_SECONDS = 0.1
_SLEEP_SECONDS = 50e-6
_SCALARS: dict[str, Callable[[Any], object]] = {
    "u32": np.uint32,
    "i32": np.int32,
    "u64": np.uint64,
    "i64": np.int64,
    "float": np.float32,
    "double": np.float64,
}


class _Signature(NamedTuple):
    """Where a kernel's arguments go in the list of values that the runtime takes."""

    kernel: KernelRun
    places: dict[str, tuple[int, Callable[[Any], object] | None]]
    """Each parameter's first index in the list, and its scalar type or, for a pointer, None."""
    n_values: int

    def refuse(self, *names: str) -> NoReturn:
        raise AssertionError(f"{self.kernel.name} takes {[*self.places]}, not {[*names]}")


class Gpu(Device):  # not an ABC: that would make every isinstance test five times as slow
    """A device that runs `Program`s. Work is queued in order, and `wait` or a download ends it."""

    target: Target
    multiprocessors: int
    max_threads: int
    """The most threads in a group."""
    max_shared_bytes: int
    """The most shared memory in a group."""
    max_array_bytes: int
    """The largest single allocation."""
    max_grid_threads = MAX_GROUPS * MAX_GROUP_THREADS
    """The most threads that the driver takes at once. A larger launch runs in parts."""
    has_fp64 = True
    """Whether kernels may use doubles."""
    why_unusable: str | None = None
    forked = False
    """This process is a fork of the one that found the device. Its driver would hang or fail."""

    def __init__(self, kind: str, description: str, index: int) -> None:
        super().__init__(kind, description, index)
        self._programs: dict[Hashable, tuple[Untyped, dict[str, _Signature]]] = {}
        self._tables: OrderedDict[Hashable, DeviceArray] = OrderedDict()
        self._lock = threading.RLock()

    def require_fp64(self, work: str) -> None:
        """Refuse `work`, which needs doubles, unless this device has them."""
        if not self.has_fp64:
            raise DeviceError(
                f"{work} needs double precision (fp64), which device {self}, "
                f"{self.description}, lacks: use cpu or another GPU"
            )

    def group_limit(self, program: Program, name: str) -> int:
        """The most threads in a group of one kernel, which its registers may hold below the usual.

        A kernel whose threads work together cannot be launched with more.
        """
        return self.max_threads

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike) -> DeviceArray:
        """A new array, aligned to at least 128 bytes. Raises MemoryError if it does not fit."""
        self._require_driver()
        sizes = (shape,) if isinstance(shape, int) else tuple(shape)
        item = np.dtype(dtype)
        nbytes = math.prod(sizes) * item.itemsize
        if nbytes > self.max_array_bytes:
            raise MemoryError(
                f"{self} holds arrays of at most {self.max_array_bytes:,} bytes, not {nbytes:,}"
            )
        return DeviceArray(self, self._allocate(max(nbytes, 1)), 0, sizes, item)

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike) -> DeviceArray:
        array = self.empty(shape, dtype)
        self.clear(array)
        return array

    def upload(self, host: HostArray) -> DeviceArray:
        """Copy a host array here. The host array may be changed as soon as this returns."""
        array = self.empty(host.shape, host.dtype)
        self.copy(array, np.ascontiguousarray(host))
        return array

    def download(self, array: DeviceArray) -> HostArray:
        host = np.empty(array.shape, array.dtype)
        self.copy(host, array)
        return host

    @abstractmethod
    def download_later(self, array: DeviceArray) -> Callable[[], HostArray]:
        """Queue a download, and return what waits for it but not for the work queued after it."""

    def table(self, key: Hashable, build: Callable[[], HostArray | DeviceArray]) -> DeviceArray:
        """A constant that is built once and kept here while it is among those recently used."""
        with self._lock:
            if key in self._tables:
                self._tables.move_to_end(key)
                return self._tables[key]
            built = build()
            array = self._tables[key] = (
                built if isinstance(built, DeviceArray) else self.upload(built)
            )
            self.wait()  # any queue may read it from now on
            while sum(table.nbytes for table in self._tables.values()) > max(
                _CACHED_BYTES, array.nbytes
            ):
                self.wait_all()  # another queue may still be reading the oldest
                self._tables.popitem(last=False)
            return array

    def copy(self, target: Array, source: Array, *, wait: bool = True) -> None:
        """Copy between contiguous arrays of the same byte size, at least one of them here.

        A copy to or from the host is complete on return, unless ``wait=False``: then the host
        array must stay alive and untouched until `wait`. A copy within the device is queued, and
        its arrays must not overlap.
        """
        if target.nbytes != source.nbytes:
            raise InputError(f"cannot copy {source.nbytes} bytes into {target.nbytes}")
        hosts = [array for array in (target, source) if isinstance(array, np.ndarray)]
        if any(not host.flags.c_contiguous for host in hosts):
            raise InputError("a host array must be contiguous to be copied to or from a GPU")
        self._require_driver()
        if not target.nbytes:
            return
        if hosts and wait:
            self.wait()  # an interrupt is safe now, but not once the copy has begun
        self._copy(target, source)
        if hosts and wait:
            self._finish()

    def launch(
        self,
        program: Program,
        name: str,
        groups: int,
        threads: int,
        /,
        *,
        shared_bytes: int = 0,
        record: bool = True,
        **arguments: object,
    ) -> None:
        """Queue the kernel `name` on `groups` groups of `threads` threads.

        The arguments have the names of the kernel's parameters. Pointers are `DeviceArray`s or
        None, scalars are Python numbers, and a struct is its bytes, or a NumPy array of them.
        `shared_bytes` is the size of the kernel's LARGE_SHARED array. Housekeeping kernels pass
        ``record=False`` to stay out of `last_kernel`.
        """
        self._launcher(program, name, groups, threads, shared_bytes, record, arguments)()

    def launch_each(
        self,
        program: Program,
        name: str,
        count: int,
        /,
        *,
        record: bool = True,
        **arguments: object,
    ) -> None:
        """`launch` a thread for each of `count` items, in groups of the program's THREADS."""
        threads = int(program.defines["THREADS"])
        self._launcher(program, name, groups_for(count, threads), threads, 0, record, arguments)()

    def launcher(
        self,
        program: Program,
        name: str,
        groups: int,
        threads: int,
        /,
        *,
        shared_bytes: int = 0,
        record: bool = True,
        **arguments: object,
    ) -> Callable[..., None]:
        """Prepare a `launch` to repeat. The result takes, by name, the arguments not given here."""
        return self._launcher(program, name, groups, threads, shared_bytes, record, arguments)

    def _launcher(
        self,
        program: Program,
        name: str,
        groups: int,
        threads: int,
        shared_bytes: int,
        record: bool,
        fixed: Mapping[str, object],
    ) -> Callable[..., None]:
        if groups == 0:
            kernel = self._kernel_run(program, name)
            return lambda **varying: record_kernel(kernel) if record else None
        module, signatures = self._compiled(program)
        parts = [(module, groups, threads)]
        if threads > self.group_limit(program, name) or groups > self.max_groups(threads):
            parts = self._parts(program, name, groups, threads)
        signature = signatures[name]
        missing = signature.places.keys() - fixed
        if len(fixed) + len(missing) != len(signature.places):
            signature.refuse(*fixed)
        ready = self._with_arguments([None] * signature.n_values, signature, fixed)

        def run(**varying: object) -> None:
            self._require_driver()
            if varying.keys() != missing:
                signature.refuse(*fixed, *varying)  # Naming `fixed` also keeps its arrays alive.
            if record:
                record_kernel(signature.kernel)
            values = self._with_arguments(ready.copy(), signature, varying) if varying else ready
            for module, n_groups, n_threads in parts:
                self._launch(module, name, n_groups, n_threads, values, shared_bytes)

        return run

    def max_groups(self, threads: int) -> int:
        """The most groups of this size that the driver takes at once."""
        return min(MAX_GROUPS, self.max_grid_threads // threads)

    def _parts(
        self, program: Program, name: str, groups: int, threads: int
    ) -> list[tuple[Untyped, int, int]]:
        """Cut a launch that the driver would refuse into several, or into smaller groups.

        Each is a module, its groups and their threads. The kernel sees the launch as it was meant.
        """
        width = threads
        while True:
            step = self.max_groups(width) * width // threads
            if groups <= step:
                parts = [(program.in_groups_of(threads), groups)]
            else:
                parts = [
                    (program.in_groups_of(threads, first, groups), min(step, groups - first))
                    for first in range(0, groups, step)
                ]
            limit = min(self.group_limit(part, name) for part, _ in parts)
            if width <= limit:
                return [(self._compiled(part)[0], n * threads // width, width) for part, n in parts]
            if program.threads_cooperate(name):
                raise DeviceError(
                    f"{program.label}.{name} needs groups of {threads} threads, and device {self}, "
                    f"{self.description}, allows it {limit}: use cpu or another GPU"
                )
            width = max(size for size in range(1, limit + 1) if threads % size == 0)

    def _with_arguments(
        self, values: list[object], signature: _Signature, arguments: Mapping[str, object]
    ) -> list[object]:
        """Put `arguments` in their places in `values`, in the form that the runtime takes."""
        kernel, places, _ = signature
        for name, argument in arguments.items():
            place, scalar_type = places[name]
            if scalar_type:
                values[place] = scalar_type(argument)
            elif argument is None or (type(argument) is DeviceArray and argument.device is self):
                pointer = self._pointer(argument)
                values[place : place + len(pointer)] = pointer
            else:
                raise InputTypeError(f"argument {name} of {kernel.name} is not on {self}")
        return values

    def _compiled(self, program: Program) -> tuple[Untyped, dict[str, _Signature]]:
        compiled = self._programs.get(program.key)
        if compiled is None:
            self._require_driver()
            signatures = {
                name: self._signature(self._kernel_run(program, name), parameters)
                for name, parameters in program.signatures(self.target).items()
            }
            compiled = self._compile(program.source(self.target)), signatures
            self._programs[program.key] = compiled
        return compiled

    def _signature(self, kernel: KernelRun, parameters: list[Parameter]) -> _Signature:
        places, n_values = {}, 0
        for parameter in parameters:
            scalar_type = _SCALARS.get(parameter.c_type.removeprefix("const "), _struct)
            places[parameter.name] = n_values, None if parameter.is_pointer else scalar_type
            n_values += len(self._pointer(None)) if parameter.is_pointer else 1
        return _Signature(kernel, places, n_values)

    def _kernel_run(self, program: Program, name: str) -> KernelRun:
        return KernelRun(f"{program.label}.{name}", str(self))

    def wait(self) -> None:
        """Wait for the current queue."""
        self._require_driver()
        self._poll(self._progress())
        self._finish()

    def _poll(self, done: Callable[[], bool]) -> None:
        """Poll in the main thread, because Ctrl-C cannot interrupt a driver's own wait."""
        if threading.current_thread() is not threading.main_thread():
            return
        # Spinning answers soonest, but holds the GIL and a core.
        may_spin = threading.active_count() == 1 and not self.target.on_cpu
        spin_until = time.monotonic() + _SPIN_SECONDS * may_spin
        while not done():
            if time.monotonic() >= spin_until:
                time.sleep(_SLEEP_SECONDS)

    def _require_driver(self) -> None:
        if self.forked:
            raise DeviceError(f"device {self} is not usable: {AFTER_FORK}")

    @abstractmethod
    def clear(self, array: DeviceArray) -> None:
        """Queue the zeroing of an array."""

    @abstractmethod
    def wait_all(self) -> None:
        """Wait for every queue."""

    @abstractmethod
    def free_bytes(self) -> int:
        """About how much more can be allocated."""

    @abstractmethod
    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        """Host memory that copies can use while kernels run."""

    @abstractmethod
    def is_pinned(self, host: HostArray) -> bool: ...

    @abstractmethod
    def new_queue(self) -> Untyped: ...

    @abstractmethod
    def using(self, queue: Untyped) -> AbstractContextManager[object]:
        """Make `queue` this thread's current queue."""

    @abstractmethod
    def address_of(self, memory: Untyped) -> int: ...

    @abstractmethod
    def _progress(self) -> Callable[[], bool]:
        """A test of whether the work now in the current queue is over."""

    @abstractmethod
    def _finish(self) -> None:
        """The driver's own wait for the current queue."""

    @abstractmethod
    def _allocate(self, nbytes: int) -> Untyped: ...

    @abstractmethod
    def _copy(self, target: Array, source: Array) -> None: ...

    @abstractmethod
    def _compile(self, source: str) -> Untyped: ...

    @abstractmethod
    def _pointer(self, array: DeviceArray | None) -> tuple[object, ...]:
        """The values that pass one pointer to a kernel."""

    @abstractmethod
    def _launch(
        self,
        module: Untyped,
        name: str,
        groups: int,
        threads: int,
        values: list[object],
        shared_bytes: int,
    ) -> None: ...


def _struct(argument: bytes | HostArray) -> NDArray[np.void]:
    """Wrap an argument's bytes as one NumPy item, which is how both runtimes take a struct."""
    if isinstance(argument, bytes):
        return np.frombuffer(argument, f"V{len(argument)}")
    flat = np.ascontiguousarray(argument).reshape(-1).view(np.uint8)
    return flat.view(f"V{flat.size}")


def groups_for(count: int, per_group: int) -> int:
    """How many groups cover `count` items."""
    return -(-count // per_group)
