"""Maps a function over a list in processes that are forked late and then kept.

They take many short jobs off the threads that drive GPUs. Such a thread must not run FLINT itself:
it would hold the GIL that the others need for their launches. Nor can it fork for each job, which
takes some 0.3 s once a GPU's memory is mapped.
"""

import threading
import time
from collections.abc import Callable, Sequence
from typing import IO, Any, Generic, TypeAlias, TypeVar

from modulon.parallel import forks, jobs
from modulon.parallel.workers import Task, Value

Context = TypeVar("Context")
Item = TypeVar("Item")

# The same processes serve jobs of every type, so what passes through their pipes is untyped.
_Pickled: TypeAlias = Any
_Job: TypeAlias = tuple[Callable[..., _Pickled], Sequence[_Pickled]]
_Values: TypeAlias = list[_Pickled]

_INLINE_SECONDS = 0.05
_PIECES_PER_PROCESS = 4
_MAX_PIECE = 256


class LazyPool(Generic[Context]):
    """Works in the caller until its jobs have taken a while, then in processes of its own.

    The processes inherit `context`, so it is never pickled.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self._inline_seconds = _INLINE_SECONDS
        self._processes: forks.ProcessPool[_Job, _Values] | None = None
        self._file: IO[bytes]
        self._lock = threading.Lock()
        self._is_closed = False

    def map(self, work: Callable[[Context, Item], Value], items: Sequence[Item]) -> list[Value]:
        """Return ``work(context, item)`` for each item. All but the context may be pickled."""
        results: list[Value] = []
        if not items:
            return results
        with self._lock:
            n_processes = forks.n_possible()
            while len(results) < len(items) and (self._inline_seconds > 0 or n_processes < 2):
                self._check_open()
                started = time.perf_counter()
                results.append(work(self.context, items[len(results)]))
                took = time.perf_counter() - started
                self._inline_seconds -= took
                # The first item fills the caches, which the processes inherit, so it tells little.
                if len(results) > 1 and took * (len(items) - len(results)) > _INLINE_SECONDS:
                    self._inline_seconds = 0
            if rest := items[len(results) :]:
                try:
                    results += self._in_processes(work, rest, n_processes)
                except BaseException:
                    self._end_processes()  # or the next job would be given the results of this one
                    self._check_open()
                    raise
        return results

    def map_jobs(
        self,
        starts: Sequence[Callable[[Context], jobs.Job[jobs.Question, jobs.Answer, Value]]],
        serve: jobs.Serve[jobs.Question, jobs.Answer],
    ) -> list[Value]:
        """Return the value of each job ``start(context)``. They run in the processes at once."""

        def serve_if_open(questions: list[jobs.Question]) -> Sequence[jobs.Answer]:
            self._check_open()
            return serve(questions)

        with self._lock:
            try:
                self._check_open()
                pool, n_processes, self._inline_seconds = self._forked(), forks.n_possible(), 0
                values = jobs.run_in_processes(pool, n_processes, self._file, starts, serve_if_open)
                self._check_open()
            except BaseException:
                self._end_processes()
                self._check_open()
                raise
        return values

    def close(self) -> None:
        """End the processes. Any thread may call this, and a job that is under way then fails."""
        self._is_closed = True
        if self._lock.acquire(blocking=False):
            self._end_processes()
            self._lock.release()
        elif processes := self._processes:
            processes.kill()  # the job's thread may be waiting for them, or for a GPU

    def _check_open(self) -> None:
        if self._is_closed:
            raise InterruptedError("the search was stopped")

    def _end_processes(self) -> None:
        processes, self._processes = self._processes, None
        if processes:
            processes.close()
            self._file.close()

    def _forked(self) -> forks.ProcessPool[_Job, _Values]:
        if self._processes is None:
            self._file = jobs.shared_file()
            self._processes = forks.ProcessPool(self._serve)
        return self._processes

    def _in_processes(
        self, work: Callable[[Context, Item], Value], items: Sequence[Item], n_processes: int
    ) -> list[Value]:
        pool = self._forked()
        size = min(max(1, len(items) // (_PIECES_PER_PROCESS * n_processes)), _MAX_PIECE)
        waiting = [range(k, min(k + size, len(items))) for k in range(0, len(items), size)][::-1]
        idle, finished = [*range(n_processes)][::-1], {}
        while waiting or len(idle) < n_processes:
            self._check_open()
            if waiting and idle:
                piece = waiting.pop()
                pool.submit(Task(idle.pop(), piece, (work, items[piece.start : piece.stop])))
            # A process that has finished is given the next piece, before another is forked for it.
            for result in pool.collect(0 if waiting and idle else None):
                finished[result.batch.start] = result.value
                idle.append(result.worker)
        self._check_open()
        return [value for first in sorted(finished) for value in finished[first]]

    def _serve(self, _: range, job: _Job) -> _Values:
        work, items = job
        return [work(self.context, item) for item in items]
