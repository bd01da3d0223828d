"""Finds the readings that lead a batch of walks to a target.

It makes the attempts of `TargetFinder` in cmf/fields/targets.py, in the same order, each for all
the walks that are still left.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from flint import fmpz_mat
from numpy.typing import NDArray

from modulon.cmf import field_steps
from modulon.cmf.classifier.backends.cpu import NO_KEY, UNKNOWN_KEY, Kernels, column_key
from modulon.cmf.classifier.backends.cpu_steps import first_twins
from modulon.cmf.classifier.batch import Batch, Spectra
from modulon.cmf.classifier.jobs import Indices, Jobs, State
from modulon.cmf.field_steps import Steps
from modulon.cmf.field_steps.batch import NEVER, TABLE
from modulon.cmf.fields import carrying, column_keys
from modulon.cmf.fields.column_keys import ColumnKey, Rows
from modulon.cmf.fields.reading import Reading, readings_to_try

Mask: TypeAlias = NDArray[np.bool_]
Proposer: TypeAlias = Callable[[list[ColumnKey]], list[Rows | None]]
"""Gives what `column_keys.rows_for` does for each key."""


def find_readings(
    batch: Batch, endless: Jobs, reading: Reading, propose: Proposer, spectra: Spectra
) -> None:
    """Classify the walks that are endless in the given reading, each in the one that is found."""
    if len(endless):
        _Search(batch, endless, reading, propose).run(spectra)


class _Lines:
    """Walks in one orientation, and the keys of their columns as far as they were needed."""

    def __init__(self, batch: Batch, steps: Steps, readings: Sequence[Reading]) -> None:
        self.steps, self._kernels, self._readings = steps, batch.kernels, readings
        table, size = steps.table, steps.rule.size
        firsts = ["FIRST_POLE", "FIRST_ZERO", *["FIRST_SINGULAR"] * (size == 2)]
        self.is_built: Mask = table[:, TABLE["STATE"]] == TABLE["BUILT"]
        self.is_endless: Mask = (table[:, [TABLE[name] for name in firsts]] == NEVER).all(axis=1)
        self.keys: list[bytes] = []
        self._key_numbers: Indices = np.full((len(table), len(readings)), -1)

    def key_numbers(self, lines: Indices, which: int) -> Indices:
        """Return the place in `keys` of each line's key in one of the readings.

        Most walks need the first reading alone, or else all of them.
        """
        wanted = slice(1, None) if which else slice(0, 1)
        new = np.unique(lines[self._key_numbers[lines, which] < 0])
        if len(new):
            jobs = Jobs.of(self.steps, new, self._readings[wanted])
            distinct, twins = np.unique(first_twins(jobs), return_inverse=True)
            keys = self._kernels.keys(jobs[distinct])
            keys[keys[..., 0] < 0, 1:] = 0
            numbers: dict[bytes, int] = {}
            listed = keys.view(f"V{keys[0, 0].nbytes}").reshape(-1).tolist()
            places = np.array([numbers.setdefault(key, len(numbers)) for key in listed])
            self._key_numbers[new, wanted] = len(self.keys) + places.reshape(len(keys), -1)[twins]
            self.keys += numbers
        return self._key_numbers[:, which][lines]

    def bits(self, key_numbers: Indices) -> Indices:
        bits = np.frombuffer(b"".join(key[:4] for key in self.keys), np.int32)
        return bits.astype(np.int64)[key_numbers]


class _Origin(NamedTuple):
    """Where the rows for each walk come from, in one orientation."""

    lines: _Lines
    line_numbers: Indices
    """It is -1 for a walk that has no such origin."""
    ways: Steps | None = None
    way_numbers: Indices | None = None


class _Search:
    """Its arrays have an entry for each of the endless walks."""

    def __init__(self, batch: Batch, endless: Jobs, reading: Reading, propose: Proposer) -> None:
        self._batch, self._endless, self._propose = batch, endless, propose
        self._rule, self._positions = endless.steps.rule, endless.numbers[:, 0]
        self._readings = readings_to_try(reading, self._rule.size)
        self._tops, self._bottoms = (part[self._positions] for part in endless.steps.starts)
        self._moves = endless.steps.moves[self._positions]
        self._is_left = np.ones(len(endless), bool)
        self._offsets = -(-self._tops // self._bottoms) - 1
        self._nearer = carrying.nearer_offsets([*self._offsets.T])
        given = _Lines(batch, endless.steps, self._alike(reading))
        self._origins = {(reading.inverse_transpose, -1): _Origin(given, self._positions)}
        self._rows: dict[bytes, Rows | None] = {}

    def run(self, spectra: Spectra) -> None:
        for reading, origin in self._attempts():
            if self._is_left.any():
                self._try(reading, origin)
        left = np.flatnonzero(self._is_left)
        lines = self._origin(self._readings[0], -1).lines
        bits = lines.bits(lines.key_numbers(self._positions[left], 0))
        left, bits = left[bits >= 0], bits[bits >= 0]
        is_sharp = np.array([column_keys.is_sharp(x, self._rule.size) for x in bits.tolist()], bool)
        states = self._batch.kernels.misses(self._endless[left], is_sharp)
        self._batch.verdicts.states[self._positions[left]] = states
        if self._rule.size > 2 and len(left := left[states == State.UNDECIDED]):
            self._find_oscillation(self._endless[left], spectra)

    def _find_oscillation(self, missed: Jobs, spectra: Spectra) -> None:
        """A walk that oscillates in the reading that was given is not converging."""
        distinct, twins = np.unique(first_twins(missed), return_inverse=True)
        jobs = missed[distinct].knowing(spectra(missed.numbers[distinct, 0]))
        states = Kernels(self._batch.kernels.depth, None).classify(jobs, math.inf).states[twins]
        oscillating = missed.numbers[states == State.NOT_CONVERGING, 0]
        self._batch.verdicts.states[oscillating] = State.NOT_CONVERGING

    def _attempts(self) -> Iterator[tuple[Reading, int]]:
        """Give each reading with the number of a nearer start, or with -1 for the walk's own."""
        nearer = [k for k, (_, is_used) in enumerate(self._nearer) if is_used.any()]
        for reading in self._readings:
            for origin in [-1, *nearer] if self._rule.size > 2 else [*nearer, -1]:
                yield reading, origin

    def _alike(self, reading: Reading) -> list[Reading]:
        return [x for x in self._readings if x.inverse_transpose == reading.inverse_transpose]

    def _try(self, reading: Reading, number: int) -> None:
        own, origin = self._origin(reading, -1), self._origin(reading, number)
        walks = np.flatnonzero(self._is_left & (origin.line_numbers >= 0))
        for lines, line_numbers, *_ in (own, origin):
            walks = self._unless(walks, ~lines.is_built[line_numbers[walks]])
            walks = walks[lines.is_endless[line_numbers[walks]]]
        which = self._alike(reading).index(reading)
        key_numbers = origin.lines.key_numbers(origin.line_numbers[walks], which)
        bits = origin.lines.bits(key_numbers)
        self._unless(walks, bits == UNKNOWN_KEY)
        has_key = ~np.isin(bits, (NO_KEY, UNKNOWN_KEY))
        distinct, places = np.unique(key_numbers[has_key], return_inverse=True)
        proposed = self._rows_for([origin.lines.keys[k] for k in distinct.tolist()])
        found = [*dict.fromkeys(filter(None, proposed))]
        if not found:
            return
        numbers = {rows: k for k, rows in enumerate(found)}
        reading_numbers = np.array([numbers[rows] if rows else -1 for rows in proposed])[places]
        walks, reading_numbers = (
            walks[has_key][reading_numbers >= 0],
            reading_numbers[reading_numbers >= 0],
        )
        readings = [reading._replace(rows=fmpz_mat([*map(list, rows)])) for rows in found]
        jobs = Jobs.of(own.lines.steps, own.line_numbers[walks], readings, reading_numbers)
        if origin.ways and origin.way_numbers is not None:
            jobs.numbers[:, 2] = way_numbers = origin.way_numbers[walks]
            table = origin.ways.table[way_numbers]
            firsts = table[:, TABLE["FIRST_POLE"] : TABLE["FIRST_SINGULAR"] + 1]
            is_regular = (table[:, TABLE["STATE"]] == TABLE["BUILT"]) & (firsts == NEVER).all(
                axis=1
            )
            walks = self._unless(walks, ~is_regular)
            jobs = replace(jobs, ways=origin.ways)[np.flatnonzero(is_regular)]
        self._confirm(walks, jobs)

    def _confirm(self, walks: Indices, jobs: Jobs) -> None:
        """Classify walks with the rows that were proposed. One that tends elsewhere is left."""
        positions, states = self._positions[walks], self._batch.verdicts.states
        self._batch.classify(positions, jobs)
        self._is_left[walks] = states[positions] == State.NOT_CONVERGING
        states[positions[states[positions] != State.OK]] = State.UNDECIDED

    def _unless(self, walks: Indices, is_undecided: Mask) -> Indices:
        """Leave some walks to the exact pass, and return the others."""
        self._is_left[walks[is_undecided]] = False
        return walks[~is_undecided]

    def _rows_for(self, keys: list[bytes]) -> list[Rows | None]:
        new = [key for key in dict.fromkeys(keys) if key not in self._rows]
        read = [column_key(np.frombuffer(key, np.int32).tolist(), self._rule.size) for key in new]
        self._rows.update(zip(new, self._propose(read), strict=True))
        return [self._rows[key] for key in keys]

    def _origin(self, reading: Reading, number: int) -> _Origin:
        """Build the steps from an origin, for the walks that are left when it is first needed."""
        key = is_inverse, _ = reading.inverse_transpose, number
        if key in self._origins:
            return self._origins[key]
        offsets, is_used = self._nearer[number] if number >= 0 else ([*self._offsets.T], True)
        walks = np.flatnonzero(self._is_left & is_used)
        ways, bottoms = (self._offsets - np.stack(offsets, 1))[walks], self._bottoms[walks]
        tops = self._tops[walks] - ways * bottoms

        def build(moves: Indices, *, constant: bool) -> tuple[Steps, Indices]:
            table = np.hstack([tops, bottoms, moves])
            rows = table.view(f"V{table.itemsize * table.shape[1]}").reshape(-1)
            _, firsts, places = np.unique(rows, return_index=True, return_inverse=True)
            numbers = np.full(len(self._is_left), -1)
            numbers[walks] = places
            options = {"inverse_transpose": is_inverse, "constant": constant}
            starts = tops[firsts], bottoms[firsts]
            return field_steps.build(self._rule, starts, moves[firsts], **options), numbers

        steps, line_numbers = build(self._moves[walks], constant=False)
        origin = _Origin(_Lines(self._batch, steps, self._alike(reading)), line_numbers)
        if number >= 0:
            origin = _Origin(*origin[:2], *build(ways, constant=True))
        self._origins[key] = origin
        return origin
