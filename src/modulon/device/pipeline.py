"""The transfer engine: host data passes through a device in chunks, whose steps overlap.

A `Task` handles one chunk. It is a generator that yields twice, and so has three steps:

1. It begins to fill host buffers, from an array, a file or a pipe.
2. Once they are full, it queues copies and kernels.
3. Once those are complete, it checks the results and begins to deliver them.

All steps run on the caller's thread, and the native threads copy in the background.

Each task in progress has a `Stage`, whose buffers later tasks reuse, so memory is bounded. The CPU
runs the same tasks with stages that copy nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from itertools import chain
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from modulon.device import host_copies
from modulon.device.array_types import Array, DeviceArray, HostArray, on_gpu, on_host
from modulon.device.base import Device
from modulon.device.gpu import Gpu

# Four queues of 8 to 32 MiB keep both directions of a PCIe 5 link busy.
CHUNK_BYTES = 16 << 20
QUEUES = 4
# So many tasks fill their buffers ahead of the one that is queued, so that no thread goes idle.
FILLED_AHEAD = 2
_SETS_WITH_BUFFERS = 2

Steps: TypeAlias = Generator[None, None, None]
Task: TypeAlias = Callable[["Stage"], Steps]


class Stage:
    """The buffers of one task in progress, on the CPU."""

    def __init__(self) -> None:
        self._buffers: dict[str, NDArray[np.uint8]] = {}
        self._steps: Steps | None = None
        self._deferred: list[Callable[[], object]] = []

    def buffer(self, nbytes: int, name: str = "in") -> NDArray[np.uint8]:
        """Return host memory to fill and `send`. Each name has memory of its own."""
        if name not in self._buffers or len(self._buffers[name]) < nbytes:
            self._buffers[name] = self._allocate(nbytes)
        return self._buffers[name][:nbytes]

    def hold(self, array: Array, name: str = "in") -> Array:
        """Return an array's values in memory from which to `send` them, or that the device has."""
        return array

    def send(self, held: Array) -> Array:
        """Queue a copy to the device, unless the array is there."""
        return held

    def scratch(self, nbytes: int) -> Array:
        """Return the device's memory for the task's result."""
        return self.buffer(nbytes, "out")

    def fetch(self, array: Array) -> HostArray:
        """Queue a copy to the host, and return the array that will have it in the third step."""
        return on_host(array)

    def deliver(self, target: HostArray, fetched: HostArray) -> None:
        """Copy a result to its place, by the end of the pipeline."""
        self.defer(host_copies.start_copy(target, fetched, host_copies.PAGE_BYTES))

    def defer(self, finish: Callable[[], object]) -> None:
        """Call what finishes a copy in the background, before its buffer is next used."""
        finish()

    def _allocate(self, nbytes: int) -> NDArray[np.uint8]:
        return np.empty(nbytes, np.uint8)

    def _on_queue(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _wait_for_queue(self) -> None:
        """Wait for the work that the task has queued."""

    def _wait_for_copies(self) -> None:
        while self._deferred:
            self._deferred.pop(0)()

    def _begin(self, task: Task | None) -> None:
        if task is not None:
            self._steps = task(self)
            next(self._steps)

    def _launch(self) -> None:
        self._wait_for_copies()
        if self._steps is not None:
            with self._on_queue():
                next(self._steps)

    def _finish(self) -> None:
        if self._steps is not None:
            with self._on_queue():
                self._wait_for_queue()
                next(self._steps, None)
            self._steps = None

    def _abandon(self) -> None:
        """Drop the task after an error, once nothing uses its memory."""
        while self._deferred:
            with suppress(Exception):
                self._wait_for_copies()
        if self._steps is not None:
            with self._on_queue():
                self._wait_for_queue()
                self._steps.close()


class _GpuStage(Stage):
    """A queue of a GPU, with pinned buffers."""

    def __init__(self, gpu: Gpu) -> None:
        super().__init__()
        self._gpu = gpu
        self.queue = self.own_queue = gpu.new_queue()

    def buffer(self, nbytes: int, name: str = "in") -> NDArray[np.uint8]:
        if nbytes > chunk_bytes(self._gpu):  # too much to keep pinned
            return np.empty(nbytes, np.uint8)
        return super().buffer(nbytes, name)

    def hold(self, array: Array, name: str = "in") -> Array:
        if isinstance(array, DeviceArray):
            return array
        held = self._buffer_like(array, name)
        self.defer(host_copies.start_copy(held, array))
        return held

    def send(self, held: Array) -> Array:
        if isinstance(held, DeviceArray):
            return held
        array = self._gpu.empty(held.shape, held.dtype)
        self._gpu.copy(array, held, wait=False)
        return array

    def scratch(self, nbytes: int) -> Array:
        return self._gpu.empty(nbytes, np.uint8)

    def fetch(self, array: Array) -> HostArray:
        fetched = self._buffer_like(array, "out")
        self._gpu.copy(fetched, on_gpu(array), wait=False)
        return fetched

    def defer(self, finish: Callable[[], object]) -> None:
        self._deferred.append(finish)

    def _reset(self, keeps_buffers: bool) -> None:
        self._steps, self._deferred = None, []
        if not keeps_buffers:
            self._buffers = {}

    def _buffer_like(self, array: Array, name: str) -> HostArray:
        return self.buffer(array.nbytes, name).view(array.dtype).reshape(array.shape)

    def _allocate(self, nbytes: int) -> NDArray[np.uint8]:
        return self._gpu.pinned(1 << nbytes.bit_length() - (nbytes.bit_count() == 1))

    def _on_queue(self) -> AbstractContextManager[object]:
        return self._gpu.using(self.queue)

    def _wait_for_queue(self) -> None:
        self._gpu.wait()


def chunk_bytes(device: Device) -> int:
    """The size for the chunks of work that takes many launches.

    A GPU's is the most that a stage keeps pinned. Ten launches take the host as long as the link
    takes for CHUNK_BYTES.
    """
    return 2 * CHUNK_BYTES if isinstance(device, Gpu) else CHUNK_BYTES // 2


def run(
    device: Device,
    tasks: Iterable[Task],
    *,
    in_order: bool = False,
    fills_buffers: bool = True,
    share_arrays: bool = True,
) -> None:
    """Run tasks to their end. After an error, nothing still uses their memory.

    With `in_order`, as pipes need, a task's first two steps come before the next task is asked
    for, and its buffers last until the next task has ended. Tasks that copy nothing on the host
    pass ``fills_buffers=False``, which keeps more of them queued. Tasks that write to no array of
    the device in common pass ``share_arrays=False``.
    """
    if not isinstance(device, Gpu):
        _take_turns([Stage(), Stage()], tasks, 0, 0)
        return
    ahead = FILLED_AHEAD if fills_buffers and not in_order else 0
    queued = QUEUES - 1 - ahead - in_order
    with _stages_of(device, share_arrays) as stages:
        _take_turns(stages, tasks, ahead, queued)


def _take_turns(stages: list[Stage], tasks: Iterable[Task], ahead: int, queued: int) -> None:
    """Begin each task, launch the one that is `ahead` turns older, and leave so many `queued`."""
    count = len(stages)
    try:
        for turn, task in enumerate(chain(tasks, [None] * (ahead + queued))):
            stages[turn % count]._begin(task)
            stages[(turn - ahead) % count]._launch()
            stages[(turn - ahead - queued) % count]._finish()
        for stage in stages:
            stage._wait_for_copies()
    except BaseException:
        with ExitStack() as cleanup:  # a second error must not leave other stages at work
            for stage in stages:
                cleanup.callback(stage._abandon)
        raise


_idle_stages: defaultdict[Gpu, list[list[_GpuStage]]] = defaultdict(list)


@contextmanager
def _stages_of(gpu: Gpu, share_arrays: bool) -> Iterator[list[Stage]]:
    """Lend a set of stages. Calls at once get a set each.

    Pinning is slow, so the buffers of a few sets are kept, and lent first. Every queue is kept,
    because the memory that was freed on a queue serves only that queue again.
    """
    gpu.wait()  # the tasks may use what the caller's queue is still writing
    try:
        stages = _idle_stages[gpu].pop()
    except IndexError:
        stages = [_GpuStage(gpu) for _ in range(QUEUES)]
    # OpenCL leaves it undefined what happens when two queues change one buffer at once.
    one_queue = share_arrays and gpu.kind == "opencl"
    for stage in stages:
        stage.queue = (stages[0] if one_queue else stage).own_queue
    keeps_buffers = False  # after an error, a file may yet be written from them
    try:
        yield [*stages]
        keeps_buffers = len(_idle_stages[gpu]) < _SETS_WITH_BUFFERS
    finally:
        for stage in stages:
            stage._reset(keeps_buffers)
        _idle_stages[gpu].insert(len(_idle_stages[gpu]) * keeps_buffers, stages)
