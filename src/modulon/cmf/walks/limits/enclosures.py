"""Balls around the limit of a walk, from the values of p/q at a few depths."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from flint import arb, fmpz

from modulon.cmf.precision import working_precision

WORKING_BITS = 576
"""It holds the digits of a `value`."""
SLOWEST = 0.68
"""Moves that shrink by this leave 30 times the last one to go, as an error of n^-0.12 does."""

_UNSEEN_BITS = 540  # a move this far below p/q shows in none of them
_GAP_BITS = 40
_WIDTH_BITS = 16
_SPARE_BITS = 24
_MARGIN = 256
_ESTIMATE_MARGIN = 16


class Value(NamedTuple):
    """p/q as it is given. An fmpq would take its gcd again."""

    p: fmpz
    q: fmpz

    @staticmethod
    def of(corner: Any) -> Value:
        """From rows * product * columns."""
        return Value(corner[0, 0], corner[1, corner.ncols() - 1])

    def ball(self) -> arb:
        return arb(self.p) / self.q

    def move_to(self, later: Value) -> Move:
        top = self.q * later.p - self.p * later.q
        return Move(arb(top) / (arb(later.q) * self.q), arb(later.q))


class Move(NamedTuple):
    """From p/q to a later value."""

    distance: arb
    """NaN if the later q is 0."""
    q: arb
    """The later q. Only its sign matters."""


@dataclass(frozen=True)
class Enclosure:
    """A ball that holds the limit, and the depth to which it is as good as the walk itself."""

    ball: arb
    depth: int

    def __reduce__(self) -> tuple[Any, ...]:
        ends = [(*map(int, x.man_exp()),) for x in (self.ball.mid(), self.ball.rad())]
        return _enclosure, (*ends, self.depth)


def _enclosure(middle: tuple[int, int], radius: tuple[int, int], depth: int) -> Enclosure:
    with working_precision(WORKING_BITS + middle[0].bit_length()):
        return Enclosure(arb(arb(middle), arb(radius)), depth)


def between(own: Move, far: Move) -> arb | None:
    """The distances between the two ends of a recurrence's tail; None if q passes 0 there."""
    if not own.q * far.q > 0:
        return None
    half = (far.distance - own.distance) / 2
    return own.distance + half + arb(0, half.abs_upper())


def extrapolated(halfway: Move, gap: Move, beyond: Move) -> arb | None:
    """The distances at which the limit may lie, from the moves to 3N/2, 2N and 2N + 1.

    None unless they shrink faster than under logarithmic growth, where the second is 0.7095 times
    the first.
    """
    last = abs(gap.distance - halfway.distance)
    if not last < SLOWEST * abs(halfway.distance):
        return None
    step = beyond.distance - gap.distance
    radius = _MARGIN * (last + abs(step if step.is_finite() else halfway.distance))
    return gap.distance + arb(0, radius.abs_upper())


def accelerated(values: Sequence[Value]) -> arb | None:
    """The limit of a slow walk from its values at doubling depths, by Wynn's epsilon algorithm.

    Each even column of its table takes out one more power of the depth. It is given only the last
    values whose moves shrink: from moves that grow, it finds the number that the walk has left.
    """
    moves = [abs(value.move_to(later).distance) for value, later in pairwise(values)]
    first = max((k for k in range(1, len(moves)) if not moves[k] < moves[k - 1]), default=0)
    column = [value.ball() for value in values[first:]]
    earlier, estimates = [arb(0)] * len(column), []
    while len(column) >= 5:
        for _ in range(2):
            steps = zip(earlier[1:], pairwise(column), strict=False)
            earlier, column = column, [x + 1 / (after - before) for x, (before, after) in steps]
        radius = _ESTIMATE_MARGIN * (abs(column[-1] - column[-2]) + abs(column[-2] - column[-3]))
        estimates.append(column[-1] + arb(0, radius.abs_upper()))
    return min(filter(arb.is_finite, estimates), key=arb.rad, default=None)


def around(value: Value, distances: arb, depth: int, gap: arb | None = None) -> Enclosure:
    """The limit, if it lies at one of these distances from p/q.

    With a `gap`, the ball is widened by far more than moves that `are_accurate` can be out. So it
    is the same for all practical purposes whether they were exact or not, and so on every device.
    """
    with working_precision(WORKING_BITS):
        radius = distances.rad() * (1 + arb((1, -_WIDTH_BITS)))
        radius += _unseen(value, gap) if gap is not None else 0
        bits = magnitude_bits(abs(value.ball()) + abs(distances)) - magnitude_bits(radius)
    with working_precision(max(WORKING_BITS, bits + 64)):
        return Enclosure(value.ball() + distances.mid() + arb(0, radius.abs_upper()), depth)


def are_accurate(moves: Sequence[Move], gap: arb, value: Value) -> bool:
    """Whether more precision would change neither delta nor the digits of the limit."""
    if not all(move.distance.is_finite() for move in moves):
        return False
    if gap.rel_accuracy_bits() < _GAP_BITS + _SPARE_BITS:
        return False
    width = max((move.distance - gap).abs_lower() for move in moves)
    allowed = (_unseen(value, gap) + width * arb((1, -_WIDTH_BITS))) * arb((1, -_SPARE_BITS))
    return all(move.distance.rad() < allowed for move in moves)


def magnitude_bits(ball: arb) -> int:
    """The least k for which 2^k is above the whole of |ball|; 0 for 0."""
    mantissa, exponent = ball.abs_upper().man_exp()
    return int(exponent + mantissa.bit_length())


def _unseen(value: Value, gap: arb) -> arb:
    return (abs(gap) * arb((1, -_GAP_BITS))).min(abs(value.ball()) * arb((1, -_UNSEEN_BITS)))
