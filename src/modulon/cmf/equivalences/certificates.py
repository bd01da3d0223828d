"""Solves F1(n) U(n + 1) = c(n) U(n) F2(n) for a polynomial matrix U.

The factors of det F1 and det F2 give a multiple of det U, and with it c up to its sign. The
exponents at infinity then bound the degree D of U. The equation carries the four entries of U at
one integer to the next, so asking that the differences of order D + 1 vanish is a linear system in
only four unknowns.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import chain, combinations, pairwise
from typing import NamedTuple, TypeVar

from flint import fmpq, fmpq_mat, fmpz, fmpz_mat, fmpz_poly, nmod_mat

from modulon.cmf.equivalences.infinity import square_root
from modulon.cmf.equivalences.orbits import factor_at, is_far
from modulon.cmf.equivalences.systems import System
from modulon.cmf.walks import matrices
from modulon.cmf.walks.matrices import Matrix

MAX_DEGREE = 1000
"""The highest degree of U that is tried."""

# The power kind adds 1 to the bound on the degree, and one more allows for rounding.
_MARGIN = 2
# A second attempt costs more than this many further steps in the first.
_FEW_STEPS = 6
_PRIME = 2**62 - 57
_NEXT = fmpz_poly([1, 1])

Numbers = TypeVar("Numbers", fmpz_mat, nmod_mat)
Entry = TypeVar("Entry", fmpz, fmpz_poly)


class Certificate(NamedTuple):
    """Folds and a matrix U that were checked exactly."""

    folds: tuple[int, int]
    matrix: Matrix[fmpz_poly]


class Equation:
    """The equation for U between two folds, whose exponents at infinity agree."""

    def __init__(self, first: System, second: System, folds: tuple[int, int]) -> None:
        self._folds = folds
        self._left, self._right = first.folded(folds[0]), second.folded(folds[1])
        self._orbits = first.orbits(folds[0]), second.orbits(folds[1])
        self._start = 1
        self._scalar: tuple[fmpz_poly, fmpz_poly] | None = None
        self._steps: list[tuple[fmpz_mat, fmpz]] = []
        self.is_complete = True
        """Whether a failure of `solve`, with `prove` set, shows that there is no U."""
        sizes = [system.infinity.rational_exponent or Fraction(0) for system in (first, second)]
        least = self._choose_scalar() + first.growth + second.growth
        self.likely_degree = int(least + abs(sizes[0] - sizes[1])) // 2 + _MARGIN
        self.degree_bound = int(least + sum(sizes)) // 2 + _MARGIN

    def solve(self, *, prove: bool = False) -> Certificate | None:
        """Find U. Unless `prove` is set, a U whose determinant `_PRIME` divides may be missed."""
        if self._scalar is None:
            return None
        degrees = [self.likely_degree, self.degree_bound]
        if self.degree_bound - self.likely_degree <= _FEW_STEPS:
            del degrees[0]
        for degree in degrees:
            if degree > MAX_DEGREE:
                self.is_complete = False
                break
            for sign in self._signs():
                if matrix := self._solve(degree, sign, prove):
                    return Certificate(self._folds, matrix)
        return None

    def _choose_scalar(self) -> int:
        """Set c / det F1, unless no c is rational, and return the degree of det U that it implies.

        Each factor of det F1 or det F2 changes the power of its orbit in det U by at most its own,
        from one position to the next, and that power is 0 beyond them on both sides.
        """
        top, bottom, degree = fmpz_poly([1]), fmpz_poly([1]), 0
        for orbit in self._orbits[0] | self._orbits[1]:
            left, right = (orbits.get(orbit, {}) for orbits in self._orbits)
            total, passed, before = sum(left.values()) + sum(right.values()), 0, 0
            if total % 2:
                return 0
            positions = sorted(left | right)
            for position, following in pairwise([*positions, positions[-1]]):
                here = left.get(position, 0) + right.get(position, 0)
                passed += here
                power = min(passed, total - passed)
                if is_far(orbit, following - position):  # only a U that skips them is in reach
                    power, self.is_complete = power % 2, False
                degree += power * (following - position) * (len(orbit) - 1)
                factor, exponent = factor_at(orbit, position), (before - power - here) // 2
                top, bottom = top * factor ** max(exponent, 0), bottom * factor ** max(-exponent, 0)
                before = power
            if orbit == (0, 1):
                self._start = 1 - positions[0]
        leading = [matrices.determinant(x).leading_coefficient() for x in (self._left, self._right)]
        if constant := square_root(1 / fmpq(leading[0] * leading[1])):
            constant *= fmpq(bottom.leading_coefficient(), top.leading_coefficient())
            self._scalar = top * constant.p, bottom * constant.q
        return degree

    def _signs(self) -> tuple[int, int]:
        """Return the signs of c. The one that matches the traces is most often right."""
        traces = [(x[0][0] + x[1][1]).leading_coefficient() for x in (self._left, self._right)]
        product = traces[0] * traces[1] * matrices.determinant(self._left).leading_coefficient()
        return (1, -1) if product > 0 else (-1, 1)

    def _solve(self, degree: int, sign: int, prove: bool) -> Matrix[fmpz_poly] | None:
        self._steps += map(self._step, range(len(self._steps), degree + 2))
        steps = [(matrix, sign * divisor) for matrix, divisor in self._steps[: degree + 2]]
        residues = [(nmod_mat(matrix, _PRIME), divisor) for matrix, divisor in steps]
        kernel = _columns(*nmod_mat(8, 4, _differences(residues), _PRIME).nullspace())
        if not (kernel if prove else _invertible(kernel)):
            return None
        kernel = _columns(*fmpz_mat(8, 4, _differences(steps)).nullspace())
        if not _invertible(kernel):
            return None
        basis = [_interpolated(first, steps[:degree], self._start) for first in kernel]
        matrix = _normalised(_invertible(_by_degree(basis)) or basis[0])
        if not is_certificate(self._left, self._right, matrix):
            self.is_complete = False
            return None
        return matrix

    def _step(self, index: int) -> tuple[fmpz_mat, fmpz]:
        """Return the matrix and the divisor that take U's entries from one integer to the next."""
        assert self._scalar is not None
        n = fmpz(self._start + index)
        scalar = fmpq(self._scalar[0](n), self._scalar[1](n))
        p, q, r, s = (entry(n) * scalar.p for entry in chain(*self._left))
        w, x, y, z = (entry(n) for entry in chain(*self._right))
        rows = (s, -q), (-r, p)  # adj(F1) U F2
        entries = [u * v for row in rows for pair in ((w, y), (x, z)) for u in row for v in pair]
        return fmpz_mat(4, 4, entries), scalar.q


