"""Runs a batch of walks in doubles on any device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.fields.trajectory import MAX_UNIT_STEPS
from modulon.cmf.floats import reference
from modulon.cmf.floats.backends import gpu
from modulon.cmf.floats.launches import Pace
from modulon.cmf.tape.tape import ROUNDOFF, SECOND_WORD, UNDECIDED, UNFIT, WALKING, Layout, Tape
from modulon.device import arrays, cores, cpu
from modulon.device.base import Device, record_reference
from modulon.device.gpu import Gpu

_LANES = 16  # of cpu.cpp
_EXACT_LIMIT = 2.0**52
_SORTED_AXES = 39  # 3^39 is below 2^63
# Most walks that meet a pole do so at once. They are then taken out, so that no lane is idle.
_OPENING_STEPS = 8
# All the walks of a launch may meet a wall in one step, which no earlier launch foretells. So a
# thread of a card takes few of them.
_CARD_TURNS = 4
_OPERATIONS_PER_GRAIN = 1 << 16
# Terms of the series at a wall, in eights. A walk that runs out of them starts again with more.
_FEW_TERMS, _MANY_TERMS = 8, 32


class Starts(NamedTuple):
    """Tables of int64, and the row of each that a walk takes: searches use most rows many times."""

    numerators: NDArray[np.int64]
    denominators: NDArray[np.int64]
    """A 0 marks a point to leave out."""
    trajectories: NDArray[np.int64]
    pairs: NDArray[np.uint32]
    """The number of each walk's point, and in a second row that of its trajectory."""


class _Batch(NamedTuple):
    points: NDArray[np.float64]
    """The first slots of a record, up to its weight."""
    trajectories: NDArray[np.float64]
    """The next slots: the weight and the trajectory."""
    pairs: NDArray[np.uint32]
    fates: NDArray[np.uint32]
    rounds: NDArray[np.uint16]
    """For each walk, the most unit steps along any one axis."""
    ranks: NDArray[np.uint32]
    """Walks share a warp or a vector in this order: by their rounds, then by their directions."""


class Estimates(NamedTuple):
    readings: NDArray[np.float64]
    """By depth, then by walk: p, q and a radius, all NaN unless the walk's fate is WALKING.

    Unless the walk has a pole, its exact p and q, times some one number, are each within the radius
    of these. A radius that is infinite or NaN says nothing.
    """
    fates: NDArray[np.uint32]

    @property
    @np.errstate(all="ignore")
    def values(self) -> NDArray[np.float64]:
        """p/q by depth, then by walk."""
        return self.readings[..., 0] / self.readings[..., 1]


def run(tape: Tape, starts: Starts, depths: Sequence[int], device: Device) -> Estimates:
    """Takes the walks to the ascending `depths`."""
    batch = _prepare(starts, depths[-1], tape.layout)
    readings, fates = _walk(tape, batch, depths, device, _FEW_TERMS)
    if len(again := np.flatnonzero(fates == UNDECIDED)):
        own = batch.pairs[:, again], batch.fates[again], batch.rounds[again], batch.ranks[again]
        those = _Batch(batch.points, batch.trajectories, *own)
        readings[:, again], fates[again] = _walk(tape, those, depths, device, _MANY_TERMS)
    readings[:, fates != WALKING] = np.nan
    return Estimates(readings, fates)


