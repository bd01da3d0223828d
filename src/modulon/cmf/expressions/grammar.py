"""The grammar of formulas and limits. Text becomes a tree here and is never executed.

sum     = term {("+" | "-") term}
term    = signed {("*" | "/") signed | power}      a bare power multiplies: 2n, (n+1)(n+2)
signed  = {"+" | "-"} power
power   = atom [("**" | "^") signed]
atom    = number | name | function "(" [sum ","] sum ")" | "(" sum ")"
"""

from __future__ import annotations

import math
import numbers
import re
import reprlib
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TypeAlias

from flint import arb, fmpq, fmpz

from modulon.arguments import shown
from modulon.errors import InputError, InputTypeError

if TYPE_CHECKING:
    import sympy

Expression: TypeAlias = "str | int | float | Fraction | Decimal | fmpz | fmpq | sympy.Expr"
"""What a caller may pass as a term, a number or a constant. mpmath's numbers serve too."""

MAX_LENGTH = 1_000_000
MAX_NESTING = 100
MAX_EXPONENT = 10_000
MAX_NUMBER_BITS = 4_000_000

BESSEL_FUNCTIONS = frozenset({"besselj", "bessely", "besseli", "besselk"})
"""They take an order and an argument, and every other function takes one argument."""
FUNCTIONS = BESSEL_FUNCTIONS | (
    {"sqrt", "exp", "log", "ln", "zeta", "gamma", "Ei", "erf", "erfc"}
    | {"sin", "cos", "tan", "cot", "asin", "acos", "atan"}
    | {"sinh", "cosh", "tanh", "coth", "asinh", "acosh", "atanh"}
)
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_TOKEN = re.compile(rf"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|{NAME.pattern}|\*\*|\S")
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_TYPESET = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}", "-")
    | dict.fromkeys("\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}\N{DOT OPERATOR}", "*")
    | {"\N{FRACTION SLASH}": "/", "π": " pi ", "ζ": " zeta", "√": " sqrt"}
    | {"\N{ZERO WIDTH SPACE}": ""}
    | {chr(0xFEE0 + code): chr(code) for code in range(33, 127)}  # full-width forms
    | {raised: str(digit) for digit, raised in enumerate(_SUPERSCRIPTS)}
)


class Number(NamedTuple):
    """An integer or a decimal, as it was written."""

    text: str

    @property
    def is_integer(self) -> bool:
        return self.text.isdigit()

    def value_and_unit(self) -> tuple[fmpq, fmpq]:
        """Return the number as written, and one unit in its last place."""
        mantissa, _, exponent = self.text.lower().partition("e")
        whole, _, decimals = mantissa.partition(".")
        if len(exponent) > 8 or abs(int(exponent or 0)) > MAX_EXPONENT:
            raise InputError(f"the exponent of {quote(self.text)} is above {MAX_EXPONENT}")
        unit = fmpq(10) ** (int(exponent or 0) - len(decimals))
        return fmpz(whole + decimals) * unit, unit


class Name(NamedTuple):
    name: str


class Call(NamedTuple):
    function: str
    argument: Node
    order: Node | None = None
    """The first of a Bessel function's two arguments."""


class Power(NamedTuple):
    base: Node
    exponent: Node


class Chain(NamedTuple):
    """A sum or a product. Each operand is paired with its operator: + or -, or else * or /."""

    operands: tuple[tuple[str, Node], ...]

    @property
    def is_sum(self) -> bool:
        return self.operands[0][0] in "+-"


Node = Number | Name | Call | Power | Chain


