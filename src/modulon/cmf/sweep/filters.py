"""A search's filter, which says what walks deserve the exact pass. It never gives a delta.

The filter is a test of exact values. The float pass settles it for most walks, with a proven bound
on its errors, and the rest are put to it in balls or integers. So no verdict depends on rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from flint import arb_mat, fmpz
from numpy.typing import NDArray

from modulon.cmf.fields.trajectory import MAX_UNIT_STEPS
from modulon.cmf.floats import engine
from modulon.cmf.floats.backends import gpu
from modulon.cmf.floats.engine import Estimates, Starts
from modulon.cmf.formulas.expressions import quote
from modulon.cmf.naming.constants import Limit
from modulon.cmf.precision import working_precision
from modulon.cmf.sweep.inputs.keys import check_keys
from modulon.cmf.sweep.inputs.sources import FamilySource
from modulon.cmf.sweep.inputs.spaces import Coordinates, Grid, Integers, Sample, Space, coordinates
from modulon.cmf.tape import recording
from modulon.cmf.tape.tape import AT_A_POLE, FLOOR, UNFIT, WALKING, Tape
from modulon.cmf.walks import products
from modulon.cmf.walks.products import Factors, Route
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk, checked_depth
from modulon.device import registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError

if TYPE_CHECKING:
    from modulon.cmf.sweep.plan import Plan

KEPT, FAR, UNSETTLED, POLE, DOUBTFUL = range(5)
REASONS = {
    FAR: WalkError("filtered", "the float pass found its value near no target"),
    UNSETTLED: WalkError("filtered", "the float pass saw no convergence"),
    POLE: WalkError("filtered", "the float pass met a pole"),
}

# The records of the walks that are prepared at once. A card needs many, to end at the same time.
_PIECE_BYTES = 2 << 20
_CARD_PIECE_BYTES = 192 << 20
# Less work than this in two words is done sooner by the cores than a card's kernel is compiled.
_CARD_WORK = 1 << 35
_SHORT_DEPTH = 2000  # up to here, a product takes no longer than recording its step
_FIRST_BALL_BITS = 2048
_BALL_STEPS = 256  # a row times a matrix is cheaper than a tree, but widens the balls each time
_OPERATION_SECONDS = 0.3e-9  # for each step, with AVX2: measured on 6F5 and on a family
# Added to each radius, times |p| + |q|. It covers the rounding of `Screen.judge` itself.
_SLACK = 2.0**-49

Map = Callable[[Callable[["Plan", int], int], list[int]], list[int]]


@dataclass(frozen=True)
class Screen:
    depth: int
    tolerance: float
    near: tuple[float, ...]

    @staticmethod
    def of(given: Any, depth: int) -> Screen | None:
        """From the value of a search's key `filter`."""
        if given is None or given is False:
            return None
        table = {} if given is True else given
        if not isinstance(table, Mapping):
            raise InputError("filter must be true, false, or a table of depth, tolerance and near")
        check_keys(table, ("depth", "tolerance", "near"), "filter")
        tolerance, near = table.get("tolerance", 1e-6), table.get("near", [])
        try:
            is_number = hasattr(tolerance, "__float__") and not isinstance(tolerance, bool)
            tolerance = float(tolerance) if is_number else math.nan
        except (OverflowError, TypeError):  # a huge integer; a SymPy symbol, or an array
            tolerance = math.nan
        if not 1e-14 <= tolerance <= 1:
            found = quote(str(table["tolerance"]))
            raise InputError(f"filter.tolerance must be a number from 1e-14 to 1, not {found}")
        targets = near if isinstance(near, list | tuple) else [near]
        return Screen(
            checked_depth(table.get("depth", depth), least=1),
            tolerance,
            tuple(map(_nearest_double, targets)),
        )

    @property
    def depths(self) -> tuple[int, int, int]:
        """Those at which p/q must agree."""
        return 3 * self.depth // 4, self.depth - 1, self.depth

    @np.errstate(all="ignore")
    def judge(self, estimates: Estimates) -> NDArray[np.uint8]:
        """The verdict that holds for every p and q within the radii, or else DOUBTFUL.

        These are the tests of `judge_exactly`. Every comparison with NaN is false.
        """
        p, q, radius = np.moveaxis(estimates.readings, -1, 0).copy()
        sizes = np.abs(p) + np.abs(q)
        radius += _SLACK * sizes
        larger = np.maximum(np.abs(p[-1]), np.abs(q[-1]))
        least, most = (self.tolerance * (larger + sign * radius[-1]) for sign in (-1, 1))

        gap = np.abs(p[:-1] * q[-1] - p[-1] * q[:-1])
        error = radius[:-1] * (sizes[-1] + 2 * radius[-1]) + radius[-1] * sizes[:-1]
        unsettled = (gap - error > most * (np.abs(q[:-1]) + radius[:-1])).any(axis=0)
        settled = (gap + error < least * (np.abs(q[:-1]) - radius[:-1])).all(axis=0)
        settled &= (np.abs(q) > radius).all(axis=0)

        far, near = np.full(len(larger), bool(self.near)), np.full(len(larger), not self.near)
        for target in self.near:
            gap, error = np.abs(p[-1] - target * q[-1]), radius[-1] * (1 + abs(target))
            far &= gap - error > most
            near |= gap + error < least
        causes = [estimates.fates == AT_A_POLE, unsettled, far, settled & near]
        return np.select(causes, [POLE, UNSETTLED, FAR, KEPT], DOUBTFUL).astype(np.uint8)

    def judge_exactly(self, fractions: Sequence[tuple[fmpz, fmpz]]) -> int:
        """The filter itself, from p and q at the `depths`. They need not be in lowest terms.

        The tolerance is the decimal that was written. A target is known to its last place.
        """
        *earlier, (p, q) = fractions
        top, bottom = Fraction(repr(self.tolerance)).as_integer_ratio()

        def differs(numerator: Any, denominator: Any, leeway: int = 0) -> bool:
            gap = abs(numerator * q - p * denominator) - leeway * abs(q)
            return bool(gap * bottom > top * max(abs(p), abs(q)) * abs(denominator))

        def is_far(target: float) -> bool:
            last_place, scale = math.ulp(target).as_integer_ratio()
            return differs(int(Fraction(target) * scale), scale, last_place)

        if not all(q for _, q in fractions) or any(differs(*fraction) for fraction in earlier):
            return UNSETTLED
        return FAR if self.near and all(map(is_far, self.near)) else KEPT


