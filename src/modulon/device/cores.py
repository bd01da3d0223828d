"""How much of the processor this process may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from modulon.device import cgroups
from modulon.errors import InputError

MAX_THREADS = 4096


def threads() -> int:
    """How many threads or worker processes to use.

    It is the cores that this process may run on, capped by its CPU quota and by MODULON_THREADS.
    """
    return _threads(os.environ.get("MODULON_THREADS", ""))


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
