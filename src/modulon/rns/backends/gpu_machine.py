"""Launches recurrences: interpreted at first, and compiled into the kernel once that pays."""

import functools
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target
from modulon.rns.moduli import Moduli
from modulon.rns.programs.circuit import Circuit, Recurrence

_THREADS = 128
_SCRATCH_BYTES = 128 << 20
_RESIDENT_GROUPS = 16  # On each multiprocessor.
_UNROLLED_LINES = 128

_WALK, _SHADOW = "rns/kernels/machine.cu", "rns/kernels/shadow.cu"
_LINE_COST = {_WALK: 1, _SHADOW: 8}
# Past these, compilers take many seconds. On a processor they take ten times as long.
_MAX_COMPILED_LINES = {_WALK: 6000, _SHADOW: 500}

_interpreted_seconds: weakref.WeakKeyDictionary[Recurrence, dict[tuple[Gpu, str], float]]
_interpreted_seconds = weakref.WeakKeyDictionary()
_always_compile = ContextVar("always_compile", default=False)


@contextmanager
def always_compiling() -> Iterator[None]:
    """Compile even short walks, so that checks reach the kernels that long ones use."""
    token = _always_compile.set(True)
    try:
        yield
    finally:
        _always_compile.reset(token)


@functools.lru_cache(maxsize=256)
def _program(path: str, code: Recurrence | None, on_cpu: bool) -> Program:
    """The kernel with `code` compiled in, or the interpreter."""
    defines: dict[str, int | str] = {"THREADS": _THREADS, "COMPILED": code is not None}
    if code is None:
        return Program(path, {**defines, "STEPS_AT_ONCE": 1})
    macros: dict[str, object] = {**code.header}
    for name, lines in code.phases.items():
        macros[name] = " ".join(f"LINE({', '.join(str(int(n)) for n in line)})" for line in lines)
    text = "".join(f"#define GENERATED_{name} {value}\n" for name, value in macros.items())
    steps = 1 if on_cpu else min(max(_UNROLLED_LINES // max(len(code.step), 1), 1), 8)
    return Program(path, {**defines, "STEPS_AT_ONCE": steps}, text)


def programs(target: Target) -> list[Program]:
    circuit = Circuit(n_own=1, n_shared=1)
    x, product = circuit.variable(*circuit.own, *circuit.shared), circuit.state(circuit.one)
    circuit.step[product] = product * x - x * x
    sample = circuit.finish([product], scale=x)
    return [_program(path, code, False) for path in (_WALK, _SHADOW) for code in (None, sample)]


def _worth_compiling(gpu: Gpu, path: str, code: Recurrence, lanes: int, depth: int) -> bool:
    """Whether interpreting this code will by now have cost a fair part of a compilation."""
    on_cpu = gpu.target.on_cpu
    if sum(map(len, code.phases.values())) * (10 if on_cpu else 1) > _MAX_COMPILED_LINES[path]:
        return False
    # A card is bound by the latency of a line until it has some 50,000 lanes.
    line_seconds = 3e-9 * lanes if on_cpu else max(1e-7, 2e-12 * lanes)
    spent = _interpreted_seconds.setdefault(code, {})
    seconds = _LINE_COST[path] * line_seconds * (code.n_slots + depth * len(code.step))
    spent[gpu, path] = spent.get((gpu, path), 0) + seconds
    return _always_compile.get() or spent[gpu, path] > (1 if on_cpu else 0.02)


def _launch(
    gpu: Gpu, path: str, code: Recurrence, lanes: int, depth: int, arguments: tuple[object, ...]
) -> None:
    groups = min(groups_for(lanes, _THREADS), gpu.max_groups(_THREADS))
    words: DeviceArray | None = None
    scratch: DeviceArray | None = None
    compiled = _worth_compiling(gpu, path, code, lanes, depth)
    if not compiled:
        group_bytes = _THREADS * code.n_slots * (4 if path == _WALK else 32)
        affordable = max(_SCRATCH_BYTES // group_bytes, 1)
        groups = min(groups, affordable, _RESIDENT_GROUPS * gpu.multiprocessors)
        words = gpu.table(("rns", code), lambda: code.words)
        scratch = gpu.empty(groups * group_bytes, np.uint8)
    program = _program(path, code if compiled else None, gpu.target.on_cpu)
    gpu.launch(program, "walk", groups, _THREADS, words, *arguments, scratch, record=path == _WALK)


def walk(
    gpu: Gpu,
    code: Recurrence,
    moduli: Moduli,
    n_walks: int,
    depth: int,
    arguments: tuple[object, ...],
) -> None:
    arguments = moduli.on(gpu, "montgomery"), len(moduli), *arguments
    _launch(gpu, _WALK, code, len(moduli) * n_walks, depth, arguments)


def shadow(
    gpu: Gpu, code: Recurrence, n_walks: int, depth: int, arguments: tuple[object, ...]
) -> None:
    gpu.require_fp64("scoring walks")
    _launch(gpu, _SHADOW, code, n_walks, depth, (n_walks, *arguments))


def settle(gpu: Gpu, n_walks: int, arguments: tuple[object, ...]) -> None:
    program, groups = _program(_WALK, None, gpu.target.on_cpu), groups_for(n_walks, _THREADS)
    gpu.launch(program, "settle", groups, _THREADS, n_walks, *arguments, record=False)
