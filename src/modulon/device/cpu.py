"""The ``cpu`` device: choosing an instruction set and launching native kernels on all cores."""

import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol

from modulon.device import cores
from modulon.device.base import Device, KernelRun, recent
from modulon.errors import DeviceError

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


class Extension(Protocol):
    """The compiled extension, device/native/module.cpp."""

    def environment(self, name: str, /) -> str:
        """The value of an environment variable, or empty text."""

    def supported_isas(self) -> list[str]:
        """The instruction sets that can run here, narrowest first."""

    def kernels(self) -> list[tuple[str, str, str, str]]:
        """Each build's unit, instruction set, function, and parameter names with spaces between."""

    def launch(
        self,
        number: int,
        count: int,
        grain: int,
        threads: int,
        parameters: tuple[str, ...],
        arguments: dict[str, object],
        /,
    ) -> bool:
        """Run a build on the arguments that its `parameters` name, and say if it found a fault."""

    def start(
        self,
        number: int,
        count: int,
        grain: int,
        threads: int,
        parameters: tuple[str, ...],
        arguments: dict[str, object],
        /,
    ) -> object:
        """Begin a `launch` on the other threads. The result holds its buffers."""

    def finish(self, started: object, stop: bool, /) -> bool:
        """Join in what `start` began, or `stop` it, and say if it found a fault."""


@cache
def native() -> Extension:
    """Load the compiled extension."""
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


def _isa_cap() -> str:
    return native().environment("MODULON_ISA")


@cache
def _allowed_isas(cap: str) -> tuple[str, ...]:
    level = ISA_LEVELS.get(cap.lower()) if cap else max(ISA_LEVELS.values())
    if level is None:
        raise DeviceError(f"MODULON_ISA is {cap!r}; it must be one of {', '.join(ISA_LEVELS)}")
    return tuple(name for name in native().supported_isas() if ISA_LEVELS[name] <= level)


def isa_caps() -> list[str]:
    """One value of MODULON_ISA for each level that may run here, narrowest first."""
    by_level = {ISA_LEVELS[name]: name for name in reversed(_allowed_isas(_isa_cap()))}
    return [by_level[level] for level in sorted(by_level)]


class _Build(NamedTuple):
    """One kernel, compiled for one instruction set."""

    number: int
    """Its place in the extension's table."""
    parameters: tuple[str, ...]
    kernel: KernelRun
    extension: Extension


@cache
def _choose(kernel: str, cap: str) -> _Build:
    """The widest build of a kernel that the processor and `cap` allow."""
    allowed, extension = _allowed_isas(cap), native()
    builds = [
        _Build(
            number, tuple(map(sys.intern, names.split())), KernelRun(kernel, "cpu", isa), extension
        )
        for number, (unit, isa, name, names) in enumerate(extension.kernels())
        if f"{unit}.{name}" == kernel and isa in allowed
    ]
    if not builds:
        raise DeviceError(f"the compiled extension has no kernel {kernel}: reinstall modulon")
    return max(builds, key=lambda build: allowed.index(build.kernel.variant))


def isa_of(kernel: str) -> str:
    """The instruction set that `launch` would use for `kernel`."""
    return _choose(kernel, _isa_cap()).kernel.variant


def launch(kernel: str, count: int, /, **arguments: object) -> bool:
    """Run the kernel ``"unit.function"`` on items 0 to `count`, with the GIL released.

    The arguments have the names of the C++ function's parameters. Buffers must be contiguous and
    large enough, which is the caller's to ensure; None is a null pointer. Threads take ``grain=``
    items at a time, so every range begins at a multiple of it. A grain should take between 20
    microseconds and a few milliseconds; a launch of one grain wakes no thread. Returns whether the
    kernel reported a fault. Housekeeping kernels pass ``record=False`` to stay out of
    `last_kernel`.
    """
    number, parameters, run, extension = _choose(kernel, native().environment("MODULON_ISA"))
    # As parameters of this function, the two options would cost each call a tenth of a microsecond.
    grain = arguments.pop("grain")
    assert type(grain) is int
    if arguments.pop("record", True):
        recent.kernel = run
    n_threads = cores.threads() if count > grain else 1
    return extension.launch(number, count, grain, n_threads, parameters, arguments)


def start(kernel: str, count: int, /, *, grain: int, **arguments: object) -> Callable[..., bool]:
    """Begin a `launch` in the background, and return what finishes it and says if it faulted.

    With ``stop=True``, that waits only for the grains that have begun. No Python thread is
    involved: on a virtual machine, each exchange of the GIL costs tens of microseconds.
    """
    number, parameters, _, extension = _choose(kernel, _isa_cap())
    started = extension.start(number, count, grain, cores.threads(), parameters, arguments)
    return lambda stop=False: extension.finish(started, stop)
