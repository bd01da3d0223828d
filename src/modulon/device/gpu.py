"""What every GPU runtime provides: memory, copies, queues and the launch of kernels."""

import math
import threading
import time
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from modulon.device.array_types import Array, DeviceArray, HostArray, Untyped, on_gpu
from modulon.device.base import Device, KernelRun, record_kernel
from modulon.device.compiling import Compilation, StillCompiling
from modulon.device.flags import FLAG_WORDS, Flag
from modulon.device.plans import Launch, Plan, Pointer, Recording, Step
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
# Beside other threads a wait spins this long, since a sleep would double the time of a small call.
_SHORT_SPIN_SECONDS = 500e-6
_SLEEP_SECONDS = 50e-6
NO_CHANGE = nullcontext()
_BYTE = np.dtype(np.uint8)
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


_Parts = list[tuple[Untyped, int, int]]
_Compiled = tuple[Untyped, dict[str, _Signature]]


class _Thread(threading.local):
    """What a GPU keeps for each thread."""

    recording: Recording | None = None

    def __init__(self) -> None:
        self.token = object()  # a later thread may have the same identifier, but not this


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
        self._programs: dict[Hashable, _Compiled] = {}
        self._compilations: dict[Hashable, Compilation[_Compiled]] = {}
        self._tables: OrderedDict[Hashable, DeviceArray] = OrderedDict()
        self._lock = threading.RLock()
        self.plans: dict[Hashable, Plan | None] = {}
        """The plans of repeated calls. A call that has been made only once has None."""
        self.thread = _Thread()

    def selected(self) -> AbstractContextManager[object]:
        """A context in which this GPU is the runtime's current one, if it has such a thing."""
        return NO_CHANGE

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
        try:
            array = DeviceArray(self, self._allocate(nbytes or 1), 0, sizes, item)
        except MemoryError:
            if not self.thread.recording:
                raise
            self.thread.recording.close()  # which holds all the scratch arrays so far
            return self.empty(sizes, item)
        if recording := self.thread.recording:
            recording.add_scratch(array)
        return array

    def scratch(self, nbytes: int) -> DeviceArray:
        """New bytes for a plan, whose recording has shown that the device takes so many."""
        return DeviceArray(self, self._allocate(nbytes or 1), 0, (nbytes,), _BYTE)

    def flag(self) -> Flag:
        """A flag that is not raised, for kernels of the current queue."""
        spares, thread = self._spare_flags(), self.thread
        try:
            flag = spares.pop()
        except IndexError:
            recording, thread.recording = thread.recording, None
            flag = self._new_flag()
            flag.spares, thread.recording = spares, recording
        if thread.recording:
            thread.recording.add_scratch(flag)
        return flag

    def _new_flag(self) -> Flag:
        words = self.zeros(FLAG_WORDS, np.uint64)
        return Flag(self, words.memory, 0, words.shape, words.dtype)

    def clear(self, array: DeviceArray) -> None:
        """Queue the zeroing of an array."""
        if recording := self.thread.recording:
            recording.add(self.clear, array)
        self._clear(array)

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

    def download_later(self, array: DeviceArray) -> Callable[[], HostArray]:
        """Queue a download, and return what waits for it but not for the work queued after it."""
        self.thread.recording = None
        return self._download_later(array)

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
                self.plans = {}  # they hold tables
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
        if hosts:
            self.thread.recording = None
        elif recording := self.thread.recording:
            recording.add(self._copy, on_gpu(target), on_gpu(source))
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
        self._launch_once(program, name, groups, threads, shared_bytes, record, arguments)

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
        self._launch_once(program, name, groups_for(count, threads), threads, 0, record, arguments)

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
        if groups == 0:
            return lambda **varying: self._launch_once(program, name, 0, threads, 0, record, {})
        signature, parts = self._prepare(program, name, groups, threads)
        missing = signature.places.keys() - arguments
        if len(arguments) + len(missing) != len(signature.places):
            signature.refuse(*arguments)
        ready = self._with_arguments([None] * signature.n_values, signature, arguments)

        def run(**varying: object) -> None:
            if varying.keys() != missing:
                signature.refuse(*arguments, *varying)
            values = self._with_arguments(ready.copy(), signature, varying) if varying else ready
            self._queue_parts(
                signature, name, parts, values, shared_bytes, record, arguments, varying
            )

        return run

    def _launch_once(
        self,
        program: Program,
        name: str,
        groups: int,
        threads: int,
        shared_bytes: int,
        record: bool,
        arguments: Mapping[str, object],
    ) -> None:
        if groups:
            signature, parts = self._prepare(program, name, groups, threads)
            if arguments.keys() != signature.places.keys():
                signature.refuse(*arguments)
            values = self._with_arguments([None] * signature.n_values, signature, arguments)
            self._queue_parts(signature, name, parts, values, shared_bytes, record, arguments)
        elif record:
            record_kernel(self._kernel_run(program, name))

    def _prepare(
        self, program: Program, name: str, groups: int, threads: int
    ) -> tuple[_Signature, _Parts]:
        module, signatures = self._compiled(program)
        if threads > self.group_limit(program, name) or groups > self.max_groups(threads):
            return signatures[name], self._parts(program, name, groups, threads)
        return signatures[name], [(module, groups, threads)]

    def _queue_parts(
        self,
        signature: _Signature,
        name: str,
        parts: _Parts,
        values: list[object],
        shared_bytes: int,
        record: bool,
        *arguments: Mapping[str, object],
    ) -> None:
        self._require_driver()
        recording = self.thread.recording
        if record:
            record_kernel(signature.kernel)
            if recording:
                recording.kernel = signature.kernel
        for module, groups, threads in parts:
            launch = Launch(module, name, groups, threads, values, shared_bytes)
            self._launch(launch)
            if recording:
                arrays = {
                    signature.places[parameter][0]: argument
                    for some in arguments
                    for parameter, argument in some.items()
                    if isinstance(argument, DeviceArray)
                }
                recording.add_launch(launch, arrays)

    def launch_step(self, launch: Launch, pointers: list[Pointer]) -> Step:
        """Prepare, for a plan, a launch that has been made once."""

        def step(slots: Sequence[DeviceArray]) -> None:
            values = launch.values.copy()
            for place, slot, offset in pointers:
                pointer = self.pointer(slots[slot].part(offset, (0,), _BYTE))
                values[place : place + len(pointer)] = pointer
            self._launch(launch._replace(values=values))

        return step

    def max_groups(self, threads: int) -> int:
        """The most groups of this size that the driver takes at once."""
        return min(MAX_GROUPS, self.max_grid_threads // threads)

    def _parts(self, program: Program, name: str, groups: int, threads: int) -> _Parts:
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
            elif argument is None or (
                isinstance(argument, DeviceArray) and argument.device is self
            ):
                pointer = self.pointer(argument)
                values[place : place + len(pointer)] = pointer
            else:
                raise InputTypeError(f"argument {name} of {kernel.name} is not on {self}")
        return values

    def compile_ahead(self, programs: Iterable[Program]) -> None:
        """Inside `without_waiting`, start on these programs together. Elsewhere, do nothing."""
        for program in programs:
            self._compilation(program).start_ahead()

    def is_ready(self, program: Program) -> bool:
        """Compile a program as a launch would, and say whether a launch could now go ahead."""
        try:
            self._compiled(program)
        except StillCompiling:
            return False
        return True

    def _compiled(self, program: Program) -> _Compiled:
        compiled = self._programs.get(program.key)
        if compiled is None:
            compilation = self._compilation(program)
            # The cause of an earlier failure may have passed, as a lack of memory does.
            compiled = self._build(program) if compilation.error else compilation.result()
            self._programs[program.key] = compiled
        return compiled

    def _compilation(self, program: Program) -> Compilation[_Compiled]:
        self._require_driver()
        return self._compilations.setdefault(program.key, Compilation(lambda: self._build(program)))

    def _build(self, program: Program) -> _Compiled:
        signatures = {
            name: self._signature(self._kernel_run(program, name), parameters)
            for name, parameters in program.signatures(self.target).items()
        }
        return self._compile(program.source(self.target)), signatures

    def _signature(self, kernel: KernelRun, parameters: list[Parameter]) -> _Signature:
        places, n_values = {}, 0
        for parameter in parameters:
            scalar_type = _SCALARS.get(parameter.c_type.removeprefix("const "), _struct)
            places[parameter.name] = n_values, None if parameter.is_pointer else scalar_type
            n_values += len(self.pointer(None)) if parameter.is_pointer else 1
        return _Signature(kernel, places, n_values)

    def _kernel_run(self, program: Program, name: str) -> KernelRun:
        return KernelRun(f"{program.label}.{name}", str(self))

    def wait(self) -> None:
        """Wait for the current queue."""
        self._require_driver()
        self.thread.recording = None
        if not self._is_idle():
            self.poll(self._progress())
            self._finish()

    def poll(self, done: Callable[[], bool]) -> None:
        """Poll in the main thread, because Ctrl-C cannot interrupt a driver's own wait."""
        if threading.current_thread() is not threading.main_thread():
            return
        # Spinning answers soonest, but holds the GIL and a core.
        spin = _SPIN_SECONDS if threading.active_count() == 1 else _SHORT_SPIN_SECONDS
        spin_until = time.monotonic() + (0 if self.target.on_cpu else spin)
        while not done():
            if time.monotonic() >= spin_until:
                time.sleep(_SLEEP_SECONDS)

    def _require_driver(self) -> None:
        if self.forked:
            raise DeviceError(f"device {self} is not usable: {AFTER_FORK}")

    def _is_idle(self) -> bool:
        """Whether the runtime can tell at once that the current queue has ended without a fault."""
        return False

    @abstractmethod
    def _spare_flags(self) -> list[Flag]:
        """The current queue's list of unused flags."""

    @abstractmethod
    def _clear(self, array: DeviceArray) -> None: ...

    @abstractmethod
    def _download_later(self, array: DeviceArray) -> Callable[[], HostArray]: ...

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
    def overlap(self, first: DeviceArray, second: DeviceArray) -> bool:
        """Whether an array here shares a byte with another, which may be on any GPU."""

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
    def _compile(self, source: str) -> Untyped:
        """Compile at once, or load from the cache on disk. Any thread may call this."""

    @abstractmethod
    def pointer(self, array: DeviceArray | None) -> tuple[object, ...]:
        """The values that pass one pointer to a kernel."""

    @abstractmethod
    def _launch(self, launch: Launch) -> None: ...


def _struct(argument: bytes | HostArray) -> NDArray[np.void]:
    """Wrap an argument's bytes as one NumPy item, which is how both runtimes take a struct."""
    if isinstance(argument, bytes):
        return np.frombuffer(argument, _void(len(argument)))
    flat = np.ascontiguousarray(argument).reshape(-1).view(np.uint8)
    return flat.view(_void(flat.size))


@cache
def _void(nbytes: int) -> np.dtype[np.void]:
    return np.dtype((np.void, nbytes))


def groups_for(count: int, per_group: int) -> int:
    """How many groups cover `count` items."""
    return -(-count // per_group)
