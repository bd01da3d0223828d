"""Balls in fixed point, from which the numbers of the native screens are made."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from flint import arb

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.precision import bit_length

_POINT_BITS = 448  # a screen's numbers are products of two, which have this many binary places
_CONSTANT_BITS = 1024
_LEAST_KNOWN_BITS = 32
MAX_SIZE_BITS = 48


class Fixed(NamedTuple):
    """A ball in fixed point."""

    scaled: int
    """The floor of its midpoint times 2^_POINT_BITS."""
    size_bits: int
    """The ball lies below 2^size_bits in magnitude, and so does 1."""
    known_bits: int
    """Its radius is below 2^-known_bits."""

    @staticmethod
    def of(ball: arb) -> "Fixed | None":
        """Convert a ball, unless it is too large or too wide for the screen."""
        if not ball.is_finite():
            return None
        radius, (mantissa, exponent) = ball.rad(), map(int, ball.mid().man_exp())
        known_bits = -bit_length(radius) if radius else _CONSTANT_BITS
        if known_bits < _LEAST_KNOWN_BITS or mantissa.bit_length() + exponent > MAX_SIZE_BITS:
            return None
        shift = exponent + _POINT_BITS
        scaled = mantissa << shift if shift > 0 else mantissa >> -shift
        above = (abs(scaled) >> _POINT_BITS - 16) + 2
        return Fixed(scaled, max(1, above.bit_length() - 16), known_bits)


@functools.lru_cache(maxsize=16)
def fixed_constants(constants: tuple[Limit, ...]) -> list[Fixed]:
    """Convert all the constants, or none if one does not suit the screen."""
    found = [*filter(None, (Fixed.of(constant.ball(_CONSTANT_BITS)) for constant in constants))]
    return found if len(found) == len(constants) else []


class Products(NamedTuple):
    """The numbers 1 and c for some factors c, and x times each. They are within 4 units."""

    bits: int
    """They have this many binary places."""
    largest_bits: int
    """The real numbers are below 2^largest_bits."""
    plain: list[int]
    times_x: list[int]

    @staticmethod
    def of(x: Fixed, factors: Sequence[Fixed], number_bits: int) -> "Products":
        """Keep all the places that are known, as long as the integers stay below 2^number_bits."""
        scaled, sizes, knowns = zip(*factors, strict=True)
        largest_bits = x.size_bits + max(sizes)
        # The radius of x c is then below one unit. Rounding adds less than two more.
        bits = min(x.known_bits - max(sizes), min(knowns) - x.size_bits) - 2
        bits = min(bits, min(number_bits, _POINT_BITS - 2) - largest_bits)
        scaled, drop = (1 << _POINT_BITS, *scaled), _POINT_BITS - bits
        times_x = [x.scaled * c >> _POINT_BITS + drop for c in scaled]
        return Products(bits, largest_bits, [c >> drop for c in scaled], times_x)
