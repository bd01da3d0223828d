"""Encloses the limit of a walk as tightly as is asked."""

from flint import arb

from modulon.cmf.walks.walk import Walk


class LimitOf:
    """The limit of one walk. It keeps what it has worked out, so more bits cost only the rest."""

    def __init__(self, walk: Walk) -> None:
        self.walk = walk

    def ball(self, bits: int) -> arb:
        """Enclose the limit with a radius below 2^-bits max(1, |limit|), or raise a `WalkError`."""
        raise NotImplementedError

    def best_ball(self, bits: int) -> arb:
        """Do what `ball` does, but return a wider ball if that precision is out of easy reach."""
        raise NotImplementedError

    def decimal(self, digits: int) -> str:
        """Write this many significant digits, all of them right, or raise a `WalkError`."""
        raise NotImplementedError
