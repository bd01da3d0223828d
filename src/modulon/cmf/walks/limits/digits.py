"""The decimal digits that all the numbers of a ball share."""

import math
from decimal import Decimal
from typing import NamedTuple

from flint import arb

from modulon.cmf.precision import bit_length, working_precision
from modulon.cmf.walks.values import WORKING_BITS

MAX_DIGITS = 150
_SUSPECT_DIGITS = 4  # so many are lost to a carry by chance in one ball of 10,000


class Digits(NamedTuple):
    shared: str | None
    """The start of the expansion of every number in the ball: cut, and not rounded."""
    round_number: str | None
    """A short decimal in the ball, with zeros to the ball's width, if there is one.

    The numbers on its two sides begin differently, so that few digits are shared.
    """


def of(ball: arb) -> Digits:
    """Find the digits of a finite ball.

    >>> of(arb("0.19996 +/- 0.00001"))
    Digits(shared='0.1999', round_number=None)
    >>> of(arb("0.2 +/- 0.00001"))
    Digits(shared=None, round_number='0.2000')
    """
    if ball.contains(0):
        return Digits(None, "0")
    low, high, exponent = _ends(ball)
    pairs = enumerate(zip(low.zfill(len(high)), high[:MAX_DIGITS], strict=False))
    n_shared = next((k for k, (x, y) in pairs if x != y), MAX_DIGITS)
    n_known = min(MAX_DIGITS, len(high) - len(str(int(high) - int(low))))

    def written(digits: str) -> str | None:
        if not digits:
            return None
        with working_precision(WORKING_BITS):
            number = arb(f"{'-' * (ball < 0)}{digits}e{exponent + len(high) - len(digits)}")
            return str(number.str(len(digits), radius=False))

    is_round = n_known - n_shared >= (_SUSPECT_DIGITS if n_shared else 1)
    round_digits = high[: n_shared + 1].ljust(n_known, "0") if is_round else ""
    return Digits(written(high[:n_shared]), written(round_digits))


def last_place(decimal: str) -> arb:
    """Return the unit of a decimal's last digit that is not 0.

    >>> last_place("-2.500e+3") == 100
    True
    """
    _, figures, exponent = Decimal(decimal).as_tuple()
    n_zeros = len(figures) - len(bytes(figures).rstrip(b"\0"))
    return exactly(f"1e{int(exponent) + n_zeros}", 64)


def exactly(decimal: str, bits: int) -> arb:
    """Enclose the decimal, taken as an exact number, to so many bits."""
    with working_precision(bits):
        return arb(decimal)


def _ends(ball: arb) -> tuple[str, str, int]:
    """Return the floors of the ends of |ball| / 10^exponent, with spare digits; and exponent."""
    middle, radius = ball.mid(), ball.rad()
    with working_precision(WORKING_BITS + middle.bits()):
        log_size = (bit_length(middle) - 1) * math.log10(2)
        exponent = math.floor(log_size) - MAX_DIGITS - 1
        scale = arb(10) ** -exponent
        low, high = (abs(middle) - radius) * scale, (abs(middle) + radius) * scale
        return str(max(low.lower().floor().fmpz(), 0)), str(high.upper().floor().fmpz()), exponent
