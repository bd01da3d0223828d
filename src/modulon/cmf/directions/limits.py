"""Quick tests on the leading bits of walks' limits."""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from flint import arb, fmpz

from modulon.cmf.naming.relations import is_mobius_image

_SPARE_BITS = 24  # a fraction is proposed if it leaves so many bits unexplained
_SLACK = 4  # in units of the last bit
_LEAST_BITS_TO_COMPARE = 160


class LeadingBits(NamedTuple):
    """A limit or its reciprocal, whichever is at most 1, is about scaled / 2^bits."""

    scaled: int
    bits: int

    @staticmethod
    def of(p: fmpz, q: fmpz, known_bits: float) -> "LeadingBits":
        bits = max(0, int(known_bits))
        top, bottom = sorted((p, q), key=abs)
        return LeadingBits(int((top << bits) // bottom), bits)

    def fraction(self) -> Fraction | None:
        """Propose a fraction that has these bits. A walk that grows without bound gives 0."""
        if self.bits < 2 * _SPARE_BITS:
            return None
        value = Fraction(self.scaled, 1 << self.bits)
        nearest = value.limit_denominator(1 << (self.bits - _SPARE_BITS) // 2)
        return nearest if abs(value - nearest) * (1 << self.bits) < _SLACK else None

    def ball(self) -> arb:
        return arb((self.scaled, -self.bits), (_SLACK, -self.bits))


@lru_cache(maxsize=1 << 14)
def are_related(first: LeadingBits, second: LeadingBits) -> bool:
    """Tell whether one limit is a Mobius image of the other. Too few bits cannot deny it."""
    if min(first.bits, second.bits) < _LEAST_BITS_TO_COMPARE:
        return True
    x, y = first.ball(), second.ball()
    return x.overlaps(y) or is_mobius_image(x, y)
