"""Takes a float walk in Python, with the very roundings of walk.h, ellipsoid.h and series.h."""

import itertools
import math
from collections.abc import Iterable, Sequence

from modulon.cmf.floats.double_word import Arithmetic, Real, fused, negated, scaled
from modulon.cmf.tape.circuit import ADD, ADD_MAGNITUDES, MARGIN, MULTIPLY, SUBTRACT, Line
from modulon.cmf.tape.tape import AT_A_POLE, BEGIN, FLOOR, READ, TINY, UNDECIDED, WALKING, Tape
from modulon.device import headers

Series = list[Real]
Matrix = list[Series]  # row by row

_MAX_SERIES_STEPS = headers.constants("cmf/floats/kernels/series.h")["MAX_SERIES_STEPS"]
_ZERO = 0.0, 0.0


def _norm(values: Iterable[float]) -> float:
    total = 0.0
    for value in values:  # `sum` compensates for rounding from Python 3.12 on
        total += abs(value)
    return total


def _scale_for(norm: float) -> float:
    """Give the power of two that brings the norm into [1, 2)."""
    return math.ldexp(1, 1 - math.frexp(norm)[1]) if 2.0**-500 <= norm < 2.0**1023 else math.nan


def _series_norm(*series: Series) -> float:
    return _norm(high for terms in series for high, _ in terms)


def _order(series: Series) -> int:
    return next((k for k, (high, _) in enumerate(series) if high != 0), len(series))


