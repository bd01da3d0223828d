"""Encloses the limit of a walk as tightly as is asked."""

import math

from flint import arb, fmpq

from modulon.arguments import shown, whole_number
from modulon.cmf.digits import decimals, products
from modulon.cmf.digits.second_order import SecondOrder
from modulon.cmf.precision import magnitude_bits, working_precision
from modulon.cmf.walks import products as exact_products
from modulon.cmf.walks.limits.recurrence import Recurrence
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.values import Value
from modulon.cmf.walks.walk import MAX_DEPTH, Walk
from modulon.device import registry

MAX_DIGITS = 10_000_000
_EASY_SECONDS, _DOUBT_SECONDS, _MOST_SECONDS = 0.1, 1.0, 60.0
_SPARE_BITS = 24


class LimitOf:
    """The limit of one walk. It keeps the best ball that it has found."""

    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self._best = arb("nan")
        self._lost_bits = 0
        self._rational: fmpq | None = None
        self._method: SecondOrder | None = None

    def ball(self, bits: int) -> arb:
        """Enclose the limit with a radius below 2^-bits max(1, |limit|), or raise a `WalkError`."""
        ball = self._refined(bits, _MOST_SECONDS)
        if _accuracy(ball) < bits:
            raise WalkError("unsettled", "that many digits are out of reach")
        return ball

    def best_ball(self, bits: int) -> arb:
        """Do what `ball` does, but return a wider ball if that precision is out of easy reach."""
        seconds = _EASY_SECONDS * max(1, bits / 420)
        while not (ball := self._refined(bits, seconds)).is_finite() and bits > 16:
            bits = bits * 3 // 4
        if not ball.is_finite():
            raise WalkError("unsettled", "no digit is within easy reach")
        return ball

    def decimal(self, digits: int) -> str:
        """Write this many significant digits, all of them right, or raise a `WalkError`."""
        digits = whole_number(digits, "digits", 1, MAX_DIGITS)
        bits = decimals.bits_of(digits) + _SPARE_BITS
        ball = self.ball(bits)
        while self._rational is None:
            if text := decimals.of_ball(ball, digits):
                return text
            self._settle(self._method.exact(is_quick=True))
            bits *= 2
            ball = self.ball(bits)
        return decimals.of_rational(self._rational, digits)

    def _settle(self, value: Value | None) -> None:
        if value is not None:
            if not value.q:
                raise WalkError("not_converging", "p/q grows without bound")
            self._rational = fmpq(value.p, value.q)

    def _refined(self, bits: int, seconds: float) -> arb:
        walk = self.walk
        if self._method is None and self._rational is None:
            if not walk.is_second_order:
                raise WalkError("error", "the walk is not of second order")
            if not walk.is_endless:
                if (end := walk.end()).status != "rational":
                    raise end
                depth = int(walk.freezing_depth)
                if depth > MAX_DEPTH or products.seconds(walk.step, depth, 10**6) > seconds:
                    raise WalkError("unsettled", f"the walk ends only at depth {shown(depth)}")
                product = exact_products.multiplier(walk.step, registry.host())(0, depth)
                self._settle(Value.of(walk.rows * product * walk.columns))
            elif (recurrence := Recurrence(walk)).is_constant:
                self._settle(Value.of(walk.rows * walk.columns))
            else:
                self._method = SecondOrder(walk, recurrence)
        while self._rational is None and _accuracy(self._best) < bits:
            aim = bits + _SPARE_BITS + self._lost_bits
            if (cost := self._method.seconds(aim)) > seconds:
                break
            ball = self._method.enclosure(aim, seconds)
            seconds -= cost
            if _accuracy(ball) > _accuracy(self._best):
                self._best = ball
            if not ball.is_finite():
                self._settle(self._method.exact(is_quick=True))
            if _accuracy(ball) < bits:
                self._lost_bits += int(min(bits + _SPARE_BITS - _accuracy(ball), aim))
        if self._rational is not None:
            with working_precision(bits + _SPARE_BITS):
                return arb(self._rational)
        return self._best


def _accuracy(ball: arb) -> float:
    """Return the greatest number of bits for which a ball is what `LimitOf.ball` promises."""
    if not ball.is_finite():
        return -math.inf
    if ball.is_exact():
        return math.inf
    return max(0, magnitude_bits(ball.abs_lower()) - 1) - magnitude_bits(ball.rad())
