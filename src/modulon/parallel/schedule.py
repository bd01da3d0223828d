"""The coordinator, which cuts batches for workers as they become free and orders the results."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence

from modulon.device.base import record_kernel
from modulon.parallel.pools import Pool
from modulon.parallel.workers import BatchLimits, Hint, Result, Task, Value

# Results wait in memory for the oldest batch. The work may run this far ahead of it, in items or
# in batches for every worker, whichever is more.
_ITEMS_AHEAD = 1 << 16
_ROUNDS_AHEAD = 8
_ROUNDS_LEFT_TO_QUEUE = 4  # nearer the end, a batch that waits at a busy worker would finish last


def in_order(
    pool: Pool[Hint, Value], limits: Sequence[BatchLimits], items: range, hint: Callable[[], Hint]
) -> Generator[tuple[range, Value], None, None]:
    """Yield consecutive batches that cover `items`, each with its value.

    `limits` has an entry for each of the pool's workers.
    """
    schedule = _Schedule(limits, items)

    def hand_out() -> None:
        for worker, batch in schedule.assignments():
            pool.submit(Task(worker, batch, hint()))

    finished: dict[int, Result[Value]] = {}
    while schedule.oldest < items.stop:
        hand_out()
        for result in pool.collect():
            schedule.record(result)
            finished[result.batch.start] = result
        hand_out()
        while schedule.oldest in finished:
            result = finished.pop(schedule.oldest)
            schedule.oldest = result.batch.stop
            if result.kernel:
                record_kernel(result.kernel)
            yield result.batch, result.value


class _Schedule:
    """Each worker has a batch in hand and one queued, so it never waits for the coordinator."""

    def __init__(self, limits: Sequence[BatchLimits], items: range) -> None:
        self.oldest = self._next = items.start
        self._limits, self._stop = limits, items.stop
        self._sizes = [limit.least for limit in limits]
        self._round = sum(self._sizes)  # the items in one batch for every worker
        self._loads = [0] * len(self._sizes)
        self._idle = deque(range(len(self._sizes)))
        self._half_full: dict[int, None] = {}  # an ordered set

    def assignments(self) -> Iterator[tuple[int, range]]:
        """Yield a worker and its next batch, for as long as any can take one."""
        horizon = min(self._stop, self.oldest + max(_ITEMS_AHEAD, _ROUNDS_AHEAD * self._round))
        while self._next < horizon:
            if self._idle:
                worker = self._idle.popleft()
                self._half_full[worker] = None
            elif self._half_full and self._stop - self._next > _ROUNDS_LEFT_TO_QUEUE * self._round:
                worker, _ = self._half_full.popitem()
            else:
                return
            self._loads[worker] += 1
            yield worker, self._cut(worker)

    def record(self, result: Result[Value]) -> None:
        """Free the worker, and fit its next batch to its speed."""
        number, n_items = result.worker, len(result.batch)
        self._loads[number] -= 1
        if self._loads[number]:
            self._half_full[number] = None
        else:
            del self._half_full[number]
            self._idle.append(number)
        limits, before = self._limits[number], self._sizes[number]
        fitting = int(limits.seconds * n_items / max(result.seconds, 1e-6))
        size = max(limits.least, min(fitting, max(before, 2 * n_items), limits.most))
        self._sizes[number] = size
        self._round += size - before

    def _cut(self, worker: int) -> range:
        """Cut the next batch. Batches shrink towards the end, so that workers finish together."""
        first, size = self._next, self._sizes[worker]
        if len(self._sizes) > 1:
            share = (self._stop - first) * size // (2 * self._round)
            size = min(size, max(share, size // 8, self._limits[worker].least))
        self._next = min(first + size, self._stop)
        return range(first, self._next)
