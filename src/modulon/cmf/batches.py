"""Sharing numbered walks among the cores.

FLINT holds the GIL, so the workers are processes. They are forked: they start in a few
milliseconds, inherit the job without pickling it, and do not run the user's script again.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from modulon.device import cpu
from modulon.device.base import Device, last_kernel, record_kernel
from modulon.device.gpu import Gpu

Result = TypeVar("Result")

_WORTH_FORKING_STEPS = 30_000  # some 50 ms of work
_BATCH_SECONDS = 0.05
_MAX_BATCH = 4096
_MAX_WALKS_AHEAD = 1 << 16  # of the oldest unfinished one; this bounds the results held back
_GPU_BATCH_STEPS = 1 << 18


def map_batches(
    work: Callable[[range], Result], count: int, depth: int, device: Device
) -> Iterator[Result]:
    """work(batch) for consecutive batches that cover range(count), in order."""
    if isinstance(device, Gpu):
        size = min(max(1, _GPU_BATCH_STEPS // max(depth, 1)), _MAX_BATCH)
        return (work(range(k, min(k + size, count))) for k in range(0, count, size))
    return _on_cpu(work, count, depth)


def _on_cpu(work: Callable[[range], Result], count: int, depth: int) -> Iterator[Result]:
    """A job that looks small starts here, and moves to workers if it proves not to be."""
    may_fork = hasattr(os, "fork") and not multiprocessing.current_process().daemon
    batches = _Batches(count, min(cpu.threads(), count) if may_fork else 1)
    patience = _BATCH_SECONDS if count * (depth + 100) < _WORTH_FORKING_STEPS else 0
    while batches.n_given < count and (patience > 0 or batches.n_workers == 1):
        batch, started = batches.take(), time.perf_counter()
        result = work(batch)
        seconds = time.perf_counter() - started
        batches.timed(batch, seconds)
        patience -= seconds
        yield result
    yield from _in_workers(work, batches)


class _Batches:
    """Cuts batches that take about _BATCH_SECONDS, and smaller ones towards the end."""

    def __init__(self, count: int, n_workers: int) -> None:
        self.count, self.n_workers = count, n_workers
        self.n_given = 0
        self._size = 1.0

    def take(self) -> range:
        share = (self.count - self.n_given) // (4 * self.n_workers)
        first = self.n_given
        self.n_given += max(1, min(int(self._size), share))
        return range(first, self.n_given)

    def timed(self, batch: range, seconds: float) -> None:
        fitting = _BATCH_SECONDS * len(batch) / max(seconds, 1e-6)
        self._size = max(1, min(fitting, 1.5 * self._size, _MAX_BATCH))


def _in_workers(work: Callable[[range], Result], batches: _Batches) -> Iterator[Result]:
    with ExitStack() as cleanup:
        pipes: list[Any] = []
        busy: dict[Any, range] = {}
        finished: dict[int, tuple[int, Result]] = {}
        idle: list[Any] = []
        n_yielded = batches.n_given

        def hand_out() -> None:
            while batches.n_given < min(batches.count, n_yielded + _MAX_WALKS_AHEAD):
                if not idle and len(pipes) == batches.n_workers:
                    return
                pipe = idle.pop() if idle else _start_worker(work, pipes, cleanup)
                busy[pipe] = batches.take()
                with suppress(ConnectionError):  # a dead worker is found when its answer is read
                    pipe.send(busy[pipe])

        while n_yielded < batches.count:
            hand_out()
            for pipe in wait(list(busy)):
                batch = busy.pop(pipe)
                result, seconds = _receive(pipe)
                batches.timed(batch, seconds)
                finished[batch.start] = batch.stop, result
                idle.append(pipe)
                hand_out()
            while n_yielded in finished:
                n_yielded, result = finished.pop(n_yielded)
                yield result


def _start_worker(work: Callable[[range], object], pipes: list[Any], cleanup: ExitStack) -> Any:
    ours, theirs = multiprocessing.Pipe()
    pipes.append(cleanup.enter_context(ours))
    context = multiprocessing.get_context("fork")
    worker = context.Process(target=_serve, args=(work, theirs, pipes), daemon=True)
    with theirs, warnings.catch_warnings():
        # Python warns of forking beside threads. A worker takes none of their locks.
        warnings.simplefilter("ignore", DeprecationWarning)
        worker.start()
    cleanup.callback(worker.join)
    cleanup.callback(worker.kill)
    return ours


def _serve(work: Callable[[range], object], pipe: Connection, inherited: list[Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    for other in inherited:
        other.close()  # so that the parent's death reads as the end of the pipe
    with cpu.limits(threads=1), suppress(EOFError, ConnectionError):
        while True:
            batch, started = pipe.recv(), time.perf_counter()
            try:
                result = work(batch)
            except Exception as error:
                result = error
            pipe.send((result, time.perf_counter() - started, last_kernel()))


def _receive(pipe: Any) -> tuple[Any, float]:
    try:
        result, seconds, kernel = pipe.recv()
    except (EOFError, ConnectionError):
        raise ChildProcessError(
            "a worker process was killed, perhaps for want of memory; "
            "MODULON_THREADS sets how many run"
        ) from None
    if isinstance(result, Exception):
        raise result
    if kernel:
        name, _, where = kernel.partition(" on ")
        record_kernel(where, name)
    return result, seconds
