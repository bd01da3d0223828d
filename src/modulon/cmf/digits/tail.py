"""A proven enclosure of the tail of a slowly converging fraction, from its series.

Let w(n) be the first terms of the series of u(n) = t(n) - 1/2, and R(n) what w leaves over in the
`TailEquation`. Any solution u = w + e then has

    e(n) = -(R(n) + e(n+1) (w(n) - 1/2)) / (w(n+1) + 1/2 + e(n+1)).

Suppose that from a depth N >= 16 on, |R(n)| <= (E / N) (N / n)^(m + 1) with m >= 16 and E <= 1 / N,
that w(n) >= -1 / n, and that w falls by at most 1/4 in a step. Then the formula takes each interval
|e(n+1)| <= E (N / (n+1))^m into the one before it, so that one solution stays in all of them. By
its leading term, the sum over the products of t / (1 - t) is infinite for that solution, which
makes it the tail (Waadeland's theorem).

R is bounded by Schwarz's lemma: it is analytic outside a circle |n| = radius once its denominator
is cleared, it vanishes at infinity to the order of the series, and it is bounded on that circle.
"""

import math

from flint import arb, arb_poly, fmpq, fmpz_poly

from modulon.cmf.precision import magnitude_bits, working_precision
from modulon.cmf.walks.limits.tail_series import TailEquation

_LEAST_POWER = 16  # the least m and N of the proof above
LEAST_ORDERS = _LEAST_POWER + 3
"""So many powers of 1/n give the least m, however the series begins."""

_BOUND_BITS = 53
_LARGEST_LOG = 60  # of a radius; no walk is that deep


class Tail:
    """The series of the tail to `n_orders` powers of 1/n, in balls of so many bits."""

    def __init__(self, equation: TailEquation, n_orders: int, bits: int) -> None:
        self._equation, self._bits = equation, bits
        with working_precision(bits):
            self._terms = equation.terms(equation.leading(arb), n_orders, arb)
        self._power = n_orders + 2 * equation.first // equation.spacing - 1
        with working_precision(_BOUND_BITS):
            self._sizes = [term.abs_upper() for term in self._terms]
            self.radius = self._radius()
            """The depth at which the terms are all of about one size."""
            self._residue = self._residue_bound()

    def estimated_bits(self, depth: int) -> float:
        """Return about how many bits of t(depth) `at` gives."""
        size = (
            magnitude_bits(self._residue) - self._equation.bottom.leading_coefficient().bit_length()
        )
        return float(self._power * math.log2(depth / self.radius) - size - 2)

    def at(self, depth: int) -> arb | None:
        """Enclose t(depth); return None if the proof does not hold from so small a depth."""
        equation = self._equation
        with working_precision(_BOUND_BITS):
            *lower, leading = equation.bottom.coeffs()
            negative = fmpz_poly([x if x < 0 else 0 for x in lower] + [leading])
            least_bottom = arb(negative(depth)) / arb(depth) ** len(lower)
            error = self._residue / least_bottom * (arb(self.radius) / depth) ** self._power
            is_deep = depth >= max(_LEAST_POWER, self.radius) and least_bottom > 0
            if not (is_deep and error * depth < 1 and self._is_regular(depth)):
                return None
        with working_precision(self._bits):
            x = 1 / arb(depth).root(equation.spacing)
            u = arb_poly(self._terms)(x) * x**equation.first
            return u + fmpq(1, 2) + arb(0, error.abs_upper())

    def _radius(self) -> int:
        first = max(0, magnitude_bits(self._sizes[0]))
        half = len(self._sizes) // 2
        later = enumerate(self._sizes[half:], half)
        log = max([0.0, *((magnitude_bits(size) - first) / k for k, size in later if size > 0)])
        return math.ceil(math.exp2(min(self._equation.spacing * log, _LARGEST_LOG))) + 2

    def _residue_bound(self) -> arb:
        """Bound n |R(n)| bottom(n) / n^degree on the circle."""
        equation, radius = self._equation, self.radius
        w = arb_poly(self._sizes)(1 / arb(radius - 1).root(equation.spacing))
        w *= radius + 1 if equation.first < 0 else 1
        top, bottom = (fmpz_poly([*map(abs, x)])(radius) for x in (equation.top, equation.bottom))
        return ((w * w + w) * bottom + top) / arb(radius) ** (equation.bottom.degree() - 1)

    def _is_regular(self, depth: int) -> bool:
        """Whether w(n) >= -1/n, and w falls by at most 1/4 in a step, from this depth on."""
        first, spacing = self._equation.first, self._equation.spacing
        x = 1 / arb(depth).root(spacing)
        least = self._terms[0] - x * arb_poly(self._sizes[1:])(x)
        slopes = arb_poly([size * max(0, k + first) for k, size in enumerate(self._sizes)])
        fall = slopes(x) * x**first / depth
        return bool(least > (-1 if first == spacing else 0) and 4 * fall < 1)
