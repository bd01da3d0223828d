"""Launches walks on a GPU. Their code is interpreted at first, and compiled once that pays."""

import functools
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from modulon.device.array_types import Array, on_gpu
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target
from modulon.rns.backends.protocol import Batch, Products, Scores
from modulon.rns.moduli import Moduli
from modulon.rns.programs.circuit import Circuit, Recurrence
from modulon.rns.programs.route import Route

_THREADS = 128
_SCRATCH_BYTES = 128 << 20
_RESIDENT_GROUPS = 16  # On each multiprocessor.
_UNROLLED_LINES = 128

# These two sources run the same code, on residues and on floats. Each is a `path` below.
_RESIDUES, _FLOATS = "rns/kernels/residue_walk.cu", "rns/kernels/float_walk.cu"
_SLOT_BYTES = {_RESIDUES: 4, _FLOATS: 32}
_LINE_COST = {_RESIDUES: 1, _FLOATS: 8}  # The relative time of an interpreted line.
# Past these, compilers take many seconds. On a processor they take ten times as long.
_MAX_COMPILED_LINES = {_RESIDUES: 6000, _FLOATS: 500}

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
    """Make the kernel that has `code` compiled in, or with no code the interpreter."""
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
    circuit = Circuit(n_per_walk=1, n_shared=1)
    x, product = circuit.variable(*circuit.per_walk, *circuit.shared), circuit.state(circuit.one)
    circuit.step[product] = product * x - x * x
    sample = circuit.finish([product], scale=x)
    return [_program(path, code, False) for path in (_RESIDUES, _FLOATS) for code in (None, sample)]


def _worth_compiling(gpu: Gpu, path: str, code: Recurrence, lanes: int, depth: int) -> bool:
    """Say whether interpreting this code will by now have cost a fair part of a compilation."""
    on_cpu = gpu.target.on_cpu
    if sum(map(len, code.phases.values())) * (10 if on_cpu else 1) > _MAX_COMPILED_LINES[path]:
        return False
    # A GPU is bound by the latency of a line until it has some 50,000 lanes.
    line_seconds = 3e-9 * lanes if on_cpu else max(1e-7, 2e-12 * lanes)
    spent = _interpreted_seconds.setdefault(code, {})
    seconds = _LINE_COST[path] * line_seconds * code.lines_run(depth)
    spent[gpu, path] = spent.get((gpu, path), 0) + seconds
    return _always_compile.get() or spent[gpu, path] > (1 if on_cpu else 0.02)


def _launch(
    gpu: Gpu, path: str, code: Recurrence, lanes: int, depth: int, /, **arguments: object
) -> None:
    groups = min(groups_for(lanes, _THREADS), gpu.max_groups(_THREADS))
    words = scratch = None
    compiled = _worth_compiling(gpu, path, code, lanes, depth)
    if not compiled:
        group_bytes = _THREADS * code.n_slots * _SLOT_BYTES[path]
        affordable = max(_SCRATCH_BYTES // group_bytes, 1)
        groups = min(groups, affordable, _RESIDENT_GROUPS * gpu.multiprocessors)
        words = gpu.table(("rns", code), lambda: code.words)
        scratch = gpu.empty(groups * group_bytes, np.uint8)
    program = _program(path, code if compiled else None, gpu.target.on_cpu)
    arguments.update(code=words, scratch=scratch)
    record = path == _RESIDUES
    gpu.launch(program, "walk", groups, _THREADS, shared_bytes=0, record=record, **arguments)


def run_code(
    batch: Batch,
    code: Recurrence,
    moduli: Moduli,
    depth: int,
    snapshots: tuple[int, int],
    residues: Array,
    stride: int,
    pole_masks: Array | None,
) -> None:
    """Write the outputs as [prime][walk][output], with the primes `stride` words apart.

    `pole_masks` must hold zeros at first. It may be None if the code has no denominator.
    """
    gpu = on_gpu(residues).device
    _launch(
        gpu,
        _RESIDUES,
        code,
        len(moduli) * batch.n_walks,
        depth,
        moduli=moduli.on(gpu, "montgomery"),
        n_primes=len(moduli),
        n_walks=batch.n_walks,
        depth=depth,
        **batch.arguments(snapshots),
        residues=residues,
        stride=stride,
        pole_masks=pole_masks,
    )


def walk(route: Route, batch: Batch, moduli: Moduli, products: Products, alive: Array) -> None:
    """Run a route's code, and then clear the walks that divided by zero."""
    gpu, code = on_gpu(alive).device, route.code(exact=True)
    run_code(batch, code, moduli, route.depth, route.snapshots, *products)
    gpu.launch_each(
        _program(_RESIDUES, None, gpu.target.on_cpu),
        "clear_dead_walks",
        batch.n_walks,
        record=False,
        n_walks=batch.n_walks,
        alive=alive,
        n_primes=len(moduli),
        n_outputs=code.n_outputs,
        **products._asdict(),
    )


def score(route: Route, batch: Batch, scores: Scores) -> None:
    gpu, code = on_gpu(scores.ratios).device, route.code(exact=False)
    gpu.require_fp64("scoring walks")
    arguments = {"n_walks": batch.n_walks, **batch.arguments(route.snapshots), **scores._asdict()}
    _launch(gpu, _FLOATS, code, batch.n_walks, max(route.snapshots), **arguments)
