"""Expressions as LaTeX, for notebooks, and as MathML, which browsers draw unaided.

Only numbers and names that the grammar accepted reach the output, so it needs no escaping.
"""

import re
from typing import NamedTuple

from modulon.cmf.expressions.grammar import Call, Chain, Name, Node, Number, Power, parse


class _Notation(NamedTuple):
    """A notation is the names that it writes as symbols, and a format string for each construct.

    The defaults are those of LaTeX.
    """

    symbols: dict[str, str]
    number: str = "{}"
    name: str = "{} "
    subscript: str = "{}_{{{}}}"
    function: str = r"\operatorname{{{}}}"
    root: str = r"\sqrt{{{}}}"
    power: str = "{{{}}}^{{{}}}"
    fraction: str = r"\frac{{{}}}{{{}}}"
    brackets: str = r"\left({}\right)"
    plus: str = " + "
    minus: str = " - "
    times: str = r" \cdot "


_LATEX = _Notation(
    symbols={"pi": r"\pi", "zeta": r"\zeta", "gamma": r"\Gamma", "EulerGamma": r"\gamma"}
    | {"E": "e", "Catalan": "G", "GoldenRatio": r"\varphi", "_": r"\_"}
)
_MATHML = _Notation(
    number="<mn>{}</mn>",
    name="<mi>{}</mi>",
    subscript="<msub>{}<mn>{}</mn></msub>",
    function='<mo lspace="0.1em" rspace="0">{}</mo>',
    root="<msqrt>{}</msqrt>",
    power="<msup><mrow>{}</mrow><mrow>{}</mrow></msup>",
    fraction="<mfrac><mrow>{}</mrow><mrow>{}</mrow></mfrac>",
    brackets='<mrow><mo stretchy="false">(</mo>{}<mo stretchy="false">)</mo></mrow>',
    plus="<mo>+</mo>",
    minus="<mo>&minus;</mo>",
    times="<mo>&sdot;</mo>",
    symbols={"pi": "&pi;", "zeta": "&zeta;", "gamma": "&Gamma;", "EulerGamma": "&gamma;"}
    | {"E": "e", "Catalan": "G", "GoldenRatio": "&phi;", "_": "_"},
)


def latex(text: str) -> str:
    return _write(parse(text), _LATEX)


def mathml(text: str) -> str:
    """Write an element for each term of a sum, so that a long one can break between lines."""
    first, *rest = _terms(parse(text), _MATHML)
    # The space keeps a leading sign a binary operator.
    terms = [first, *(f"<mspace></mspace>{term}" for term in rest)]
    return "<wbr>".join(f'<math displaystyle="true">{term}</math>' for term in terms)


def _write(node: Node, notation: _Notation) -> str:
    match node:
        case Number(text):
            return notation.number.format(text)
        case Name(name):
            if indexed := re.fullmatch(r"([A-Za-z]+)_?([0-9]+)", name):
                return notation.subscript.format(notation.name.format(indexed[1]), indexed[2])
            plain = name.replace("_", notation.symbols["_"])
            return notation.name.format(notation.symbols.get(name, plain))
        case Call("sqrt", argument):
            return notation.root.format(_write(argument, notation))
        case Call(name, argument):
            symbol = notation.symbols.get(name)
            head = notation.name.format(symbol) if symbol else notation.function.format(name)
            return head + notation.brackets.format(_write(argument, notation))
        case Power(base, exponent):
            below = _write(base, notation)
            if isinstance(base, Chain | Power):
                below = notation.brackets.format(below)
            return notation.power.format(below, _write(exponent, notation))
        case Chain(operands):
            if node.is_sum:
                return "".join(_terms(node, notation))
            top = _product([x for operator, x in operands if operator == "*"], notation)
            bottom = _product([x for operator, x in operands if operator == "/"], notation)
            return notation.fraction.format(top, bottom) if bottom else top


def _terms(node: Node, notation: _Notation) -> list[str]:
    """Write each term of a sum with its sign. Anything else is one term."""
    if not (isinstance(node, Chain) and node.is_sum):
        return [_write(node, notation)]
    terms: list[str] = []
    for operator, operand in node.operands:
        sign = notation.minus if operator == "-" else notation.plus if terms else ""
        terms.append(sign + _operand(operand, notation))
    return terms


def _product(factors: list[Node], notation: _Notation) -> str:
    if len(factors) == 1:
        return _write(factors[0], notation)
    parts: list[str] = []
    for factor in factors:
        base = factor.base if isinstance(factor, Power) else factor
        runs_together = isinstance(base, Number) or (isinstance(base, Chain) and not base.is_sum)
        times = notation.times if parts and runs_together else ""
        parts.append(times + _operand(factor, notation))
    return "".join(parts)


def _operand(node: Node, notation: _Notation) -> str:
    text = _write(node, notation)
    return notation.brackets.format(text) if isinstance(node, Chain) and node.is_sum else text
