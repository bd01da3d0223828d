"""Writes a continued fraction with its first terms, in LaTeX for a paper and in MathML."""

from collections.abc import Callable

from flint import fmpq_mpoly

from modulon.cmf.expressions import rational, typeset
from modulon.cmf.formulas.pcf import PCF

_LONGEST_NUMBER = 16  # if one of the first terms is longer, all are written as a_0, b_1 and so on
_TERMS = (("a", 0), ("b", 1), ("a", 1), ("b", 2), ("a", 2))


def latex(formula: PCF, limit: str | None) -> str:
    """Write the limit, if it has a name, the fraction and its terms, for display math."""
    a0, sign1, b1, a1, sign2, b2, a2 = _first_terms(formula, typeset.latex, "+-")
    fraction = rf"{a0} {sign1} \cfrac{{{b1}}}{{{a1} {sign2} \cfrac{{{b2}}}{{{a2} + \ddots}}}}"
    a, b = (typeset.latex(factored(term)) for term in (formula.a, formula.b))
    named = f"{typeset.latex(limit)} = " if limit else ""
    return " ".join(rf"{named}{fraction}, \qquad a_n = {a}, \qquad b_n = {b}".split()).replace(
        " }", "}"
    )


def mathml(formula: PCF, limit: str | None) -> str:
    """Write the limit, if it has a name, and the fraction."""
    signs = ("<mo>+</mo>", "<mo>&minus;</mo>")
    a0, sign1, b1, a1, sign2, b2, a2 = _first_terms(formula, typeset.mathml_row, signs)
    tail = f"{a2}<mo>+</mo><mo>&dtdot;</mo>"
    for a, sign, b in ((a1, sign2, b2), (a0, sign1, b1)):
        tail = f'{a}{sign}<mfrac>{b}<mrow displaystyle="true">{tail}</mrow></mfrac>'
    named = f"{typeset.mathml_row(limit)}<mo>=</mo>" if limit else ""
    return f'<math displaystyle="true">{named}{tail}</math>'


def factored(term: str) -> str:
    """Write a rational function of n as a product of its irreducible factors."""
    top, bottom = rational.function(term, rational.LINE)
    return _product(top) if bottom.is_one() else f"({_product(top)})/({_product(bottom)})"


def _product(polynomial: fmpq_mpoly) -> str:
    unit, factors = polynomial.factor()
    factors.sort(key=lambda pair: (len(pair[0]), pair[0].total_degree(), pair[0].coeffs()))
    powers = "*".join(f"({factor})" + f"^{power}" * (power > 1) for factor, power in factors)
    if not powers:
        return str(unit)
    return f"{'-' * (unit < 0)}{powers}" if abs(unit) == 1 else f"({unit})*{powers}"


def _first_terms(
    formula: PCF, write: Callable[[str], str], signs: str | tuple[str, str]
) -> list[str]:
    """List a(0), b(1), a(1), b(2) and a(2), with the sign of each b before its magnitude."""
    functions = {"a": formula.a, "b": formula.b}
    texts = []
    for name, n in _TERMS:
        top, bottom = rational.function(functions[name], rational.LINE)
        texts.append(str(top(n) / bottom(n)))
    if max(map(len, texts)) > _LONGEST_NUMBER:
        texts = [f"{name}{n}" for name, n in _TERMS]
    parts = []
    for (name, _), text in zip(_TERMS, texts, strict=True):
        is_b = name == "b"
        parts += [signs[text[0] == "-"], write(text.removeprefix("-"))] if is_b else [write(text)]
    return parts
