"""Evaluating and walking bytecode programs, for all primes at once."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.arguments import shown, whole_number
from modulon.bigint import limbs
from modulon.device import arrays, memory, pieces
from modulon.device.array_types import Array
from modulon.device.arrays import Call
from modulon.device.base import Device, record_reference
from modulon.device.gpu import Gpu
from modulon.device.streaming import is_ready
from modulon.errors import InputError
from modulon.rns import operands, reference
from modulon.rns.basis import Basis
from modulon.rns.conversions import Where
from modulon.rns.moduli import Moduli
from modulon.rns.programs import bytecode, machine
from modulon.rns.programs.bytecode import OpCodes, Program
from modulon.rns.programs.lowering import lower
from modulon.rns.programs.scores import exact_scores

MAX_BOUNDED_DEPTH = 1 << 22

_lowered = functools.lru_cache(maxsize=64)(lower)
# Operations that count as one byte of a piece, so that a piece takes an H100 about 0.3 s.
_WORK_A_BYTE = 1 << 14


class Evaluation(NamedTuple):
    """A program's matrices at B points."""

    residues: Any
    """uint32 (K, B, m, m); zeros at a dead point."""
    alive: Any
    """bool (B,); false where the program divides by zero modulo some prime."""


@dataclass(frozen=True, eq=False)
class Walks:
    """The products P of B walks. The arrays are where the shifts were, and of their kind."""

    basis: Basis
    residues: Any
    """uint32 (K, B, m, m); zeros for a dead walk."""
    alive: Any
    """bool (B,); false if the walk divides by zero modulo some prime."""
    log_norms: Any
    """float64 (2, B): the log of P's Frobenius norm at each snapshot; NaN if dead by then."""
    ratios: Any
    """float64 (2, B): |P[0][1] / P[0][0]| at each snapshot; NaN if dead by then."""
    _bound_bits: Callable[[], int] = field(repr=False)

    def integers(self, *, device: Where = None) -> NDArray[Any]:
        """P as Python integers, (B, m, m). An error unless the basis is proven to hold them."""
        bits = self._bound_bits()
        if self.basis.modulus <= 2 << bits:
            raise InputError(
                f"the entries may have {bits:,} bits, which this basis cannot hold: "
                f"walk with Basis.for_bits({bits}), or with no basis"
            )
        integers: NDArray[Any] = self.basis.decode(self.residues, device=device)
        return integers


def evaluate(program: Program, points: Any, basis: Basis, *, device: Where = None) -> Evaluation:
    """The program's matrix at each row of `points`, integers of shape (B, dim)."""
    with Call(points, device) as call:
        starts = _read_points(call, program, points, "points")
        job = _Job(call, program, starts, [0] * program.dim, Basis(basis), 1, None)
        return Evaluation(call.result(job.residues), call.result(job.alive))


