"""The tail of a slowly converging recurrence, as a series in powers of 1/n or of 1/sqrt(n).

With u = t - 1/2 and s a quarter of the discriminant at n + 1, the tail obeys

    u(n) u(n+1) + (u(n) - u(n+1)) / 2 = s(n),

and matching powers gives the terms of u one by one. The series need not converge. `TailSeries`
estimates its error from its last terms, which is evidence; `digits/tail.py` proves a bound on it.
"""

from collections.abc import Callable
from operator import mul
from typing import TypeVar

from flint import arb, fmpq, fmpq_poly, fmpz_poly, nmod

from modulon.cmf.precision import working_precision
from modulon.cmf.walks.limits import roots
from modulon.cmf.walks.limits.recurrence import Recurrence

Real = TypeVar("Real", arb, fmpq)
Term = TypeVar("Term", arb, fmpq, nmod)

_N_LAST = 8  # terms that stand for the error; several, since some may be 0
_MARGIN = 1 << 16  # the error is taken to be this many times their sum


class TailEquation:
    """The equation of u(n) = x^first (terms[0] + terms[1] x + ...), where x^spacing = 1/n.

    Its right side s(n) is `top` / `bottom`, which grows as n^`growth` at most.
    """

    def __init__(self, recurrence: Recurrence) -> None:
        self.top = roots.shifted(recurrence.top, 1)
        self.bottom = roots.shifted(4 * recurrence.bottom, 1)
        self.growth = max(recurrence.growth, -2) if self.top else -2
        self.spacing = 1 + self.growth % 2
        self.first = -self.spacing * self.growth // 2

    def leading(self, number: Callable[[fmpq], Real]) -> Real:
        """Return the first term. Among the rational numbers there may be none: a `DomainError`."""
        place = self.bottom.degree() + self.growth
        wanted = fmpq(self.top[place] if self.top else 0, self.bottom.leading_coefficient())
        if self.growth == -2:  # the larger root of u^2 + u/2 = s
            return number(wanted + fmpq(1, 16)).sqrt() - fmpq(1, 4)
        return number(wanted).sqrt()

    def terms(self, leading: Term, n_orders: int, number: Callable[[fmpq], Term]) -> list[Term]:
        """Return the terms of so many powers of 1/n, as numbers of the kind of the first."""
        quotient = _quotient(self.top, self.bottom, self.bottom.degree() + self.growth, n_orders)
        wanted = [number(x) for term in quotient for x in (term, fmpq())[: self.spacing]]
        first, spacing, count = self.first, self.spacing, len(wanted)
        terms: list[Term] = []
        later: list[Term] = []  # the terms of u(n+1)
        increments = [number(fmpq())] * (count + spacing)  # of u(n+1) - u(n), from the terms so far
        for k in range(count):
            term = leading
            if k:
                known = sum(map(mul, terms[1:], later[:0:-1]), leading * increments[k])
                known -= increments[k + first] / 2
                slope = 2 * leading + (fmpq(k + 1, 2) if first == spacing else 0)
                term = (wanted[k] - known) / slope
            terms.append(term)
            later.append(term + increments[k])
            for j, place in enumerate(range(k + spacing, len(increments), spacing)):
                term = term * -(k + first + j * spacing) / ((j + 1) * spacing)  # binomial series
                increments[place] += term
        return terms


class TailSeries:
    """The first terms of a `TailEquation`'s series, with an estimate of what they leave out."""

    def __init__(self, recurrence: Recurrence, bits: int) -> None:
        """Take enough terms to aim at an error below 2^-bits at n = 1000."""
        equation = TailEquation(recurrence)
        self._spacing, self._first = equation.spacing, equation.first
        self._n_orders = min(_N_LAST + bits // 4, 100)
        top_size = roots.size_bound(equation.top) * (equation.growth > -2)
        self._radius = max(2.0, roots.size_bound(equation.bottom), top_size)
        self.bits = 256 + 16 * self._n_orders
        with working_precision(self.bits):
            self._terms = equation.terms(equation.leading(arb), self._n_orders, arb)

    def at(self, n: int) -> arb | None:
        """Return a ball around t(n); None if n is too small for the series to say anything."""
        if n < 2 * self._radius:
            return None
        with working_precision(self.bits):
            x = 1 / arb(n).root(self._spacing)
            terms = [term * x ** (self._first + k) for k, term in enumerate(self._terms)]
            error = _MARGIN * sum(map(abs, terms[-_N_LAST:]), arb(0))
            # What the series of s leaves out need not show in the terms that were kept.
            error += (1 + abs(terms[0])) * (arb(self._radius) / n) ** self._n_orders
            return sum(terms, arb(fmpq(1, 2))) + arb(0, error.abs_upper())


def _quotient(top: fmpz_poly, bottom: fmpz_poly, degree: int, count: int) -> list[fmpq]:
    """Expand top / bottom to `count` terms in powers of 1/n, with `top` taken of this degree."""
    series = fmpq_poly(top.left_shift(bottom.degree() + count - degree)) // bottom
    return [series[count - k] for k in range(count)]
