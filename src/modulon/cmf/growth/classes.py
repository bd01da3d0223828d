"""The class of convergence of a fraction and its exact rate, from the leading terms of a and b."""

import math
from typing import Literal, NamedTuple

from flint import arb, fmpz, fmpz_poly

from modulon.cmf.precision import working_precision
from modulon.cmf.walks.limits.roots import shifted
from modulon.cmf.walks.results import WalkError

ClassName = Literal["factorial", "exponential", "root", "power", "alternating"]

_RATE_BITS = 96  # nothing cancels in the rate, so this makes it the nearest float


class ClassAndRate(NamedTuple):
    """How the error of a fraction falls. Inflation and shifts of n change neither member."""

    convergence: ClassName
    rate: float
    """The limit of -log(error) / depth: infinite for the factorial class, 0 for the slow ones."""


def class_and_rate(a: fmpz_poly, b: fmpz_poly) -> ClassAndRate:
    """Classify a fraction without walking it, or raise a `WalkError` if it oscillates for ever.

    Whether b has a root that ends the fraction is not looked at.
    """
    excess, lead = b.degree() - 2 * a.degree(), b.leading_coefficient()
    if a and excess < 0:
        return ClassAndRate("factorial", math.inf)
    if a and excess in (1, 2) and lead > 0:
        return ClassAndRate("root" if excess == 1 else "alternating", 0.0)
    if a and excess == 0:
        if a.leading_coefficient() ** 2 + 4 * lead > 0:
            return ClassAndRate("exponential", _rate(a.leading_coefficient(), lead))
        top = discriminant(a, b)
        shortfall, lead_of_top = b.degree() - top.degree(), top.leading_coefficient()
        if shortfall == 1 and lead_of_top > 0:
            return ClassAndRate("root", 0.0)
        # The tail's quadratic has real roots if 1 + 4b(n) / (a(n) a(n-1)) is at least -1 / (4 n^2).
        if not top or shortfall > 2 or (shortfall == 2 and lead_of_top >= lead):
            return ClassAndRate("power", 0.0)
    raise WalkError("not_converging", "p/q oscillates for ever")


def discriminant(a: fmpz_poly, b: fmpz_poly) -> fmpz_poly:
    """Return a(n) a(n - 1) + 4 b(n)."""
    return a * shifted(a, -1) + 4 * b


def _rate(a_lead: fmpz, b_lead: fmpz) -> float:
    """Return log |x1 / x2| for the real roots of x^2 - A x - B."""
    gap_squared = a_lead**2 if b_lead > 0 else a_lead**2 + 4 * b_lead  # of |x1| - |x2|
    with working_precision(_RATE_BITS):
        return float(2 * (arb(gap_squared) / (4 * abs(b_lead))).sqrt().asinh())
