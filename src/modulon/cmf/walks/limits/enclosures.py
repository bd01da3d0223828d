"""Balls around the limit of a walk, from the values of p/q at a few depths."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from flint import arb

from modulon.cmf.precision import magnitude_bits, working_precision
from modulon.cmf.walks.values import WIDTH_BITS, WORKING_BITS, Difference, Value, negligible_error

SLOWEST = 0.68
"""Differences that shrink by this leave 30 times the last one to go, as an error n^-0.12 does."""

# An estimated radius is this many times the last differences, of p/q and of Wynn's estimates.
_MARGIN, _WYNN_MARGIN = 256, 16


@dataclass(frozen=True)
class Enclosure:
    """A ball that holds the limit, and the depth to which it is as good as the walk itself."""

    ball: arb
    depth: int

    def __reduce__(self) -> tuple[object, ...]:
        ends = [(*map(int, x.man_exp()),) for x in (self.ball.mid(), self.ball.rad())]
        return _enclosure, (*ends, self.depth)


def _enclosure(middle: tuple[int, int], radius: tuple[int, int], depth: int) -> Enclosure:
    with working_precision(WORKING_BITS + middle[0].bit_length()):
        return Enclosure(arb(arb(middle), arb(radius)), depth)


def between(own: Difference, far: Difference) -> arb | None:
    """Return the ball of distances between the two bounds of a tail; None if q passes 0 there."""
    if not own.q * far.q > 0:
        return None
    half = (far.distance - own.distance) / 2
    return own.distance + half + arb(0, half.abs_upper())


def extrapolated(halfway: Difference, gap: Difference, beyond: Difference) -> arb | None:
    """Return the distances at which the limit may lie, from the values at 3N/2, 2N and 2N + 1.

    It is None unless p/q slows down faster than under logarithmic growth, where it goes 0.7095
    times as far from 3N/2 to 2N as from N to 3N/2.
    """
    last = abs(gap.distance - halfway.distance)
    if not last < SLOWEST * abs(halfway.distance):
        return None
    step = beyond.distance - gap.distance
    radius = _MARGIN * (last + abs(step if step.is_finite() else halfway.distance))
    return gap.distance + arb(0, radius.abs_upper())


def accelerated(values: Sequence[Value]) -> arb | None:
    """Estimate a slow walk's limit from its values at doubling depths, by Wynn's epsilon algorithm.

    Each even column of its table takes out one more power of the depth. It is given only the last
    values whose differences shrink: from growing ones, it finds the number that the walk has left.
    """
    distances = [abs(value.difference_to(later).distance) for value, later in pairwise(values)]
    first = max(
        (k for k in range(1, len(distances)) if not distances[k] < distances[k - 1]), default=0
    )
    column = [value.ball() for value in values[first:]]
    earlier, estimates = [arb(0)] * len(column), []
    while len(column) >= 5:
        for _ in range(2):
            steps = zip(earlier[1:], pairwise(column), strict=False)
            earlier, column = column, [x + 1 / (after - before) for x, (before, after) in steps]
        radius = _WYNN_MARGIN * (abs(column[-1] - column[-2]) + abs(column[-2] - column[-3]))
        estimates.append(column[-1] + arb(0, radius.abs_upper()))
    return min(filter(arb.is_finite, estimates), key=arb.rad, default=None)


def around(value: Value, distances: arb, depth: int, gap: arb | None = None) -> Enclosure:
    """Enclose the limit, given that it lies at one of these distances from p/q.

    With a `gap`, the ball is widened by far more than the error that `values.are_accurate` allows.
    So it is practically the same whether the distances were exact or not, and so on every device.
    """
    with working_precision(WORKING_BITS):
        radius = distances.rad() * (1 + arb((1, -WIDTH_BITS)))
        radius += negligible_error(value, gap) if gap is not None else 0
        bits = magnitude_bits(abs(value.ball()) + abs(distances)) - magnitude_bits(radius)
    with working_precision(max(WORKING_BITS, bits + 64)):
        return Enclosure(value.ball() + distances.mid() + arb(0, radius.abs_upper()), depth)
