"""Sharing numbered walks among the cores. FLINT holds the GIL, so the workers are processes."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import TypeVar

from modulon.device import cores, registry
from modulon.device.base import Device
from modulon.parallel.executor import Executor
from modulon.parallel.lazy_pool import LazyPool
from modulon.parallel.workers import Forking, Worker

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 4096
"""A batch of walks that the host prepares one by one has at most this many."""
GPU_START_SECONDS = 3
"""The cost of using a GPU whose runtime is still to be loaded."""
GPU_STEP_SECONDS = 3e-6
"""What a GPU saves one core on each step of a walk."""
MAX_GPU_DEPTH = 10_000
"""Beyond this depth, a GPU's quadratic kernels lose their lead."""

_WORTH_FORKING_STEPS = 30_000
_WORTH_FORKING_SECONDS = 0.05  # about the same amount of work
_LONG_GCD_DEPTH = 30_000  # from here on, one call of FLINT may take a second
_GPU_BATCH_STEPS = 1 << 21
_GPU_WALK_SECONDS = 40e-6  # what each walk costs the one thread that drives it
_GPU_CALL_SECONDS = 0.5  # the cost of using a GPU whose runtime is loaded


def map_batches(
    work: Callable[[range], Result], count: int, depth: int, host: Device
) -> Iterator[Result]:
    """Give ``work(batch)``, in order, for batches that cover ``range(count)``, on all cores."""
    worker: Worker[None, Result]
    worker = Worker(lambda batch, _: work(batch), host, forking=forking(count, depth))
    return (result for _, result in Executor().map([worker], range(count)))


def gpu_batch_size(depth: int) -> int:
    """Return how many walks of this depth a GPU is given at once."""
    return min(max(1, _GPU_BATCH_STEPS // max(depth, 1)), MAX_BATCH)


def repays_a_gpu(count: int, depth: int) -> bool:
    """Tell whether a GPU would measure so many walks sooner than the cores alone."""
    saved = count * (depth * GPU_STEP_SECONDS / cores.threads() - _GPU_WALK_SECONDS)
    cost = _GPU_CALL_SECONDS if registry.has_found_a_gpu() else GPU_START_SECONDS
    return depth <= MAX_GPU_DEPTH and saved > cost


def map_items(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return ``work(item)`` for each item, computed on all cores. Only the results are pickled."""
    listed = list(items)
    with closing(LazyPool(lambda index: work(listed[index]))) as pool:
        return pool.map(operator.call, range(len(listed)))


def forking(count: int, depth: int) -> Forking:
    """Choose when to fork workers. A job that looks small first runs a while in this process."""
    if count * (depth + 100) < _WORTH_FORKING_STEPS:
        return Forking(_WORTH_FORKING_SECONDS)
    return Forking(0, even_for_one=depth >= _LONG_GCD_DEPTH)