def walk(
    program: Program,
    shifts: Any,
    direction: Any,
    depth: int,
    *,
    basis: Basis | None = None,
    snapshots: Sequence[int] | None = None,
    device: Where = None,
) -> Walks:
    """P = T(s) T(s + d) ... T(s + (depth - 1) d) for each row s of `shifts`, of shape (B, dim).

    Without a `basis`, one is sized from a proven bound; the program must then not divide.
    `snapshots` are the two depths at which scores are taken, by default half way and at the end.
    """
    depth = whole_number(depth, "depth", 0)
    if depth > machine.MAX_DEPTH:
        raise InputError(f"depth must be at most {machine.MAX_DEPTH:,}")
    depths = (depth // 2, depth) if snapshots is None else _read_snapshots(snapshots, depth)
    with Call(shifts, device) as call:
        starts = _read_points(call, program, shifts, "shifts")
        steps = arrays.move(limbs.read_integers(call, direction, "direction"), None)
        if steps.shape != (program.dim,):
            raise InputError(f"direction has shape {steps.shape}; it must be ({program.dim},)")
        heading, kept = steps.tolist(), arrays.duplicate(starts)
        given = None if basis is None else Basis(basis)
        bound = functools.cache(lambda: _bound_bits(program, given, kept, heading, depth))
        chosen = given or Basis.for_bits(bound())
        job = _Job(call, program, starts, heading, chosen, depth, depths)
        results = job.residues, job.alive, job.log_norms, job.ratios
        residues, alive, log_norms, ratios = map(call.result, results)
        return Walks(chosen, residues, alive, log_norms, ratios, bound)


def _read_snapshots(snapshots: Sequence[int], depth: int) -> tuple[int, int]:
    if arrays.objects(snapshots, "snapshots").shape != (2,):
        raise InputError("snapshots must be two depths")
    first, second = (whole_number(t, "a snapshot's depth", 0) for t in snapshots)
    if max(first, second) > depth:
        raise InputError(
            f"a snapshot at depth {shown(max(first, second))} is past the walk's end, {depth}"
        )
    return first, second


def _read_points(call: Call, program: Program, data: Any, name: str) -> Array:
    bytecode.require_program(program)
    points = limbs.read_integers(call, data, name)
    if points.shape == (0,):
        points = points.reshape(0, program.dim)
    if points.ndim != 2 or points.shape[1] != program.dim:
        raise InputError(f"{name} has shape {points.shape}; it must be (B, {program.dim})")
    return pieces.within_reach(points, call.device)


def _bound_bits(
    program: Program, basis: Basis | None, shifts: Array, direction: list[int], depth: int
) -> int:
    """No entry of any product exceeds 2**bits: one walk in balls that contain all the shifts."""
    from flint import arb, arb_mat

    if any(i.op in (OpCodes.INV, OpCodes.MULINV) for i in program.instructions):
        raise InputError(
            "the program divides, so its products need not be integers: "
            "walk it with a basis of your own, and read the residues"
        )
    if depth > MAX_BOUNDED_DEPTH:
        raise InputError(
            f"the entries are bounded only up to depth {MAX_BOUNDED_DEPTH:,}: "
            "walk with a basis of your own, and read the residues"
        )
    if len(shifts) == 0:
        return 0
    m, constants = program.m, bytecode.constants(program, basis.primes if basis else ())
    values = list(map(arb, constants))
    spans = [arb(int(x.min())).union(arb(int(x.max()))) for x in arrays.move(shifts, None).T]
    product = arb_mat([[int(i == j) for j in range(m)] for i in range(m)])
    for t in range(depth):
        x = [span + t * d for span, d in zip(spans, direction, strict=True)]
        product *= arb_mat(m, m, bytecode.interpret(program, x, values, lambda value: 1 / value))
    largest = (entry.abs_upper().man_exp() for entry in product.entries())
    return max(0, *(int(mantissa.bit_length() + exponent) for mantissa, exponent in largest))


class _Job:
    """Runs the walks a piece at a time, and holds their results. Scores need `snapshots`."""

    def __init__(
        self,
        call: Call,
        program: Program,
        shifts: Array,
        direction: list[int],
        basis: Basis,
        depth: int,
        snapshots: tuple[int, int] | None,
    ) -> None:
        self.program, self.direction, self.depth = program, direction, depth
        self.moduli: Moduli = basis._moduli
        self.snapshots = snapshots
        self.constants = tuple(bytecode.constants(program, basis.primes))
        count, m = len(shifts), program.m
        self.residues = operands.output(call, None, (len(basis), count, m, m), np.uint32)
        self.alive = operands.output(call, None, (count,), np.bool_)
        self.log_norms, self.ratios = (
            operands.output(call, None, (2, count if snapshots else 0), np.float64)
            for _ in range(2)
        )
        if call.device.kind == "python":
            self._by_reference(shifts)
            return
        staged = 0 if is_ready(self.residues, call.device) else 4 * len(basis) * m * m
        work = len(basis) * depth * (len(program.instructions) + m**3)
        for piece in memory.cut(count, max(staged + 64 * (1 + program.dim), work // _WORK_A_BYTE)):
            if piece.start and isinstance(call.device, Gpu):
                call.device.wait()  # Ctrl-C cannot take back what is queued.
            self._run(call.device, shifts[piece], piece)

    def _run(self, device: Device, shifts: Array, piece: slice) -> None:
        own = limbs.from_array(shifts).to(device)
        shared = limbs.from_ints([*self.direction, *self.constants]).to(device)
        batch = machine.Batch(device, len(shifts), own, shared)
        obituaries = pieces.zeros(device, len(shifts))
        code = _lowered(self.program, self.constants, self.depth, exact=True)
        entries, snapshots = code.n_outputs, self.snapshots or (0, 0)
        table = self.residues.reshape(len(self.moduli), -1)
        columns = slice(piece.start * entries, piece.stop * entries)
        with (
            pieces.writing_columns(device, table, columns) as target,
            pieces.writing_rows(device, self.alive[piece]) as alive,
        ):
            machine.walk(batch, code, self.moduli, self.depth, snapshots, *target, obituaries)
            machine.settle(batch, obituaries, alive, *target, (len(self.moduli), entries))
        if self.snapshots:
            code = _lowered(self.program, self.constants, self.depth, exact=False)
            doubts = pieces.zeros(device, len(shifts))
            with (
                pieces.writing_columns(device, self.log_norms, piece) as (log_norms, stride),
                pieces.writing_columns(device, self.ratios, piece) as (ratios, _),
            ):
                machine.shadow(
                    batch, code, snapshots, obituaries, log_norms, ratios, stride, doubts
                )
            self._settle_doubts(arrays.move(doubts, None), shifts, piece.start, snapshots)

    def _settle_doubts(
        self, doubts: NDArray[np.uint32], shifts: Array, first: int, snapshots: tuple[int, int]
    ) -> None:
        """Replace the scores that rounding may have spoilt by those of the exact product."""
        if not doubts.any():
            return
        starts = arrays.move(shifts, None)
        for b in np.flatnonzero(doubts).tolist():
            route = self.program, self.constants, starts[b].tolist(), self.direction
            for row, depth in enumerate(snapshots):
                if doubts[b] >> row & 1:
                    exact = exact_scores(*route, depth)
                    for table, score in zip((self.log_norms, self.ratios), exact, strict=True):
                        arrays.assign(table[row][first + b : first + b + 1], np.array([score]))

    def _by_reference(self, shifts: Any) -> None:
        record_reference("rns.walk")
        results: Any = self.residues, self.alive, self.log_norms, self.ratios
        residues, alive, log_norms, ratios = results
        for b, shift in enumerate(shifts.tolist()):
            route = self.program, self.constants, shift, self.direction
            lanes = [reference.walk(*route, self.depth, p) for p in self.moduli.values]
            lifetime = min(steps for _, steps in lanes)
            alive[b] = lifetime == self.depth
            residues[:, b] = [product for product, _ in lanes] if alive[b] else 0
            for row, depth in enumerate(self.snapshots or ()):
                scores = reference.scores(*route, depth) if depth <= lifetime else (np.nan, np.nan)
                log_norms[row, b], ratios[row, b] = scores
