"""Sharing numbered walks among the cores. FLINT holds the GIL, so the workers are processes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from modulon.device import registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.parallel.crews import Forking, Worker
from modulon.parallel.team import Team

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_FORKING_STEPS = 30_000
_WORTH_FORKING_SECONDS = 0.05  # about the same amount of work
_LONG_GCD_DEPTH = 30_000  # from here on, one call of FLINT may take a second
_MAX_BATCH = 4096
_GPU_BATCH_STEPS = 1 << 21
_BESIDE_A_CARD = Forking(_WORTH_FORKING_SECONDS)

_turn = threading.Lock()


def map_batches(
    work: Callable[[range], Result], count: int, depth: int, device: Device
) -> Iterator[Result]:
    """work(batch) for consecutive batches that cover range(count), in order."""
    if isinstance(device, Gpu):
        size = min(max(1, _GPU_BATCH_STEPS // max(depth, 1)), _MAX_BATCH)
        return (work(range(k, min(k + size, count))) for k in range(0, count, size))
    worker = Worker(lambda batch, _: work(batch), device, forking=forking(count, depth))
    return (result for _, result in Team().share([worker], range(count)))


def beside_a_card(work: Callable[[range], Result], count: int) -> list[Result]:
    """`map_batches` on the cores, for a thread that drives a card. Such threads take turns."""
    if not count:
        return []
    worker = Worker(lambda batch, _: work(batch), registry.host(), forking=_BESIDE_A_CARD)
    with _turn:
        return [result for _, result in Team().share([worker], range(count))]


def map_items(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`beside_a_card`, an item at a time."""
    listed = list(items)
    parts = beside_a_card(lambda batch: [work(listed[k]) for k in batch], len(listed))
    return [result for part in parts for result in part]


def forking(count: int, depth: int) -> Forking:
    """A job that looks small starts in this process, and moves to others if it proves not to be."""
    if count * (depth + 100) < _WORTH_FORKING_STEPS:
        return Forking(_WORTH_FORKING_SECONDS)
    return Forking(0, even_for_one=depth >= _LONG_GCD_DEPTH)
