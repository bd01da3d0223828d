"""Balls around the limit of a larger walk, or of one that reads p and q with different columns.

They are evidence, and not proof. `Convergence` estimates them, once a trial walk has shown that
p/q is steady. One is used only if it holds the whole of another, from at least twice the depth.
"""

import math
from decimal import Decimal
from functools import partial

from flint import arb, fmpz

from modulon.cmf.digits import products
from modulon.cmf.digits.method import Method, accuracy
from modulon.cmf.walks.limits import digits
from modulon.cmf.walks.limits.convergence import Convergence
from modulon.cmf.walks.limits.enclosures import Enclosure
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.values import Value
from modulon.cmf.walks.walk import MAX_DEPTH, Walk
from modulon.device import registry

_FIRST_DEPTH = 16  # a `Convergence` of any small depth walks on for as long as that is cheap
_FAST = 1.7  # a fast walk has about twice the bits at twice the depth
_OVERSHOOT = 8  # an enclosure takes twice its depth, and one that confirms it up to four times that


class HigherOrder(Method):
    """The limit of a walk that never meets a pole or a zero matrix."""

    def __init__(self, walk: Walk) -> None:
        super().__init__()
        self._walk = walk
        self._convergence = Convergence.of(walk, _FIRST_DEPTH, registry.host())
        self._found: list[Enclosure] = []
        """Ever narrower enclosures."""
        match self._convergence.outcome:
            case "oscillates":
                raise WalkError("not_converging", "p/q oscillates, and has no limit")
            case "grows":
                raise WalkError("not_converging", "p/q grows without bound")
            case "constant":
                self.exact = products.value(walk, self._convergence.turning_depth)

    def refine(self, bits: int, seconds: float) -> None:
        self._advance(bits)
        if accuracy(self.best) < bits <= self.reach(seconds):
            depth = math.ceil(bits / self._bits_per_step())
            self._convergence = Convergence.of(self._walk, depth, registry.host())
            self._advance(bits)

    def reach(self, seconds: float) -> int:
        depth = MAX_DEPTH
        while depth and products.seconds(self._walk.step, depth, products.EXACT_BITS) > seconds:
            depth = depth * 7 // 8
        return max(int(self._bits_per_step() * depth / _OVERSHOOT), super().reach(seconds))

    def settle_on(self, decimal: str) -> None:
        if self._convergence.tends_to(partial(digits.exactly, decimal), is_rational=True):
            self.exact = Value(*map(fmpz, Decimal(decimal).as_integer_ratio()))

    @property
    def scale(self) -> float:
        return self._convergence.scale

    def _advance(self, bits: int) -> None:
        """Take enclosures until one of this accuracy is confirmed, or they are no longer cheap."""

        def is_narrower(found: Enclosure) -> bool:
            return not self._found or bool(found.ball.rad() < self._found[-1].ball.rad())

        while self.exact is None and accuracy(self.best) < bits:
            latest = self._convergence.refined(is_narrower)
            if latest is None or not is_narrower(latest):
                return
            confirmed = [
                x.ball
                for x in self._found
                if 2 * x.depth <= latest.depth and x.ball.contains(latest.ball)
            ]
            self.best = confirmed[-1] if confirmed else arb("nan")
            self._found.append(latest)

    def _bits_per_step(self) -> float:
        """Return what the last enclosures gained with each step; 0 if the walk is not fast."""
        last = sorted({x.depth: accuracy(x.ball) for x in self._found}.items())[-3:]
        if len(last) < 3 or self._convergence.power:
            return 0.0
        (_, first), (before, second), (depth, third) = last
        is_fast = third - second > _FAST * (second - first)
        return (third - second) / (depth - before) if is_fast else 0.0
