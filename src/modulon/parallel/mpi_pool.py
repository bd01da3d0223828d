"""Passes tasks and results between MPI ranks.

Rank 0 sends tasks and at last None. Every other rank sends results and at last None, which comes
early if it has failed. Each side reads until the other's None, so no message is left in flight.
MPI is called from one thread only, and never to wait: a rank that blocks in it spins on a core.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Generic

from modulon.parallel.pools import ThreadPool
from modulon.parallel.workers import BatchLimits, Hint, Result, Task, Value

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm, Message, Request

_SHORTEST_PAUSE, _LONGEST_PAUSE = 2e-5, 2e-3  # seconds
_RESULTS_AT_ONCE = 64


class RankLeftError(Exception):
    """A rank stopped before the end. It has an error of its own to tell of."""


def pauses() -> Iterator[float]:
    """Yield the seconds to sleep between polls. They add about a quarter to a short wait."""
    pause = _SHORTEST_PAUSE
    while True:
        yield pause
        pause = min(1.25 * pause, _LONGEST_PAUSE)


def wait_for(poll: Callable[[], Value | None]) -> Value:
    """Sleep until `poll` returns something true, and return that."""
    sleeps = pauses()
    while not (found := poll()):
        time.sleep(next(sleeps))
    return found


class RankPool(Generic[Hint, Value]):
    """This is the pool that rank 0 schedules. It has the workers of every rank, its own too."""

    def __init__(
        self, comm: Intracomm, own: ThreadPool[Hint, Value], limits_by_rank: list[list[BatchLimits]]
    ) -> None:
        self._comm, self._own = comm, own
        # Every rank's first worker comes before any rank's second, so that a short job is spread.
        self._places = sorted(
            (worker, rank) for rank, its in enumerate(limits_by_rank) for worker in range(len(its))
        )
        self._numbers = {place: number for number, place in enumerate(self._places)}
        self.limits = [limits_by_rank[rank][worker] for worker, rank in self._places]
        self._sends: list[deque[Request]] = [deque() for _ in self._places]
        self._n_present = comm.size - 1

    def submit(self, task: Task[Hint]) -> None:
        worker, rank = self._places[task.worker]
        local = Task(worker, task.batch, task.hint)
        if rank:
            self._sends[task.worker].append(self._comm.isend(local, rank))
        else:
            self._own.submit(local)

    def collect(self) -> list[Result[Value]]:
        sleeps = pauses()
        while True:
            results = self._received()
            own = self._own.collect(0 if results else next(sleeps))
            results += [result._replace(worker=self._numbers[result.worker, 0]) for result in own]
            if results:
                return results

    def close(self) -> None:
        stops = [self._comm.isend(None, rank) for rank in range(1, self._comm.size)]
        while self._n_present:
            self._n_present -= wait_for(self._comm.improbe).recv() is None
        for send in (*stops, *(send for sends in self._sends for send in sends)):
            wait_for(send.Test)

    def _received(self) -> list[Result[Value]]:
        results: list[Result[Value]] = []
        while len(results) < _RESULTS_AT_ONCE and (message := self._comm.improbe()):
            if (content := message.recv()) is None:
                self._n_present -= 1
                raise RankLeftError
            rank, result = content
            number = self._numbers[result.worker, rank]
            self._sends[number].popleft().Wait()  # its result is here, so it has arrived
            results.append(result._replace(worker=number))
        return results


class Relay(Generic[Hint, Value]):
    """Passes rank 0's tasks to this rank's threads, and their results back."""

    def __init__(self, comm: Intracomm, own: ThreadPool[Hint, Value]) -> None:
        self._comm, self._own = comm, own
        self._is_stopped = False
        self._sending: Request | None = None  # its bytes must outlive an interrupted wait

    def serve(self) -> None:
        sleeps = pauses()
        while not self._is_stopped:
            if message := self._comm.improbe(0):
                if task := self._read(message):
                    self._own.submit(task)
                continue
            for result in self._own.collect(next(sleeps)):
                self._sending = self._comm.isend((self._comm.rank, result), 0)
                wait_for(self._sending.Test)
                sleeps = pauses()

    def close(self) -> None:
        last_send = self._comm.isend(None, 0)
        while not self._is_stopped:
            self._read(wait_for(lambda: self._comm.improbe(0)))
        for send in filter(None, (self._sending, last_send)):
            wait_for(send.Test)

    def _read(self, message: Message) -> Task[Hint] | None:
        task: Task[Hint] | None = message.recv()
        self._is_stopped = task is None
        return task
