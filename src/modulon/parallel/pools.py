"""The interface of a pool of workers, and the two pools that stay in this process."""

import queue
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Generic, Protocol

from modulon.parallel.backends import backend_for
from modulon.parallel.workers import Hint, Result, Task, Value, Worker, perform

_JOIN_SECONDS = 0.3  # a thread cannot be killed, and Ctrl-C must not wait for its batch


class Pool(Protocol[Hint, Value]):
    """A pool has numbered workers, each of which does its tasks in order."""

    def submit(self, task: Task[Hint]) -> None:
        """Queue a task, and return at once."""

    def collect(self) -> list[Result[Value]]:
        """Wait for at least one result, or raise a worker's error."""


class InlinePool(Generic[Hint, Value]):
    """The calling thread does each task when it asks for the result."""

    def __init__(self, worker: Worker[Hint, Value]) -> None:
        self._work = worker.work
        self._tasks: deque[Task[Hint]] = deque()

    def submit(self, task: Task[Hint]) -> None:
        self._tasks.append(task)

    def collect(self) -> list[Result[Value]]:
        return [perform(self._work, self._tasks.popleft())]


class ThreadPool(Generic[Hint, Value]):
    """Each worker runs in a thread of its own."""

    def __init__(self, workers: Sequence[Worker[Hint, Value]]) -> None:
        self._workers = workers
        self._tasks: list[queue.Queue[Task[Hint] | None]] = [queue.Queue() for _ in workers]
        # Not a SimpleQueue: in Python 3.12 its `get` waits for ever if the timeout passes early.
        self._results: queue.Queue[Result[Value] | BaseException] = queue.Queue()
        self._is_closing = False
        contexts = [backend_for(worker.device).thread_context() for worker in workers]
        self._threads = [
            threading.Thread(target=self._serve, args=pair, name="modulon worker", daemon=True)
            for pair in enumerate(contexts)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, task: Task[Hint]) -> None:
        self._tasks[task.worker].put(task)

    def collect(self, timeout: float | None = None) -> list[Result[Value]]:
        with suppress(queue.Empty):
            result = self._results.get(timeout=timeout)
            if isinstance(result, BaseException):
                raise result
            return [result]
        return []

    def close(self) -> None:
        self._is_closing = True
        for tasks in self._tasks:
            tasks.put(None)
        deadline = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _serve(self, number: int, context: AbstractContextManager[None]) -> None:
        try:
            with context:
                while (task := self._tasks[number].get()) and not self._is_closing:
                    self._results.put(perform(self._workers[number].work, task))
        except BaseException as error:
            self._results.put(error)
