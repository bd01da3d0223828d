"""Multiplies and divides constants, so that no factor is written twice: pi**2/pi is pi."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import TypeAlias

from modulon.cmf.expressions import typeset
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.expressions.grammar import Chain, Node, Number, Power

_Exponents: TypeAlias = dict[str, Fraction]
"""The exponent of each factor, by its text."""

ONE = Limit.of("1")


def product(constants: Sequence[Limit], exponents: Sequence[Fraction]) -> Limit:
    """Multiply powers of some constants."""
    return _written(_exponents(zip(constants, exponents, strict=True)))


def cancelled(constants: Sequence[Limit]) -> Sequence[Limit]:
    """Divide some constants by the factors that all of them have.

    >>> [x.text for x in cancelled([*map(Limit.of, ["pi*sqrt(3)", "pi**4", "pi"])])]
    ['(sqrt(3))', '(pi)**(3)', '1']
    """
    every = [_exponents([(constant, Fraction(1))]) for constant in constants]
    common = {base: k for base in every[0] if (k := min(x.get(base, 0) for x in every)) > 0}
    if not common:
        return constants
    return [_written({base: k - common.get(base, 0) for base, k in x.items()}) for x in every]


def _exponents(powers: Iterable[tuple[Limit, Fraction]]) -> _Exponents:
    total: _Exponents = defaultdict(Fraction)
    for constant, exponent in powers:
        for base, k in _factors(constant.tree, exponent):
            total[typeset.sympy_text(base)] += k
    return total


def _factors(node: Node, exponent: Fraction) -> Iterator[tuple[Node, Fraction]]:
    """Split a power into powers of its factors. A root stays whole: they may be negative."""
    match node:
        case Chain(operands) if not node.is_sum and exponent.denominator == 1:
            for operator, operand in operands:
                yield from _factors(operand, exponent if operator == "*" else -exponent)
        case Power(base, Number(text)) if text.isdigit() and exponent.denominator == 1:
            yield from _factors(base, exponent * int(text))
        case _:
            yield node, exponent


def _written(exponents: _Exponents) -> Limit:
    """Bracket every part. A name is written without the brackets that are needless."""
    above = [_power(base, k) for base, k in exponents.items() if k > 0]
    below = [_power(base, -k) for base, k in exponents.items() if k < 0]
    return Limit.of("/".join(["*".join(above) or ONE.text, *below]))


def _power(base: str, exponent: Fraction) -> str:
    if exponent == Fraction(1, 2):
        return f"sqrt({base})"
    return f"({base})" if exponent == 1 else f"({base})**({exponent})"
