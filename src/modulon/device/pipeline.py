"""The transfer engine: host data passes through a device in chunks, whose steps overlap.

A `Task` handles one chunk. It is a generator that yields twice, and so has three steps:

1. It fills host buffers, from an array, a file or a pipe.
2. It queues copies and kernels. This step always runs on the caller's thread, in the tasks' order.
3. Once those are complete, it checks and delivers their results.

Each task in progress has a `Stage`, whose buffers later tasks reuse, so memory is bounded. The CPU
runs the same tasks with stages that copy nothing.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain, cycle
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from modulon.device import cores, host_copies
from modulon.device.array_types import Array, DeviceArray, HostArray, on_gpu, on_host
from modulon.device.base import Device
from modulon.device.gpu import Gpu

# Four queues of 8 to 32 MiB keep both directions of a PCIe 5 link busy.
CHUNK_BYTES = 16 << 20
QUEUES = 4
# A thread of the CPU takes this much at a time, which stays in its cache between the steps.
THREAD_CHUNK_BYTES = 2 << 20

Steps: TypeAlias = Generator[None, None, None]
Task: TypeAlias = Callable[["Stage"], Steps]


class Stage:
    """The buffers of one task in progress, on the CPU."""

    def __init__(self) -> None:
        self._buffers: dict[str, NDArray[np.uint8]] = {}
        self._steps: Steps | None = None

    def buffer(self, nbytes: int, name: str = "in") -> NDArray[np.uint8]:
        """Return host memory to fill and `send`. Each name has memory of its own."""
        if name not in self._buffers or len(self._buffers[name]) < nbytes:
            self._buffers[name] = self._allocate(nbytes)
        return self._buffers[name][:nbytes]

    def hold(self, array: HostArray, name: str = "in") -> HostArray:
        """Return an array's values in memory from which to `send` them."""
        return array

    def send(self, held: HostArray) -> Array:
        """Queue a copy to the device."""
        return held

    def scratch(self, nbytes: int) -> Array:
        """Return the device's memory for the task's result."""
        return self.buffer(nbytes, "out")

    def fetch(self, array: Array) -> HostArray:
        """Queue a copy to the host, and return the array that will have it in the third step."""
        return on_host(array)

    def _allocate(self, nbytes: int) -> NDArray[np.uint8]:
        return np.empty(nbytes, np.uint8)

    def _on_queue(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _wait(self) -> None:
        """Wait for the work that the task has queued."""

    def _begin(self, task: Task | None) -> None:
        """Finish the task in progress, and take the first step of the next."""
        if self._steps is not None:
            with self._on_queue():
                self._wait()
                next(self._steps, None)
        self._steps = None if task is None else task(self)
        if self._steps is not None:
            next(self._steps)

    def _launch(self) -> None:
        if self._steps is not None:
            with self._on_queue():
                next(self._steps)

    def _abandon(self) -> None:
        """Drop any task in progress, once the device has stopped using its memory."""
        steps, self._steps = self._steps, None
        if steps is not None:
            with self._on_queue():
                self._wait()
                steps.close()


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

    def hold(self, array: HostArray, name: str = "in") -> HostArray:
        held = self._buffer_like(array, name)
        host_copies.copy(held, array)
        return held

    def send(self, held: HostArray) -> Array:
        array = self._gpu.empty(held.shape, held.dtype)
        self._gpu.copy(array, held, wait=False)
        return array

    def scratch(self, nbytes: int) -> Array:
        return self._gpu.empty(nbytes, np.uint8)

    def fetch(self, array: Array) -> HostArray:
        fetched = self._buffer_like(array, "out")
        self._gpu.copy(fetched, on_gpu(array), wait=False)
        return fetched

    def _buffer_like(self, array: HostArray | DeviceArray, name: str) -> HostArray:
        return self.buffer(array.nbytes, name).view(array.dtype).reshape(array.shape)

    def _allocate(self, nbytes: int) -> NDArray[np.uint8]:
        return self._gpu.pinned(1 << nbytes.bit_length() - (nbytes.bit_count() == 1))

    def _on_queue(self) -> AbstractContextManager[object]:
        return self._gpu.using(self.queue)

    def _wait(self) -> None:
        self._gpu.wait()


def chunk_bytes(device: Device) -> int:
    """The size for the chunks of work that takes many launches, and may go in any order.

    A GPU's is the most that a stage keeps pinned. Ten launches take the host as long as the link
    takes for CHUNK_BYTES.
    """
    return 2 * CHUNK_BYTES if isinstance(device, Gpu) else THREAD_CHUNK_BYTES


def run(
    device: Device, tasks: Iterable[Task], *, in_order: bool = False, share_arrays: bool = True
) -> None:
    """Run tasks to their end. After an error, nothing still uses their memory.

    Other threads take the first and third steps, of several tasks at once, and on the CPU the
    second too. With `in_order`, as pipes need, the caller's thread takes every step; a task's first
    two come before the next task is asked for, and its buffers last until the next task has ended.
    Tasks that use no array of the device in common say so with ``share_arrays=False``.
    """
    if isinstance(device, Gpu):
        with _stages_of(device, share_arrays) as stages:
            (_in_order if in_order else _overlapped)(stages, tasks)
    elif in_order:
        _in_order([Stage(), Stage()], tasks)
    else:
        _on_all_cores(tasks)


def _in_order(stages: list[Stage], tasks: Iterable[Task]) -> None:
    try:
        for turn, task in enumerate(chain(tasks, [None] * len(stages))):
            stage = stages[turn % len(stages)]
            stage._begin(task)
            stage._launch()
            stages[(turn + 2) % len(stages)]._begin(None)
    finally:
        for stage in stages:
            stage._abandon()


def _overlapped(stages: list[Stage], tasks: Iterable[Task]) -> None:
    """Give each stage a thread. These share the pool of native threads, and so keep it busy."""
    from concurrent.futures import Future, ThreadPoolExecutor

    begun: dict[Stage, Future[None]] = {}
    try:
        with ThreadPoolExecutor(len(stages)) as threads:
            for stage, task in zip(cycle(stages), chain(tasks, [None] * len(stages))):
                if stage in begun:
                    begun.pop(stage).result()
                    stage._launch()
                elif task is None:
                    continue
                begun[stage] = threads.submit(stage._begin, task)
            for future in begun.values():
                future.result()
    finally:
        for stage in stages:
            stage._abandon()


def _on_all_cores(tasks: Iterable[Task]) -> None:
    own = threading.local()

    def run_whole(task: Task) -> None:
        for _ in task(vars(own).setdefault("stage", Stage())):
            pass

    cores.for_each(run_whole, tasks)


_idle_stages: defaultdict[Gpu, list[list[_GpuStage]]] = defaultdict(list)


@contextmanager
def _stages_of(gpu: Gpu, share_arrays: bool) -> Iterator[list[Stage]]:
    """Lend a set of stages. Pinning is slow, so they are kept; calls at once get a set each."""
    gpu.wait()  # the tasks may use what the caller's queue is still writing
    try:
        stages = _idle_stages[gpu].pop()
    except IndexError:
        stages = [_GpuStage(gpu) for _ in range(QUEUES)]
    # OpenCL leaves it undefined what happens when two queues change one buffer at once.
    one_queue = share_arrays and gpu.kind == "opencl"
    for stage in stages:
        stage.queue = (stages[0] if one_queue else stage).own_queue
    yield [*stages]
    _idle_stages[gpu].append(stages)  # not after an error, which may have left a thread at work
