"""Integer relations that name a number as rational, quadratic or a Mobius image of one constant.

LLL sees only the leading digits of a number. A name counts only if it then holds, in ball
arithmetic, on at least 32 further bits that LLL never saw. Most limits have no name, and a native
screen proves that in a tenth of LLL's time.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from flint import arb, fmpz_poly

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import forms, lattices
from modulon.cmf.naming.backends import cpu
from modulon.cmf.naming.fixed_point import Fixed, Products, fixed_constants
from modulon.cmf.naming.forms import Name
from modulon.cmf.precision import bit_length, working_precision

CONSTANTS = (
    "pi", "E", "zeta(3)", "log(2)", "pi**2", "Catalan", "log(3)", "pi*sqrt(3)", "zeta(5)",
)  # fmt: skip
"""What a search names its rows with by default. The fingerprints in stored files depend on it."""

_UNSEEN_BITS = 32
_SEEN_BITS_PER_NUMBER = 48
_WORKING_BITS = 1024
_SCREEN_BITS = 9  # with fewer unseen bits than this for each number, the screen mostly fails


class Reach(NamedTuple):
    """How large a relation LLL looks for."""

    height_bits: int = _SEEN_BITS_PER_NUMBER
    """Coefficients may have this many bits more than the largest number."""
    working_bits: int = _WORKING_BITS


_MODEST = Reach()


@functools.lru_cache(maxsize=1)  # a row's kind and its name are looked for in turn
def ball_of(decimal: str) -> arb:
    """Enclose a `Delta.value`, good to one unit in its last place even without a decimal point."""
    mantissa, _, exponent = decimal.partition("e")
    n_decimals = 20 if decimal == "0" else len(mantissa.partition(".")[2])
    with working_precision(_WORKING_BITS):
        return arb(decimal) + arb(0, 1) * arb(10) ** (int(exponent or 0) - n_decimals)


def algebraic(value: arb, reach: Reach = _MODEST) -> Name | None:
    """Name a number, if it is rational or quadratic."""
    if (x := Fixed.of(value)) and _ruled_out(x, [x], reach, is_square=True)[0]:
        return None
    with working_precision(reach.working_bits):
        for relation in _relations([arb(1), value, value * value], reach):
            for factor, _ in fmpz_poly(relation).factor()[1]:
                if factor(value).contains(0):
                    return forms.root(factor, value)
    return None


def mobius(value: arb, constants: Sequence[Limit], reach: Reach = _MODEST) -> Name | None:
    """Name an irrational number as a Mobius image of the first constant that fits, if any."""
    x, factors = Fixed.of(value), fixed_constants(tuple(constants))
    if x and factors:
        flags = _ruled_out(x, factors, reach)
        constants = [c for c, is_out in zip(constants, flags, strict=True) if not is_out]
    for constant in constants:
        if rows := _mobius_rows(value, constant.ball(reach.working_bits), reach):
            return forms.quotient([constant], *rows)
    return None


def is_mobius_image(value: arb, other: arb) -> bool:
    """Say whether `mobius` would name a number with a constant that has this ball."""
    x, c = Fixed.of(value), Fixed.of(other)
    is_out = x and c and _ruled_out(x, [c], _MODEST)[0]
    return not is_out and _mobius_rows(value, other, _MODEST) is not None


def _mobius_rows(value: arb, c: arb, reach: Reach) -> tuple[list[int], list[int]] | None:
    with working_precision(reach.working_bits):
        for a, b, d, e in _relations([c, arb(1), -value * c, -value], reach):
            if a * e != b * d and not (d * c + e).contains(0):
                return [b, a], [e, d]
    return None


def rows_leading_to(target: Limit, column: list[arb], more_bits: int) -> list[list[int]] | None:
    """Find integer rows U for which U[0] column / U[1] column seems to be the target.

    LLL sees as much as if the column had `more_bits` more. Fewer are then left to check the rows,
    so the caller must confirm them.
    """
    size, c = len(column), target.ball(column_bits(len(column)))
    for relation in _relations([*column, *(-c * w for w in column)], _MODEST, more_bits):
        top, bottom = relation[:size], relation[size:]
        # A denominator of 0 would only relate the column's entries.
        if not lattices.dot(bottom, column).contains(0):
            sign = 1 if next(filter(None, bottom)) > 0 else -1
            return [[sign * x for x in top], [sign * x for x in bottom]]
    return None


def column_bits(size: int) -> int:
    """Return the precision that `rows_leading_to` can use."""
    return 4 * size * _SEEN_BITS_PER_NUMBER


def _ruled_out(
    x: Fixed, factors: list[Fixed], reach: Reach, *, is_square: bool = False
) -> Sequence[int]:
    """Say for each factor c whether `_relations` is proven to find none among 1, x, x c and c.

    If c is x itself, there are only the first three.
    """
    size = 3 if is_square else 4
    bits, largest_bits, (one, *plain), (value, *times_x) = Products.of(x, factors, cpu.NUMBER_BITS)
    # `_relations` sees no more than this, since its widest ball is at least as wide as x.
    seen_bits = _seen_bits(x.known_bits, largest_bits, size, reach)
    if not 0 < seen_bits < bits - _SCREEN_BITS * size:
        return [False] * len(factors)
    numbers = [[one, value, xc, c][:size] for c, xc in zip(plain, times_x, strict=True)]
    return cpu.rule_out(numbers, bits, seen_bits)


def _seen_bits(known_bits: int, largest_bits: int, count: int, reach: Reach) -> int:
    """Return how many binary places LLL is shown of `count` numbers."""
    unseen_bits = max(_UNSEEN_BITS, known_bits // 4)
    return min(known_bits - unseen_bits, (reach.height_bits + largest_bits) * count)


def _relations(numbers: list[arb], reach: Reach, more_bits: int = 0) -> list[list[int]]:
    """Find the confirmed integer relations among a few balls, shortest first."""
    if not all(x.is_finite() for x in numbers):
        return []
    known_bits = lattices.known_bits(numbers, reach.working_bits) + more_bits
    largest_bits = bit_length(max(x.abs_upper() for x in numbers))
    seen_bits = _seen_bits(known_bits, largest_bits, len(numbers), reach)
    if seen_bits < 4 * len(numbers) or largest_bits > reach.working_bits // 4:
        return []
    return lattices.relations(numbers, seen_bits)
