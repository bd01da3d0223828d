"""Writes the first digits of a number, cut and not rounded."""

import math

from flint import arb, fmpq, fmpz

from modulon.cmf.precision import magnitude_bits, working_precision

_MOST_ZEROS = 6  # a number with more zeros after the point is written with an exponent


def bits_of(digits: int) -> int:
    return math.ceil(digits * math.log2(10))


def digits_of(bits: float) -> int:
    return max(0, math.floor(bits * math.log10(2)))


def of_rational(number: fmpq, digits: int) -> str:
    """Write so many significant digits of a rational number.

    >>> of_rational(fmpq(-2, 3), 4), of_rational(fmpq(1250), 2), of_rational(fmpq(2), 3)
    ('-0.6666', '1.2e+3', '2.00')
    """
    if not number:
        return "0"
    shift = _shift(number.p.bit_length() - number.q.bit_length(), digits)
    figures = str((abs(number) * fmpq(10) ** shift).floor())
    return _written(figures[:digits], len(figures) - shift - 1, is_negative=number < 0)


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


def _shift(magnitude: int, digits: int) -> int:
    """Return a power of ten that puts enough digits of a number near 2^magnitude before the point."""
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
