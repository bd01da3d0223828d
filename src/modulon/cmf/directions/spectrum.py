"""The sizes of a step's eigenvalues as n grows, and the two of them that a walk follows."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

from flint import fmpz_poly

from modulon.cmf.directions.samples import Growth
from modulon.cmf.precision import working_precision
from modulon.cmf.walks import matrices
from modulon.cmf.walks.limits.spectrum import complex_roots, leading_polynomial
from modulon.cmf.walks.steps import Step

_ROOT_BITS = 80
_PLACES = 10  # eigenvalues of one modulus must get one size, though their balls differ
# A power of the depth in the error moves a measured rate by up to this share, or this gap.
_SHARE, _GAP = 0.15, 0.3


class Size(NamedTuple):
    """The size of a factor n^order e^rate, which a walk gains at its n-th step."""

    order: Fraction
    rate: float

    def over(self, other: "Size") -> "Size":
        return Size(self.order - other.order, self.rate - other.rate)

    def mean_log(self, first: int, last: int) -> float:
        """Return the mean of its logarithm from one step to another."""
        mean_log_n = (math.lgamma(last + 1) - math.lgamma(first + 1)) / (last - first)
        return float(self.order) * mean_log_n + self.rate


def eigenvalue_sizes(step: Step) -> list[Size]:
    """List the sizes over their geometric mean, largest first. The step must have an inverse."""
    sizes = [*_root_sizes(matrices.characteristic(step.matrix))]
    orders, rates = zip(*sizes, strict=True)
    mean = Size(sum(orders, Fraction()) / len(sizes), math.fsum(rates) / len(sizes))
    relative = (size.over(mean) for size in sizes)
    return sorted((Size(order, round(rate, _PLACES)) for order, rate in relative), reverse=True)


def _root_sizes(terms: Sequence[fmpz_poly]) -> Iterator[Size]:
    """Follow the Newton polygon of a polynomial, whose terms are given with the leading first."""
    while len(terms) > 1:
        order, polynomial = leading_polynomial(terms)
        with working_precision(_ROOT_BITS):
            logs = [float(abs(root).log()) for root in complex_roots(polynomial) if root != 0]
        yield from (Size(order, log) for log in logs)
        terms = terms[len(logs) :]


def followed(
    sizes: Sequence[Size], growth: float, decay: float, depth: int
) -> tuple[Growth, Growth] | None:
    """Return the eigenvalue of q and the ratio by which the error falls, if two fit a walk.

    From `depth` to twice that, log q rose by `growth` a step, beside the mean of the eigenvalues.
    From half the depth to `depth`, the logarithm of the error fell by `decay` a step.
    """

    def misfit(pair: tuple[Size, Size]) -> float:
        of_q, of_error = pair[0].mean_log(depth, 2 * depth), pair[1].mean_log(depth // 2, depth)
        return abs(of_q - growth) + abs(of_error - decay)

    pairs = [(first, first.over(other)) for first, other in combinations(sizes, 2)]
    nearest = min(pairs, key=misfit)
    expected = nearest[1].mean_log(depth // 2, depth)
    if not math.isclose(expected, decay, rel_tol=_SHARE, abs_tol=_GAP):
        return None
    # A short walk cannot tell close eigenvalues apart. All but special walks follow the larger in
    # the end, so that is taken, and its distance from the one that fits best is the error.
    largest = next(pair for pair in pairs if all(map(_are_close, pair, nearest)))
    of_q, ratio = (
        Growth(float(x.order), x.rate, 0 if x.order else abs(x.rate - y.rate))
        for x, y in zip(largest, nearest, strict=True)
    )
    return of_q, ratio


def _are_close(first: Size, second: Size) -> bool:
    return first.order == second.order and abs(first.rate - second.rate) < _GAP
