"""Quick tests on the leading bits of walks' limits."""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from flint import fmpz, fmpz_mat

_SPARE_BITS = 24  # a relation that leaves so many bits unexplained is chance once in 2^24 times
_LEAST_BITS_TO_COMPARE = 160


class LeadingBits(NamedTuple):
    """A limit or its reciprocal, whichever is at most 1, is within about 1 of scaled / 2^bits."""

    scaled: int
    bits: int

    @staticmethod
    def of(p: fmpz, q: fmpz, known_bits: float) -> "LeadingBits":
        bits = max(0, int(known_bits))
        top, bottom = sorted((p, q), key=abs)
        return LeadingBits(int((top << bits) // bottom), bits)

    def is_rational(self) -> bool:
        """Tell whether they show a fraction. A walk that grows without bound tends to 1/0."""
        if self.bits < 2 * _SPARE_BITS:
            return False
        value = Fraction(self.scaled, 1 << self.bits)
        nearest = value.limit_denominator(1 << (self.bits - _SPARE_BITS) // 2)
        return abs(value - nearest) * (1 << self.bits) < 4


@lru_cache(maxsize=1 << 14)
def are_related(first: LeadingBits, second: LeadingBits) -> bool:
    """Tell whether one limit is a Mobius image of the other. Too few bits cannot deny it."""
    bits = min(first.bits, second.bits)
    if bits < _LEAST_BITS_TO_COMPARE:
        return True
    x, y = (limit.scaled >> limit.bits - bits for limit in (first, second))
    numbers = 1 << bits, x, y, x * y >> bits
    lattice = [[*(int(i == j) for j in range(4)), number] for i, number in enumerate(numbers)]
    shortest = fmpz_mat(lattice).lll().tolist()[0]
    return bool(4 * max(entry.bit_length() for entry in shortest) < bits - _SPARE_BITS)
