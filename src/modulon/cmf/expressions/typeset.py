"""Expressions as LaTeX, as MathML, which browsers draw unaided, and as text that SymPy reads.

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
    order: str = "{}_{{{}}}"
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
    order="<msub>{}<mrow>{}</mrow></msub>",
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
_SYMPY_NAMES = {"e": "E", "Pi": "pi", "catalan": "Catalan", "ln": "log"}


def latex(text: str) -> str:
    return _write(parse(text), _LATEX)


def mathml(text: str) -> str:
    """Write an element for each term of a sum, so that a long one can break between lines."""
    first, *rest = _terms(parse(text), _MATHML)
    # The space keeps a leading sign a binary operator.
    terms = [first, *(f"<mspace></mspace>{term}" for term in rest)]
    return "<wbr>".join(f'<math displaystyle="true">{term}</math>' for term in terms)


def mathml_row(text: str) -> str:
    """Write one element, to stand inside a larger formula."""
    return f"<mrow>{_write(parse(text), _MATHML)}</mrow>"


def sympy_text(node: Node, *, is_operand: bool = False) -> str:
    """Write a constant, such as 2π^2 or ln(2), as SymPy reads it. An operand is bracketed."""
    match node:
        case Number(text):
            return (text.lstrip("0") or "0") if node.is_integer else text
        case Name(name):
            return _SYMPY_NAMES.get(name, name)
        case Call(name, argument, order):
            arguments = ", ".join(sympy_text(part) for part in (order, argument) if part)
            return f"{_SYMPY_NAMES.get(name, name)}({arguments})"
        case Power(base, exponent):
            below = sympy_text(base, is_operand=True)
            below = f"({below})" if isinstance(base, Power) else below
            return f"{below}**{sympy_text(exponent, is_operand=True)}"
        case Chain(operands):
            text = ""
            for operator, operand in operands:
                is_term = node.is_sum and isinstance(operand, Chain) and not operand.is_sum
                sign = f" {operator} " if node.is_sum else operator
                text += sign if text else "-" * (operator == "-")
                text += sympy_text(operand, is_operand=not is_term)
            return f"({text})" if is_operand else text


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
        case Call(name, argument, order) if order:
            letter = notation.name.format(name[-1].upper())
            head = notation.order.format(letter, _write(order, notation))
            return head + notation.brackets.format(_write(argument, notation))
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