def is_certificate(left: Matrix[fmpz_poly], right: Matrix[fmpz_poly], u: Matrix[fmpz_poly]) -> bool:
    """Tell whether det U is not 0, and left(n) U(n + 1) is a scalar times U(n) right(n)."""
    if not matrices.determinant(u):
        return False
    following = [[entry(_NEXT) for entry in row] for row in u]
    products = matrices.multiply(left, following), matrices.multiply(u, right)
    pairs = list(zip(chain(*products[0]), chain(*products[1]), strict=True))
    top, bottom = next(pair for pair in pairs if pair[1])
    return all(x * bottom == y * top for x, y in pairs)


def _differences(steps: Sequence[tuple[Numbers, fmpz]]) -> list[fmpz]:
    """Return the rows that take U at the start to its highest difference there, and at the next."""
    order = len(steps) - 1
    product = steps[0][0] ** 0
    here, following, weight = product, product * 0, fmpz(1)
    for index, (matrix, divisor) in enumerate(steps):
        product = matrix * product
        following = following * divisor + product * weight
        weight = weight * (index - order) // (index + 1)
        here = here * divisor + product * weight
    return [*here.entries(), *following.entries()]


def _columns(kernel: Numbers, nullity: int) -> list[list[fmpz]]:
    columns: list[list[fmpz]] = kernel.transpose().tolist()
    return columns[:nullity]


def _invertible(basis: list[list[Entry]]) -> list[Entry] | None:
    """Pick a combination of 2 x 2 matrices, each a list of four, that is invertible if any is."""
    sums = ([x + y for x, y in zip(*pair, strict=True)] for pair in combinations(basis, 2))
    return next((u for u in chain(basis, sums) if u[0] * u[3] != u[1] * u[2]), None)


def _by_degree(basis: list[list[fmpz_poly]]) -> list[list[fmpz_poly]]:
    """Return the basis of the same solutions whose degrees are least, the lowest first."""
    if len(basis) == 1:
        return basis
    powers = range(max(entry.degree() for u in basis for entry in u), -1, -1)
    echelon = fmpz_mat([[entry[k] for k in powers for entry in u] for u in basis]).rref()[0]
    return [[fmpz_poly(row[k::4][::-1]) for k in range(4)] for row in echelon.tolist()[::-1]]


def _normalised(entries: list[fmpz_poly]) -> Matrix[fmpz_poly]:
    matrix = [entries[:2], entries[2:]]
    common = matrices.content(matrix, fmpz_poly())
    is_positive = (entries[0] or entries[1]).leading_coefficient() > 0
    return matrices.divide(matrix, common if is_positive else -common)


def _interpolated(
    first: list[fmpz], steps: Sequence[tuple[fmpz_mat, fmpz]], start: int
) -> list[fmpz_poly]:
    """Return the entries of U, times a number, from their values at `start`."""
    value = fmpq_mat(4, 1, first) / fmpz_poly(first).content()
    entries = value.entries()
    for matrix, divisor in steps:
        value = matrix * value / divisor
        entries += value.entries()
    values = fmpq_mat(len(steps) + 1, 4, entries).numer_denom()[0].tolist()
    return _lagrange(list(_weighted(values)), start)[0]


def _weighted(values: list[list[fmpz]]) -> Iterator[list[fmpz]]:
    for index, row in enumerate(values):
        weight = fmpz((-1) ** index * math.comb(len(values) - 1, index))
        yield [entry * weight for entry in row]


def _lagrange(rows: list[list[fmpz]], start: int) -> tuple[list[fmpz_poly], fmpz_poly]:
    """Add up rows[j] / (n - start - j), and return the numerators and the denominator."""
    if len(rows) == 1:
        return [fmpz_poly([entry]) for entry in rows[0]], fmpz_poly([-start, 1])
    half = len(rows) // 2
    (low, below), (high, above) = (
        _lagrange(rows[:half], start),
        _lagrange(rows[half:], start + half),
    )
    return [x * above + y * below for x, y in zip(low, high, strict=True)], below * above
