"""Naming limits by integer relations, offline.

LLL sees only the leading digits of a number. A name counts only if it then holds, in ball
arithmetic, on at least 32 further bits that LLL never saw. Most limits have no name, and a native
screen proves that in a tenth of LLL's time.
"""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from flint import arb, fmpq, fmpz, fmpz_mat, fmpz_poly

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.expressions.grammar import Chain, Expression
from modulon.cmf.naming.backends import cpu
from modulon.cmf.precision import bit_length, working_precision
from modulon.errors import InputTypeError

CONSTANTS = (
    "pi", "E", "zeta(3)", "log(2)", "pi**2", "Catalan", "log(3)", "pi*sqrt(3)", "zeta(5)",
)  # fmt: skip

_UNSEEN_BITS = 32
_SEEN_BITS_PER_NUMBER = 48  # coefficients may have this many bits more than the largest number
_WORKING_BITS = 1024
_POINT_BITS = 448  # the screen's numbers are products of two, which have this many binary places
_SCREEN_BITS = 9  # with fewer unseen bits than this for each number, the screen mostly fails


def identify(value: Expression, constants: Sequence[Expression] | None = None) -> str | None:
    """Find an expression for a number, by integer relations and offline.

    It tries a rational number, a quadratic one, and (a c + b) / (d c + e) for each constant c.

    Parameters
    ----------
    value : str or number
        A decimal of 20 digits or more, such as the `value` of a `Delta`.
    constants : list of str, optional
        The constants c, as expressions. The default is pi, E, zeta(3), log(2), pi**2, Catalan,
        log(3), pi*sqrt(3) and zeta(5).

    Returns
    -------
    str or None
        Text that SymPy reads. It is None unless a relation holds on at least 32 more bits than
        were used to find it.

    Raises
    ------
    ValueError
        If the value or a constant cannot be read.

    Examples
    --------
    >>> identify("4.991444235484244812098757672929184406502338386")
    '6/zeta(3)'
    """
    chosen = CONSTANTS if constants is None else constants
    if isinstance(chosen, str) or not isinstance(chosen, Iterable):
        raise InputTypeError("constants must be a list, such as ['pi', 'zeta(3)']")
    ball = Limit.of(value).ball(_WORKING_BITS)
    if found := algebraic(ball):
        return found[1]
    return mobius(ball, [Limit.of(constant) for constant in chosen])


@functools.lru_cache(maxsize=1)  # a row's kind and its name are looked for in turn
def ball_of(decimal: str) -> arb:
    """Enclose a `Delta.value`, good to one unit in its last place even without a decimal point."""
    mantissa, _, exponent = decimal.partition("e")
    n_decimals = 20 if decimal == "0" else len(mantissa.partition(".")[2])
    with working_precision(_WORKING_BITS):
        return arb(decimal) + arb(0, 1) * arb(10) ** (int(exponent or 0) - n_decimals)


def algebraic(value: arb) -> tuple[int, str] | None:
    """Return the degree and the expression of a number, if it is rational or quadratic."""
    if (x := _Fixed.of(value)) and _ruled_out(x, [x], is_square=True)[0]:
        return None
    with working_precision(_WORKING_BITS):
        for relation in _relations([arb(1), value, value * value]):
            for factor, _ in fmpz_poly(relation).factor()[1]:
                if not factor(value).contains(0):
                    continue
                if factor.degree() == 1:
                    return 1, str(fmpq(-factor[0], factor[1]))
                return 2, _root(factor, value)
    return None


def mobius(value: arb, constants: Sequence[Limit]) -> str | None:
    """Write an irrational number as a Mobius image of the first constant that fits, if any."""
    x, factors = _Fixed.of(value), _fixed_constants(tuple(constants))
    if x and factors:
        flags = _ruled_out(x, factors)
        constants = [c for c, is_out in zip(constants, flags, strict=True) if not is_out]
    with working_precision(_WORKING_BITS):
        for constant in constants:
            c = constant.ball(_WORKING_BITS)
            for a, b, d, e in _relations([c, arb(1), -value * c, -value]):
                if a * e != b * d:
                    form = "({})" if isinstance(constant.tree, Chain) else "{}"  # it follows a *
                    return _quotient(a, b, d, e, form.format(constant.text))
    return None


def rows_leading_to(target: Limit, column: list[arb], more_bits: int) -> list[list[int]] | None:
    """Find integer rows U for which U[0] column / U[1] column seems to be the target.

    LLL sees as much as if the column had `more_bits` more. Fewer are then left to check the rows,
    so the caller must confirm them.
    """
    size, c = len(column), target.ball(column_bits(len(column)))
    for relation in _relations([*column, *(-c * w for w in column)], more_bits):
        top, bottom = relation[:size], relation[size:]
        if not dot(bottom, column).contains(0):  # else it relates the column's entries alone
            sign = 1 if next(filter(None, bottom)) > 0 else -1
            return [[sign * x for x in top], [sign * x for x in bottom]]
    return None


def column_bits(size: int) -> int:
    """Return the precision that `rows_leading_to` can use."""
    return 4 * size * _SEEN_BITS_PER_NUMBER


