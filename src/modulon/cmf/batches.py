"""Sharing numbered walks among the cores. FLINT holds the GIL, so the workers are processes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.parallel.crews import Forking, Worker
from modulon.parallel.team import Team

Result = TypeVar("Result")

_WORTH_FORKING_STEPS = 30_000
_WORTH_FORKING_SECONDS = 0.05  # about the same amount of work
_LONG_GCD_DEPTH = 30_000  # from here on, one call of FLINT may take a second
_MAX_BATCH = 4096
_GPU_BATCH_STEPS = 1 << 18


def map_batches(
    work: Callable[[range], Result], count: int, depth: int, device: Device
) -> Iterator[Result]:
    """work(batch) for consecutive batches that cover range(count), in order."""
    if isinstance(device, Gpu):
        size = min(max(1, _GPU_BATCH_STEPS // max(depth, 1)), _MAX_BATCH)
        return (work(range(k, min(k + size, count))) for k in range(0, count, size))
    worker = Worker(lambda batch, _: work(batch), device, forking=forking(count, depth))
    return (result for _, result in Team().share([worker], range(count)))


def forking(count: int, depth: int) -> Forking:
    """A job that looks small starts in this process, and moves to others if it proves not to be."""
    if count * (depth + 100) < _WORTH_FORKING_STEPS:
        return Forking(_WORTH_FORKING_SECONDS)
    return Forking(0, even_for_one=depth >= _LONG_GCD_DEPTH)