def _prepare(starts: Starts, depth: int, at: Layout) -> _Batch:
    """A walk is UNFIT if sums of its scaled coordinates would not be exact up to `depth`."""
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
    most_rounds = np.where(units > 0, room * points[:, -1] / (depth + 1), 0)

    lengths = np.abs(starts.trajectories.astype(float))
    n_unit_steps = lengths.sum(axis=1)
    weights = (
        ROUNDOFF * SECOND_WORD ** (at.words - 1) * np.sqrt(at.size * (n_unit_steps * depth + 2))
    )
    trajectories = np.ascontiguousarray(np.column_stack([weights, starts.trajectories]))
    rounds = np.where(n_unit_steps <= MAX_UNIT_STEPS, lengths.max(axis=1), np.inf)
    signs = np.sign(starts.trajectories[:, :_SORTED_AXES]) + 1
    directions = signs @ 3 ** np.arange(signs.shape[1])
    ranks = np.empty(len(rounds), np.uint32)
    ranks[np.lexsort([directions, rounds])] = np.arange(len(rounds))

    rounds, ranks = rounds[starts.pairs[1]], ranks[starts.pairs[1]]
    fit = rounds < most_rounds[starts.pairs[0]]
    fates = np.where(fit, WALKING, UNFIT).astype(np.uint32)
    rounds = np.where(fit, rounds, 0).astype("u2")
    return _Batch(points, trajectories, starts.pairs, fates, rounds, ranks)


def _new_records(device: Device, tape: Tape, batch: _Batch) -> Any:
    if isinstance(device, Gpu):
        return gpu.new_records(device, tape, *batch[:3])
    at = tape.layout
    records = np.zeros((len(batch.fates), at.record_length))
    records[:, : at.weight] = batch.points[batch.pairs[0]]
    records[:, at.weight : at.left] = batch.trajectories[batch.pairs[1]]
    return records


def _walk(
    tape: Tape, batch: _Batch, depths: Sequence[int], device: Device, n_terms: int
) -> Estimates:
    records, fates = _new_records(device, tape, batch), arrays.move(batch.fates.copy(), device)
    advance, at_once = _advancer(device, tape, records, fates, n_terms)
    readings = arrays.empty(device, (len(depths), len(fates), 3), np.float64)
    order = np.argsort(batch.ranks, kind="stable").astype(np.uint32)

    def take_steps(pace: Pace, stop: int, begins: bool, n_steps: int) -> None:
        walks = order[arrays.move(fates, None)[order] == WALKING]
        there = arrays.move(walks, device)

        def launch(some: slice, taken: int, count: int) -> None:
            advance(there[some], readings[stop], begins and not taken, count)

        pace.run(launch, batch.rounds[walks], n_steps)

    new_pace = partial(Pace, at_once, _CARD_TURNS if isinstance(device, Gpu) else len(order))
    reached = min(_OPENING_STEPS, depths[0])
    take_steps(new_pace(), 0, True, reached)
    pace = new_pace()
    for stop, depth in enumerate(depths):
        take_steps(pace, stop, False, depth - reached)
        reached = depth
    return Estimates(arrays.move(readings, None), arrays.move(fates, None))


def _advancer(
    device: Device, tape: Tape, records: Any, fates: Any, n_terms: int
) -> tuple[Callable[..., None], int]:
    """What takes some steps of some of these walks, and how many keep the device busy."""
    if isinstance(device, Gpu):
        return gpu.advancer(device, tape, records, fates, n_terms)

    def in_python(walks: Any, readings: Any, begins: bool, n_steps: int) -> None:
        record_reference("cmf.floats.reference")
        for walk in walks[fates[walks] == WALKING]:
            walker = reference.Walker(tape, records[walk].tolist(), n_terms)
            fates[walk] = walker.advance(begins, n_steps)
            records[walk] = walker.record
            readings[walk] = walker.read()

    def natively(walks: Any, readings: Any, begins: bool, n_steps: int) -> None:
        arguments = walks, readings, int(begins), n_steps, records, fates, tape.code
        grain = _LANES * (1 + _OPERATIONS_PER_GRAIN // (tape.n_operations * (n_steps + 1)))
        if cpu.launch(
            "cmf_floats.advance", len(walks), *arguments, constants, n_terms, grain=grain
        ):
            raise MemoryError("there is no memory left for the float pass")

    constants = tape.constant_words
    return (in_python, 1) if device.kind == "python" else (natively, 4 * _LANES * cores.threads())