class _Fixed(NamedTuple):
    """A ball in fixed point."""

    scaled: int
    """The floor of its midpoint times 2^_POINT_BITS."""
    size_bits: int
    """The ball lies below 2^size_bits in magnitude, and so does 1."""
    known_bits: int
    """Its radius is below 2^-known_bits."""

    @staticmethod
    def of(ball: arb) -> "_Fixed | None":
        """Convert a ball, unless it is too large or too wide for the screen."""
        if not ball.is_finite():
            return None
        radius, (mantissa, exponent) = ball.rad(), map(int, ball.mid().man_exp())
        known_bits = -bit_length(radius) if radius else _WORKING_BITS
        if known_bits < _UNSEEN_BITS or mantissa.bit_length() + exponent > _SEEN_BITS_PER_NUMBER:
            return None
        shift = exponent + _POINT_BITS
        scaled = mantissa << shift if shift > 0 else mantissa >> -shift
        above = (abs(scaled) >> _POINT_BITS - 16) + 2
        return _Fixed(scaled, max(1, above.bit_length() - 16), known_bits)


@functools.lru_cache(maxsize=16)
def _fixed_constants(constants: tuple[Limit, ...]) -> list[_Fixed]:
    """Convert all the constants, or none if one does not suit the screen."""
    found = [*filter(None, (_Fixed.of(constant.ball(_WORKING_BITS)) for constant in constants))]
    return found if len(found) == len(constants) else []


def _ruled_out(x: _Fixed, factors: list[_Fixed], *, is_square: bool = False) -> Sequence[int]:
    """Say for each factor c whether `_relations` is proven to find none among 1, x, x c and c.

    If c is x itself, there are only the first three.
    """
    scaled, sizes, knowns = zip(*factors, strict=True)
    size, largest_bits = 3 if is_square else 4, x.size_bits + max(sizes)
    # The radius of x c is then below one unit. Rounding adds less than two more.
    bits = min(x.known_bits - max(sizes), min(knowns) - x.size_bits) - 2
    bits = min(bits, cpu.NUMBER_BITS - largest_bits)
    # `_relations` sees no more than this, since its widest ball is at least as wide as x.
    seen_bits = _seen_bits(x.known_bits, largest_bits, size)
    if not 0 < seen_bits < bits - _SCREEN_BITS * size:
        return [False] * len(factors)
    one, value, drop = 1 << bits, x.scaled >> _POINT_BITS - bits, _POINT_BITS - bits
    lattices = [[one, value, x.scaled * c >> _POINT_BITS + drop, c >> drop][:size] for c in scaled]
    return cpu.rule_out(lattices, bits, seen_bits)


def _seen_bits(known_bits: int, largest_bits: int, count: int) -> int:
    """Return how many binary places LLL is shown of `count` numbers."""
    unseen_bits = max(_UNSEEN_BITS, known_bits // 4)
    return min(known_bits - unseen_bits, (_SEEN_BITS_PER_NUMBER + largest_bits) * count)


def _relations(numbers: list[arb], more_bits: int = 0) -> Iterator[list[int]]:
    """Give the confirmed integer relations among balls, shortest first."""
    if not all(x.is_finite() for x in numbers):
        return
    radius = max(x.rad() for x in numbers)
    known_bits = -bit_length(radius) if radius > 0 else _WORKING_BITS
    largest_bits = bit_length(max(x.abs_upper() for x in numbers))
    seen_bits = _seen_bits(known_bits + more_bits, largest_bits, len(numbers))
    if seen_bits < 4 * len(numbers) or largest_bits > 256:
        return
    scale, indices = arb((1, seen_bits)), range(len(numbers))
    lattice: list[list[int | fmpz]] = [
        [*(int(i == j) for j in indices), (x.mid() * scale).mid().floor().fmpz()]
        for i, x in enumerate(numbers)
    ]
    for row in fmpz_mat(lattice).lll().tolist():
        relation = [int(x) for x in row[:-1]]
        if dot(relation, numbers).contains(0):
            yield relation


def dot(integers: Sequence[int | fmpz], numbers: Sequence[arb]) -> arb:
    return sum((k * x for k, x in zip(integers, numbers, strict=True)), arb(0))


def _root(polynomial: fmpz_poly, value: arb) -> str:
    """Write the root of a quadratic that lies at `value`."""
    c, b, a = polynomial.coeffs()
    square, radicand = 1, 1
    for prime, power in (b * b - 4 * a * c).factor_smooth(16):
        square *= int(prime) ** (power // 2)
        radicand *= int(prime) ** (power % 2)
    sign = 1 if 2 * a * value + b > 0 else -1
    return _quotient(sign * square, -int(b), 0, 2 * int(a), f"sqrt({radicand})")


def _quotient(a: int, b: int, d: int, e: int, constant: str) -> str:
    """Write (a * constant + b) / (d * constant + e) in its simplest form."""
    common = math.gcd(a, b, d, e) * (1 if (d or e) > 0 else -1)
    a, b, d, e = (x // common for x in (a, b, d, e))
    top, bottom = _linear(a, b, constant), _linear(d, e, constant)
    if bottom == "1":
        return top
    top = f"({top})" if a and b else top
    return f"{top}/({bottom})" if d and (e or d != 1) else f"{top}/{bottom}"


def _linear(slope: int, offset: int, constant: str) -> str:
    if not slope:
        return str(offset)
    term = constant if abs(slope) == 1 else f"{abs(slope)}*{constant}"
    if slope < 0 < offset:
        return f"{offset} - {term}"
    term = term if slope > 0 else f"-{term}"
    return f"{term} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else term
