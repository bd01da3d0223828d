"""Encloses the limit of a walk as tightly as is asked, and writes its digits."""

from dataclasses import replace

from flint import arb

from modulon.arguments import shown, whole_number
from modulon.cmf.digits import decimals, products
from modulon.cmf.digits.higher_order import HigherOrder
from modulon.cmf.digits.method import Method, accuracy
from modulon.cmf.digits.second_order import SecondOrder
from modulon.cmf.precision import magnitude_bits, working_precision
from modulon.cmf.recurrences.fractions import FIRST_COLUMN
from modulon.cmf.walks.limits.recurrence import Recurrence
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.values import Value
from modulon.cmf.walks.walk import MAX_DEPTH, Walk

MAX_DIGITS = 1_000_000

# These times are estimates for one core.
_MOST_SECONDS = 60.0  # for one request
_DOUBT_SECONDS = 2.0  # for each try at telling the limit from 0 or from a short decimal
_EXACT_SECONDS = 10.0  # for the exact value of a walk that ends, whose gcds Ctrl-C cannot stop
_EASY_SECONDS, _EASY_BITS = 0.1, 420  # for `best_ball`, which may take longer for more bits

_SPARE_BITS = 24  # with these, one ball in millions lies across a change of the last digit


class LimitOf:
    """The limit of one walk. It keeps its best ball, so that asking for no more bits is free.

    For a fraction, and for any 2 x 2 walk that reads one column, every ball is proven to hold the
    limit. For other walks that is numerical evidence. The same calls always give the same balls.
    """

    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self._method: Method | None = None

    def ball(self, bits: int) -> arb:
        """Enclose the limit with a radius below 2^-bits max(1, |limit|), or raise a `WalkError`."""
        if accuracy(ball := self._utmost(bits)) < bits:
            raise self._out_of_reach(decimals.digits_of(bits), n_spare=0)
        return ball

    def best_ball(self, bits: int) -> arb:
        """Do what `ball` does, but return a wider ball if that precision is out of easy reach.

        It raises a `WalkError` only if there is no limit, or no finite ball is within easy reach.
        """
        seconds = min(_EASY_SECONDS * max(1, bits / _EASY_BITS), _MOST_SECONDS)
        method, ball = self._chosen(seconds), self._refined(bits, seconds)
        if accuracy(ball) < bits and (reach := method.reach(seconds)):
            ball = self._refined(min(bits, reach), seconds)
        if not ball.is_finite():
            raise WalkError("unsettled", f"no digit is within easy reach: {method.obstacle}")
        return ball

    def exact(self) -> Value | None:
        """Return the limit if it is quickly proven to be rational."""
        method = self._chosen(_EASY_SECONDS)
        method.seek_exact(is_quick=True)
        return method.exact

    @property
    def scale(self) -> float:
        """The depth from which the walk's step follows its leading terms."""
        return self._chosen(_EASY_SECONDS).scale

    def is_easy(self, bits: int) -> bool:
        """Whether this precision takes about a tenth of a second at most."""
        return self._chosen(_EASY_SECONDS).reach(_EASY_SECONDS) >= bits

    def decimal(self, digits: int) -> str:
        """Write this many significant digits, all of them right, or raise a `WalkError`."""
        digits = whole_number(digits, "digits", 1, MAX_DIGITS)
        method, needed = self._chosen(_MOST_SECONDS), decimals.bits_of(digits)
        n_spare, ball = _SPARE_BITS, self._utmost(needed + _SPARE_BITS)
        while method.exact is None:
            if text := decimals.of_ball(ball, digits):
                return text
            if accuracy(ball) < needed + n_spare:
                raise self._out_of_reach(digits, n_spare)
            if not ball.contains(0):  # the zeros after the point are not significant
                n_spare = _SPARE_BITS + max(0, -magnitude_bits(ball.abs_lower()))
            is_short = accuracy(ball) < needed + n_spare
            ball = self._utmost(needed + n_spare) if is_short else self._narrower(ball)
        return decimals.of_fraction(*_finite(method.exact), digits)

    def _narrower(self, ball: arb) -> arb:
        """Narrow a ball around 0 or a short decimal, unless that is shown to be the limit."""
        method, bits = self._chosen(_MOST_SECONDS), int(accuracy(ball))
        method.seek_exact(is_quick=True)
        method.seek_exact(is_quick=False)
        if accuracy(narrower := self._refined(2 * bits, _DOUBT_SECONDS)) >= 2 * bits:
            return narrower
        method.settle_on(decimal := decimals.shortest(narrower))
        if method.exact is not None:
            return narrower
        near = f"{decimal} to {decimals.digits_of(bits):,} digits"
        raise WalkError("unsettled", f"the limit agrees with {near}, but may lie on either side")

    def _utmost(self, bits: int) -> arb:
        """Give a ball of this accuracy if it can be had at all."""
        if accuracy(self._refined(bits, _MOST_SECONDS)) < bits:
            self._chosen(_MOST_SECONDS).seek_exact(is_quick=False)
        return self._refined(bits, 0)

    def _out_of_reach(self, digits: int, n_spare: int) -> WalkError:
        """Make the error for so many digits, which take `n_spare` bits more than their own."""
        method = self._chosen(_MOST_SECONDS)
        # A ball that is already there needs fewer bits to spare.
        in_hand = accuracy(method.best) - max(0, n_spare - _SPARE_BITS / 2)
        bits = max(method.reach(_MOST_SECONDS) - n_spare, in_hand)
        reach = min(decimals.digits_of(bits), digits - 1)
        reach -= reach % 10 ** max(0, len(str(reach)) - 2)  # it is good to two figures
        remark = f"; {reach:,} can be had" if reach > 0 else f": {method.obstacle}"
        return WalkError("unsettled", f"{digits:,} digits are out of reach{remark}")

    def _refined(self, bits: int, seconds: float) -> arb:
        method = self._chosen(seconds)
        method.refine(bits, seconds)
        if method.exact is None:
            return method.best
        with working_precision(bits + _SPARE_BITS):
            return _finite(method.exact).ball()

    def _chosen(self, seconds: float) -> Method:
        self._method = self._method or _method_for(self.walk, min(seconds, _EXACT_SECONDS))
        return self._method


def _method_for(walk: Walk, seconds: float) -> Method:
    """Choose the method, or raise the `WalkError` of a walk that plainly has no limit."""
    if not walk.is_endless:
        if (end := walk.end()).status != "rational":
            raise end
        depth = int(walk.freezing_depth)
        if depth <= MAX_DEPTH and products.seconds(walk.step, depth, products.EXACT_BITS) < seconds:
            return _constant(products.value(walk, depth))
        if Recurrence(walk).oscillates:  # otherwise the bounds on a tail hold up to its end
            raise WalkError("unsettled", f"the walk ends at depth {shown(depth)}, out of reach")
    if not walk.is_second_order:
        return HigherOrder(walk)
    if walk.is_fraction:  # the same values, one step later, by a recurrence without b's roots
        walk = replace(walk, columns=FIRST_COLUMN)
    recurrence = Recurrence(walk)
    if not recurrence.is_constant:
        return SecondOrder(walk, recurrence)
    return _constant(products.value(walk, 0))


def _constant(value: Value) -> Method:
    if not value.q:
        raise WalkError("small_denominator", "q is 0 from some depth on")
    return Method(value)


def _finite(value: Value) -> Value:
    if not value.q:
        raise WalkError("not_converging", "p/q grows without bound")
    return value
