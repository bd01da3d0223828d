"""Proves that a limit is a rational number or infinite, by finding a tail that is rational in n.

The candidate is a Pade approximant of the tail's series. If it obeys the recurrence exactly, it is
the tail, since it has the tail's leading term. No walking is needed: it can be read at n = 0.
"""

from flint import fmpq, fmpq_mat, fmpq_poly, fmpz_poly, nmod, nmod_mat
from flint.utils.flint_exceptions import DomainError

from modulon.cmf.walks.limits.recurrence import Recurrence
from modulon.cmf.walks.limits.roots import shifted
from modulon.cmf.walks.limits.tail_series import TailEquation, Term
from modulon.cmf.walks.values import Value
from modulon.cmf.walks.walk import Walk

_PRIME = (1 << 62) - 57
_N_WHOLE = 2  # so many terms may belong to the tail's polynomial part


def from_rational_tail(walk: Walk, recurrence: Recurrence, degree: int) -> Value | None:
    """Return the limit if the tail is a rational function whose denominator has a lower degree.

    The walk must converge, and have no singular step.
    """
    try:
        tail = _candidate(TailEquation(recurrence), degree)
    except (DomainError, ZeroDivisionError):  # an irrational leading term, or an unlucky prime
        return None
    if tail is None:
        return None
    upper, lower = recurrence.polynomial_column(*tail)
    common = upper.gcd(lower)
    upper, lower = upper / common, lower / common
    image = [x * shifted(upper, 1) + y * shifted(lower, 1) for x, y in walk.step.matrix]
    if image[0] * lower != image[1] * upper:
        return None
    return Value(*(x * upper[0] + y * lower[0] for x, y in walk.rows.tolist()))


def _candidate(equation: TailEquation, degree: int) -> tuple[fmpz_poly, fmpz_poly] | None:
    """Return the numerator and the denominator of the t(n) that the series seems to sum to.

    Its degree is found modulo a prime, since the exact terms of any other series grow quickly.
    """
    if equation.spacing != 1:
        return None
    leading = equation.leading(fmpq)
    residues = equation.terms(_residue(leading), _N_WHOLE + 2 * degree, _residue)
    order = nmod_mat(degree, degree, _hankel(residues, degree), _PRIME).rank()
    if order == degree:
        return None
    terms = equation.terms(leading, _N_WHOLE + 2 * order + 1, fmpq)
    following = fmpq_mat(order, 1, terms[_N_WHOLE + order : -1])
    lower = fmpq_mat(order, order, _hankel(terms, order)).solve(following).entries()
    bottom = fmpq_poly([*(-x for x in lower), 1]).left_shift(_N_WHOLE)
    top = (fmpq_poly(terms[::-1]) * bottom).right_shift(len(terms) - 1 + equation.first)
    top += bottom / 2
    return top.numer() * bottom.denom(), bottom.numer() * top.denom()


def _residue(number: fmpq) -> nmod:
    return nmod(number.p, _PRIME) / nmod(number.q, _PRIME)


def _hankel(terms: list[Term], size: int) -> list[Term]:
    return [x for i in range(_N_WHOLE, _N_WHOLE + size) for x in terms[i : i + size]]
