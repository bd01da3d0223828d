"""The float pass: a cheap guess at which walks deserve the exact one. It never gives a delta."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.expressions import quote
from modulon.cmf.floats import engine, gpu, recording
from modulon.cmf.floats.engine import Estimates, Starts
from modulon.cmf.floats.tape import AT_A_POLE, UNFIT
from modulon.cmf.limits import Limit
from modulon.cmf.results import WalkError
from modulon.cmf.sweep.keys import check_keys
from modulon.cmf.sweep.sources import FamilySource
from modulon.cmf.sweep.spaces import Coordinates, Grid, Integers, Sample, Space, coordinates
from modulon.cmf.trajectory import MAX_UNIT_STEPS
from modulon.cmf.walks import Walk, checked_depth
from modulon.device import registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError

if TYPE_CHECKING:
    from modulon.cmf.sweep.plan import Plan

KEPT, _FAR, _UNSETTLED, _POLE = range(4)
REASONS = {
    _FAR: WalkError("filtered", "the float pass found its value near no target"),
    _UNSETTLED: WalkError("filtered", "the float pass saw no convergence"),
    _POLE: WalkError("filtered", "the float pass met a pole"),
}

# The records of the walks that are prepared at once. A card needs many, to end at the same time.
_PIECE_BYTES = 2 << 20
_CARD_PIECE_BYTES = 192 << 20
_LINE_SECONDS = 0.7e-9  # for each step, with AVX2: measured on 6F5 and on a family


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
        if isinstance(tolerance, bool) or not hasattr(tolerance, "__float__"):
            tolerance = np.nan
        if not 1e-14 <= float(tolerance) <= 1:
            found = quote(str(table["tolerance"]))
            raise InputError(f"filter.tolerance must be a number from 1e-14 to 1, not {found}")
        targets = near if isinstance(near, list | tuple) else [near]
        return Screen(
            checked_depth(table.get("depth", depth), least=1),
            float(tolerance),
            tuple(float(Limit.of(target).ball(128)) for target in targets),
        )

    @property
    def depths(self) -> tuple[int, int, int]:
        """Those at which p/q must agree."""
        return 3 * self.depth // 4, self.depth - 1, self.depth

    @np.errstate(invalid="ignore", over="ignore")
    def judge(self, estimates: Estimates) -> NDArray[np.uint8]:
        """A walk of which nothing is known has the value NaN, and is kept."""
        values, last = estimates.values, estimates.values[-1]
        allowed = self.tolerance * np.maximum(1, np.abs(last))
        unsettled = (np.isinf(values) | (np.abs(values - last) > allowed)).any(axis=0)
        far = np.full(len(last), bool(self.near))
        for target in self.near:
            far &= np.abs(last - target) > allowed
        causes = [estimates.fates == AT_A_POLE, unsettled, far]
        return np.select(causes, [_POLE, _UNSETTLED, _FAR], KEPT).astype(np.uint8)


def core_seconds(plan: Plan) -> float:
    """About how much of a core's time a card would save on the float pass of one walk."""
    tape = plan.source.tape
    return _LINE_SECONDS * tape.n_lines * plan.screen.depth if plan.screen and tape else 0


def kept(plan: Plan, batch: range, device: Device) -> NDArray[np.int64]:
    """The numbers of the walks that go on to the exact pass."""
    return batch.start + np.flatnonzero(verdicts(plan, batch, device) == KEPT)


def verdicts(plan: Plan, batch: range, device: Device) -> NDArray[np.uint8]:
    """For each walk, KEPT or a key of REASONS. They are the same on every device."""
    screen = plan.screen
    if screen is None or not batch:
        return np.full(len(batch), KEPT, np.uint8)
    host = device if device.kind == "python" else registry.host()

    def alone(index: int) -> int:
        return _verdict(screen, plan.source.candidate(plan.space[index]).walk, host)

    tape = plan.source.tape
    if tape is None:
        return np.array([*map(alone, batch)], np.uint8)
    where = device if isinstance(device, Gpu) and tape.n_lines <= gpu.MAX_LINES else host

    def judged(piece: range, finish: Callable[[], Estimates]) -> NDArray[np.uint8]:
        estimates = finish()
        found = screen.judge(estimates)
        for place in np.flatnonzero(estimates.fates == UNFIT).tolist():
            found[place] = alone(piece[place])
        return found

    piece_bytes = _PIECE_BYTES
    if isinstance(where, Gpu):
        piece_bytes = min(_CARD_PIECE_BYTES, where.free_bytes() // 16, where.max_array_bytes)
    n_pieces = -(-len(batch) * 8 * tape.layout.record_length // max(piece_bytes, 1))
    length, parts, running = -(-len(batch) // n_pieces), [], None
    for first in range(0, len(batch), length):
        piece = batch[first : first + length]
        # The card walks the piece before while the host prepares this one.
        finish = begin(plan, piece, screen.depths, where)
        if running:
            parts.append(judged(*running))
        running = piece, finish
    assert running
    return np.concatenate([*parts, judged(*running)])


def estimate(walk: Walk, depths: Sequence[int], host: Device) -> Estimates:
    """One walk's p/q from its own symbolic step."""
    tape = recording.walk_tape(walk)
    if tape is None:
        return Estimates(np.full((len(depths), 1), np.nan), np.array([UNFIT], np.uint32))
    zero, one = np.zeros((1, 1), np.int64), np.ones((1, 1), np.int64)
    return engine.begin(tape, Starts(zero, one, one, np.zeros((2, 1), np.uint32)), depths, host)()


def _verdict(screen: Screen, walk: Walk | WalkError, host: Device) -> int:
    """Once the step is known, the exact pass names poles and frozen walks at little cost."""
    if not isinstance(walk, Walk) or min(walk.step.first_pole, walk.freezing_depth) <= screen.depth:
        return KEPT
    return int(screen.judge(estimate(walk, screen.depths, host))[0])


def begin(
    plan: Plan, piece: range, depths: Sequence[int], device: Device
) -> Callable[[], Estimates]:
    """`engine.begin` for some walks of a plan whose source has a tape."""
    source, space, indices = plan.source, plan.space, np.arange(piece.start, piece.stop)
    assert source.tape is not None
    n_axes, each = source.tape.layout.n_axes, np.arange(len(piece))
    if isinstance(source, FamilySource):
        tops, bottoms = coordinates(space, indices, len(source.names))
        ones = np.ones((len(piece), 1), np.int64)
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
    starts = Starts(points.numerators, points.denominators, trajectories, np.array(pairs, "u4"))
    return engine.begin(source.tape, starts, depths, device)


def _tabled(space: Space, indices: Integers, width: int) -> tuple[Coordinates, Integers]:
    """A table that holds these members, and the row of each."""
    first, last = int(indices.min()), int(indices.max())
    if last - first < len(indices) and last < 2**63 - 1:
        distinct, rows = np.arange(first, last + 1), indices - first
    else:
        distinct, rows = np.unique(indices, return_inverse=True)
    return coordinates(space, distinct, width), rows
