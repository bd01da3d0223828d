"""Evaluating and walking bytecode programs, for all primes at once."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from modulon.arguments import shown, whole_number
from modulon.bigint import limbs
from modulon.device import arrays, memory, staging
from modulon.device.array_types import Array, ArrayLike, HostArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import DeviceName
from modulon.device.streaming import is_ready
from modulon.errors import InputError
from modulon.rns import operands
from modulon.rns.backends import backend_for
from modulon.rns.backends.protocol import Batch, Products, Scores
from modulon.rns.basis import Basis
from modulon.rns.moduli import Moduli
from modulon.rns.programs import bytecode
from modulon.rns.programs.bytecode import OpCodes, Program
from modulon.rns.programs.route import Route
from modulon.rns.programs.scores import exact_scores

MAX_DEPTH = 2**32 - 1
MAX_BOUNDED_DEPTH = 1 << 22  # Bounding the entries takes a step in Python for each of these.

# This many operations count as one byte of a piece, so that a piece takes an H100 about 0.3 s.
_OPERATIONS_PER_BYTE = 1 << 14


class Evaluation(NamedTuple):
    """A program's matrices at B points, as `evaluate` returns them.

    Attributes
    ----------
    residues : array of uint32, shape (K, B, m, m)
        The matrices modulo each prime, with zeros at a dead point.
    alive : array of bool, shape (B,)
        False at a dead point, where the program divides by zero modulo some prime.
    """

    residues: ResultArray
    alive: ResultArray


@dataclass(frozen=True, eq=False)
class Walks:
    """The products P of B walks, as `walk` returns them.

    The arrays are where the shifts were, and of their kind.

    Attributes
    ----------
    basis : Basis
        The K primes.
    residues : array of uint32, shape (K, B, m, m)
        P modulo each prime, with zeros for a dead walk.
    alive : array of bool, shape (B,)
        False for a dead walk, one that divides by zero modulo some prime.
    log_norms : array of float64, shape (2, B)
        The log of P's Frobenius norm at each snapshot, or NaN if the walk is dead by then.
    ratios : array of float64, shape (2, B)
        ``abs(P[0][1] / P[0][0])`` at each snapshot, or NaN if the walk is dead by then.
    """

    basis: Basis
    residues: ResultArray
    alive: ResultArray
    log_norms: ResultArray
    ratios: ResultArray
    _bound_bits: "_BoundBits" = field(repr=False)

    def integers(self, *, device: DeviceName = None) -> HostArray:
        """Decode the products.

        Parameters
        ----------
        device : str, optional
            Where to work. The default is where the residues are.

        Returns
        -------
        numpy.ndarray of Python integers, shape (B, m, m)

        Raises
        ------
        ValueError
            If the basis is not proven to hold the entries, or the program divides.

        Examples
        --------
        >>> from modulon.rns import compile_matrix
        >>> walk(compile_matrix([[1, 1], [1, 0]], []), [[]], [], 10).integers().tolist()
        [[[89, 55], [55, 34]]]
        """
        bits = self._bound_bits.value
        if self.basis.modulus <= 2 << bits:
            raise InputError(
                f"the entries may have {bits:,} bits, which this basis cannot hold: "
                f"walk with Basis.for_bits({bits}), or with no basis"
            )
        integers: HostArray = self.basis.decode(self.residues, device=device)
        return integers


def evaluate(
    program: Program, points: ArrayLike, basis: Basis, *, device: DeviceName = None
) -> Evaluation:
    """Compute a program's matrix at many points, modulo each prime.

    Parameters
    ----------
    program : Program
        The matrix, m x m in `dim` variables.
    points : array_like of integers, shape (B, dim)
        The points, whose coordinates may be of any size and sign.
    basis : Basis
        The primes.
    device : str, optional
        Where to work. The default is where the points are.

    Returns
    -------
    Evaluation
        The arrays are where the points are, and of their kind.

    Raises
    ------
    ValueError
        If the points have the wrong shape.

    Examples
    --------
    >>> from sympy.abc import n
    >>> from modulon.rns import compile_matrix
    >>> residues, alive = evaluate(compile_matrix([[1 / n]], [n]), [[3], [0]], Basis([7]))
    >>> residues.ravel().tolist(), alive.tolist()
    ([5, 0], [True, False])
    """
    with Call(points, device) as call:
        starts, basis = _read_points(call, program, points, "points"), Basis(basis)
        route = Route(program, bytecode.constants(program, basis.primes), [0] * program.dim, 1)
        return Evaluation(*map(call.result, _run(call, route, starts, basis._moduli, scored=False)))


def walk(
    program: Program,
    shifts: ArrayLike,
    direction: ArrayLike,
    depth: int,
    *,
    basis: Basis | None = None,
    snapshots: Sequence[int] | None = None,
    device: DeviceName = None,
) -> Walks:
    """Compute P = T(s) T(s + d) ... T(s + (depth - 1) d) for many starts s, modulo each prime.

    Parameters
    ----------
    program : Program
        The matrix T, m x m in `dim` variables.
    shifts : array_like of integers, shape (B, dim)
        The start s of each walk.
    direction : array_like of integers, shape (dim,)
        The step d, which all walks share.
    depth : int
        The number of steps, below 2**32.
    basis : Basis, optional
        The primes. By default they are sized from a proven bound on P, for which the program must
        not divide and the depth must be at most 2**22.
    snapshots : pair of int, optional
        The two depths at which scores are taken. The default is half way and at the end.
    device : str, optional
        Where to work. The default is where the shifts are.

    Returns
    -------
    Walks

    Raises
    ------
    ValueError
        If a shape or depth is wrong, or there is no `basis` and none can be sized.

    Examples
    --------
    >>> from sympy.abc import n
    >>> from modulon.rns import compile_matrix
    >>> walk(compile_matrix([[n]], [n]), [[1], [3]], [1], 5).integers().ravel().tolist()
    [120, 2520]
    """
    depth = whole_number(depth, "depth", 0, MAX_DEPTH)
    depths = (depth // 2, depth) if snapshots is None else _read_snapshots(snapshots, depth)
    with Call(shifts, device) as call:
        starts = _read_points(call, program, shifts, "shifts")
        steps = arrays.move(limbs.read_integers(call, direction, "direction"), None)
        if steps.shape != (program.dim,):
            raise InputError(f"direction has shape {steps.shape}; it must be ({program.dim},)")
        step, given = steps.tolist(), None if basis is None else Basis(basis)
        bound = _BoundBits(program, given, arrays.duplicate(starts), step, depth)
        chosen = given or Basis.for_bits(bound.value)
        route = Route(program, bytecode.constants(program, chosen.primes), step, depth, depths)
        results = _run(call, route, starts, chosen._moduli, scored=True)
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


def _read_points(call: Call, program: Program, data: ArrayLike, name: str) -> Array:
    bytecode.require_program(program)
    points = limbs.read_integers(call, data, name)
    if points.shape == (0,):
        points = points.reshape(0, program.dim)
    if points.ndim != 2 or points.shape[1] != program.dim:
        raise InputError(f"{name} has shape {points.shape}; it must be (B, {program.dim})")
    return staging.on_device_or_host(points, call.device)


@dataclass(eq=False)
class _BoundBits:
    """The arguments of `walk`, kept so that its entries can be bounded if that is needed."""

    program: Program
    basis: Basis | None
    shifts: Array
    direction: list[int]
    depth: int

    @functools.cached_property
    def value(self) -> int:
        """No entry is above 2**value, by one walk in ball arithmetic that covers all shifts."""
        from flint import arb, arb_mat

        program, m = self.program, self.program.m
        if any(i.op in (OpCodes.INV, OpCodes.MULINV) for i in program.instructions):
            raise InputError(
                "the program divides, so its products need not be integers: "
                "walk it with a basis of your own, and read the residues"
            )
        if self.depth > MAX_BOUNDED_DEPTH:
            raise InputError(
                f"the entries are bounded only up to depth {MAX_BOUNDED_DEPTH:,}: "
                "walk with a basis of your own, and read the residues"
            )
        if len(self.shifts) == 0:
            return 0
        values = [*map(arb, bytecode.constants(program, self.basis.primes if self.basis else ()))]
        coordinates = arrays.move(self.shifts, None).T
        spans = [arb(int(x.min())).union(arb(int(x.max()))) for x in coordinates]
        product = arb_mat([[int(i == j) for j in range(m)] for i in range(m)])
        for t in range(self.depth):
            x = [span + t * d for span, d in zip(spans, self.direction, strict=True)]
            product *= arb_mat(m, m, bytecode.interpret(program, x, values, lambda y: 1 / y))
        largest = (entry.abs_upper().man_exp() for entry in product.entries())
        return max(0, *(int(mantissa.bit_length() + exponent) for mantissa, exponent in largest))


def _run(call: Call, route: Route, shifts: Array, moduli: Moduli, *, scored: bool) -> list[Array]:
    """Return the walks' residues and `alive`, and if `scored` their log norms and ratios."""
    program, count, entries = route.program, len(shifts), route.program.m**2
    operations = len(moduli) * route.depth * (len(program.instructions) + program.m**3)
    call.weigh("walks", count * operations, 4 * len(moduli) * count * entries, needs_fp64=True)
    device = call.device
    backend = backend_for(device)
    residues = operands.output(call, None, (len(moduli), count, program.m, program.m), np.uint32)
    alive = operands.output(call, None, (count,), np.bool_)
    scores = [operands.output(call, None, (2, count), np.float64) for _ in range(2 * scored)]
    table = residues.reshape(len(moduli), count * entries)
    shared = limbs.from_ints([*route.direction, *route.constants]).to(device)

    staged_bytes = 0 if is_ready(table, device) else 4 * len(moduli) * entries
    walk_bytes = 64 * (1 + program.dim) + staged_bytes
    for piece in memory.cut(count, max(walk_bytes, operations // _OPERATIONS_PER_BYTE)):
        if piece.start:
            backend.wait()  # Ctrl-C cannot take back what is queued.
        n_walks = piece.stop - piece.start
        batch = Batch(n_walks, limbs.from_array(shifts[piece]).to(device), shared)
        pole_masks = arrays.zeros(device, (n_walks,), np.uint32)
        columns = slice(piece.start * entries, piece.stop * entries)
        with (
            staging.writing_columns(device, table, columns) as target,
            staging.writing_rows(device, alive[piece]) as flags,
        ):
            products = Products(target.flat, target.stride, pole_masks)
            backend.walk(route, batch, moduli, products, flags)
        if scored:
            inaccurate = arrays.zeros(device, (n_walks,), np.uint32)
            with (
                staging.writing_columns(device, scores[0], piece) as log_norms,
                staging.writing_columns(device, scores[1], piece) as ratios,
            ):
                outputs = Scores(log_norms.flat, ratios.flat, ratios.stride, pole_masks, inaccurate)
                backend.score(route, batch, outputs)
            _correct_scores(route, shifts, piece, arrays.move(inaccurate, None), scores)
    return [residues, alive, *scores]


def _correct_scores(
    route: Route, shifts: Array, piece: slice, inaccurate: HostArray, scores: list[Array]
) -> None:
    """Replace the scores that rounding may have spoilt by those of the exact product."""
    if not inaccurate.any():
        return
    starts = arrays.move(shifts[piece], None)
    for n in np.flatnonzero(inaccurate).tolist():
        for row, depth in enumerate(route.snapshots):
            if inaccurate[n] >> row & 1:
                exact = exact_scores(route, starts[n].tolist(), depth)
                for table, score in zip(scores, exact, strict=True):
                    arrays.assign(table[row][piece][n : n + 1], np.array([score]))