def _nearest_double(target: Any) -> float:
    limit = Limit.of(target)
    if not math.isfinite(value := float(limit.ball(128))):
        raise InputError(
            f"filter.near must be within the range of doubles, not {quote(limit.text)}"
        )
    return value


def core_seconds(plan: Plan) -> float:
    """About how much of a core's time a card would save on the float pass of one walk."""
    tape = plan.source.tape
    return _OPERATION_SECONDS * tape.n_operations * plan.screen.depth if plan.screen and tape else 0


def kept(plan: Plan, batch: range, device: Device, share: Map | None = None) -> NDArray[np.int64]:
    """The numbers of the walks that go on to the exact pass."""
    return batch.start + np.flatnonzero(verdicts(plan, batch, device, share) == KEPT)


def verdicts(
    plan: Plan, batch: range, device: Device, share: Map | None = None
) -> NDArray[np.uint8]:
    """For each walk, KEPT or a key of REASONS. They are the same on every device.

    `share` is the `map` of a pool of processes, for the walks that are left to the host.
    """
    found = float_verdicts(plan, batch, device)
    places = np.flatnonzero(found == DOUBTFUL)
    work = partial(_verdict_alone, str(registry.host_for(device)))
    indices = [batch[place] for place in places.tolist()]
    found[places] = share(work, indices) if share else [work(plan, index) for index in indices]
    return found


def float_verdicts(plan: Plan, batch: range, device: Device) -> NDArray[np.uint8]:
    """What the tape of the plan's source can tell, which leaves some walks DOUBTFUL."""
    screen = plan.screen
    if screen is None or not batch:
        return np.full(len(batch), KEPT, np.uint8)
    tape = plan.source.tape
    if tape is None:
        return np.full(len(batch), DOUBTFUL, np.uint8)
    indices = np.arange(batch.start, batch.stop)
    found, fates = _judged(plan, tape, indices, device)
    if len(again := np.flatnonzero((found == DOUBTFUL) & (fates == WALKING))):
        tape = tape.in_two_words
        if isinstance(device, Gpu) and len(again) * screen.depth * tape.n_operations < _CARD_WORK:
            device = registry.host()
        found[again], _ = _judged(plan, tape, indices[again], device)
    return found