def _axes_left(left: list[int]) -> list[int]:
    """List the axes that have steps left, in the order of `axis_of`."""
    axes = (place // 2 + place % 2 * ((len(left) + 1) // 2) for place in range(len(left)))
    return [axis for axis in axes if left[axis]]


class FloatWalk:
    """This is the state of one walk, with a Real in every slot."""

    def __init__(self, tape: Tape, record: list[float], n_terms: int) -> None:
        at = tape.layout
        self._tape, self._at, self._n_terms = tape, at, n_terms
        self._arithmetic = Arithmetic(at.words)
        self._slots = slots = [_ZERO] * at.lows
        lows = [0.0] * at.rows + record[at.moves :]
        slots[: at.moves] = itertools.zip_longest(record[: at.moves], lows, fillvalue=0.0)
        for slot, (high, low) in enumerate(tape.constant_words.T.tolist(), at.constants):
            slots[slot] = high, low
        inverse, unit = record[at.inverse_unit], record[at.unit]
        slots[at.inverse_unit] = inverse, fused(-inverse, unit, 1) * inverse
        slots[at.tiny] = TINY, 0.0

    @property
    def record(self) -> list[float]:
        at = self._at
        lows = [low for _, low in self._slots[at.rows : at.moves]]
        return self._highs(0, at.moves) + lows * (at.words - 1)

    def advance(self, begins: bool, n_steps: int) -> int:
        """Take `n_steps` steps, and return the walk's status."""
        if begins:
            self._run(self._tape.sections[BEGIN])
            self._multiply_rows()
        for _ in range(n_steps):
            left = [*map(int, self._highs(self._at.trajectory, self._at.n_axes))]
            while sum(self._try_move(axis, left) for axis in _axes_left(left)):
                pass
            if any(left) and (status := self._take_singular_steps(left)) != WALKING:
                return status
        return WALKING

    def read(self) -> tuple[float, float, float]:
        """Give p, q and their radius. The walk cannot go on afterwards."""
        at = self._at
        self._run(self._tape.sections[READ])
        self._multiply_rows()
        p, q = self._slots[at.rows], self._slots[at.rows + at.size + 1]
        return p[0], q[0], _norm([p[1], q[1], *self._highs(at.errors, 3)])

    def _highs(self, first: int, count: int) -> list[float]:
        return [high for high, _ in self._slots[first : first + count]]

    def _run(self, section: list[Line]) -> None:
        slots = self._slots
        for target, *operands, kind in section:
            a, b, c = (slots[slot] for slot in operands)
            if kind == MULTIPLY:
                slots[target] = self._arithmetic.times(a, b)
            elif kind == ADD_MAGNITUDES:
                slots[target] = fused(abs(a[0]), abs(b[0]), abs(c[0])), 0.0
            elif kind == MARGIN:
                slots[target] = max(0.0, fused(-abs(a[0]), abs(b[0]), abs(c[0]))), 0.0
            else:
                slots[target] = self._arithmetic.fused(a if kind == ADD else negated(a), b, c)

    def _try_move(self, axis: int, left: list[int]) -> bool:
        """Take a unit step if it is certain to be regular, and say whether it was.

        The matrices of both directions are evaluated at the lower end of their edge.
        """
        at, slots, up = self._at, self._slots, left[axis] > 0
        here, unit = slots[at.point + axis][0], slots[at.unit][0]
        slots[at.point + axis] = (here if up else here - unit), 0.0
        self._run(self._tape.move(axis, up))
        way = (1 if up else -1) * (slots[at.regular][0] > 0)
        slots[at.point + axis] = here + way * unit, 0.0
        if way:
            left[axis] -= way
            self._multiply_rows()
        return bool(way)

    def _take_singular_steps(self, left: list[int]) -> int:
        at, slots = self._at, self._slots
        singular = _SingularSteps(self._tape, slots, self._n_terms)
        if (status := singular.take(left)) == WALKING:
            for slot in (*range(at.point, at.point + at.n_axes), *range(at.entries, at.matrix)):
                slots[slot] = singular.slots[slot][0]
            self._multiply_rows()
        return status

    def _dot(self, left: Sequence[Real], right: Sequence[Real]) -> Real:
        total = self._arithmetic.times(left[0], right[0])
        for a, b in zip(left[1:], right[1:], strict=True):
            total = self._arithmetic.fused(a, b, total)
        return total

    def _multiply_rows(self) -> None:
        """Multiply the rows and R by the section's entries, as ellipsoid.h explains."""
        at, size, slots, arithmetic = self._at, self._at.size, self._slots, self._arithmetic
        columns = [slots[at.entries + j : at.bounds : size] for j in range(size)]
        rows = [slots[at.rows + i * size :][:size] for i in range(2)]
        starts = [at.errors + j * (j + 1) // 2 for j in range(size)]  # of the columns of R
        of_row = self._tape.n_roundings + size
        added_error = [0.0] * size
        for i, (p, q) in enumerate(zip(*rows, strict=True)):
            length, own = _norm(self._highs(starts[i], i + 1)), max(abs(q[0]), abs(p[0])) * of_row
            share = fused(length, of_row + size * (4 * size + 28), own)
            bounds = self._highs(at.bounds + i * size, size)
            added_error = [fused(share, *terms) for terms in zip(bounds, added_error, strict=True)]

        product = [self._dot(row, column) for row in rows for column in columns]
        scale = _scale_for(_norm(high for high, _ in product))
        slots[at.rows : at.errors] = [scaled(x, scale) for x in product]
        errors = [[slots[start + i] for start in starts[i:]] for i in range(size)]
        moved = [
            [scaled(self._dot(errors[i], column[i:]), scale) for i in range(size)]
            for column in columns
        ]
        for j, column in enumerate(moved):
            added = fused(added_error[j] * scale, slots[at.weight][0], FLOOR), 0.0
            square = arithmetic.fused(added, added, self._dot(column, column))
            inverse = arithmetic.inverse_root(square)
            slots[starts[j] + j] = arithmetic.times(square, inverse)
            over = arithmetic.inverse(arithmetic.fused(added, (1.0, 0.0), slots[starts[j] + j]))
            for k in range(j + 1, size):
                slots[starts[k] + j] = arithmetic.times(self._dot(column, moved[k]), inverse)
                factor = negated(arithmetic.times(slots[starts[k] + j], over))
                pairs = zip(column, moved[k], strict=True)
                moved[k] = [arithmetic.fused(factor, x, y) for x, y in pairs]


class _SingularSteps:
    """This takes unit steps that are singular or have poles, with a series in e in every slot."""

    def __init__(self, tape: Tape, reals: list[Real], n_terms: int) -> None:
        at = tape.layout
        self._tape, self._at, self._n_terms = tape, at, n_terms
        self.slots = [[x] + [_ZERO] * (n_terms - 1) for x in reals]
        self.slots[at.tiny] = [(TINY, 0.0)] * n_terms
        for axis in range(at.n_axes):
            self.slots[at.point + axis][1] = reals[at.trajectory + axis][0] * reals[at.unit][0], 0.0

    def take(self, left: list[int]) -> int:
        """Return the walk's status, and leave the matrix in the first terms of its slots."""
        at, slots, n_terms, size = self._at, self.slots, self._n_terms, self._at.size
        if sum(map(abs, left)) > _MAX_SERIES_STEPS:
            return UNDECIDED
        radii = [[_ZERO] * n_terms] * size**2
        matrix = [[(float(i % (size + 1) == 0), 0.0), *radii[0][1:]] for i in range(size**2)]
        order, moved = 0, True
        while moved and order < n_terms:
            moved = False
            for axis in _axes_left(left):
                if self._try_move(axis, left):
                    matrix, radii = self._multiply_series(matrix, radii)
                    order, moved = order + _order(slots[at.denominators]), True
        if any(left) or order >= n_terms:
            return UNDECIDED

        per_radius = 2.0**53 / at.precision / self._tape.n_roundings
        for i, (entry, radius) in enumerate(zip(matrix, radii, strict=True)):
            if any(abs(entry[k][0]) > radius[k][0] for k in range(order)):
                return AT_A_POLE
            slots[at.entries + i] = [entry[order]]
            bound = fused(radius[order][0], per_radius, abs(entry[order][0]))
            slots[at.bounds + i] = [(bound, 0.0)]
        return WALKING

    def _line(self, a: Series, b: Series, c: Series, kind: int) -> Series:
        arithmetic = Arithmetic(1 if kind == ADD_MAGNITUDES else self._at.words)
        if kind == ADD_MAGNITUDES:
            a, b, c = ([(abs(high), 0.0) for high, _ in series] for series in (a, b, c))
        total = list(c)
        for i, x in enumerate(a):
            for k, y in enumerate(b[: len(total) - i], i):
                total[k] = arithmetic.fused(negated(x) if kind == SUBTRACT else x, y, total[k])
        return total

    def _try_move(self, axis: int, left: list[int]) -> bool:
        at, slots, up = self._at, self.slots, left[axis] > 0
        x, unit = slots[at.point + axis], slots[at.unit][0][0]
        here = x[0][0]
        x[0] = (here if up else here - unit), 0.0
        for target, a, b, c, kind in self._tape.move(axis, up):
            if kind != MARGIN:
                slots[target] = self._line(slots[a], slots[b], slots[c], kind)
        own, opposite, largest = slots[at.denominators : at.denominators + 3]
        is_exact = _series_norm(largest) < 2**53 and _series_norm(own) < 2.0**1023
        way = (1 if up else -1) * (is_exact and max(_order(own), _order(opposite)) < len(x))
        x[0] = here + way * unit, 0.0
        left[axis] -= way
        return bool(way)

    def _multiply_series(self, matrix: Matrix, radii: Matrix) -> tuple[Matrix, Matrix]:
        at, slots, size = self._at, self.slots, self._at.size

        def add_product(totals: Matrix, left: Matrix, right: int, kind: int) -> None:
            for i, k, j in itertools.product(range(size), repeat=3):
                if slots[at.bounds + k * size + j][0][0] != 0:
                    a, b = left[i * size + k], slots[right + k * size + j]
                    totals[i * size + j] = self._line(a, b, totals[i * size + j], kind)

        share = at.roundoff * self._n_terms * (self._tape.n_roundings + size)
        lost = [
            [((r[0] + abs(x[0])) * share, 0.0) for x, r in zip(entry, radius, strict=True)]
            for entry, radius in zip(matrix, radii, strict=True)
        ]
        product, widened = ([[_ZERO] * self._n_terms] * len(matrix) for _ in range(2))
        add_product(product, matrix, at.entries, ADD)
        add_product(widened, radii, at.entries, ADD_MAGNITUDES)
        add_product(widened, lost, at.bounds, ADD_MAGNITUDES)
        scale = _scale_for(_series_norm(*product))
        matrix = [[scaled(x, scale) for x in entry] for entry in product]
        return matrix, [[(fused(r, scale, FLOOR), 0.0) for r, _ in radius] for radius in widened]
