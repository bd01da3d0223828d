"""Exact values of expressions: rational numbers and rational functions, of bounded size."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from numbers import Rational
from typing import NamedTuple

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx, fmpq_poly, fmpz, fmpz_poly

from modulon.cmf.expressions import grammar
from modulon.cmf.expressions.grammar import MAX_EXPONENT, MAX_NUMBER_BITS, as_text, quote
from modulon.errors import InputError

MAX_DEGREE = 1000
MAX_VARIABLES = 128
MAX_POLYNOMIAL_BITS = 1 << 28


def ring(variables: Sequence[str]) -> fmpq_mpoly_ctx:
    return fmpq_mpoly_ctx.get(tuple(variables), "lex")


LINE = ring(["n"])
"""The ring of polynomials in n, in which continued fractions are written."""
_MONOMIAL = re.compile(r"(-?)(?:([0-9]+)|(?:([0-9]+)\*)?n(?:\*\*([0-9]{1,3}))?)")


class RationalFunction(NamedTuple):
    """A quotient in lowest terms. The denominator is monic, so a polynomial's is 1."""

    numerator: fmpq_mpoly
    denominator: fmpq_mpoly

    @classmethod
    def reduced(cls, numerator: fmpq_mpoly, denominator: fmpq_mpoly) -> RationalFunction:
        if denominator.is_one():
            return cls(numerator, denominator)
        if denominator.is_zero():
            raise InputError("it divides by zero")
        common = numerator.gcd(denominator) * denominator.leading_coefficient()
        return cls(numerator / common, denominator / common)

    def substitute(self, values: Mapping[str, fmpq]) -> RationalFunction:
        return self.reduced(*(_substituted(part, values) for part in self))

    def __str__(self) -> str:
        if self.denominator.is_one():
            return str(self.numerator).replace("^", "**")
        scale = common_denominator([*self.numerator.coeffs(), *self.denominator.coeffs()])
        return f"({self.numerator * scale})/({self.denominator * scale})".replace("^", "**")


def function(value: object, context: fmpq_mpoly_ctx) -> RationalFunction:
    """Return the rational function that an expression stands for, in the variables of a ring."""
    text = as_text(value)
    if context is LINE and (polynomial := _expanded(text)) is not None:
        return RationalFunction(polynomial, context.constant(1))
    tree = grammar.parse(text)
    try:
        return _evaluate(tree, context)
    except InputError as error:
        raise InputError(f"cannot use {quote(text)}: {error}") from None


def number(value: object) -> fmpq:
    """Read an exact number: 3, "1/2", "0.25", a Fraction, or "-1_2" as euler2ai writes -1/2."""
    if type(value) is int or type(value) is fmpq:
        return fmpq(value)
    text = as_text(value)
    if match := re.fullmatch(r"(-?[0-9]+)(?:[/_](0*[1-9][0-9]*))?", text):
        return fmpq(fmpz(match[1]), fmpz(match[2] or 1))
    if re.fullmatch(r"-?[0-9]*\.[0-9]{7,}", text):
        raise InputError(f'{text} looks rounded; write a fraction as text, such as "1/3"')
    return function(text, ring([])).numerator.leading_coefficient()


def common_denominator(numbers: Iterable[fmpq]) -> fmpz:
    return reduce(fmpz.lcm, (value.q for value in numbers), fmpz(1))


def univariate(polynomial: fmpq_mpoly) -> fmpq_poly:
    """Convert a polynomial in which only the first variable of its ring occurs."""
    coefficients: list[int | fmpq] = [0] * (polynomial.total_degree() + 1)
    for exponents, coefficient in polynomial.terms():
        coefficients[exponents[0]] = coefficient
    return fmpq_poly(coefficients)


def polynomial_text(polynomial: fmpz_poly) -> str:
    terms = enumerate(polynomial.coeffs())
    return str(LINE.from_dict({(power,): c for power, c in terms if c})).replace("^", "**")


@Rational.register
class _Coprime(NamedTuple):
    """`Fraction` trusts any `Rational` to be in lowest terms."""

    numerator: int
    denominator: int


