"""Proven enclosures of the limit of a 2 x 2 walk that reads one column, such as a fraction."""

from flint import arb, arb_mat

from modulon.cmf.digits import products, rational_limits
from modulon.cmf.digits.plans import Planner
from modulon.cmf.digits.tail import Tail
from modulon.cmf.precision import working_precision
from modulon.cmf.walks.limits.recurrence import Recurrence
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.values import Value
from modulon.cmf.walks.walk import MAX_DEPTH, Walk

_GUARD_BITS = 64  # for the rounding errors of a product
_QUICK_DEGREE, _LARGEST_DEGREE = 16, 128  # of a rational tail


class SecondOrder:
    """The limit of a walk that never ends or freezes."""

    def __init__(self, walk: Walk, recurrence: Recurrence) -> None:
        if recurrence.oscillates:
            raise WalkError("not_converging", "p/q oscillates, and has no limit")
        self._walk, self._recurrence = walk, recurrence
        self._planner = Planner(walk.step, recurrence)
        self.turning_depth = self._planner.turning_depth

    def seconds(self, bits: int) -> float:
        return self._planner.plan(bits).seconds

    def exact(self, *, is_quick: bool) -> Value | None:
        degree = _QUICK_DEGREE if is_quick else _LARGEST_DEGREE
        return rational_limits.from_rational_tail(self._walk, self._recurrence, degree)

    def enclosure(self, bits: int, seconds: float) -> arb:
        _, depth, n_orders = self._planner.plan(bits)
        step, precision = self._walk.step, bits + _GUARD_BITS
        tail = None
        if n_orders:
            series = Tail(self._planner.equation, n_orders, precision)
            deeper = self._planner.depth_for(bits, series.estimated_bits) or MAX_DEPTH
            while (tail := series.at(deeper)) is None and deeper < MAX_DEPTH:
                deeper *= 2
            if products.seconds(step, deeper, bits) < 2 * seconds:
                depth = deeper
            else:
                tail = series.at(depth)
        with working_precision(precision + depth.bit_length() ** 2):
            rows = arb_mat(self._walk.rows) * products.in_balls(step, 0, depth)
            if tail is not None:
                p, q = self._read(rows, depth, tail, arb(1))
                return p / q
            least = self._recurrence.least_tail(depth)
            if least is None:
                return arb("nan")
            p, q = self._read(rows, depth, arb(1), arb(0))
            far_p, far_q = self._read(rows, depth, arb(least.p), arb(least.q))
            return (p / q).union(far_p / far_q) if q * far_q > 0 else arb("nan")

    def _read(self, rows: arb_mat, depth: int, top: arb, bottom: arb) -> list[arb]:
        """Return p and q for a tail of top / bottom."""
        return (rows * arb_mat(2, 1, self._recurrence.column(depth, top, bottom))).entries()
