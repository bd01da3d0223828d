"""The float walk in plain Python, with the very roundings of walk.h and walls.h."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction

from modulon.cmf.floats.tape import AT_A_POLE, BEGIN, FIRST_AXIS, READ, UNDECIDED, WALKING, Tape

Series = list[float]


def fused(a: float, b: float, c: float) -> float:
    """a b + c, rounded once."""
    if not (math.isfinite(a) and math.isfinite(b) and a and b and c):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _norm(values: Iterable[float]) -> float:
    total = 0.0
    for value in values:  # `sum` compensates for rounding from Python 3.12 on
        total += abs(value)
    return total


def _scale_for(norm: float) -> float:
    """The power of two that brings the norm into [1, 2)."""
    if not norm < 2.0**1023:
        return math.nan
    return 2.0**1023 if norm < 2.0**-1022 else math.ldexp(1, 1 - math.frexp(norm)[1])


class Walker:
    """Every slot holds a power series in e: of one term, except while a wall is crossed."""

    def __init__(self, tape: Tape, record: list[float], n_terms: int) -> None:
        self._tape, self._at, self._n_terms = tape, tape.layout, n_terms
        first = record + [0.0] * (tape.layout.constants - len(record)) + tape.constants
        self._file = [[x] for x in first + [0.0] * (tape.n_slots - len(first))]
        self._rows = slice(self._at.rows, self._at.rows + 2 * self._at.size)

    @property
    def record(self) -> list[float]:
        return [series[0] for series in self._file[: self._at.record_length]]

    def advance(self, begins: bool, n_steps: int) -> tuple[int, float]:
        """The walk's fate, and p/q."""
        at = self._at
        if begins:
            self._run(BEGIN)
        for _ in range(n_steps):
            left = [int(series[0]) for series in self._file[at.trajectory :][: at.n_axes]]
            self._step(left)
            if any(left) and (fate := self._cross_walls(left)) != WALKING:
                return fate, math.nan
            self._separate_rows()
        self._run(READ)
        [p], [q] = self._file[at.ahead : at.ahead + 2]
        return WALKING, p / q if q else math.copysign(math.inf, q)

    def _run(self, section: int) -> None:
        file = self._file
        for target, a, b, c, subtracts in self._tape.sections[section]:
            total = list(file[c])
            for i, x in enumerate(file[a]):
                for k, y in enumerate(file[b][: len(total) - i], i):
                    total[k] = fused(-x if subtracts else x, y, total[k])
            file[target] = total

    def _step(self, left: list[int]) -> int:
        """Takes what it can of the unit steps `left`, and returns their denominators' order."""
        at, file, total, moved = self._at, self._file, 0, True
        turns = [turn // 2 + turn % 2 * ((at.n_axes + 1) // 2) for turn in range(at.n_axes)]
        while moved:
            moved = False
            for axis in filter(left.__getitem__, turns):
                up, x, unit = left[axis] > 0, file[at.point + axis], file[at.unit][0]
                x[0] -= 0 if up else unit
                self._run(FIRST_AXIS + axis)
                orders = [_order(wall) for wall in file[at.walls : at.walls + 2]]
                is_open = max(orders) < len(x)
                x[0] += unit if up == is_open else 0
                if is_open:
                    rows = file[at.ahead if up else at.behind :][: 2 * at.size]
                    scale = _scale_for(_norm(term for entry in rows for term in entry))
                    file[self._rows] = [[term * scale + 0.0 for term in entry] for entry in rows]
                    left[axis] -= 1 if up else -1
                    total, moved = total + orders[not up], True
        return total

    def _cross_walls(self, left: list[int]) -> int:
        at, file = self._at, self._file
        file[:] = [series + [0.0] * (self._n_terms - 1) for series in file]
        for axis in range(at.n_axes):
            file[at.point + axis][1] = file[at.trajectory + axis][0] * file[at.unit][0]
        order = self._step(left)
        if any(left) or order >= self._n_terms:
            return UNDECIDED
        rows = file[self._rows]
        residue = _norm(term for entry in rows for term in entry[:order])
        if residue * 2**16 > _norm(entry[order] for entry in rows):
            return AT_A_POLE
        file[:] = [series[:1] for series in file]
        file[self._rows] = [[entry[order]] for entry in rows]
        return WALKING

    def _separate_rows(self) -> None:
        at, file = self._at, self._file
        rows = [entry[0] for entry in file[self._rows]]
        pairs, shared, length = [*zip(rows[: at.size], rows[at.size :], strict=True)], 0.0, 0.0
        for p, q in pairs:
            shared, length = fused(p, q, shared), fused(q, q, length)
        ratio = shared / length if length > 0 else 0.0
        file[at.offset][0] += ratio
        for slot, (p, q) in enumerate(pairs, at.rows):
            rest = fused(-ratio, q, p)
            file[slot] = [0.0 if abs(rest) < 2.0**-500 else rest]


def _order(series: Series) -> int:
    return next((k for k, term in enumerate(series) if abs(term) > 0), len(series))
