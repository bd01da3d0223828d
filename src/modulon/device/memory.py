"""Work in runs that fit the card."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from modulon.device import pieces
from modulon.device.gpu import Gpu

Result = TypeVar("Result")


def in_runs(
    gpu: Gpu,
    count: int,
    item_bytes: int,
    work: Callable[[slice], Result],
    share: float = 0.5,
    most: int | None = None,
) -> Iterator[Result]:
    """work(run) for runs that cover `count` items, each within a share of the free memory.

    Another process may take that memory first, so a run that fails for want of it is halved.
    None has more than `most` items.
    """
    budget = max(min(int(share * gpu.free_bytes()), gpu.max_array_bytes), 1)
    if most:
        budget = min(budget, most * item_bytes)
    pending = list(pieces.cut(count, item_bytes, budget))[::-1]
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


def fill_in_runs(
    gpu: Gpu, count: int, item_bytes: int, work: Callable[[slice], None], most: int | None = None
) -> None:
    """`in_runs` for work that writes its results in place."""
    for _ in in_runs(gpu, count, item_bytes, work, most=most):
        pass
