"""The coordinator: it cuts batches for seats as they become free, and puts the answers in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from typing import Any

from modulon.device.base import record_kernel
from modulon.parallel.pools import Answer, Crew, Task

Hint = Callable[[], Any]
"""Asked for each batch: what the results so far let a worker skip."""
Results = Generator[tuple[range, Any], None, None]

# Answers wait in memory for the oldest batch. The work may run this far ahead of it, in items or
# in batches for every seat, whichever is more.
_ITEMS_AHEAD = 1 << 16
_ROUNDS_AHEAD = 8
_ROUNDS_LEFT_TO_QUEUE = 4  # nearer the end, a batch that waits at a busy seat would finish last


def in_order(crew: Crew, items: range, hint: Hint) -> Results:
    """Consecutive batches that cover `items`, each with its result."""
    schedule = _Schedule(crew, items, hint)
    finished: dict[int, Answer] = {}
    while schedule.oldest < items.stop:
        schedule.hand_out()
        for answer in crew.collect():
            schedule.note(answer)
            finished[answer.batch.start] = answer
        schedule.hand_out()
        while schedule.oldest in finished:
            answer = finished.pop(schedule.oldest)
            schedule.oldest = answer.batch.stop
            if answer.kernel:
                record_kernel(answer.kernel)
            yield answer.batch, answer.result


class _Schedule:
    """Each seat has a batch in hand and one waiting, so that it never waits for the coordinator."""

    def __init__(self, crew: Crew, items: range, hint: Hint) -> None:
        self.oldest = self._next = items.start
        self._crew, self._stop, self._hint = crew, items.stop, hint
        self._sizes = [seat.least for seat in crew.seats]
        self._round = sum(self._sizes)
        self._loads = [0] * len(self._sizes)
        self._idle = deque(range(len(self._sizes)))
        self._half_full: dict[int, None] = {}  # an ordered set

    def hand_out(self) -> None:
        horizon = min(self._stop, self.oldest + max(_ITEMS_AHEAD, _ROUNDS_AHEAD * self._round))
        while self._next < horizon:
            if self._idle:
                seat = self._idle.popleft()
                self._half_full[seat] = None
            elif self._half_full and self._stop - self._next > _ROUNDS_LEFT_TO_QUEUE * self._round:
                seat, _ = self._half_full.popitem()
            else:
                return
            self._loads[seat] += 1
            self._crew.give(Task(seat, self._cut(seat), self._hint()))

    def note(self, answer: Answer) -> None:
        """Frees the seat, and fits its next batch to its speed."""
        number, n_items = answer.seat, len(answer.batch)
        self._loads[number] -= 1
        if self._loads[number]:
            self._half_full[number] = None
        else:
            del self._half_full[number]
            self._idle.append(number)
        seat, before = self._crew.seats[number], self._sizes[number]
        fitting = int(seat.batch_seconds * n_items / max(answer.seconds, 1e-6))
        size = max(seat.least, min(fitting, max(before, 2 * n_items), seat.most))
        self._sizes[number] = size
        self._round += size - before

    def _cut(self, seat: int) -> range:
        """Batches shrink towards the end, so that the seats finish together."""
        first, size = self._next, self._sizes[seat]
        if len(self._sizes) > 1:
            share = (self._stop - first) * size // (2 * self._round)
            size = min(size, max(share, size // 8, self._crew.seats[seat].least))
        self._next = min(first + size, self._stop)
        return range(first, self._next)
