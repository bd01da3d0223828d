"""Runs jobs that stop to ask for work which only the calling thread can do, such as a GPU's.

A job is a generator: it yields a question, is sent the answer, and at last returns its value. The
questions of all the jobs that are waiting are answered together. A worker process has several jobs
under way, so it goes on with one while the others wait.
"""

import os
import pickle
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import IO, Any, NamedTuple, TypeAlias, TypeVar

from modulon.parallel.forks import ProcessPool
from modulon.parallel.workers import Task, Value

Question = TypeVar("Question")
Answer = TypeVar("Answer")
Job: TypeAlias = Generator[Question, Answer, Value]
Serve: TypeAlias = Callable[[list[Question]], Sequence[Answer]]
"""It answers the questions of several jobs, in order."""

# The same processes run jobs of every type, so what passes through their pipes is untyped.
_Pickled: TypeAlias = Any

# A worker has this many jobs that have yet to be answered, and about as many that have been. With
# fewer, it has nothing to do during a GPU's 0.1 s.
_JOBS_PER_PROCESS = 8
_BLOCK_BYTES = 1 << 20

_waiting: dict[int, Job[_Pickled, _Pickled, _Pickled]] = {}  # in a worker, by the jobs' slots


class _Progress(NamedTuple):
    """A job's next question or, once it is done, its value."""

    is_done: bool
    content: _Pickled


class _Slot(NamedTuple):
    """A job's part of the shared file, which holds its latest question, answer or value.

    The slots take the file's blocks in turn, so a message may have any length.
    """

    descriptor: int
    number: int
    n_slots: int

    def write(self, message: object) -> int:
        """Store a message, and return its length."""
        data, done = memoryview(pickle.dumps(message, pickle.HIGHEST_PROTOCOL)), 0
        while done < len(data):
            block, within = divmod(done, _BLOCK_BYTES)
            piece = data[done : (block + 1) * _BLOCK_BYTES]
            done += os.pwrite(self.descriptor, piece, self._offset(block) + within)
        return done

    def read(self, length: int) -> _Pickled:
        sizes = [min(_BLOCK_BYTES, left) for left in range(length, 0, -_BLOCK_BYTES)]
        blocks = [os.pread(self.descriptor, size, self._offset(k)) for k, size in enumerate(sizes)]
        return pickle.loads(b"".join(blocks))

    def _offset(self, block: int) -> int:
        return (block * self.n_slots + self.number) * _BLOCK_BYTES


def run_here(job: Job[Question, Answer, Value], answer: Callable[[Question], Answer]) -> Value:
    """Run a job in this thread, and return its value."""
    progress = _advance(job, None)
    while not progress.is_done:
        progress = _advance(job, answer(progress.content))
    value: Value = progress.content
    return value


def shared_file() -> IO[bytes]:
    """Open the file through which long messages pass to and from workers that are forked later.

    In a pipe, a message of megabytes would hold up its sender until the other end is free.
    """
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("modulon jobs"), "r+b")
    return tempfile.TemporaryFile()


def run_in_processes(
    pool: ProcessPool[_Pickled, _Pickled],
    n_processes: int,
    file: IO[bytes],
    starts: Sequence[Callable[[_Pickled], Job[Question, Answer, Value]]],
    serve: Serve[Question, Answer],
) -> list[Value]:
    """Return the value of each job that ``start(context)`` makes in a worker of a `LazyPool`."""
    n_slots = 2 * _JOBS_PER_PROCESS * n_processes
    free = [_Slot(file.fileno(), k, n_slots) for k in reversed(range(n_slots))]
    unstarted = deque(range(len(starts)))
    unanswered: list[set[int]] = [set() for _ in range(n_processes)]
    slots: dict[int, _Slot] = {}
    values: dict[int, Value] = {}

    def submit(worker: int, number: int, step: Callable[..., _Progress], argument: object) -> None:
        pool.submit(Task(worker, range(number, number + 1), (step, [(slots[number], argument)])))

    def fill(worker: int, most: int = _JOBS_PER_PROCESS) -> None:
        while unstarted and free and len(unanswered[worker]) < most:
            number = unstarted.popleft()
            slots[number] = free.pop()
            unanswered[worker].add(number)
            submit(worker, number, _start, starts[number])

    for worker in range(n_processes):
        fill(worker, min(_JOBS_PER_PROCESS, -(-len(unstarted) // (n_processes - worker))))
    while len(values) < len(starts):
        questions, results = {}, pool.collect()
        while results:
            for worker, (number,), [(is_done, length)], *_ in results:
                if is_done:
                    values[number] = slots[number].read(length)
                    free.append(slots.pop(number))
                    unanswered[worker].discard(number)
                    fill(worker)
                else:
                    questions[worker, number] = slots[number].read(length)
            results = pool.collect(timeout=0)
        answers = serve([*questions.values()]) if questions else []
        for (worker, number), answer in zip(questions, answers, strict=True):
            unanswered[worker].discard(number)
            fill(worker)  # first, so that the next question is on its way while this job ends
            submit(worker, number, _resume, slots[number].write(answer))
    return [values[number] for number in range(len(starts))]


def _start(context: object, item: tuple[_Slot, Callable[..., _Pickled]]) -> _Progress:
    slot, start = item
    return _step(slot, start(context), None)


def _resume(_: object, item: tuple[_Slot, int]) -> _Progress:
    slot, length = item
    return _step(slot, _waiting.pop(slot.number), slot.read(length))


def _step(slot: _Slot, job: Job[_Pickled, _Pickled, _Pickled], answer: object) -> _Progress:
    """Advance a job in a worker. What it gives goes into its slot, and only the length is sent."""
    is_done, content = _advance(job, answer)
    if not is_done:
        _waiting[slot.number] = job
    return _Progress(is_done, slot.write(content))


def _advance(job: Job[_Pickled, _Pickled, _Pickled], answer: object) -> _Progress:
    try:
        return _Progress(False, job.send(answer))
    except StopIteration as end:
        return _Progress(True, end.value)
