"""Proves that a limit is a rational number or infinite, by finding a tail that is rational in n.

The candidate is a Pade approximant of the tail's series. If it obeys the recurrence exactly, it is
the tail, since it has the tail's leading term.
"""

from functools import reduce

from flint import fmpq, fmpq_mat, fmpq_poly, fmpz, nmod_mat
from flint.utils.flint_exceptions import DomainError

from modulon.cmf.walks.limits.recurrence import Recurrence
from modulon.cmf.walks.limits.roots import shifted
from modulon.cmf.walks.limits.tail_series import TailEquation
from modulon.cmf.walks.values import Value
from modulon.cmf.walks.walk import Walk

_PRIME = (1 << 61) - 1


def from_rational_tail(walk: Walk, recurrence: Recurrence, degree: int) -> Value | None:
    """Return the limit if the tail is a rational function of less than this degree.

    The walk must converge, and have no singular step.
    """
    equation = TailEquation(recurrence)
    if equation.spacing != 1:
        return None
    try:
        terms = equation.terms(2 * degree + 2, fmpq, fmpq.sqrt)
    except DomainError:  # the leading term is irrational
        return None
    denominator = _denominator(terms[2:], degree)
    if denominator is None:
        return None
    # u(n) = n^-first (terms[0] + terms[1] / n + ...), whose product with it is a polynomial.
    series = fmpq_poly(terms[::-1]) * denominator
    u = series.right_shift(len(terms) - 1 + equation.first)
    t = u + denominator / 2
    scale = t.denom() * denominator.denom()
    upper, lower = recurrence.polynomial_column((t * scale).numer(), (denominator * scale).numer())
    common = upper.gcd(lower)
    upper, lower = upper / common, lower / common
    later = shifted(upper, 1), shifted(lower, 1)
    image = [left * later[0] + right * later[1] for left, right in walk.step.matrix]
    if image[0] * lower != image[1] * upper:
        return None
    return Value(*(left * upper[0] + right * lower[0] for left, right in walk.rows.tolist()))


def _denominator(terms: list[fmpq], degree: int) -> fmpq_poly | None:
    """Return n^2 times the polynomial of the least recurrence that the terms seem to obey."""
    scale = reduce(fmpz.lcm, (term.q for term in terms))
    whole = [(term * scale).p for term in terms]
    order = nmod_mat([whole[i : i + degree] for i in range(degree)], _PRIME).rank()
    if order == degree:
        return None
    hankel = fmpq_mat(order, order, [x for i in range(order) for x in whole[i : i + order]])
    try:
        lower = hankel.solve(fmpq_mat(order, 1, whole[order : 2 * order])).entries()
    except ZeroDivisionError:
        return None
    return fmpq_poly([0, 0, *(-x for x in lower), 1])
