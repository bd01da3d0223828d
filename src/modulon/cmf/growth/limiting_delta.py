"""The number that the delta of a fraction tends to, in each class of convergence."""

from typing import NamedTuple

from flint import fmpz_poly

from modulon.cmf.growth.classes import ClassAndRate, discriminant
from modulon.cmf.growth.denominators import Slope, determinant_slope
from modulon.cmf.recurrences.fractions import Deflated
from modulon.cmf.walks import measure
from modulon.cmf.walks.limits.roots import largest_size, mean_root, shifted
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import MAX_DEPTH, check_product

# Bits in the steps of a default walk. With factorial reduction, so many take a third of a second.
_DEFAULT_BITS = 3_500_000
# A walk is shorter if its q stays large, and more so if it only shows that q grows exponentially.
_SHARES = {"exponential": 1, "factorial": 1 / 2, "power": 1 / 8, "alternating": 1 / 8}
_LONGER = 8  # a walk whose roots are late may have so many times those bits
_GREATEST_DEFAULT_DEPTH = 100_000
_LEAST_FIRST_DEPTH = 8
# The last depth of a fit over its first. Below the least, the scatter understates the error.
_LEAST_SPAN, _BEST_SPAN = 64, 256
_LEAST_ERROR = 1e-6  # no fit is trusted further, however smooth its points are
_EXPONENTIAL_SLOPE = 0.1  # a q that grows as slowly as 2^N has a slope of 1.4


class Estimate(NamedTuple):
    delta: float | None
    error: float | None


def limiting_delta(
    fraction: Deflated, kind: ClassAndRate, reduces: bool | None, depth: int | None
) -> Estimate:
    """Estimate the limit of delta.

    There is no estimate if the roots are too late for a default depth, nor if q grows only as a
    power of N, as that of a telescoping sum does.
    """
    if reduces is False or kind.convergence == "root":
        return Estimate(-1.0, 0.0)  # q outgrows every power of the error
    slope = _measured_slope(fraction, kind, depth)
    if slope is None:
        return Estimate(None, None)
    if kind.rate == 0:
        return Estimate(-1.0, 0.0) if slope.value > _EXPONENTIAL_SLOPE else Estimate(None, None)
    # The error falls as exp(-gain N), or as N!^-gain.
    gain = kind.rate if reduces else 2 * fraction.a.degree() - fraction.b.degree()

    def delta(value: float) -> float:
        value = max(value, 0.0)  # the determinant is an integer
        return (gain - value) / (gain + value)

    found = delta(slope.value)
    ends = delta(slope.value - slope.error), delta(slope.value + slope.error)
    return Estimate(found, max(ends[0] - found, found - ends[1], _LEAST_ERROR))


def scale(a: fmpz_poly, b: fmpz_poly) -> float:
    """Return the n from which a fraction follows its leading terms."""
    polynomials = [a, b, discriminant(a, b)] if b.degree() >= 2 * a.degree() else [a, b]
    return max(largest_size(polynomial) for polynomial in polynomials if polynomial)


def is_affordable(step: Step, depth: int, times: int = 1) -> bool:
    """Tell whether a walk to a depth costs at most so many times what a default walk does."""
    return depth <= MAX_DEPTH and depth * step.bound_bits(depth) <= times * _DEFAULT_BITS


def _measured_slope(fraction: Deflated, kind: ClassAndRate, depth: int | None) -> Slope | None:
    if fraction.b.degree() == 0 and abs(fraction.b[0]) == 1:
        return Slope(0.0, 0.0)  # so is every determinant
    centred = _centred(fraction)
    step = centred.walk().step
    first = max(_LEAST_FIRST_DEPTH, round(2 * scale(centred.a, centred.b)))
    needed = _LEAST_SPAN * first
    if depth is None and not is_affordable(step, needed, _LONGER):
        return None
    last = depth or max(needed, _default_depth(step, kind))
    if last < needed:
        raise WalkError("unsettled", f"the limit of delta needs depth {needed:,} or more")
    check_product(step, last)
    first, factorial = max(first, last // _BEST_SPAN), kind.convergence == "factorial"
    return measure.alone(
        lambda host: determinant_slope(step, first, last, host, factorial=factorial), last, None
    )


def _default_depth(step: Step, kind: ClassAndRate) -> int:
    depth = min(_DEFAULT_BITS // step.bound_bits(_GREATEST_DEFAULT_DEPTH), _GREATEST_DEFAULT_DEPTH)
    return int(depth * _SHARES[kind.convergence])


def _centred(fraction: Deflated) -> Deflated:
    """Shift n towards the mean of the roots of b, or else of a, as far as no step gets singular.

    That changes no limit of delta, and makes a walk follow its leading terms from the start.
    """
    a, b = fraction.a, fraction.b
    mean = mean_root(b if b.degree() else a).floor()
    shift = int(max([mean, *(root for root, _ in b.roots())]))
    return fraction._replace(a=shifted(a, shift), b=shifted(b, shift))
