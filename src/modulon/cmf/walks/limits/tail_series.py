"""The tail of a slowly converging recurrence, as a series in powers of 1/n or of 1/sqrt(n).

With u = t - 1/2 and s a quarter of the discriminant at n + 1, the tail obeys

    u(n) u(n+1) + (u(n) - u(n+1)) / 2 = s(n),

and matching powers gives the terms of u one by one. The series need not converge, so its error is
estimated from its last terms: it is evidence, where `Recurrence.least_tail` is proof.
"""

from flint import arb, fmpq, fmpq_poly, fmpz_poly

from modulon.cmf.precision import working_precision
from modulon.cmf.walks.limits import roots
from modulon.cmf.walks.limits.recurrence import Recurrence

_N_LAST = 8  # terms that stand for the error; several, since some may be 0
_MARGIN = 1 << 16  # the error is taken to be this many times their sum


class TailSeries:
    """The series u(n) = x^first (terms[0] + terms[1] x + ...), where x^spacing = 1/n."""

    def __init__(self, recurrence: Recurrence, bits: int) -> None:
        """Take enough terms to aim at an error below 2^-bits at n = 1000."""
        top, bottom = (roots.shifted(x, 1) for x in (recurrence.top, 4 * recurrence.bottom))
        growth = max(recurrence.growth, -2) if top else -2
        self._spacing = 1 + growth % 2
        self._first = -self._spacing * growth // 2
        self._n_orders = min(_N_LAST + bits // 4, 100)
        self._radius = max(2.0, roots.size_bound(bottom), roots.size_bound(top) * (growth > -2))
        self.bits = 256 + 16 * self._n_orders
        with working_precision(self.bits):
            quotient = _quotient(top, bottom, bottom.degree() + growth, self._n_orders)
            wanted = [x for term in quotient for x in (arb(term), arb(0))[: self._spacing]]
            if growth == -2:  # the larger root of u^2 + u/2 = s
                leading = arb(quotient[0] + fmpq(1, 16)).sqrt() - fmpq(1, 4)
            else:
                leading = wanted[0].sqrt()
            self._terms = self._solved(leading, wanted)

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

    def _solved(self, leading: arb, wanted: list[arb]) -> list[arb]:
        first, spacing, count = self._first, self._spacing, len(wanted)
        terms: list[arb] = []
        later: list[arb] = []  # the terms of u(n+1)
        increments = [arb(0)] * (count + spacing)  # those of u(n+1) - u(n), from the terms so far
        for k in range(count):
            term = leading
            if k:
                known = sum(map(arb.__mul__, terms[1:], later[:0:-1]), leading * increments[k])
                known -= increments[k + first] / 2
                slope = 2 * leading + (fmpq(k + 1, 2) if first == spacing else 0)
                term = (wanted[k] - known) / slope
            terms.append(term)
            later.append(term + increments[k])
            for j, place in enumerate(range(k + spacing, len(increments), spacing)):
                term = term * -(k + first + j * spacing) / ((j + 1) * spacing)  # binomial series
                increments[place] += term
        return terms


def _quotient(top: fmpz_poly, bottom: fmpz_poly, degree: int, count: int) -> list[fmpq]:
    """Expand top / bottom to `count` terms in powers of 1/n, with `top` taken of this degree."""
    series = fmpq_poly(top.left_shift(bottom.degree() + count - degree)) // bottom
    return [series[count - k] for k in range(count)]