class _Abbreviation(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        return shown(x)

    def repr_Fraction(self, x: Fraction, level: int) -> str:
        return f"{shown(x.numerator)}/{shown(x.denominator)}"


_ABBREVIATION = _Abbreviation()
_ABBREVIATION.maxother = _ABBREVIATION.maxstring = 60


def parse(text: str) -> Node:
    """Return the tree of an expression. An `InputError` says what is wrong with any other text."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    parser = _Parser(text)
    if len(parser.tokens) == 1:
        raise InputError("the expression is empty")
    return parser.sum_until("")


def leaves(node: Node) -> Iterator[Number | Name]:
    """Give the numbers and names of a tree, from left to right."""
    match node:
        case Call(_, argument, order):
            yield from leaves(order) if order else ()
            yield from leaves(argument)
        case Power(base, exponent):
            yield from leaves(base)
            yield from leaves(exponent)
        case Chain(operands):
            for _, operand in operands:
                yield from leaves(operand)
        case _:
            yield node


def names(value: object) -> set[str]:
    """Return the names that occur in an expression."""
    return {leaf.name for leaf in leaves(parse(as_text(value))) if isinstance(leaf, Name)}


def as_text(value: object) -> str:
    """Return the text of a string, a number, or an expression of SymPy or mpmath."""
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Rational | fmpz | fmpq) and not isinstance(value, bool):
        return str(fmpq(int(value.numerator), int(value.denominator)))  # str(int) has a size limit
    if isinstance(value, float | Decimal):
        return str(value)
    if hasattr(value, "free_symbols") and hasattr(value, "as_expr"):
        return _sympy_text(value.as_expr())
    if hasattr(value, "_mpf_"):
        sign, mantissa, exponent, n_bits = value._mpf_
        exact = arb((fmpz(int(-mantissa if sign else mantissa)), fmpz(int(exponent))))
        return str(exact.str(max(15, int(n_bits * math.log10(2)) - 1), radius=False))
    raise InputTypeError(f"expected an expression or a number, not {abbreviated(value)}")


def _sympy_text(expression: sympy.Expr) -> str:
    from sympy.printing.str import StrPrinter

    class Printer(StrPrinter):  # type: ignore[misc]
        def _print_Rational(self, number: sympy.Rational) -> str:
            return as_text(number)

        _print_Integer = _print_Rational

    return str(Printer().doprint(expression))


def abbreviated(value: object) -> str:
    """Show any object briefly for a message, however large its numbers."""
    return quote(value) if isinstance(value, str) else _ABBREVIATION.repr(value)


def quote(text: str) -> str:
    """Show text for a message: quoted, on one line and not too long."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


class _Parser:
    """A recursive descent parser. The next token is the last of `tokens`, and "" is the end."""

    def __init__(self, text: str) -> None:
        self.text = text
        if not text.isascii():
            text = re.sub(f"[{_SUPERSCRIPTS}]+", r"^\g<0> ", text).translate(_TYPESET)
        self.tokens: list[str] = ["", *reversed(_TOKEN.findall(text))]
        self.nesting = 0

    def sum_until(self, closer: str) -> Node:
        """Read a sum and the token that closes it, which is ")", "," or the end."""
        sign = self.tokens.pop() if self.tokens[-1] in ("+", "-") else "+"
        operands = [(sign, self.term())]
        while self.tokens[-1] in ("+", "-"):
            operands.append((self.tokens.pop(), self.term()))
        if (token := self.tokens.pop()) != closer:
            if token == ")" and closer == ",":
                self.fail("a Bessel function takes an order and an argument, as in besselj(0, 2)")
            self.fail(f"unexpected {quote(token)}" if token else "a bracket is not closed")
        return operands[0][1] if len(operands) == 1 and sign == "+" else Chain(tuple(operands))

    def term(self) -> Node:
        operands = [("*", self.signed())]
        while (token := self.tokens[-1]) in ("*", "/", "(") or NAME.match(token):
            if token in ("*", "/"):
                operands.append((self.tokens.pop(), self.signed()))
            elif operands[-1][0] == "/":
                self.fail("a form like 1/2n is ambiguous; write 1/(2*n) or (1/2)*n")
            else:
                operands.append(("*", self.power()))
        return operands[0][1] if len(operands) == 1 else Chain(tuple(operands))

    def signed(self) -> Node:
        negative = False
        while self.tokens[-1] in ("+", "-"):
            negative ^= self.tokens.pop() == "-"
        node = self.power()
        return Chain((("-", node),)) if negative else node

    def power(self) -> Node:
        if self.nesting > MAX_NESTING:
            self.fail(f"it is nested more than {MAX_NESTING} deep")
        self.nesting += 1
        node = self.atom()
        if self.tokens[-1] in ("**", "^"):
            self.tokens.pop()
            node = Power(node, self.signed())
        self.nesting -= 1
        return node

    def atom(self) -> Node:
        token = self.tokens.pop()
        if token == "(":
            return self.sum_until(")")
        if token in FUNCTIONS and self.tokens[-1] == "(":
            self.tokens.pop()
            order = self.sum_until(",") if token in BESSEL_FUNCTIONS else None
            return Call(token, self.sum_until(")"), order)
        if NAME.match(token):
            return Name(token)
        if token in ("", ".") or token[0] not in "0123456789.":
            self.fail(f"unexpected {quote(token)}" if token else "it ends too early")
        return Number(token)

    def fail(self, reason: str) -> NoReturn:
        raise InputError(f"cannot read {quote(self.text)}: {reason}")
