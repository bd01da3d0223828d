"""A crew of processes, for work that holds the GIL.

They are forked: they start in a few milliseconds, inherit the job without pickling it, and do not
run the user's script again.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from modulon.device import cores
from modulon.parallel.pools import Answer, Seat, Task, Worker, perform

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}

_bans: list[None] = []
# A worker that another thread forked in the middle of a start would inherit both ends of the new
# pipe, and so hide the death of the process at either end.
_starting = threading.Lock()


def _release_in_child() -> None:
    global _starting
    _starting = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)


@contextmanager
def forbidden() -> Iterator[None]:
    """No thread forks a worker meanwhile."""
    _bans.append(None)
    try:
        yield
    finally:
        _bans.pop()


def n_possible() -> int:
    """How many processes could be forked to work at once."""
    may_fork = hasattr(os, "fork") and not multiprocessing.current_process().daemon
    return cores.threads() if may_fork and not _bans else 0


class Forks:
    """Copies of one worker, each started when its seat is first given a task."""

    def __init__(self, worker: Worker, count: int) -> None:
        self.seats = [Seat.of(worker)] * count
        self._worker = worker
        self._pipes: dict[int, Any] = {}
        self._cleanup = ExitStack()

    def give(self, task: Task) -> None:
        if task.seat not in self._pipes:
            with _starting:
                self._start(task.seat)
        with suppress(ConnectionError):  # a dead worker is found when its answer is read
            self._pipes[task.seat].send(task)

    def collect(self) -> list[Answer]:
        return [_receive(pipe) for pipe in wait([*self._pipes.values()])]

    def close(self) -> None:
        self._cleanup.close()

    def _start(self, seat: int) -> None:
        ours, theirs = multiprocessing.Pipe()
        self._pipes[seat] = self._cleanup.enter_context(ours)
        context = multiprocessing.get_context("fork")
        process = context.Process(target=self._serve, args=(theirs,), daemon=True)
        # The child must not run the parent's handlers in the moment before it sets its own.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            with theirs, warnings.catch_warnings():
                # Python warns of forking beside threads. A worker takes none of their locks.
                warnings.simplefilter("ignore", DeprecationWarning)
                process.start()
            self._cleanup.callback(process.join)
            self._cleanup.callback(process.kill)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _serve(self, pipe: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        for other in self._pipes.values():
            other.close()  # so that the parent's death reads as the end of the pipe
        with cores.limits(threads=1), suppress(EOFError, ConnectionError):
            while True:
                task = pipe.recv()
                try:
                    answer: Answer | Exception = perform(self._worker, task)
                except Exception as error:
                    answer = error
                pipe.send(answer)


def _receive(pipe: Any) -> Answer:
    try:
        answer: Answer | Exception = pipe.recv()
    except (EOFError, OSError):
        raise ChildProcessError(
            "a worker process was killed, perhaps for want of memory; "
            "MODULON_THREADS sets how many run"
        ) from None
    if isinstance(answer, Exception):
        raise answer
    return answer
