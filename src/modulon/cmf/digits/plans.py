"""How deep to walk, and how many terms of the tail's series to take, for so many bits.

Everything here is an estimate. It decides how long the work takes, and never what is proven.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from modulon.cmf.digits import products
from modulon.cmf.digits.tail import LEAST_ORDERS
from modulon.cmf.walks.limits.recurrence import Recurrence
from modulon.cmf.walks.limits.tail_series import TailEquation
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import MAX_DEPTH
from modulon.parallel.cached import cached_property

DEEPEST = 10**9
"""A product in balls takes little memory, so time ends a walk long before this depth does."""

_FIRST_DEPTH = 4
_STRIDE = 4  # depths are tried at distances of a quarter of themselves
_QUICK_SECONDS = 1e-3  # no series is worth making for a walk that takes less
_BITS_PER_ORDER = (2, 4, 6, 8, 10, 12, 14, 17)
_ORDERS_PER_RADIUS = 8  # term k is about k! / pi^k, which is (k / 8)^k
_BOUND_LOSS_BITS = 32  # the proven bound on a series is about this much above its last term
# A series multiplies each pair of its terms. Fitted at 480 to 33,000 bits.
_SECONDS_PER_PAIR, _LONG_BITS = 7e-7, 3000
_MOST_BITS = 1 << 26


class Plan(NamedTuple):
    seconds: float
    depth: int
    n_orders: int
    """The powers of 1/n in the series of the tail; 0 for no series."""


NO_PLAN = Plan(math.inf, DEEPEST, 0)


class Planner:
    """The plans for one recurrence, which must converge."""

    def __init__(self, step: Step, recurrence: Recurrence) -> None:
        self._step, self._recurrence = step, recurrence
        self.turning_depth = recurrence.turning_depth(_FIRST_DEPTH)
        self._gains = [(self.turning_depth, 0.0)]
        """Depths, each with the bits that the walk gains from the turning depth to there."""

    @cached_property
    def equation(self) -> TailEquation:
        return TailEquation(self._recurrence)

    def plan(self, bits: int) -> Plan:
        """Return the quickest way to so many bits."""
        plain = self._plan(bits, 0, lambda _: 0)
        if plain.seconds < _QUICK_SECONDS or not self._has_useful_series:
            return plain
        counts = {max(LEAST_ORDERS, bits // each) for each in _BITS_PER_ORDER}
        return min(plain, *(self._series_plan(bits, count) for count in counts))

    def reach(self, seconds: float) -> int:
        """Return the most bits that have a plan of this time, to within a few in a hundred."""
        bits = 0
        for k in reversed(range(_MOST_BITS.bit_length())):
            if bits >> k < 32 and self.plan(bits + (1 << k)).seconds <= seconds:
                bits += 1 << k
        return bits

    def depth_for(self, bits: int, tail_bits: Callable[[int], float]) -> int | None:
        """Return the depth at which the walk, and what is known of its tail, give so many bits."""
        index, before, had = 0, 0, 0.0
        while index < len(self._gains) or self._extended():
            depth, gain = self._gains[index]
            if (has := gain + tail_bits(depth)) >= bits:
                return depth - int((depth - before) * (has - bits) / (has - had)) * bool(index)
            index, before, had = index + 1, depth, has
        return None

    def _plan(self, bits: int, n_orders: int, tail_bits: Callable[[int], float]) -> Plan:
        depth = self.depth_for(bits, tail_bits)
        if depth is None or self.turning_depth > MAX_DEPTH:  # then the search for it gave up
            return NO_PLAN
        n_terms = n_orders and n_orders * self.equation.spacing
        series_seconds = n_terms**2 * _SECONDS_PER_PAIR * (1 + (bits / _LONG_BITS) ** 1.5)
        return Plan(products.seconds(self._step, depth, bits) + series_seconds, depth, n_orders)

    def _series_plan(self, bits: int, n_orders: int) -> Plan:
        radius = max(self._scale, n_orders / _ORDERS_PER_RADIUS) + 2
        return self._plan(
            bits, n_orders, lambda n: (n_orders - 2) * math.log2(n / radius) - _BOUND_LOSS_BITS
        )

    @cached_property
    def _scale(self) -> float:
        return self._recurrence.scale()

    @cached_property
    def _has_useful_series(self) -> bool:
        """Whether the series gains far more than the walk to the same depth.

        It does in the power class, and where the error changes its sign with each step. Elsewhere
        its smallest term is about as large as the error of the walk itself.
        """
        top, bottom = self._recurrence.top, self._recurrence.bottom
        if top * bottom.leading_coefficient() == bottom * top.leading_coefficient():
            return True  # the tail is constant
        return bool(self._recurrence.growth <= -2 or (top - bottom).leading_coefficient() > 0)

    def _extended(self) -> bool:
        """Add a depth to the table of gains, if there is one within reach."""
        depth, gain = self._gains[-1]
        if depth >= DEEPEST:
            return False
        later = min(depth + max(depth // _STRIDE, _FIRST_DEPTH), DEEPEST)
        self._gains.append((later, gain + (later - depth) * self._gain((depth + later) // 2 + 1)))
        return True

    def _gain(self, n: int) -> float:
        """Return log2 |t / (1 - t)| for the t that the discriminant at n would keep fixed."""
        top, bottom = int(self._recurrence.top(n)), int(self._recurrence.bottom(n))
        if top <= 0 or top == bottom:
            return 0.0
        log_root = (math.log2(top) - math.log2(bottom)) / 2
        if abs(log_root) > 1:
            return 2 * math.atanh(math.exp2(-abs(log_root))) / math.log(2)
        return (
            2 * math.log2(1 + math.exp2(log_root))
            + math.log2(bottom)
            - math.log2(abs(top - bottom))
        )
