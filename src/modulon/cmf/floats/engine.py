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
# A walk runs no more lines than this in a launch, so that Ctrl-C is heard within a second.
_LINES_PER_LAUNCH = 1 << 24
_LINES_PER_GRAIN = 1 << 18
# Terms of the series at a wall. A walk whose poles are of too high an order starts again with more.
_FEW_TERMS, _MANY_TERMS = 8, 32


class Starts(NamedTuple):
    """Arrays of int64, with a row for each walk. A denominator of 0 marks a walk to leave out."""

    numerators: NDArray[np.int64]
    denominators: NDArray[np.int64]
    trajectories: NDArray[np.int64]


class _Batch(NamedTuple):
    records: NDArray[np.float64]
    fates: NDArray[np.uint32]
    rounds: NDArray[np.uint16]
    """The most unit steps along any one axis of each trajectory."""


class Estimates(NamedTuple):
    values: NDArray[np.float64]
    """p/q by depth, then by walk. It is NaN unless the walk's fate is WALKING."""
    fates: NDArray[np.uint32]


def begin(
    tape: Tape, starts: Starts, depths: Sequence[int], device: Device
) -> Callable[[], Estimates]:
    """Starts the walks to the ascending `depths`, and returns what waits for a GPU to end them."""
    wait = _queue(tape, starts, depths, device, _FEW_TERMS)

    def finish() -> Estimates:
        values, fates = wait()
        if len(again := np.flatnonzero(fates == UNDECIDED)):
            those = Starts(*(part[again] for part in starts))
            values[:, again], fates[again] = _queue(tape, those, depths, device, _MANY_TERMS)()
        values[:, fates != WALKING] = np.nan
        return Estimates(values, fates)

    return finish


def _prepare(tape: Tape, starts: Starts, depth: int) -> _Batch:
    """A walk is UNFIT if its scaled coordinates would not be exact all the way to `depth`."""
    at, (numerators, denominators, trajectories) = tape.layout, starts
    units = np.ones(len(numerators), np.int64)
    for column in denominators.T:
        if not (column == 1).all():
            factors = column // np.maximum(np.gcd(units, column), 1)
            units = np.where(units * factors.astype(float) < _EXACT_LIMIT, units * factors, 0)
    lengths = np.abs(trajectories.astype(float))
    rounds = lengths.max(axis=1)

    records = np.zeros((len(units), at.record_length))
    points = records[:, at.point : at.point + at.n_coordinates]
    np.multiply(numerators, units[:, None] / np.maximum(denominators, 1), out=points)
    records[:, at.trajectory : at.trajectory + at.n_axes] = trajectories
    records[:, at.unit] = units
    records[:, at.inverse_unit] = 1 / np.maximum(units, 1)

    reach = np.abs(points).max(axis=1) + rounds * units * depth
    usable = (units > 0) & (reach * at.n_coordinates < _EXACT_LIMIT)
    usable &= lengths.sum(axis=1) <= MAX_UNIT_STEPS
    fates = np.where(usable, WALKING, UNFIT).astype(np.uint32)
    return _Batch(records, fates, np.where(usable, rounds, 0).astype(np.uint16))


def _queue(
    tape: Tape, starts: Starts, depths: Sequence[int], device: Device, n_terms: int
) -> Callable[[], Estimates]:
    batch = _prepare(tape, starts, depths[-1])
    records, fates = (arrays.move(part, device) for part in (batch.records, batch.fates))
    advance = _advancer(device, tape, records, fates, n_terms)
    values = arrays.move(np.zeros((len(depths), len(fates))), device)

    def still_walking(fates: NDArray[np.uint32]) -> Any:
        """Neighbours share a warp or a vector, so they should need as many rounds."""
        walks = np.flatnonzero(fates == WALKING).astype(np.uint32)
        return arrays.move(walks[np.argsort(batch.rounds[walks], kind="stable")], device)

    reached = min(_OPENING_STEPS, depths[0])
    advance(still_walking(batch.fates), values[0], True, reached)
    walks = still_walking(arrays.move(fates, None))
    stride = max(1, _LINES_PER_LAUNCH // (tape.n_lines * int(batch.rounds.max(initial=1))))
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
