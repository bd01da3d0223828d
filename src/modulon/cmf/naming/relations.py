"""Naming limits by integer relations, offline.

LLL sees only the leading digits of a number. A relation counts only if it then holds, in ball
arithmetic, on at least 32 further bits that LLL never saw.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from flint import arb, fmpq, fmpz_mat, fmpz_poly

from modulon.cmf.naming.constants import Limit
from modulon.cmf.precision import working_precision
from modulon.errors import InputTypeError

CONSTANTS = (
    "pi", "E", "zeta(3)", "log(2)", "pi**2", "Catalan", "log(3)", "pi*sqrt(3)", "zeta(5)",
)  # fmt: skip

_UNSEEN_BITS = 32
_SEEN_BITS_PER_NUMBER = 48  # coefficients may have this many bits more than the largest number
_WORKING_BITS = 1024


def identify(value: Any, constants: Sequence[Any] | None = None) -> str | None:
    """An expression for a number: rational, quadratic, or (a c + b) / (d c + e) for a constant c.

    `value` is a decimal of 20 digits or more, such as the `value` of a measured walk. Returns None
    if no relation is confirmed.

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


def ball_of(decimal: str) -> arb:
    """A walk's `value`, good to one unit in its last place even if it has no decimal point."""
    mantissa, _, exponent = decimal.partition("e")
    n_decimals = 20 if decimal == "0" else len(mantissa.partition(".")[2])
    with working_precision(_WORKING_BITS):
        return arb(decimal) + arb(0, 1) * arb(10) ** (int(exponent or 0) - n_decimals)


def algebraic(value: arb) -> tuple[int, str] | None:
    """The degree and the expression of a number that is rational or quadratic."""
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
    """An irrational number as a quotient of two linear forms in the first constant that fits."""
    with working_precision(_WORKING_BITS):
        for constant in constants:
            c = constant.ball(_WORKING_BITS)
            for a, b, d, e in _relations([c, arb(1), -value * c, -value]):
                if a * e != b * d:
                    return _quotient(a, b, d, e, _factor_text(constant))
    return None


def rows_leading_to(target: Limit, column: list[arb]) -> list[list[int]] | None:
    """Integer rows U for which U[0] column / U[1] column seems to be the target."""
    size, c = len(column), target.ball(column_bits(len(column)))
    for relation in _relations([*column, *(-c * w for w in column)]):
        top, bottom = relation[:size], relation[size:]
        if not _dot(bottom, column).contains(0):  # else it ties entries of w, and not c
            sign = 1 if next(filter(None, bottom)) > 0 else -1
            return [[sign * x for x in top], [sign * x for x in bottom]]
    return None


def column_bits(size: int) -> int:
    """The precision that `rows_leading_to` can use."""
    return 4 * size * _SEEN_BITS_PER_NUMBER


def _relations(numbers: list[arb]) -> Iterator[list[int]]:
    """Confirmed integer relations among balls, shortest first."""
    if not all(x.is_finite() for x in numbers):
        return
    radius = max(x.rad() for x in numbers)
    known_bits = -_log2(radius) if radius > 0 else _WORKING_BITS
    largest_bits = _log2(max(x.abs_upper() for x in numbers))
    seen_bits = min(
        known_bits - max(_UNSEEN_BITS, known_bits // 4),
        (_SEEN_BITS_PER_NUMBER + largest_bits) * len(numbers),
    )
    if seen_bits < 4 * len(numbers) or largest_bits > 256:
        return
    scale, indices = arb((1, seen_bits)), range(len(numbers))
    lattice = [
        [*(int(i == j) for j in indices), (x.mid() * scale).mid().floor().unique_fmpz()]
        for i, x in enumerate(numbers)
    ]
    for row in fmpz_mat(lattice).lll().tolist():
        relation = [int(x) for x in row[:-1]]
        if _dot(relation, numbers).contains(0):
            yield relation


def _log2(exact: arb) -> int:
    mantissa, exponent = exact.man_exp()
    return int(exponent + mantissa.bit_length())


def _dot(integers: Sequence[int], numbers: Sequence[arb]) -> arb:
    return sum((k * x for k, x in zip(integers, numbers, strict=True)), arb(0))


def _root(polynomial: fmpz_poly, value: arb) -> str:
    c, b, a = polynomial.coeffs()
    square, radicand = 1, 1
    for prime, power in (b * b - 4 * a * c).factor_smooth(16):
        square *= int(prime) ** (power // 2)
        radicand *= int(prime) ** (power % 2)
    sign = 1 if 2 * a * value + b > 0 else -1
    return _quotient(sign * square, -int(b), 0, 2 * int(a), f"sqrt({radicand})")


def _factor_text(constant: Limit) -> str:
    """The constant as it may stand after * or /."""
    is_chain = hasattr(constant.tree, "links")
    return f"({constant.text})" if is_chain else constant.text


def _quotient(a: int, b: int, d: int, e: int, constant: str) -> str:
    """(a * constant + b) / (d * constant + e), tidily."""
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
