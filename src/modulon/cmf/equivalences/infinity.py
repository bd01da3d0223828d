"""How the ratio of a recurrence's two solutions behaves as n grows.

With J(n) = -a(n) a(n - 1) / b(n), one step multiplies that ratio by about x, where
x + 1/x + 2 = J(n). The first terms of J at infinity thus give the ratio's expansion

    n^(e n) C^n exp(2 sqrt(d n)) n^g.

A rational U(n) can change nothing in it but g, by an integer, and can turn it upside down.
"""

import math
from fractions import Fraction
from typing import Literal, NamedTuple

from flint import fmpq, fmpz_poly

from modulon.cmf.walks.limits.roots import shifted

Kind = Literal["factorial", "exponential", "root", "power"]

_GUARD_BITS = 64
# No x but a root of unity has a height below log 2, which bounds the folds that can match two.
_LEAST_HEIGHT = 0.69
# Heights are computed to about 14 digits.
_HEIGHT_TOLERANCE = 1e-11


class Infinity(NamedTuple):
    """The expansion of the ratio. Here "power" includes alternating and periodic ratios."""

    convergence: Kind
    leading: fmpq
    """C in the factorial kind, and otherwise (C + 1/C)/2, which is rational."""
    scale: Fraction | float
    """What a fold by k multiplies by k: e, the height of C, or d. It is 0 in the power kind."""
    exponent_squared: fmpq
    mixes: bool = True
    """It is false if a is so small that the even and the odd convergents stay apart."""

    def folded_leading(self, fold: int) -> fmpq:
        """Return what `leading` becomes under a fold."""
        if self.convergence == "factorial":
            return fmpq((self.leading * fold ** int(self.scale)) ** fold)
        return fmpq(fmpz_poly.chebyshev_t(fold)(self.leading))

    @property
    def rational_exponent(self) -> Fraction | None:
        """The size of g, if g is rational."""
        root = square_root(self.exponent_squared)
        return None if root is None else _fraction(root)

    @property
    def exponent_class(self) -> tuple[bool, Fraction]:
        """A key for g up to its sign and integers. No fold changes it."""
        exponent = self.rational_exponent
        if exponent is None:
            return False, _fraction(self.exponent_squared)
        return True, min(exponent % 1, -exponent % 1)

    @property
    def rate(self) -> float:
        """The logarithm of |C|."""
        if self.convergence == "factorial":
            return math.log(abs(int(self.leading.p))) - math.log(int(self.leading.q))
        return _height(self.leading) - math.log(int((2 * self.leading).q))


def at_infinity(a: fmpz_poly, b: fmpz_poly) -> Infinity:
    """Expand the ratio of the solutions of the fraction with these terms."""
    top = -a * shifted(a, -1)
    order = top.degree() - b.degree()
    if not a or order < -2:
        return Infinity("power", fmpq(-1), 0, fmpq(b.degree() % 2, 4), mixes=False)
    first = fmpq(top.leading_coefficient(), b.leading_coefficient())
    second = _second_term(top) - _second_term(b)  # J = first n^order (1 + second/n + ...)
    if order > 0:
        exponent = second + fmpq(order, 2) - (2 / first if order == 1 else 0)
        return Infinity("factorial", first, Fraction(order), exponent**2)
    if order == -1:
        return Infinity("root", fmpq(-1), -_fraction(first), fmpq(0))
    if order == -2:
        return Infinity("power", fmpq(-1), 0, -first)
    if first == 4:
        return _of_double_root(top - 4 * b, b)
    leading, exponent_squared = first / 2 - 1, first * second**2 / (first - 4)
    if first in (1, 2, 3):  # C is a root of unity
        return Infinity("power", leading, 0, exponent_squared)
    return Infinity("exponential", leading, _height(leading), exponent_squared)


def fold_ratio(first: Fraction | float, second: Fraction | float) -> Fraction | None:
    """Return the k1/k2 for which k1 first = k2 second, if folds can make two scales equal."""
    if not (first and second):
        return Fraction(1) if first == second else None
    if isinstance(first, Fraction) and isinstance(second, Fraction):
        return second / first if (first > 0) == (second > 0) else None
    ratio = Fraction(second / first).limit_denominator(int(first / _LEAST_HEIGHT))
    return ratio if math.isclose(ratio, second / first, rel_tol=_HEIGHT_TOLERANCE) else None


def square_root(square: fmpq) -> fmpq | None:
    """Return the square root that is not negative, if it is rational."""
    if square < 0 or not (square.p.is_square() and square.q.is_square()):
        return None
    return fmpq(square.p.isqrt(), square.q.isqrt())


def _of_double_root(rest: fmpz_poly, b: fmpz_poly) -> Infinity:
    """Expand the ratio where J = 4 + rest/b, so that C is 1."""
    order = b.degree() - rest.degree() if rest else math.inf
    term = fmpq(rest.leading_coefficient(), b.leading_coefficient())
    if order == 1:
        return Infinity("root", fmpq(1), _fraction(term), fmpq(0))
    return Infinity("power", fmpq(1), 0, 1 + term if order == 2 else fmpq(1))


def _height(leading: fmpq) -> float:
    """Return the logarithm of the Mahler measure of q x^2 - p x + q, whose roots are C and 1/C."""
    trace = abs(2 * leading)
    p, q = int(trace.p), int(trace.q)
    if p <= 2 * q:
        return math.log(q)
    scaled = (p << _GUARD_BITS) + math.isqrt((p * p - 4 * q * q) << 2 * _GUARD_BITS)
    return math.log(scaled) - (_GUARD_BITS + 1) * math.log(2)


def _second_term(polynomial: fmpz_poly) -> fmpq:
    degree = polynomial.degree()
    return fmpq(polynomial[degree - 1], polynomial[degree]) if degree else fmpq(0)


def _fraction(number: fmpq) -> Fraction:
    return Fraction(int(number.p), int(number.q))
