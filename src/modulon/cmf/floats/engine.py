"""Runs a batch of walks in doubles on any device."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.fields.trajectory import MAX_UNIT_STEPS
from modulon.cmf.floats.backends import backend_for
from modulon.cmf.floats.backends.protocol import Batch, Launch
from modulon.cmf.floats.time_slices import TimeSlicer
from modulon.cmf.tape.tape import OUT_OF_RANGE, UNDECIDED, WALKING, Layout, Tape
from modulon.device import arrays
from modulon.device.array_types import Array
from modulon.device.base import Device

_EXACT_LIMIT = 2.0**52
_SORTED_AXES = 39  # 3^39 is below 2^63
# Most walks that meet a pole do so at once. They are then taken out, so that no lane is idle.
_FIRST_STEPS = 8
# Power series have so many terms. A walk that runs out of them starts again with more.
_FEW_TERMS, _MANY_TERMS = 8, 32


class Starts(NamedTuple):
    """These are tables of points and of trajectories, whose rows many walks may share."""

    numerators: NDArray[np.int64]
    denominators: NDArray[np.int64]
    """A 0 marks a point to leave out."""
    trajectories: NDArray[np.int64]
    pairs: NDArray[np.uint32]
    """The first row numbers each walk's point, and the second its trajectory."""


class _Schedule(NamedTuple):
    """This says which walks of a batch to take, and in what order."""

    statuses: NDArray[np.uint32]
    passes: NDArray[np.uint16]
    """A step of each walk has at most this many unit steps along any one axis."""
    ranks: NDArray[np.uint32]
    """Walks share a warp or a vector in this order: by their passes, then by their directions."""


class Estimates(NamedTuple):
    """These are the results of a batch of walks."""

    readings: NDArray[np.float64]
    """This has p, q and a radius by depth, then by walk. All are NaN unless the walk is WALKING.

    Unless the walk has a pole, its exact p and q, times some one number, are each within the radius
    of these. A radius that is infinite or NaN says nothing.
    """
    statuses: NDArray[np.uint32]
    """This has the status of each walk, as tape.h lists them."""

    @property
    @np.errstate(all="ignore")
    def values(self) -> NDArray[np.float64]:
        """This has p/q by depth, then by walk."""
        return self.readings[..., 0] / self.readings[..., 1]


def run(tape: Tape, starts: Starts, depths: Sequence[int], device: Device) -> Estimates:
    """Take the walks to the ascending `depths`."""
    batch, schedule = _prepare(starts, depths[-1], tape.layout)
    readings, statuses = _walk(tape, batch, schedule, depths, device)
    if len(again := np.flatnonzero(statuses == UNDECIDED)):
        batch = batch._replace(pairs=batch.pairs[:, again], n_terms=_MANY_TERMS)
        schedule = _Schedule._make(array[again] for array in schedule)
        readings[:, again], statuses[again] = _walk(tape, batch, schedule, depths, device)
    readings[:, statuses != WALKING] = np.nan
    return Estimates(readings, statuses)


def _prepare(starts: Starts, depth: int, at: Layout) -> tuple[Batch, _Schedule]:
    """Put each point over one denominator, weigh each trajectory, and put the walks in order.

    A walk is OUT_OF_RANGE if sums of its scaled coordinates would not be exact up to `depth`.
    """
    numerators, denominators = starts[:2]
    units = np.ones(len(numerators), np.int64)
    points = np.empty((len(units), numerators.shape[1] + 2))
    scaled = points[:, :-2]
    if (denominators == 1).all():
        scaled[:] = numerators
    else:
        for column in denominators.T:
            factors = column // np.maximum(np.gcd(units, column), 1)
            units = np.where(units * factors.astype(float) < _EXACT_LIMIT, units * factors, 0)
        np.multiply(numerators, units[:, None] / np.maximum(denominators, 1), out=scaled)
    points[:, -2], points[:, -1] = units, 1 / np.maximum(units, 1)
    room = _EXACT_LIMIT / scaled.shape[1] - np.abs(scaled).max(axis=1)
    most_passes = np.where(units > 0, room * points[:, -1] / (depth + 1), 0)

    lengths = np.abs(starts.trajectories.astype(float))
    n_unit_steps = lengths.sum(axis=1)
    trajectories = np.empty((len(lengths), 1 + lengths.shape[1]))
    trajectories[:, 0] = at.roundoff * np.sqrt(at.size * (n_unit_steps * depth + 2))
    trajectories[:, 1:] = starts.trajectories
    passes = np.where(n_unit_steps <= MAX_UNIT_STEPS, lengths.max(axis=1), np.inf)
    signs = np.sign(starts.trajectories[:, :_SORTED_AXES]) + 1
    directions = signs @ 3 ** np.arange(signs.shape[1])
    ranks = np.empty(len(passes), np.uint32)
    ranks[np.lexsort([directions, passes])] = np.arange(len(passes))

    passes, ranks = passes.take(starts.pairs[1]), ranks.take(starts.pairs[1])
    fit = passes < most_passes.take(starts.pairs[0])
    statuses = np.where(fit, WALKING, OUT_OF_RANGE).astype(np.uint32)
    passes = np.where(fit, passes, 0).astype("u2")
    return Batch(points, trajectories, starts.pairs, _FEW_TERMS), _Schedule(statuses, passes, ranks)


def _walk(
    tape: Tape, batch: Batch, schedule: _Schedule, depths: Sequence[int], device: Device
) -> Estimates:
    statuses = arrays.move(schedule.statuses.copy(), device)
    advance, at_once, most_waves = backend_for(device).start(tape, batch)
    readings = arrays.empty(device, (len(depths), len(statuses), 3), np.float64)
    order = schedule.ranks.argsort(kind="stable").astype(np.uint32)

    def take_steps(slicer: TimeSlicer, target: Array, n_steps: int, begins: bool = False) -> None:
        walks = order[arrays.move(statuses, None)[order] == WALKING]
        there = arrays.move(walks, device)
        for some, taken, count in slicer.cut(schedule.passes[walks], n_steps):
            advance(Launch(there[some], int(begins and not taken), count, statuses, target))

    first = min(_FIRST_STEPS, depths[0])
    take_steps(TimeSlicer(at_once, most_waves), readings[0], first, begins=True)
    slicer = TimeSlicer(at_once, most_waves)
    for k, (reached, depth) in enumerate(pairwise([first, *depths])):
        take_steps(slicer, readings[k], depth - reached)
    return Estimates(arrays.move(readings, None), arrays.move(statuses, None))
