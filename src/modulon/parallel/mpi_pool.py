"""Tasks and answers between MPI ranks.

Rank 0 sends tasks and at last None. Every other rank sends answers and at last None, which comes
early if it has failed. Each side reads until the other's None, so no message is left in flight.
MPI is called from one thread only, and never to wait: a rank that blocks in it spins on a core.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from modulon.parallel.pools import Answer, Seat, Task, Threads

_SHORTEST_PAUSE, _LONGEST_PAUSE = 2e-5, 2e-3  # seconds
_ANSWERS_AT_ONCE = 64


class RankLeftError(Exception):
    """A rank stopped before the end. It has an error of its own to tell of."""


def pauses() -> Iterator[float]:
    """Seconds to sleep between looks. They add about a quarter to a short wait."""
    pause = _SHORTEST_PAUSE
    while True:
        yield pause
        pause = min(1.25 * pause, _LONGEST_PAUSE)


def wait_for(look: Callable[[], Any]) -> Any:
    sleeps = pauses()
    while not (found := look()):
        time.sleep(next(sleeps))
    return found


class Remote:
    """Rank 0's crew: the seats of every rank, its own included."""

    def __init__(self, comm: Any, own: Threads, seats_by_rank: Sequence[Sequence[Seat]]) -> None:
        self._comm, self._own = comm, own
        # Every rank's first seat comes before any rank's second, so that a short job is spread.
        self._places = sorted(
            (seat, rank) for rank, seats in enumerate(seats_by_rank) for seat in range(len(seats))
        )
        self._numbers = {place: number for number, place in enumerate(self._places)}
        self.seats = [seats_by_rank[rank][seat] for seat, rank in self._places]
        self._sends: list[deque[Any]] = [deque() for _ in self.seats]
        self._n_present = comm.size - 1

    def give(self, task: Task) -> None:
        seat, rank = self._places[task.seat]
        local = Task(seat, task.batch, task.hint)
        if rank:
            self._sends[task.seat].append(self._comm.isend(local, rank))
        else:
            self._own.give(local)

    def collect(self) -> list[Answer]:
        sleeps = pauses()
        while True:
            answers = self._received()
            own = self._own.collect(0 if answers else next(sleeps))
            answers += [answer._replace(seat=self._numbers[answer.seat, 0]) for answer in own]
            if answers:
                return answers

    def close(self) -> None:
        stops = [self._comm.isend(None, rank) for rank in range(1, self._comm.size)]
        while self._n_present:
            self._n_present -= wait_for(self._comm.improbe).recv() is None
        for send in (*stops, *(send for sends in self._sends for send in sends)):
            wait_for(send.Test)

    def _received(self) -> list[Answer]:
        answers: list[Answer] = []
        while len(answers) < _ANSWERS_AT_ONCE and (message := self._comm.improbe()):
            if (content := message.recv()) is None:
                self._n_present -= 1
                raise RankLeftError
            rank, answer = content
            number = self._numbers[answer.seat, rank]
            self._sends[number].popleft().Wait()  # it has been answered, so it has arrived
            answers.append(answer._replace(seat=number))
        return answers


class Relay:
    """Passes rank 0's tasks to this rank's threads, and their answers back."""

    def __init__(self, comm: Any, own: Threads) -> None:
        self._comm, self._own = comm, own
        self._is_stopped = False
        self._sending: Any = None  # it owns the bytes, which must outlive an interrupted wait

    def serve(self) -> None:
        sleeps = pauses()
        while not self._is_stopped:
            if message := self._comm.improbe(0):
                if task := self._read(message):
                    self._own.give(task)
                continue
            for answer in self._own.collect(next(sleeps)):
                self._sending = self._comm.isend((self._comm.rank, answer), 0)
                wait_for(self._sending.Test)
                sleeps = pauses()

    def close(self) -> None:
        farewell = self._comm.isend(None, 0)
        while not self._is_stopped:
            self._read(wait_for(lambda: self._comm.improbe(0)))
        for send in filter(None, (self._sending, farewell)):
            wait_for(send.Test)

    def _read(self, message: Any) -> Task | None:
        task: Task | None = message.recv()
        self._is_stopped = task is None
        return task
