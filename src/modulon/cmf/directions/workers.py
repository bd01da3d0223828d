"""Maps a function over items in worker processes, until a deadline."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from modulon.parallel import forks
from modulon.parallel.workers import Task

Context = TypeVar("Context")
Item = TypeVar("Item")
Value = TypeVar("Value")

# The same processes serve functions of every type, so what passes through their pipes is untyped.
_Job: TypeAlias = tuple[Callable[..., Any], Sequence[Any]]

_PIECES_PER_PROCESS = 4
_MAX_PIECE = 8  # a piece that is under way at the deadline is lost
_MAX_WAIT_SECONDS = 3600  # the system's wait takes no huge timeout


class Workers(Generic[Context]):
    """The processes inherit `context`. They are killed at the deadline, even inside FLINT."""

    def __init__(self, context: Context) -> None:
        self.deadline = math.inf
        """A time of `time.monotonic`, which may be moved between calls."""
        self._context = context
        self._pool = forks.ProcessPool(self._serve)

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self.deadline

    def map(
        self, work: Callable[[Context, Item], Value], items: Sequence[Item]
    ) -> list[tuple[Item, Value]]:
        """Pair the items, in order, with ``work(context, item)``. Late ones are left out."""
        n_processes = forks.n_possible()
        if not n_processes:
            return [(item, work(self._context, item)) for item in items if not self.is_late]
        size = min(max(1, len(items) // (_PIECES_PER_PROCESS * n_processes)), _MAX_PIECE)
        waiting = [range(k, min(k + size, len(items))) for k in range(0, len(items), size)][::-1]
        idle, values = [*range(n_processes)][::-1], dict[int, Value]()
        while len(values) < len(items) and not self.is_late:
            while waiting and idle:
                piece = waiting.pop()
                self._pool.submit(Task(idle.pop(), piece, (work, items[piece.start : piece.stop])))
            timeout = min(self.deadline - time.monotonic(), _MAX_WAIT_SECONDS)
            for result in self._pool.collect(timeout):
                values.update(zip(result.batch, result.value, strict=True))
                idle.append(result.worker)
        if len(idle) < n_processes:
            self.close()
        return [(items[k], values[k]) for k in sorted(values)]

    def close(self) -> None:
        """End the processes. Another call of `map` forks new ones."""
        self._pool.close()
        self._pool = forks.ProcessPool(self._serve)

    def _serve(self, _: range, job: _Job) -> list[Any]:
        work, items = job
        return [work(self._context, item) for item in items]
