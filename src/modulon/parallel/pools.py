"""Workers, and the crews that give them batches in this process."""

from __future__ import annotations

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple, Protocol

from modulon.device.base import Device, KernelRun, recent
from modulon.device.gpu import Gpu

_CPU_BATCH_SECONDS = 0.05
_GPU_BATCH_SECONDS = 1.0
_PARTING_SECONDS = 0.3  # a thread cannot be killed, and Ctrl-C must not wait for its batch

_spare_queues: dict[Gpu, list[Any]] = {}


class Forking(NamedTuple):
    """When CPU work that holds the GIL moves to other processes."""

    after_seconds: float = math.inf
    even_for_one: bool = False
    """For items that would keep Ctrl-C waiting: another process can be killed."""


class Worker(NamedTuple):
    work: Callable[[range, Any], Any]
    """From a batch and the coordinator's latest hint to a result that can be pickled."""
    device: Device
    batch_sizes: tuple[int, int] = (1, 4096)
    """The smallest batch that is worth its overhead, and the largest."""
    forking: Forking = Forking()


class Seat(NamedTuple):
    """What the coordinator knows of a worker."""

    least: int
    most: int
    batch_seconds: float

    @staticmethod
    def of(worker: Worker) -> Seat:
        on_a_card = isinstance(worker.device, Gpu)
        return Seat(*worker.batch_sizes, _GPU_BATCH_SECONDS if on_a_card else _CPU_BATCH_SECONDS)


class Task(NamedTuple):
    seat: int
    batch: range
    hint: Any


class Answer(NamedTuple):
    seat: int
    batch: range
    result: Any
    seconds: float
    kernel: KernelRun | None


class Crew(Protocol):
    """Numbered seats, each of which answers its tasks in order."""

    @property
    def seats(self) -> Sequence[Seat]: ...

    def give(self, task: Task) -> None:
        """Returns at once."""

    def collect(self) -> list[Answer]:
        """Waits for at least one answer, or raises a worker's error."""


def perform(worker: Worker, task: Task) -> Answer:
    started = time.perf_counter()
    result = worker.work(task.batch, task.hint)
    return Answer(task.seat, task.batch, result, time.perf_counter() - started, recent.kernel)


@contextmanager
def _own_queue(gpu: Gpu) -> Iterator[None]:
    """Queues are used again, because the memory that a card's pool holds is tied to one."""
    spare = _spare_queues.setdefault(gpu, [])
    try:
        own = spare.pop()
    except IndexError:
        own = gpu.new_queue()
    with gpu.using(own):
        yield
    spare.append(own)


class Inline:
    """The calling thread does each task when it is asked for the answer."""

    def __init__(self, worker: Worker) -> None:
        self.seats = [Seat.of(worker)]
        self._worker = worker
        self._tasks: deque[Task] = deque()

    def give(self, task: Task) -> None:
        self._tasks.append(task)

    def collect(self) -> list[Answer]:
        return [perform(self._worker, self._tasks.popleft())]


class Threads:
    """A thread for each worker, with a queue of its own on a card."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self.seats = [Seat.of(worker) for worker in workers]
        self._tasks: list[queue.Queue[Task | None]] = [queue.Queue() for _ in workers]
        # Not a SimpleQueue: in Python 3.12 its `get` waits for ever if the timeout passes early.
        self._answers: queue.Queue[Answer | BaseException] = queue.Queue()
        self._is_closing = False
        self._threads = [
            threading.Thread(target=self._serve, args=pair, name="modulon worker", daemon=True)
            for pair in zip(workers, self._tasks, strict=True)
        ]
        for worker in workers:
            if isinstance(worker.device, Gpu):
                worker.device.wait()  # for what it queued here while it was made
        for thread in self._threads:
            thread.start()

    def give(self, task: Task) -> None:
        self._tasks[task.seat].put(task)

    def collect(self, timeout: float | None = None) -> list[Answer]:
        with suppress(queue.Empty):
            answer = self._answers.get(timeout=timeout)
            if isinstance(answer, BaseException):
                raise answer
            return [answer]
        return []

    def close(self) -> None:
        self._is_closing = True
        for tasks in self._tasks:
            tasks.put(None)
        deadline = time.monotonic() + _PARTING_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _serve(self, worker: Worker, tasks: queue.Queue[Task | None]) -> None:
        try:
            with _own_queue(worker.device) if isinstance(worker.device, Gpu) else nullcontext():
                while (task := tasks.get()) and not self._is_closing:
                    self._answers.put(perform(worker, task))
        except BaseException as error:
            self._answers.put(error)
