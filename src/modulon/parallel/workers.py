"""Workers, the tasks that they are given and the results that they return."""

import math
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from modulon.device.base import Device, KernelRun, recent
from modulon.parallel.backends import backend_for

Hint = TypeVar("Hint")
"""What the coordinator sends with a batch, such as the score that an item has to beat."""
Value = TypeVar("Value")
"""What a worker makes of a batch. It must be fit to be pickled."""


class Forking(NamedTuple):
    """Says when CPU work that holds the GIL moves to other processes."""

    after_seconds: float = math.inf
    even_for_one: bool = False
    """This is for items that would keep Ctrl-C waiting: another process can be killed."""


class BatchLimits(NamedTuple):
    """The bounds on the size of a worker's batches, and the time that one should take."""

    least: int
    most: int
    seconds: float


class Worker(NamedTuple, Generic[Hint, Value]):
    """A function of a batch and a hint, with the device that it runs on."""

    work: Callable[[range, Hint], Value]
    device: Device
    batch_sizes: tuple[int, int] = (1, 4096)
    """The smallest batch that is worth its overhead, and the largest."""
    forking: Forking = Forking()
    batch_seconds: float | None = None
    """The time that a batch should take, if that is not the usual one for the device."""

    @property
    def limits(self) -> BatchLimits:
        seconds = self.batch_seconds or backend_for(self.device).batch_seconds
        return BatchLimits(*self.batch_sizes, seconds)

    @property
    def holds_gil(self) -> bool:
        return backend_for(self.device).holds_gil


class Task(NamedTuple, Generic[Hint]):
    """A batch for the worker that has this number in its pool."""

    worker: int
    batch: range
    hint: Hint


class Result(NamedTuple, Generic[Value]):
    """A finished task, with the time that it took and the kernel that it ran last."""

    worker: int
    batch: range
    value: Value
    seconds: float
    kernel: KernelRun | None


def perform(work: Callable[[range, Hint], Value], task: Task[Hint]) -> Result[Value]:
    started = time.perf_counter()
    value = work(task.batch, task.hint)
    return Result(task.worker, task.batch, value, time.perf_counter() - started, recent.kernel)