class _Printable(Fraction):
    """A Fraction that prints at any size. Python refuses to print an integer of 4,300 digits."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Fraction({fmpz(self.numerator)}, {fmpz(self.denominator)})"

    def __str__(self) -> str:
        bottom = "" if self.denominator == 1 else f"/{fmpz(self.denominator)}"
        return f"{fmpz(self.numerator)}{bottom}"

    def __format__(self, specification: str, /) -> str:
        return super().__format__(specification) if specification else str(self)

    def __reduce__(self) -> tuple[object, ...]:
        return coprime_fraction, self.as_integer_ratio()  # a Fraction would be reduced again


def coprime_fraction(p: int | fmpz, q: int | fmpz) -> Fraction:
    """Return p/q, known to be in lowest terms, without the quadratic gcd of Fraction(p, q)."""
    coprime: object = _Coprime(int(p), int(q))
    assert isinstance(coprime, Rational)
    return _Printable(coprime)


def _substituted(polynomial: fmpq_mpoly, values: Mapping[str, fmpq]) -> fmpq_mpoly:
    """FLINT takes one variable at a time, at some cost even for one that does not occur."""
    if polynomial.is_constant():
        return polynomial
    degrees = zip(polynomial.context().names(), polynomial.degrees(), strict=True)
    return polynomial.subs({name: values[name] for name, k in degrees if k and name in values})


def _expanded(text: str) -> fmpq_mpoly | None:
    """Read a polynomial in n as programs print it, twenty times faster than the grammar does."""
    if len(text) > grammar.MAX_LENGTH:
        return None
    coefficients: dict[tuple[int], fmpz] = {}
    for term in text.replace(" - ", " + -").split(" + "):
        if not (match := _MONOMIAL.fullmatch(term)):
            return None
        sign, constant, factor, exponent = match.groups()
        power = (0 if constant else int(exponent or 1),)
        coefficients[power] = coefficients.get(power, 0) + fmpz(sign + (constant or factor or "1"))
    return LINE.from_dict({power: value for power, value in coefficients.items() if value})


def _evaluate(node: grammar.Node, context: fmpq_mpoly_ctx) -> RationalFunction:
    one = context.constant(1)
    match node:
        case grammar.Number(text) if node.is_integer:
            return RationalFunction(context.constant(fmpz(text)), one)
        case grammar.Number(text):
            if "e" in text.lower():
                raise InputError(f"{text} looks rounded, as by a spreadsheet; write every digit")
            return RationalFunction(context.constant(node.value_and_unit()[0]), one)
        case grammar.Name(name):
            if name not in context.names():
                allowed = ", ".join(context.names()) or "only numbers"
                raise InputError(f"unknown name {quote(name)} (allowed: {allowed})")
            return RationalFunction(context.gen(context.variable_to_index(name)), one)
        case grammar.Call(name):
            raise InputError(f"{name}() is not a rational function")
        case grammar.Power(base, exponent):
            return _power(_evaluate(base, context), _evaluate(exponent, context))
        case grammar.Chain(operands):
            total = RationalFunction(one - 1 if node.is_sum else one, one)
            for operator, operand in operands:
                total = _combine(total, operator, _evaluate(operand, context))
            return total


def _combine(left: RationalFunction, operator: str, right: RationalFunction) -> RationalFunction:
    (a, b), (c, d) = left, right
    if operator == "/":
        c, d = d, c
    if operator in "*/":
        return RationalFunction.reduced(_times(a, c), _times(b, d))
    if operator == "-":
        c = -c
    if b == d:
        return RationalFunction.reduced(a + c, b)
    return RationalFunction.reduced(_times(a, d) + _times(c, b), _times(b, d))


def _times(left: fmpq_mpoly, right: fmpq_mpoly) -> fmpq_mpoly:
    if not (left.is_one() or right.is_one()):
        degree = left.total_degree() + right.total_degree()
        _check_size(left.context(), degree, len(left) * len(right), _bits(left) + _bits(right))
    return left * right


def _power(base: RationalFunction, exponent: RationalFunction) -> RationalFunction:
    value = exponent.numerator.leading_coefficient()
    if not (exponent.numerator.is_constant() and exponent.denominator.is_one() and value.q == 1):
        raise InputError("an exponent must be a whole number")
    count = abs(int(value.p))
    if count > MAX_EXPONENT:
        raise InputError(f"an exponent is above the limit of {MAX_EXPONENT}")
    for part in base:
        if not (part.is_zero() or part.is_one()):
            n_terms = math.comb(len(part) + count - 1, count)
            _check_size(part.context(), part.total_degree() * count, n_terms, _bits(part) * count)
    top, bottom = base.numerator**count, base.denominator**count
    return RationalFunction.reduced(bottom, top) if value < 0 else RationalFunction(top, bottom)


def _bits(polynomial: fmpq_mpoly) -> int:
    heights = [coefficient.height_bits() for coefficient in polynomial.coeffs()]
    return int(max(heights, default=0)) + (len(heights) - 1).bit_length()


def _check_size(context: fmpq_mpoly_ctx, degree: int, n_terms: int, bits: int) -> None:
    if degree > MAX_DEGREE:
        raise InputError(f"its degree is above the limit of {MAX_DEGREE}")
    if bits > MAX_NUMBER_BITS:
        raise InputError(f"a number in it is above the limit of {MAX_NUMBER_BITS:,} bits")
    n_terms = min(n_terms, math.comb(max(degree, 0) + context.nvars(), context.nvars()))
    if n_terms * (bits + 256) > MAX_POLYNOMIAL_BITS:
        raise InputError(
            f"multiplied out, it is above the limit of {MAX_POLYNOMIAL_BITS >> 23} MiB"
        )
