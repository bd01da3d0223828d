"""Applies a search's filter, which says what walks go on to the exact pass. It gives no delta.

The filter is a test of exact values (filter_rule.py). The float pass decides it for most walks,
with a proven bound on its errors, and the rest are put to it in balls or integers. So no decision
depends on rounding. docs/developers/float-pass.md describes the stages.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from flint import arb_mat
from numpy.typing import NDArray

from modulon.cmf.fields.trajectory import MAX_UNIT_STEPS
from modulon.cmf.floats import engine
from modulon.cmf.floats.engine import Estimates, Starts
from modulon.cmf.precision import working_precision
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.filter_rule import DOUBTFUL, FAR, KEPT, POLE, UNSETTLED, Filter
from modulon.cmf.sweep.inputs import spaces
from modulon.cmf.sweep.inputs.sources import FamilySource
from modulon.cmf.sweep.inputs.spaces import Coordinates, Grid, Indices, Integers, Sample, Space
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.tape import recording
from modulon.cmf.tape.tape import FLOOR, OUT_OF_RANGE, WALKING, Tape
from modulon.cmf.walks import product_tree, products
from modulon.cmf.walks.backends.protocol import Factors, ProductRequest
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk
from modulon.device import compiling, memory, registry
from modulon.device.base import Device
from modulon.parallel.lazy_pool import LazyPool

REASONS = {
    FAR: WalkError("filtered", "the float pass found its value near no target"),
    UNSETTLED: WalkError("filtered", "the float pass saw no convergence"),
    POLE: WalkError("filtered", "the float pass met a pole"),
}

_SHORT_DEPTH = 2000  # up to here, a product takes no longer than recording its step
_LEAST_HOST_WALKS = 256  # at once, while a GPU compiles the float pass
_FIRST_BALL_BITS = 2048
_BALL_STEPS = 256  # a row times a matrix is cheaper than a tree, but widens the balls each time
_OPERATION_SECONDS = 0.3e-9  # for each step, with AVX2: measured on 6F5 and on a family


def core_seconds(plan: Plan) -> float:
    """Estimate how much of a core's time a GPU would save on the float pass of one walk."""
    tape = plan.source.tape
    return _OPERATION_SECONDS * tape.n_operations * plan.filter.depth if plan.filter and tape else 0


def kept(pool: LazyPool[Plan], batch: range, device: Device) -> Indices:
    """List the numbers of the walks that go on to the exact pass."""
    return batch.start + np.flatnonzero(decisions(pool, batch, device) == KEPT)


def decisions(pool: LazyPool[Plan], batch: range, device: Device) -> NDArray[np.uint8]:
    """Return KEPT or a key of REASONS for these walks of the pool's plan, alike on every device."""
    found = float_decisions(pool.context, batch, device)
    positions = np.flatnonzero(found == DOUBTFUL)
    indices = [batch[place] for place in positions.tolist()]
    found[positions] = backend_for(device).map_on_host(pool, _decide_alone, indices)
    return found


def float_decisions(plan: Plan, batch: range, device: Device) -> NDArray[np.uint8]:
    """Decide what the tape of the plan's source can, which leaves some walks DOUBTFUL."""
    rule = plan.filter
    if rule is None or not batch:
        return np.full(len(batch), KEPT, np.uint8)
    tape = plan.source.tape
    if tape is None:
        return np.full(len(batch), DOUBTFUL, np.uint8)
    indices = np.arange(batch.start, batch.stop)
    found, statuses = _float_pass(plan, tape, indices, device)
    if len(again := np.flatnonzero((found == DOUBTFUL) & (statuses == WALKING))):
        found[again], _ = _float_pass(plan, tape.in_two_words, indices[again], device)
    return found


def _float_pass(
    plan: Plan, tape: Tape, indices: Integers, device: Device
) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """Return the filter's decision on each of these walks, and the status that it ended in."""
    assert plan.filter
    device = backend_for(device).float_pass_device(tape, len(indices) * plan.filter.depth)
    rule = plan.filter
    found, statuses = np.empty(len(indices), np.uint8), np.empty(len(indices), np.uint32)

    def walk(where: Device, run: slice) -> None:
        budget = backend_for(where).float_pass_bytes()
        for piece in memory.cut(len(indices[run]), 8 * tape.layout.record_length, budget):
            walked = engine.run(tape, _starts(plan, indices[run][piece]), rule.depths, where)
            found[run][piece], statuses[run][piece] = rule.decide(walked), walked.statuses

    on_device, on_host = partial(walk, device), partial(walk, registry.host_for(device))
    compiling.on_gpu_when_ready(len(indices), on_device, on_host, _LEAST_HOST_WALKS)
    return found, statuses


