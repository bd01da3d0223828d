"""Fitting work to memory: cutting it into runs, and halving a run that fails for want of room."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from modulon.device.base import Device
from modulon.device.gpu import Gpu

Result = TypeVar("Result")

PIECE_BYTES = 64 << 20
"""The working memory that one run may take by default."""


def cut(count: int, item_bytes: int, budget: int | None = None) -> Iterator[slice]:
    """Runs of nearly equal length that cover `count` items and each fit the budget."""
    most = max((budget or PIECE_BYTES) // max(item_bytes, 1), 1)
    n_pieces = -(-count // most)
    for piece in range(n_pieces):
        yield slice(count * piece // n_pieces, count * (piece + 1) // n_pieces)


def room(device: Device, share: float = 1.0) -> int | None:
    """The bytes of one array that fits a share of a GPU's free memory, or None for the host."""
    if not isinstance(device, Gpu):
        return None
    return max(min(int(share * device.free_bytes()), device.max_array_bytes), 1)


def fits(device: Device, nbytes: int, working_bytes: int = 0) -> bool:
    """Whether an array may stay on a GPU, beside work that takes at least `working_bytes`."""
    if not isinstance(device, Gpu):
        return False
    free = device.free_bytes()
    return nbytes <= min(free // 2, free * 7 // 8 - working_bytes, device.max_array_bytes)


def halving(runs: Iterable[slice], work: Callable[[slice], Result]) -> Iterator[Result]:
    """Give ``work(run)`` for each run in order, halving any that runs out of memory.

    Another process may take the memory that a run was sized for. A lone item's error is raised.
    """
    pending = list(runs)[::-1]
    while pending:
        run = pending.pop()
        try:
            result = work(run)
        except MemoryError:
            middle = (run.start + run.stop) // 2
            if middle == run.start:
                raise
            pending += [slice(middle, run.stop), slice(run.start, middle)]
        else:
            yield result
            del result


def in_runs(
    device: Device,
    count: int,
    item_bytes: int,
    work: Callable[[slice], Result],
    share: float = 0.5,
    most: int | None = None,
) -> Iterator[Result]:
    """Give ``work(run)`` for runs that cover `count` items, `halving` those that fail.

    Each run fits a share of a GPU's free memory, and none has more than `most` items.
    """
    budget = room(device, share) or PIECE_BYTES
    if most:
        budget = min(budget, most * item_bytes)
    return halving(cut(count, item_bytes, budget), work)


def fill_in_runs(
    device: Device,
    count: int,
    item_bytes: int,
    work: Callable[[slice], None],
    most: int | None = None,
) -> None:
    """Call `in_runs` for work that writes its results in place."""
    for _ in in_runs(device, count, item_bytes, work, most=most):
        pass
