"""A name, and the form in which it is written."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from flint import arb, fmpz, fmpz_poly

from modulon.cmf.expressions import grammar, typeset
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import monomials
from modulon.cmf.naming.lattices import dot
from modulon.cmf.precision import working_precision


class Name(NamedTuple):
    """A number as a quotient of two integer combinations of 1 and some constants."""

    text: str
    kind: Literal["rational", "quadratic"] | None
    constants: tuple[str, ...]
    """The constants that the name uses, as SymPy reads them."""
    numerator: tuple[int, ...]
    """The coefficient of 1, and then that of each constant."""
    denominator: tuple[int, ...]
    """The same for the denominator."""

    @property
    def fraction(self) -> str:
        """The text as one fraction: (1 - Catalan)/Catalan where `text` is 1/Catalan - 1."""
        factors = [_factor(Limit.of(constant)) for constant in self.constants]
        return _fraction(factors, self.numerator, self.denominator)

    def ball(self, bits: int) -> arb:
        """Enclose the number, with about this many bits if its constants have them."""
        height = max(map(abs, self.numerator + self.denominator))
        # A combination of m numbers with coefficients of h bits can cancel about m h bits.
        bits += len(self.numerator) * height.bit_length() + 64
        with working_precision(bits):
            basis = [arb(1), *(Limit.of(constant).ball(bits) for constant in self.constants)]
            return dot(self.numerator, basis) / dot(self.denominator, basis)


def root(polynomial: fmpz_poly, value: arb) -> Name:
    """Name the root at `value` of an irreducible polynomial of degree 1 or 2."""
    if polynomial.degree() == 1:
        return quotient([], [-int(polynomial[0])], [int(polynomial[1])])._replace(kind="rational")
    c, b, a = polynomial.coeffs()
    square, radicand = _square_part(b * b - 4 * a * c)
    sign = 1 if 2 * a * value + b > 0 else -1
    name = quotient([Limit.of(f"sqrt({radicand})")], [-int(b), sign * square], [2 * int(a), 0])
    return name._replace(kind="quadratic")


def quotient(constants: Sequence[Limit], top: Sequence[int], bottom: Sequence[int]) -> Name:
    """Name a quotient in lowest terms. Each list of coefficients begins with that of 1."""
    constants, top, bottom = _used_terms([monomials.ONE, *constants], top, bottom)
    common = math.gcd(*top, *bottom) * _sign(top, bottom, constants)
    top, bottom = (tuple(k // common for k in row) for row in (top, bottom))
    texts = tuple(typeset.sympy_text(c.tree) for c in constants)
    is_the_constant = (top, bottom) == ((0, 1), (1, 0))
    text = texts[0] if is_the_constant else _text([*map(_factor, constants)], top, bottom)
    return Name(text, None, texts, top, bottom)


def _used_terms(
    basis: Sequence[Limit], top: Sequence[int], bottom: Sequence[int]
) -> tuple[list[Limit], list[int], list[int]]:
    """Leave out the constants that do not occur, and cancel the factors that all terms share."""
    used = [k for k in range(len(basis)) if top[k] or bottom[k]]
    constants, above, below = [], [0], [0]
    for k, constant in zip(used, monomials.cancelled([basis[k] for k in used]), strict=True):
        if constant == monomials.ONE:
            above[0], below[0] = above[0] + top[k], below[0] + bottom[k]
        else:
            constants.append(constant)
            above.append(top[k])
            below.append(bottom[k])
    return constants, above, below


def _sign(top: Sequence[int], bottom: Sequence[int], constants: Sequence[Limit]) -> int:
    """Choose the sign that leaves one part with no minus, or else the denominator positive."""
    for row in (bottom, top):
        if min(row) >= 0 or max(row) <= 0:
            return 1 if max(row) > 0 else -1
    bits = 64 + len(bottom) * max(map(abs, bottom)).bit_length()
    with working_precision(bits):
        return -1 if dot(bottom, [arb(1), *(c.ball(bits) for c in constants)]) < 0 else 1


def _square_part(number: fmpz) -> tuple[int, int]:
    """Write a number as square^2 * radicand, without the time that a full factoring may take."""
    square, radicand = 1, 1
    for factor, power in number.factor_smooth(16):
        square *= int(factor) ** (power // 2)
        radicand *= int(factor) ** (power % 2)
    return square, radicand


class _Factor(NamedTuple):
    """A constant, as it is written after a coefficient."""

    text: str
    is_product: bool


def _factor(constant: Limit) -> _Factor:
    tree = constant.tree
    is_product = isinstance(tree, grammar.Chain) and not tree.is_sum
    if is_product and not (text := typeset.sympy_text(tree))[0].isdigit():
        return _Factor(text, is_product=True)
    return _Factor(typeset.sympy_text(tree, is_operand=True), is_product=False)


def _text(factors: list[_Factor], top: Sequence[int], bottom: Sequence[int]) -> str:
    """Write the quotient, and take out a whole number if that leaves no constant on top.

    A Mobius image such as E/(E - 2) stays one fraction, as it is usually published.
    """
    pairs = [*zip(top[1:], bottom[1:], strict=True)]
    whole = next((a // b for a, b in pairs if b), 0)
    rest = top[0] - whole * bottom[0]
    if not (whole and (len(pairs) > 1 or not bottom[0]) and all(a == whole * b for a, b in pairs)):
        return _fraction(factors, top, bottom)
    if rest < 0 < whole:
        return f"{whole} - {_fraction(factors, [-rest], bottom)}"
    return f"{_fraction(factors, [rest], bottom)} {'+' if whole > 0 else '-'} {abs(whole)}"


def _fraction(factors: list[_Factor], top: Sequence[int], bottom: Sequence[int]) -> str:
    above, below = _sum(factors, top), _sum(factors, bottom)
    if below == "1":
        return above
    if sum(map(bool, top)) > 1:
        above = f"({above})"
    is_bare = not any(bottom[1:]) or _Factor(below, is_product=False) in factors
    return f"{above}/{below}" if is_bare else f"{above}/({below})"


def _sum(factors: list[_Factor], row: Sequence[int]) -> str:
    """Write the constants and then the integer, except that a positive term comes first."""
    terms = [
        (k, factor.text if abs(k) == 1 else f"{abs(k)}*{factor.text}")
        for k, factor in zip(row[1:], factors, strict=False)
        if k
    ]
    if row[0] or not terms:
        terms.append((row[0], str(abs(row[0]))))
    k, first = terms.pop(next((i for i, (k, _) in enumerate(terms) if k > 0), 0))
    rest = "".join(f" {'+' if k > 0 else '-'} {term}" for k, term in terms)
    return f"{'-' * (k < 0)}{first}{rest}"
