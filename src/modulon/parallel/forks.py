"""A pool of processes, for work that holds the GIL.

They are forked: they start in a few milliseconds, inherit the job without pickling it, and do not
run the user's script again.
"""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Generic

from modulon.device import cores
from modulon.parallel.workers import Hint, Result, Task, Value, perform

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}

_bans: list[None] = []  # an item for each `forbidden` block that a thread is in
# A worker that another thread forked in the middle of a start would inherit both ends of the new
# pipe, and so hide the death of the process at either end.
_starting = threading.Lock()


def _release_in_child() -> None:
    global _starting
    _starting = threading.Lock()


os.register_at_fork(after_in_child=_release_in_child)


@contextmanager
def forbidden() -> Iterator[None]:
    """Keep every thread from forking a worker inside this block."""
    _bans.append(None)
    try:
        yield
    finally:
        _bans.pop()


def n_possible() -> int:
    """Count the processes that could be forked to work at once."""
    return 0 if _bans or multiprocessing.current_process().daemon else cores.threads()


class ProcessPool(Generic[Hint, Value]):
    """Each worker is a process that runs `work`. It is forked when it is first given a task."""

    def __init__(self, work: Callable[[range, Hint], Value]) -> None:
        self._work = work
        self._pipes: dict[int, Connection] = {}
        self._processes: list[BaseProcess] = []
        self._cleanup = ExitStack()

    def submit(self, task: Task[Hint]) -> None:
        if task.worker not in self._pipes:
            with _starting:
                self._start(task.worker)
        with suppress(ConnectionError):  # a dead worker is found when its result is read
            self._pipes[task.worker].send(task)

    def collect(self, timeout: float | None = None) -> list[Result[Value]]:
        ready = wait([*self._pipes.values()], timeout)
        return [self._receive(pipe) for pipe in ready if isinstance(pipe, Connection)]

    def kill(self) -> None:
        """Kill the workers, and do not wait for them. Any thread may call this."""
        for process in self._processes:
            process.kill()

    def close(self) -> None:
        self.kill()  # all at once, since each takes 10 ms to free its memory
        self._cleanup.close()

    def _start(self, worker: int) -> None:
        ours, theirs = multiprocessing.Pipe()
        self._pipes[worker] = self._cleanup.enter_context(ours)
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
            self._processes.append(process)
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
                    result: Result[Value] | Exception = perform(self._work, task)
                except Exception as error:
                    result = error
                pipe.send(result)

    def _receive(self, pipe: Connection) -> Result[Value]:
        try:
            result: Result[Value] | Exception = pipe.recv()
        except (EOFError, OSError):
            raise ChildProcessError(
                "a worker process was killed, perhaps for want of memory; "
                "MODULON_THREADS sets how many run"
            ) from None
        if isinstance(result, Exception):
            raise result
        return result
