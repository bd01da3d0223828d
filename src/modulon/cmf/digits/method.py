"""What the ways of enclosing a limit have in common."""

import math

from flint import arb

from modulon.cmf.precision import magnitude_bits
from modulon.cmf.walks.values import Value


class Method:
    """What is known of a limit, and a way to learn more. This class itself can learn nothing.

    All times are estimates from the sizes of the work. None is read from a clock.
    """

    def __init__(self, exact: Value | None = None) -> None:
        self.exact = exact
        """The limit, once it is known to be rational. If q is 0 it is infinite."""
        self.best = arb("nan")
        """The narrowest ball so far."""

    def refine(self, bits: int, seconds: float) -> None:
        """Bring `best` to this `accuracy`, unless that would take longer. It may set `exact`."""

    def reach(self, seconds: float) -> int:
        """Return the `accuracy` that can be had in this time."""
        return int(max(0, accuracy(self.best)))

    def seek_exact(self, *, is_quick: bool) -> None:
        """Set `exact` if it can be proven."""

    def settle_on(self, decimal: str) -> None:
        """Set `exact` to a decimal that `best` lies around, if evidence is all that there is."""

    @property
    def scale(self) -> float:
        """The depth from which the step follows its leading terms."""
        return 0.0

    @property
    def obstacle(self) -> str:
        """Why no digit is within reach, if none is."""
        return "p/q converges too slowly, or not at all"


def accuracy(ball: arb) -> float:
    """Return a number of bits for which the radius is below 2^-bits max(1, |ball|)."""
    if not ball.is_finite():
        return -math.inf
    if ball.is_exact():
        return math.inf
    return max(0, magnitude_bits(ball.abs_lower()) - 1) - magnitude_bits(ball.rad())
