"""Proven enclosures of the limit of a 2 x 2 walk that reads one column, such as a fraction.

The limit is a Mobius image of the tail at any depth. Past the last depth at which the walk may
turn, the tail lies between `Recurrence.least_tail` and infinity, which is enough for a fast walk.
For a slow one it lies in the ball of a `Tail`.
"""

from flint import arb, arb_mat

from modulon.arguments import shown
from modulon.cmf.digits import products, rational_limits
from modulon.cmf.digits.method import Method, accuracy
from modulon.cmf.digits.plans import DEEPEST, Plan, Planner
from modulon.cmf.digits.tail import Tail
from modulon.cmf.precision import working_precision
from modulon.cmf.walks.limits import roots
from modulon.cmf.walks.limits.recurrence import Recurrence
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk

_SPARE_BITS = 16  # a plan aims at so many more, since its estimates are rough
_GUARD_BITS = 64  # for the rounding errors of a series and of a product
_QUICK_DEGREE, _LARGEST_DEGREE = 16, 256  # of a rational tail; to look takes 1 ms and 0.1 s
_LATE_SECONDS = 0.01  # a turning depth that takes longer to reach is worth naming
_BLIND_SECONDS = 8.0  # at most this goes into a walk whose q cannot be told from 0


class SecondOrder(Method):
    """The limit of a walk that meets no pole or zero matrix. It may end or freeze."""

    def __init__(self, walk: Walk, recurrence: Recurrence) -> None:
        if recurrence.oscillates:
            raise WalkError("not_converging", "p/q oscillates, and has no limit")
        super().__init__()
        self._walk, self._recurrence = walk, recurrence
        self._planner = Planner(walk.step, recurrence)
        self._lost_bits = _SPARE_BITS
        """How far a ball falls short of its plan, as that of a walk that rests and then turns."""
        self._degree = 0
        """The tail is known not to be a rational function of a lower degree."""
        self._was_walked = False

    def refine(self, bits: int, seconds: float) -> None:
        blind_seconds = min(seconds, _BLIND_SECONDS)
        while self.exact is None and accuracy(self.best) < bits:
            aim = bits + self._lost_bits
            plan = self._planner.plan(aim)
            is_blind = self._was_walked and not self.best.is_finite()
            if plan.seconds > (blind_seconds if is_blind else seconds):
                self.seek_exact(is_quick=True)
                return
            ball, self._was_walked = self._enclosure(plan, aim, seconds), True
            seconds, blind_seconds = seconds - plan.seconds, blind_seconds - plan.seconds
            if accuracy(ball) > accuracy(self.best):
                self.best = ball
            if not ball.is_finite():
                self.seek_exact(is_quick=True)
                self._lost_bits += aim
            elif accuracy(ball) < bits:
                self._lost_bits += bits - int(accuracy(ball)) + _SPARE_BITS

    def reach(self, seconds: float) -> int:
        if self._was_walked and not self.best.is_finite():
            return 0
        return max(self._planner.reach(seconds) - self._lost_bits, super().reach(seconds))

    def seek_exact(self, *, is_quick: bool) -> None:
        degree = _QUICK_DEGREE if is_quick else _LARGEST_DEGREE
        if self.exact is None and degree > self._degree and self._walk.is_endless:
            self.exact = rational_limits.from_rational_tail(self._walk, self._recurrence, degree)
            self._degree = degree

    @property
    def scale(self) -> float:
        top, bottom = self._recurrence.top, self._recurrence.bottom
        common = top.gcd(bottom)  # inflating a fraction does not change its limit
        return max(roots.largest_size(x / common) for x in (top, bottom, top - bottom))

    @property
    def obstacle(self) -> str:
        if self._was_walked and not self.best.is_finite():
            return "the limit may be infinite, or p/q rests far from it for too long"
        depth = self._planner.turning_depth
        if products.seconds(self._walk.step, depth, 0) > _LATE_SECONDS:
            return f"p/q may still turn beyond depth {shown(depth // 2)}"
        return "p/q converges too slowly"

    def _enclosure(self, plan: Plan, bits: int, seconds: float) -> arb:
        """Carry out a plan. The ball is not finite if q may be 0 in the limit."""
        depth, tail = self._tail(plan, bits, seconds) if plan.n_orders else (plan.depth, None)
        # Each level of the product's tree may cancel a power of the depth.
        with working_precision(bits + _GUARD_BITS + depth.bit_length() ** 2):
            if tail is not None:  # the ball itself, put into both p and q, would not shrink
                ends = [(tail.lower(), arb(1)), (tail.upper(), arb(1))]
            elif least := self._recurrence.least_tail(depth):
                ends = [(arb(least.p), arb(least.q)), (arb(1), arb(0))]
            else:
                return arb("nan")
            columns = arb_mat([self._recurrence.column(depth, *end) for end in ends]).transpose()
            product = products.in_balls(self._walk.step, depth)
            p, far_p, q, far_q = (arb_mat(self._walk.rows) * product * columns).entries()
            return (p / q).union(far_p / far_q) if q * far_q > 0 else arb("nan")

    def _tail(self, plan: Plan, bits: int, seconds: float) -> tuple[int, arb | None]:
        """Make the series, and take it at the depth that its terms ask for, if there is time."""
        series = Tail(self._planner.equation, plan.n_orders, bits + _GUARD_BITS)
        depth = self._planner.depth_for(bits, series.estimated_bits) or DEEPEST
        while depth <= DEEPEST and products.seconds(self._walk.step, depth, bits) < 2 * seconds:
            if (tail := series.at(depth)) is not None:
                return depth, tail
            depth *= 2
        return plan.depth, series.at(plan.depth)
