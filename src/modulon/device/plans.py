"""Plans: the steps of a call on a GPU, recorded once and then replayed on other arrays.

`Call.replay` is the way in. A plan has numbered slots for the arrays that change from one call to
the next: the source, the target, and then the scratch arrays and flags that the call made. Any
other array that its kernels read is a table, which the plan keeps.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from modulon.device.array_types import DeviceArray, Untyped
from modulon.device.base import KernelRun, recent
from modulon.device.flags import Flag

if TYPE_CHECKING:
    from modulon.device.gpu import Gpu

MAX_PLANS = 512
# A plan holds all its scratch arrays at once. A call that needs more is too long to gain from one.
MAX_SCRATCH_BYTES = 256 << 20

Step: TypeAlias = Callable[[Sequence[DeviceArray]], object]
"""It takes the arrays of the slots, and returns a true value only if it found a flag raised."""


class Launch(NamedTuple):
    """One launch, as the runtime takes it."""

    module: Untyped
    name: str
    groups: int
    threads: int
    values: list[object]
    shared_bytes: int


class Pointer(NamedTuple):
    """An argument that points into a slot."""

    place: int
    """Its first index in the launch's values."""
    slot: int
    offset: int


class Plan(NamedTuple):
    """What a call queued, in a form that can be queued again. Only one thread may use it."""

    gpu: "Gpu"
    shape: tuple[int, ...]
    """The target's shape. Its type is `dtype`."""
    dtype: Any
    makers: Sequence[Callable[[], DeviceArray]]
    """What makes the array of each slot after the target."""
    steps: list[Step]
    kernel: KernelRun | None
    tables: list[DeviceArray]

    def run(self, source: DeviceArray, target: DeviceArray) -> bool:
        """Take the steps, and say whether all went well. If not, the call must take its own."""
        slots = [source, target]
        try:
            for make in self.makers:
                slots.append(make())
        except MemoryError:
            return False
        with self.gpu.selected():
            for step in self.steps:
                if step(slots):
                    return False
        recent.kernel = self.kernel
        return True


class Recording:
    """The steps of a call that has no plan. They are noted only if it has been made before.

    The device notes them while this is its thread's `recording`. A step that no plan can hold, such
    as a copy from the host, ends that.
    """

    def __init__(self, gpu: "Gpu", key: Hashable, source: DeviceArray) -> None:
        self._gpu, self._key = gpu, key
        self._plans = gpu.plans  # the device takes a new dictionary when it drops a table
        self._slots = [source]
        self._made: list[DeviceArray] = []
        self._steps: list[Callable[[], Step]] = []
        self._tables: list[DeviceArray] = []
        self.kernel: KernelRun | None = None
        if self._plans.pop(key, False) is None:
            gpu.thread.recording = self

    def add_target(self, array: DeviceArray) -> None:
        """Note the call's result. A plan has one, which is the source or is apart from it."""
        source = self._slots[0]
        if len(self._slots) > 1 or (array is not source and self._gpu.overlap(source, array)):
            self.close()
        self._slots.append(array)
        self._made = [made for made in self._made if made is not array]

    def add_scratch(self, array: DeviceArray) -> None:
        """Note an array or a flag that the call made. A plan uses each flag once."""
        is_reused = array in self._made
        self._made.append(array)
        if is_reused or sum(made.nbytes for made in self._made) > MAX_SCRATCH_BYTES:
            self.close()

    def add(self, function: Callable[..., object], *arrays: DeviceArray) -> None:
        """Note the step ``function(*arrays)``."""
        self._steps.append(partial(self._array_step, function, arrays))

    def add_launch(self, launch: Launch, arrays: dict[int, DeviceArray]) -> None:
        """Note a launch, with the array at each place in its values that has one."""
        self._steps.append(partial(self._launch_step, launch, arrays))

    def keep(self) -> None:
        """Give the device the plan of a call that has succeeded, or else note that it was made."""
        is_whole = self._gpu.thread.recording is self and len(self._slots) == 2
        if len(self._plans) >= MAX_PLANS:
            self._plans.clear()
        self._plans[self._key] = self._plan() if is_whole else None

    def close(self) -> None:
        """Stop recording, and release the call's scratch arrays."""
        self._gpu.thread.recording = None
        self._steps.clear()
        self._made.clear()

    def _plan(self) -> Plan:
        gpu, target = self._gpu, self._slots[1]
        self._slots += self._made
        makers = [
            gpu.flag if isinstance(made, Flag) else partial(gpu.scratch, made.nbytes)
            for made in self._made
        ]
        steps = [prepare() for prepare in self._steps]
        return Plan(gpu, target.shape, target.dtype, makers, steps, self.kernel, self._tables)

    def _locate(self, array: DeviceArray) -> tuple[int, int] | None:
        """Find the slot that holds an array and its offset there, or None for a table."""
        for slot, whole in enumerate(self._slots):
            offset = array.offset - whole.offset
            if array.memory is whole.memory and 0 <= offset <= whole.nbytes - array.nbytes:
                return slot, offset
        assert all(array.memory is not whole.memory for whole in self._slots)
        self._tables.append(array)
        return None

    def _launch_step(self, launch: Launch, arrays: dict[int, DeviceArray]) -> Step:
        values, pointers = launch.values.copy(), []
        null = self._gpu.pointer(None)
        for place, array in arrays.items():
            if found := self._locate(array):
                pointers.append(Pointer(place, *found))
                values[place : place + len(null)] = null  # under OpenCL, it holds the memory
        return self._gpu.launch_step(launch._replace(values=values), pointers)

    def _array_step(self, function: Callable[..., object], arrays: Sequence[DeviceArray]) -> Step:
        if isinstance(arrays[0], Flag):
            slot = self._slots.index(arrays[0])
            return lambda slots: function(slots[slot])
        finders = [self._finder(array) for array in arrays]
        return lambda slots: function(*[find(slots) for find in finders])

    def _finder(self, array: DeviceArray) -> Callable[[Sequence[DeviceArray]], DeviceArray]:
        found = self._locate(array)
        if found is None:
            return lambda slots: array
        (slot, offset), shape, dtype = found, array.shape, array.dtype
        return lambda slots: slots[slot].part(offset, shape, dtype)
