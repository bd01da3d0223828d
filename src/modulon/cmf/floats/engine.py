"""Runs a batch of walks in doubles on any device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.floats import gpu, reference
from modulon.cmf.floats.tape import UNDECIDED, UNFIT, WALKING, Tape
from modulon.cmf.trajectory import MAX_UNIT_STEPS
from modulon.device import arrays, cpu
from modulon.device.base import Device, record_kernel
from modulon.device.gpu import Gpu

_LANES = 16  # of cpu.cpp
_EXACT_LIMIT = 2.0**52
# Most walks that meet a pole do so at once. They are then taken out, so that no lane is idle.
_OPENING_STEPS = 8
# The most lines that one walk, and all of them, run in a launch: Ctrl-C is heard within a second.
_LINES_PER_LAUNCH = 1 << 24
_ALL_LINES_PER_LAUNCH = 1 << 42
_LINES_PER_GRAIN = 1 << 18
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
    """The first slots of a record, up to its trajectory."""
    trajectories: NDArray[np.float64]
    pairs: NDArray[np.uint32]
    fates: NDArray[np.uint32]
    rounds: NDArray[np.uint16]
    """For each walk, the most unit steps along any one axis."""


class Estimates(NamedTuple):
    values: NDArray[np.float64]
    """p/q by depth, then by walk. It is NaN unless the walk's fate is WALKING."""
    fates: NDArray[np.uint32]


def begin(
    tape: Tape, starts: Starts, depths: Sequence[int], device: Device
) -> Callable[[], Estimates]:
    """Starts the walks to the ascending `depths`, and returns what waits for a GPU to end them."""
    batch = _prepare(starts, depths[-1])
    wait = _queue(tape, batch, depths, device, _FEW_TERMS)

    def finish() -> Estimates:
        values, fates = wait()
        if len(again := np.flatnonzero(fates == UNDECIDED)):
            those = batch._replace(
                pairs=batch.pairs[:, again], fates=batch.fates[again], rounds=batch.rounds[again]
            )
            values[:, again], fates[again] = _queue(tape, those, depths, device, _MANY_TERMS)()
        values[:, fates != WALKING] = np.nan
        return Estimates(values, fates)

    return finish


def _prepare(starts: Starts, depth: int) -> _Batch:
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

    trajectories = starts.trajectories.astype(float, order="C")
    lengths = np.abs(trajectories)
    rounds = np.where(lengths.sum(axis=1) <= MAX_UNIT_STEPS, lengths.max(axis=1), np.inf)
    rounds = rounds[starts.pairs[1]]
    fit = rounds < most_rounds[starts.pairs[0]]
    fates = np.where(fit, WALKING, UNFIT).astype(np.uint32)
    return _Batch(points, trajectories, starts.pairs, fates, np.where(fit, rounds, 0).astype("u2"))


def _new_records(device: Device, tape: Tape, batch: _Batch) -> Any:
    if isinstance(device, Gpu):
        return gpu.new_records(device, tape, *batch[:3])
    at = tape.layout
    records = np.zeros((len(batch.fates), at.record_length))
    records[:, : at.trajectory] = batch.points[batch.pairs[0]]
    records[:, at.trajectory : at.left] = batch.trajectories[batch.pairs[1]]
    return records


def _queue(
    tape: Tape, batch: _Batch, depths: Sequence[int], device: Device, n_terms: int
) -> Callable[[], Estimates]:
    records, fates = _new_records(device, tape, batch), arrays.move(batch.fates.copy(), device)
    advance = _advancer(device, tape, records, fates, n_terms)
    values = arrays.empty(device, (len(depths), len(fates)), np.float64)

    def still_walking(fates: NDArray[np.uint32]) -> Any:
        """Neighbours share a warp or a vector, so they should need as many rounds."""
        walks = np.flatnonzero(fates == WALKING).astype(np.uint32)
        return arrays.move(walks[np.argsort(batch.rounds[walks], kind="stable")], device)

    reached = min(_OPENING_STEPS, depths[0])
    advance(still_walking(batch.fates), values[0], True, reached)
    walks = still_walking(arrays.move(fates, None))
    n_lines = min(_LINES_PER_LAUNCH, _ALL_LINES_PER_LAUNCH // max(len(walks), 1))
    stride = max(1, n_lines // (tape.n_lines * int(batch.rounds.max(initial=1))))
    for stop, depth in enumerate(depths):
        while depth - reached > stride:
            advance(walks, values[stop], False, stride)
            reached += stride
            if isinstance(device, Gpu):
                device.wait()
        advance(walks, values[stop], False, depth - reached)
        reached = depth
    if not isinstance(device, Gpu):
        return lambda: Estimates(values, fates)
    later = device.download_later(values), device.download_later(fates)
    return lambda: Estimates(*(fetch() for fetch in later))


def _advancer(
    device: Device, tape: Tape, records: Any, fates: Any, n_terms: int
) -> Callable[..., None]:
    if isinstance(device, Gpu):
        return gpu.advancer(device, tape, records, fates, n_terms)

    def in_python(walks: Any, values: Any, begins: bool, n_steps: int) -> None:
        record_kernel("python", "cmf.floats.reference")
        for walk in walks[fates[walks] == WALKING]:
            walker = reference.Walker(tape, records[walk].tolist(), n_terms)
            fates[walk], values[walk] = walker.advance(begins, n_steps)
            records[walk] = walker.record

    def natively(walks: Any, values: Any, begins: bool, n_steps: int) -> None:
        arguments = walks, values, int(begins), n_steps, records, fates, tape.words, constants
        grain = _LANES * (1 + _LINES_PER_GRAIN // (tape.n_lines * (n_steps + 1)))
        if cpu.launch("cmf_floats.advance", len(walks), *arguments, n_terms, grain=grain):
            raise MemoryError("there is no memory left for the float pass")

    constants = np.array(tape.constants)
    return in_python if device.kind == "python" else natively
