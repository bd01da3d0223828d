"""How much of the processor this process may use."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from modulon.device import cgroups
from modulon.errors import InputError

MAX_THREADS = 4096

Item = TypeVar("Item")


class _Thread(threading.local):
    has_one_core = False
    """This thread is one of those of `for_each`, which already use every core."""


_thread = _Thread()


def threads() -> int:
    """How many threads or worker processes to use.

    It is the cores that this process may run on, capped by its CPU quota and by MODULON_THREADS.
    """
    return 1 if _thread.has_one_core else _threads(os.environ.get("MODULON_THREADS", ""))


def for_each(work: Callable[[Item], None], items: Iterable[Item]) -> None:
    """Call `work` on each item, on all cores. The earliest item's error ends it, and is raised."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads(), initializer=setattr, initargs=(_thread, "has_one_core", 1))
    try:
        for _ in pool.map(work, items):
            pass
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _threads(cap: str) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if cap and not (cap.isdecimal() and len(cap) < 10 and 1 <= int(cap) <= MAX_THREADS):
        raise InputError(f"MODULON_THREADS is {cap!r}; it must be from 1 to {MAX_THREADS}")
    return min(cores or 1, cgroups.cpu_quota() or MAX_THREADS, int(cap or MAX_THREADS))


@contextmanager
def limits(*, isa: str | None = None, threads: int | None = None) -> Iterator[None]:
    """Cap the instruction set or the threads of the whole process, for checks and benchmarks."""
    caps = {"MODULON_ISA": isa, "MODULON_THREADS": threads}
    before = {name: os.environ.get(name) for name, cap in caps.items() if cap is not None}
    os.environ.update({name: str(caps[name]) for name in before})
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