def _judged(
    plan: Plan, tape: Tape, indices: Integers, device: Device
) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """The verdicts and the fates of these walks."""
    assert plan.screen
    piece_bytes = _PIECE_BYTES
    if isinstance(device, Gpu) and not gpu.compiles(tape):
        device = registry.host()
    if isinstance(device, Gpu):
        piece_bytes = min(_CARD_PIECE_BYTES, device.free_bytes() // 16, device.max_array_bytes)
    n_pieces = -(-len(indices) * 8 * tape.layout.record_length // max(piece_bytes, 1))
    found, fates = [], []
    for piece in np.array_split(indices, min(n_pieces, len(indices))):
        walked = engine.run(tape, _starts(plan, piece), plan.screen.depths, device)
        found.append(plan.screen.judge(walked))
        fates.append(walked.fates)
    return np.concatenate(found), np.concatenate(fates)


def _verdict_alone(host_name: str, plan: Plan, index: int) -> int:
    """By the walk's own symbolic step: in doubles, then in balls, then in integers."""
    screen, host = plan.screen, registry.get(host_name)
    assert screen
    walk = plan.source.candidate(plan.space[index]).walk
    if not isinstance(walk, Walk) or walk.step.first_pole < min(screen.depth, plan.depth):
        return KEPT  # the exact pass names these at little cost, and gives them no delta
    if walk.step.first_pole < screen.depth:
        return POLE
    if walk.step.first_zero < screen.depth:  # q is 0
        return UNSETTLED
    if screen.depth > _SHORT_DEPTH:
        verdict = int(screen.judge(estimate(walk, screen.depths, host))[0])
        if verdict != DOUBTFUL:
            return verdict
    try:
        walk.check(screen.depth)
    except WalkError:  # the integers would be too large
        return KEPT
    return _verdict_by_products(screen, walk, host)


def _verdict_by_products(screen: Screen, walk: Walk, host: Device) -> int:
    """Balls go first, while they are far shorter than the integers."""
    last = walk.freezing_depth if walk.is_fraction else math.inf
    cuts = [0, *(int(min(depth, last)) for depth in screen.depths)]
    [stretches] = products.factor_lists([Route(walk.step, cuts)], host)
    bits, exact_bits = _FIRST_BALL_BITS, cuts[-1] * walk.step.bound_bits(cuts[-1])
    while 16 * bits < exact_bits:
        if (verdict := int(screen.judge(_in_balls(walk, stretches, bits))[0])) != DOUBTFUL:
            return verdict
        bits *= 4
    rows, fractions = walk.rows, []
    for factors in stretches:
        rows = products.multiply_primitive([rows * factors[0], *factors[1:]])
        corner = rows * walk.columns
        fractions.append((corner[0, 0], corner[1, 1]))
    return screen.judge_exactly(fractions)


def _in_balls(walk: Walk, stretches: list[Factors], bits: int) -> Estimates:
    """The rounding of p and q to doubles is left to the slack in `Screen.judge`."""
    readings = []
    with working_precision(bits):
        rows = arb_mat(walk.rows)
        for factors in stretches:
            for first in range(0, len(factors), stride := 1 + len(factors) // _BALL_STEPS):
                rows *= products.multiply([*map(arb_mat, factors[first : first + stride])])
            corner = rows * arb_mat(walk.columns)
            size = (abs(corner[0, 0]) + abs(corner[1, 1])).upper()
            p, q = corner[0, 0] / size, corner[1, 1] / size
            readings.append([[float(p.mid()), float(q.mid()), float(p.rad() + q.rad()) + FLOOR]])
    return Estimates(np.array(readings), np.array([WALKING], np.uint32))


def estimate(walk: Walk, depths: Sequence[int], host: Device) -> Estimates:
    """One walk's p and q from its own symbolic step."""
    tape = recording.walk_tape(walk)
    if tape is None:
        return Estimates(np.full((len(depths), 1, 3), np.nan), np.array([UNFIT], np.uint32))
    zero, one = np.zeros((1, 1), np.int64), np.ones((1, 1), np.int64)
    return engine.run(tape, Starts(zero, one, one, np.zeros((2, 1), np.uint32)), depths, host)


def estimates(
    plan: Plan, piece: range, depths: Sequence[int], device: Device, words: int = 1
) -> Estimates:
    """`engine.run` for some walks of a plan whose source has a tape."""
    tape = plan.source.tape
    assert tape
    starts = _starts(plan, np.arange(piece.start, piece.stop))
    return engine.run(tape if words == 1 else tape.in_two_words, starts, depths, device)


def _starts(plan: Plan, indices: Integers) -> Starts:
    source, space = plan.source, plan.space
    assert source.tape
    n_axes, each = source.tape.layout.n_axes, np.arange(len(indices))
    if isinstance(source, FamilySource):
        tops, bottoms = coordinates(space, indices, len(source.names))
        ones = np.ones((len(indices), 1), np.int64)
        points = Coordinates(np.hstack([ones - 1, tops]), np.hstack([ones, bottoms]))
        along, pairs = Coordinates(ones[:1], ones[:1]), [each, 0 * each]
    else:
        if isinstance(space, Sample):
            indices, space = space.places(indices), space.space
        if isinstance(space, Grid):
            digits = space.digits(indices if space.count < 2**63 else indices.astype(object))
            (points, first), (along, second) = map(_tabled, space.spaces, digits, [n_axes] * 2)
            pairs = [first, second]
        else:
            both = [np.hsplit(part, 2) for part in coordinates(space, indices, 2 * n_axes)]
            (points, along), pairs = map(Coordinates, *both), [each, each]
    # A trajectory's denominators are 1, or 0 if it cannot be used.
    trajectories = np.where(along.denominators, along.numerators, MAX_UNIT_STEPS + 1)
    return Starts(points.numerators, points.denominators, trajectories, np.array(pairs, "u4"))


def _tabled(space: Space, indices: Integers, width: int) -> tuple[Coordinates, Integers]:
    """A table that holds these members, and the row of each."""
    first, last = int(indices.min()), int(indices.max())
    if last - first < len(indices) and last < 2**63 - 1:
        distinct, rows = np.arange(first, last + 1), indices - first
    else:
        distinct, rows = np.unique(indices, return_inverse=True)
    return coordinates(space, distinct, width), rows