def _decide_alone(plan: Plan, host: Device, index: int) -> int:
    """Decide one walk from its own symbolic step: in doubles, then in balls, then in integers."""
    rule = plan.filter
    assert rule
    walk = plan.source.candidate(plan.space[index]).walk
    if not isinstance(walk, Walk) or walk.step.first_pole < min(rule.depth, plan.depth):
        return KEPT  # the exact pass names these at little cost, and gives them no delta
    if walk.step.first_pole < rule.depth:
        return POLE
    if walk.step.first_zero < rule.depth:  # q is 0
        return UNSETTLED
    if rule.depth > _SHORT_DEPTH:
        decision = int(rule.decide(estimate_alone(walk, rule.depths, host))[0])
        if decision != DOUBTFUL:
            return decision
    try:
        walk.check(rule.depth)
    except WalkError:  # the integers would be too large
        return KEPT
    return _decide_by_products(rule, walk, host)


def _decide_by_products(rule: Filter, walk: Walk, host: Device) -> int:
    """Decide one walk in balls while they are far shorter than its integers, then exactly."""
    last = walk.freezing_depth if walk.is_fraction else math.inf
    cuts = [0, *(int(min(depth, last)) for depth in rule.depths)]
    [segments] = products.factor_lists([ProductRequest(walk.step, cuts)], host)
    bits, exact_bits = _FIRST_BALL_BITS, cuts[-1] * walk.step.bound_bits(cuts[-1])
    while 16 * bits < exact_bits:
        if (decision := int(rule.decide(_in_balls(walk, segments, bits))[0])) != DOUBTFUL:
            return decision
        bits *= 4
    rows, fractions = walk.rows, []
    for factors in segments:
        rows = product_tree.multiply_primitive([rows * factors[0], *factors[1:]])
        corner = rows * walk.columns
        fractions.append((corner[0, 0], corner[1, 1]))
    return rule.decide_exactly(fractions)


def _in_balls(walk: Walk, segments: list[Factors], bits: int) -> Estimates:
    """Estimate p and q in balls. `Filter.decide` allows for their rounding to doubles."""
    readings = []
    with working_precision(bits):
        rows = arb_mat(walk.rows)
        for factors in segments:
            for first in range(0, len(factors), stride := 1 + len(factors) // _BALL_STEPS):
                rows *= product_tree.multiply([*map(arb_mat, factors[first : first + stride])])
            corner = rows * arb_mat(walk.columns)
            size = (abs(corner[0, 0]) + abs(corner[1, 1])).upper()
            p, q = corner[0, 0] / size, corner[1, 1] / size
            readings.append([[float(p.mid()), float(q.mid()), float(p.rad() + q.rad()) + FLOOR]])
    return Estimates(np.array(readings), np.array([WALKING], np.uint32))


def estimate_alone(walk: Walk, depths: Sequence[int], host: Device) -> Estimates:
    """Estimate one walk's p and q from its own symbolic step."""
    tape = recording.walk_tape(walk)
    if tape is None:
        return Estimates(np.full((len(depths), 1, 3), np.nan), np.array([OUT_OF_RANGE], np.uint32))
    zero, one = np.zeros((1, 1), np.int64), np.ones((1, 1), np.int64)
    return engine.run(tape, Starts(zero, one, one, np.zeros((2, 1), np.uint32)), depths, host)


def estimates(
    plan: Plan, piece: range, depths: Sequence[int], device: Device, words: int = 1
) -> Estimates:
    """Estimate p and q for some walks of a plan whose source has a tape."""
    tape = plan.source.tape
    assert tape
    starts = _starts(plan, np.arange(piece.start, piece.stop))
    return engine.run(tape if words == 1 else tape.in_two_words, starts, depths, device)


def _starts(plan: Plan, indices: Integers) -> Starts:
    """Describe these walks to the float pass. A family's walks go along n, its first axis."""
    source, space = plan.source, plan.space
    assert source.tape
    n_axes, each = source.tape.layout.n_axes, np.arange(len(indices))
    if isinstance(source, FamilySource):
        tops, bottoms = spaces.coordinates(space, indices, len(source.names))
        ones = np.ones((len(indices), 1), np.int64)
        points = Coordinates(np.hstack([ones - 1, tops]), np.hstack([ones, bottoms]))
        along, pairs = Coordinates(ones[:1], ones[:1]), [each, 0 * each]
    else:
        if isinstance(space, Sample):
            indices, space = space.places(indices), space.space
        if isinstance(space, Grid):
            digits = space.digits(indices if space.count < 2**63 else indices.astype(object))
            (points, first), (along, second) = map(_table_of, space.spaces, digits, [n_axes] * 2)
            pairs = [first, second]
        else:
            both = [np.hsplit(part, 2) for part in spaces.coordinates(space, indices, 2 * n_axes)]
            (points, along), pairs = map(Coordinates, *both), [each, each]
    # A trajectory's denominators are 1, or 0 if it cannot be used.
    trajectories = np.where(along.denominators, along.numerators, MAX_UNIT_STEPS + 1)
    return Starts(points.numerators, points.denominators, trajectories, np.array(pairs, "u4"))


def _table_of(space: Space, indices: Integers, width: int) -> tuple[Coordinates, Integers]:
    """Return a table that holds these members, and the row of each."""
    first, last = int(indices.min()), int(indices.max())
    if last - first < len(indices) and last < 2**63 - 1:
        distinct, rows = np.arange(first, last + 1), indices - first
    else:
        distinct, rows = np.unique(indices, return_inverse=True)
    return spaces.coordinates(space, distinct, width), rows
