"""Processes that take many short jobs off the threads that drive cards.

Such a thread must not run FLINT itself: it would hold the GIL that the others need for their
launches. Nor can it fork for each job, which takes some 0.3 s once a card's memory is mapped.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from modulon.device.base import PYTHON
from modulon.parallel import forks
from modulon.parallel.pools import Task, Worker

Context = TypeVar("Context")
Item = TypeVar("Item")
Result = TypeVar("Result")

_PATIENCE_SECONDS = 0.05
_PIECES_PER_PROCESS = 4
_MAX_PIECE = 256


class Pool(Generic[Context]):
    """It forks once its jobs have taken a while, and the processes inherit `context`."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._patience = _PATIENCE_SECONDS
        self._crew: forks.Forks | None = None
        self._turn = threading.Lock()
        self._is_closed = False

    def map(self, work: Callable[[Context, Item], Result], items: Sequence[Item]) -> list[Result]:
        """work(context, item) for each item. All but the context must be fit to be pickled."""
        results: list[Result] = []
        if not items:
            return results
        with self._turn:
            n_processes = forks.n_possible()
            while len(results) < len(items) and (self._patience > 0 or n_processes < 2):
                self._check_open()
                started = time.perf_counter()
                results.append(work(self.context, items[len(results)]))
                self._patience -= time.perf_counter() - started
            if rest := items[len(results) :]:
                try:
                    results += self._shared(work, rest, n_processes)
                except BaseException:
                    self._dismiss()  # or the next job would be given the answers to this one
                    raise
        return results

    def close(self) -> None:
        """Any thread may call this. A job that is under way then fails."""
        self._is_closed = True
        if self._turn.acquire(blocking=False):
            self._dismiss()
            self._turn.release()

    def _check_open(self) -> None:
        if self._is_closed:
            raise InterruptedError("the search was stopped")

    def _dismiss(self) -> None:
        crew, self._crew = self._crew, None
        if crew:
            crew.close()

    def _shared(self, work: Any, items: Sequence[Any], n_processes: int) -> list[Any]:
        crew = self._crew = self._crew or _crew_with(self.context, n_processes)
        size = min(max(1, len(items) // (_PIECES_PER_PROCESS * len(crew.seats))), _MAX_PIECE)
        waiting = [range(k, min(k + size, len(items))) for k in range(0, len(items), size)][::-1]
        idle, results = [*range(len(crew.seats))][::-1], [None] * len(items)
        while waiting or len(idle) < len(crew.seats):
            self._check_open()
            while waiting and idle:
                piece = waiting.pop()
                crew.give(Task(idle.pop(), piece, (work, items[piece.start : piece.stop])))
            for answer in crew.collect():
                results[answer.batch.start : answer.batch.stop] = answer.result
                idle.append(answer.seat)
        self._check_open()
        return results


def _crew_with(context: object, n_processes: int) -> forks.Forks:
    def serve(_: range, job: tuple[Any, Sequence[Any]]) -> list[Any]:
        work, items = job
        return [work(context, item) for item in items]

    return forks.Forks(Worker(serve, PYTHON), n_processes)
