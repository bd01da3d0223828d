"""The ``cpu`` device: choosing an instruction set and launching native kernels on all cores."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from modulon.device import cgroups
from modulon.device.base import Device, record_kernel
from modulon.errors import DeviceError, InputError

# A cap admits every instruction set of its own level or below, so "avx2" admits 256-bit VAES.
ISA_LEVELS = {
    "portable": 0,
    "aesni": 1,
    "neon": 1,
    "armaes": 1,
    "avx2": 2,
    "vaes256": 2,
    "avx512": 3,
    "vaes512": 3,
}
MAX_THREADS = 4096


@cache
def native() -> Any:
    """The compiled extension."""
    try:
        return import_module("modulon._native")
    except ImportError as error:
        raise DeviceError(
            f"the compiled extension is missing ({error}): build it with `pip install .` in "
            "modulon's source folder, which needs a C++ compiler"
        ) from error


@cache
def device() -> Device:
    return Device("cpu", f"{_processor_name()}; {', '.join(native().supported_isas())}")


def _processor_name() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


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


def _isa_cap() -> str:
    return str(native().environment("MODULON_ISA"))


@cache
def _allowed_isas(cap: str) -> tuple[str, ...]:
    level = ISA_LEVELS.get(cap.lower()) if cap else max(ISA_LEVELS.values())
    if level is None:
        raise InputError(f"MODULON_ISA is {cap!r}; it must be one of {', '.join(ISA_LEVELS)}")
    return tuple(name for name in native().supported_isas() if ISA_LEVELS[name] <= level)


def isa_caps() -> list[str]:
    """One value of MODULON_ISA for each level that may run here, narrowest first."""
    by_level = {ISA_LEVELS[name]: name for name in reversed(_allowed_isas(_isa_cap()))}
    return [by_level[level] for level in sorted(by_level)]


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


@cache
def _choose(kernel: str, cap: str) -> tuple[int, str, str]:
    """The widest build allowed: its index, its instruction set, and its place for people."""
    allowed = _allowed_isas(cap)
    builds = [
        (index, isa, f"cpu ({isa})")
        for index, (unit, isa, name) in enumerate(native().kernels())
        if f"{unit}.{name}" == kernel and isa in allowed
    ]
    if not builds:
        raise DeviceError(f"the compiled extension has no kernel {kernel}: reinstall modulon")
    return max(builds, key=lambda build: allowed.index(build[1]))


def isa_of(kernel: str) -> str:
    """The instruction set that `launch` would use for `kernel`."""
    return _choose(kernel, _isa_cap())[1]


def launch(kernel: str, count: int, *arguments: object, grain: int, record: bool = True) -> bool:
    """Run the kernel ``"unit.function"`` on items 0 to `count`, with the GIL released.

    Threads take `grain` items at a time, so every range begins at a multiple of it. A grain should
    take between 20 microseconds and a few milliseconds; a launch of one grain wakes no thread.
    Buffers must be contiguous and large enough, which is the caller's to ensure; None is a null
    pointer. Returns whether the kernel reported a fault. Housekeeping kernels pass
    ``record=False`` to stay out of `last_kernel`.
    """
    extension = native()
    index, _, where = _choose(kernel, extension.environment("MODULON_ISA"))
    if record:
        record_kernel(where, kernel)
    n_threads = threads() if count > grain else 1
    return bool(extension.launch(index, count, grain, n_threads, arguments))
