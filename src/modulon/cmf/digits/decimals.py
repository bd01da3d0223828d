"""Writes the first digits of a number, cut and not rounded."""

import math
from decimal import Context, Decimal

from flint import arb, fmpz

from modulon.cmf.precision import magnitude_bits, working_precision

_MOST_ZEROS = 6  # a number with more zeros after the point is written with an exponent
_SHOWN_DIGITS = 30


def bits_of(digits: int) -> int:
    return math.ceil(digits * math.log2(10))


def digits_of(bits: float) -> int:
    return max(0, math.floor(bits * math.log10(2)))


def of_fraction(p: fmpz, q: fmpz, digits: int) -> str:
    """Write so many significant digits of p/q.

    >>> [of_fraction(fmpz(p), fmpz(3), 3) for p in (-2, 6, 3750, 0)]
    ['-0.666', '2.00', '1.25e+3', '0']
    """
    if not p:
        return "0"
    shift = _shift(p.bit_length() - q.bit_length(), digits)
    ten = fmpz(10)
    figures = str(abs(p) * ten ** max(shift, 0) // (abs(q) * ten ** max(-shift, 0)))
    return _written(figures[:digits], len(figures) - shift - 1, is_negative=(p < 0) != (q < 0))


def of_ball(ball: arb, digits: int) -> str | None:
    """Write so many significant digits, if all the numbers of a ball begin with the same ones.

    >>> of_ball(arb("0.19996 +/- 0.00001"), 4), of_ball(arb("0.2 +/- 0.00001"), 1)
    ('0.1999', None)
    """
    if not ball.is_finite() or ball.contains(0):
        return None
    shift = _shift(magnitude_bits(ball), digits)
    with working_precision(max(bits_of(digits), ball.bits()) + 64):
        scaled = abs(ball) * arb(10) ** shift
        low, high = (str(fmpz(end.floor().fmpz())) for end in (scaled.lower(), scaled.upper()))
    if len(low) != len(high) or low[:digits] != high[:digits]:
        return None
    return _written(low[:digits], len(low) - shift - 1, is_negative=ball < 0)


def shortest(ball: arb) -> str:
    """Write the short decimal that a narrow ball lies around, to 30 digits at most.

    >>> shortest(arb("0.25 +/- 1e-40")), shortest(arb("-2 +/- 1e-40")), shortest(arb("+/- 1e-9"))
    ('0.25', '-2', '0')
    """
    if ball.contains(0):
        return "0"
    with working_precision(bits_of(2 * _SHOWN_DIGITS)):
        rounded = Decimal(ball.mid().str(_SHOWN_DIGITS, radius=False))
    return f"{rounded.normalize(Context(_SHOWN_DIGITS)):g}"


def _shift(magnitude: int, digits: int) -> int:
    """Return how far to move the point of a number near 2^magnitude, to pass so many digits."""
    return digits + 2 - math.floor(magnitude * math.log10(2))


def _written(figures: str, exponent: int, *, is_negative: bool) -> str:
    """Write the figures, of which the first stands for 10^exponent."""
    if -_MOST_ZEROS <= exponent < 0:
        text = "0." + "0" * (-exponent - 1) + figures
    elif 0 <= exponent < len(figures):
        text = f"{figures[: exponent + 1]}.{figures[exponent + 1 :]}".rstrip(".")
    else:
        text = f"{figures[0]}.{figures[1:]}".rstrip(".") + f"e{exponent:+}"
    return "-" * is_negative + text
