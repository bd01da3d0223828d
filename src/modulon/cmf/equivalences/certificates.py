"""Solves F1(n) U(n + 1) = c(n) U(n) F2(n) for a polynomial matrix U.

The factors of det F1 and det F2 give a multiple of det U, and with it c up to its sign. The
exponents at infinity then bound the degree of U, and what is left is linear.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, pairwise
from typing import NamedTuple

from flint import fmpq, fmpz, fmpz_mat, fmpz_poly

from modulon.cmf.equivalences import minimal, polynomials
from modulon.cmf.equivalences.infinity import square_root
from modulon.cmf.equivalences.orbits import INTEGERS, Orbits, factor_at
from modulon.cmf.equivalences.polynomials import Step
from modulon.cmf.equivalences.systems import System
from modulon.cmf.walks import matrices
from modulon.cmf.walks.limits.roots import shifted
from modulon.cmf.walks.matrices import Matrix

MAX_DEGREE = 2000
"""The highest degree of U that is tried."""

# The power kind adds 1 to the bound on the degree, and one more allows for rounding.
_MARGIN = 2
# A second attempt costs more than this many further steps in the first.
_FEW_STEPS = 6
# The first attempt is at a U that moves no factor across a longer stretch than this.
_SHORT_REACH = 32
# A U that exchanges the solutions only explains a difference, so it is sought up to this degree.
_WORTH_NAMING = 200


class Certificate(NamedTuple):
    """Folds and a matrix U that were checked exactly."""

    folds: tuple[int, int]
    matrix: Matrix[fmpz_poly]


class Outcome(NamedTuple):
    certificate: Certificate | None
    is_complete: bool
    """Whether every certificate that could exist at these folds was within reach."""
    exchanges: bool = False
    """Whether a U was found that does not take one limit to the other."""


class _Scalar(NamedTuple):
    """The function c / det F1 up to a constant, and the degree of det U that goes with it."""

    top: fmpz_poly
    bottom: fmpz_poly
    degree: int


def solve(first: System, second: System, folds: tuple[int, int], *, prove: bool = False) -> Outcome:
    """Look for U between two folds, whose exponents at infinity agree.

    Unless `prove` is set, a U may be missed if one fixed prime of 62 bits divides its determinant.
    """
    systems, left, right = (first, second), first.folded(folds[0]), second.folded(folds[1])
    may_exchange = all(map(minimal.may_be_exchanged, systems))
    outcome = Outcome(None, is_complete=True)
    for scalar, basis in _bases(systems, folds, left, right, prove):
        if basis is None:
            outcome = outcome._replace(is_complete=False)
            continue
        kept = minimal.kept(basis, systems, folds, scalar.degree) if may_exchange else basis
        if (matrix := _invertible(kept)) and is_certificate(left, right, matrix):
            return Outcome(Certificate(folds, matrix), is_complete=True)
        if matrix:
            outcome = outcome._replace(is_complete=False)
        elif _invertible(basis):
            outcome = outcome._replace(exchanges=True)
    return outcome


def _bases(
    systems: tuple[System, System],
    folds: tuple[int, int],
    left: Matrix[fmpz_poly],
    right: Matrix[fmpz_poly],
    prove: bool,
) -> Iterator[tuple[_Scalar, list[list[fmpz_poly]] | None]]:
    """Yield the solutions for each c and degree, cheapest first, and None for too high a degree."""
    orbits = systems[0].orbits(folds[0]), systems[1].orbits(folds[1])
    leading = [matrices.determinant(x).leading_coefficient() for x in (left, right)]
    constant = square_root(fmpq(1, leading[0] * leading[1]))
    near, far = _scalar(*orbits, _SHORT_REACH), _scalar(*orbits, math.inf)
    if constant is None or near is None or far is None:  # c would not be rational
        return
    traces = [(x[0][0] + x[1][1]).leading_coefficient() for x in (left, right)]
    if traces[0] * traces[1] * leading[0] < 0:  # the sign that matches the traces is likelier
        constant = -constant
    start = 1 - min((j for x in orbits for j in x.get(INTEGERS, ())), default=0)  # past all roots
    for scalar in [near] if near == far else [near, far]:
        steps: list[Step] = []
        for degree in _degrees(systems, scalar, prove):
            if degree > MAX_DEGREE:
                yield scalar, None
                break
            points = range(start + len(steps), start + degree + polynomials.N_WINDOWS)
            steps += (_step(left, right, scalar, constant, fmpz(n)) for n in points)
            for signed in (steps, [Step(matrix, -divisor) for matrix, divisor in steps]):
                yield scalar, polynomials.solutions(signed, start, prove=prove)


def is_certificate(left: Matrix[fmpz_poly], right: Matrix[fmpz_poly], u: Matrix[fmpz_poly]) -> bool:
    """Tell whether det U is not 0, and left(n) U(n + 1) is a scalar times U(n) right(n)."""
    if not matrices.determinant(u):
        return False
    following = [[shifted(entry, 1) for entry in row] for row in u]
    products = matrices.multiply(left, following), matrices.multiply(u, right)
    pairs = list(zip(chain(*products[0]), chain(*products[1]), strict=True))
    top, bottom = next(pair for pair in pairs if pair[1])
    return all(x * bottom == y * top for x, y in pairs)


def _scalar(first: Orbits, second: Orbits, reach: float) -> _Scalar | None:
    """Choose a multiple of det U, and return the c that goes with it, if that is rational.

    From one position to the next, the power of an orbit in det U changes by at most its powers in
    det F1 and det F2, and has their parity. Beyond those factors it is 0, on both sides.
    """
    top, bottom, degree = fmpz_poly([1]), fmpz_poly([1]), 0
    for orbit in first | second:
        left, right = first.get(orbit, {}), second.get(orbit, {})
        total, passed, before = sum(left.values()) + sum(right.values()), 0, 0
        if total % 2:
            return None
        positions = sorted(left | right)
        for position, following in pairwise([*positions, positions[-1]]):
            here = left.get(position, 0) + right.get(position, 0)
            passed += here
            power = min(passed, total - passed) if following - position <= reach else passed % 2
            degree += power * (following - position) * (len(orbit) - 1)
            if (exponent := (before - power - here) // 2) > 0:
                top *= factor_at(orbit, position) ** exponent
            elif exponent:
                bottom *= factor_at(orbit, position) ** -exponent
            before = power
    return _Scalar(top, bottom, degree)


def _degrees(systems: tuple[System, System], scalar: _Scalar, prove: bool) -> list[int]:
    """Return the likely degree of U, and a bound on it.

    In the bases of the formal solutions U has the exponents (deg det U +- g1 +- g2) / 2, and those
    bases add half of each system's growth.
    """
    sizes = [system.infinity.rational_exponent or Fraction(0) for system in systems]
    least = scalar.degree + systems[0].growth + systems[1].growth
    likely, bound = (int(least + x) // 2 + _MARGIN for x in (abs(sizes[0] - sizes[1]), sum(sizes)))
    if all(map(minimal.may_be_exchanged, systems)) and not (prove and bound <= _WORTH_NAMING):
        return [likely]  # a U of higher degree exchanges the solutions
    return [likely, bound] if bound - likely > _FEW_STEPS or bound > MAX_DEGREE else [bound]


def _step(
    left: Matrix[fmpz_poly], right: Matrix[fmpz_poly], scalar: _Scalar, constant: fmpq, n: fmpz
) -> Step:
    """Write U(n + 1) = (c / det F1) adj(F1) U(n) F2 as a map of the four entries."""
    top, bottom, _ = scalar
    factor = constant * fmpq(
        top(n) * bottom.leading_coefficient(), bottom(n) * top.leading_coefficient()
    )
    p, q, r, s = (entry(n) * factor.p for entry in chain(*left))
    w, x, y, z = (entry(n) for entry in chain(*right))
    rows, columns = ((s, -q), (-r, p)), ((w, y), (x, z))
    entries = [u * v for row in rows for column in columns for u in row for v in column]
    return Step(fmpz_mat(4, 4, entries), factor.q)


def _invertible(basis: list[list[fmpz_poly]]) -> Matrix[fmpz_poly] | None:
    """Return an invertible matrix of a span, with its entries made coprime."""
    for p, q, r, s in polynomials.combinations_of(basis):
        if p * s != q * r:
            common = matrices.content([[p, q], [r, s]], fmpz_poly())
            is_positive = (p or q).leading_coefficient() > 0
            return matrices.divide([[p, q], [r, s]], common if is_positive else -common)
    return None
