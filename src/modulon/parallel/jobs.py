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

_JOBS_PER_PROCESS = 8  # with fewer, a worker has nothing to do during a GPU's 0.1 s

_waiting: dict[int, Job[_Pickled, _Pickled, _Pickled]] = {}  # in a worker, by the jobs' numbers


class _Progress(NamedTuple):
    """A job's next question or, once it is done, its value."""

    is_done: bool
    content: _Pickled


def run_here(
    jobs: Sequence[Job[Question, Answer, Value]], serve: Serve[Question, Answer]
) -> list[Value]:
    """Return the value of each job, all of which run in this thread."""
    states = [_advance(job, None) for job in jobs]
    while asking := [k for k, state in enumerate(states) if not state.is_done]:
        for k, answer in zip(asking, serve([states[k].content for k in asking]), strict=True):
            states[k] = _advance(jobs[k], answer)
    return [state.content for state in states]


def answer_file() -> IO[bytes]:
    """Open the file through which answers reach the workers that are forked after this.

    An answer can be megabytes long. In a pipe it would hold up the caller until its worker is free.
    """
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("modulon answers"), "r+b")
    return tempfile.TemporaryFile()


def run_in_processes(
    pool: ProcessPool[_Pickled, _Pickled],
    n_processes: int,
    file: IO[bytes],
    starts: Sequence[Callable[[_Pickled], Job[Question, Answer, Value]]],
    serve: Serve[Question, Answer],
) -> list[Value]:
    """Return the value of each job that ``start(context)`` makes in a worker of a `LazyPool`."""
    values: dict[int, Value] = {}
    unstarted = deque(range(len(starts)))
    owners: dict[int, int] = {}
    unread: dict[int, range] = {}  # the bytes of the file that hold each job's answer

    def submit(number: int, step: Callable[..., _Progress], *arguments: object) -> None:
        job = step, [(number, *arguments)]
        pool.submit(Task(owners[number], range(number, number + 1), job))

    def start_next(worker: int) -> None:
        if unstarted:
            owners[number := unstarted.popleft()] = worker
            submit(number, _start, starts[number])

    for worker in range(n_processes):
        for _ in range(min(_JOBS_PER_PROCESS, -(-len(unstarted) // (n_processes - worker)))):
            start_next(worker)
    while len(values) < len(starts):
        questions, results = {}, pool.collect()
        while results:
            for result in results:
                number, [(is_done, content)] = result.batch.start, result.value
                unread.pop(number, None)
                if is_done:
                    values[number] = content
                    start_next(result.worker)
                else:
                    questions[number] = content
            results = pool.collect(timeout=0)
        answers = serve([*questions.values()]) if questions else []
        for number, answer in zip(questions, answers, strict=True):
            data = pickle.dumps(answer, pickle.HIGHEST_PROTOCOL)
            unread[number] = place = _free_place([*unread.values()], len(data))
            file.seek(place.start)
            file.write(data)
            file.flush()
            submit(number, _resume, file.fileno(), place)
    return [values[number] for number in range(len(starts))]


def _free_place(taken: list[range], length: int) -> range:
    """Find the first `length` bytes that overlap none of those `taken`."""
    start = 0
    for place in sorted(taken, key=lambda place: place.start):
        if start + length <= place.start:
            break
        start = place.stop
    return range(start, start + length)


def _start(context: object, item: tuple[int, Callable[..., _Pickled]]) -> _Progress:
    number, start = item
    return _step(number, start(context), None)


def _resume(_: object, item: tuple[int, int, range]) -> _Progress:
    number, descriptor, place = item
    data = b""
    while rest := place[len(data) :]:  # one read stops at 2 GiB
        data += os.pread(descriptor, len(rest), rest.start)
    return _step(number, _waiting.pop(number), pickle.loads(data))


def _step(number: int, job: Job[_Pickled, _Pickled, _Pickled], answer: object) -> _Progress:
    progress = _advance(job, answer)
    if not progress.is_done:
        _waiting[number] = job
    return progress


def _advance(job: Job[_Pickled, _Pickled, _Pickled], answer: object) -> _Progress:
    try:
        return _Progress(False, job.send(answer))
    except StopIteration as end:
        return _Progress(True, end.value)
