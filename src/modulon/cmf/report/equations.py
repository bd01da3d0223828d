"""Writes a continued fraction with its first terms, in LaTeX for a paper and in MathML."""

from collections.abc import Callable

from flint import fmpq_mpoly

from modulon.cmf.expressions import rational, typeset
from modulon.cmf.expressions.rational import RationalFunction
from modulon.cmf.formulas.pcf import PCF

_LONGEST_NUMBER = 16  # if one of the first terms is longer, all are written as a_0, b_1 and so on
_FIRST_TERMS = (("a", 0), ("b", 1), ("a", 1), ("b", 2), ("a", 2))


class Equation:
    """A fraction, and the name of its limit if it has one. `a` and `b` are its terms, factored."""

    def __init__(self, formula: PCF, limit: str | None) -> None:
        a, b = (rational.function(text, rational.LINE) for text in (formula.a, formula.b))
        self.a, self.b, self._limit = _factored(a), _factored(b), limit
        terms = {"a": a, "b": b}
        self._values = [
            str(terms[name].numerator(n) / terms[name].denominator(n)) for name, n in _FIRST_TERMS
        ]
        if max(map(len, self._values)) > _LONGEST_NUMBER:
            self._values = [f"{name}{n}" for name, n in _FIRST_TERMS]

    def latex(self) -> str:
        """Write the limit, the fraction and its terms, for display math."""
        a0, sign1, b1, a1, sign2, b2, a2 = self._parts(typeset.latex, "+", "-")
        fraction = rf"{a0} {sign1} \cfrac{{{b1}}}{{{a1} {sign2} \cfrac{{{b2}}}{{{a2} + \ddots}}}}"
        named = f"{typeset.latex(self._limit)} = " if self._limit else ""
        terms = rf"\qquad a_n = {typeset.latex(self.a)}, \qquad b_n = {typeset.latex(self.b)}"
        text = " ".join(f"{named}{fraction}, {terms}".split())
        return text.replace("{ ", "{").replace(" }", "}").replace(" _", "_")

    def mathml(self) -> str:
        """Write the limit and the fraction."""
        plus, minus = "<mo>+</mo>", "<mo>&minus;</mo>"
        a0, sign1, b1, a1, sign2, b2, a2 = self._parts(typeset.mathml_row, plus, minus)
        tail = f"{a2}{plus}<mo>&dtdot;</mo>"
        for a, sign, b in ((a1, sign2, b2), (a0, sign1, b1)):
            tail = f'{a}{sign}<mfrac>{b}<mrow displaystyle="true">{tail}</mrow></mfrac>'
        named = f"{typeset.mathml_row(self._limit)}<mo>=</mo>" if self._limit else ""
        return f'<math displaystyle="true">{named}{tail}</math>'

    def _parts(self, write: Callable[[str], str], plus: str, minus: str) -> list[str]:
        """List a(0), b(1), a(1), b(2) and a(2), with the sign of each b before its magnitude."""
        parts = []
        for (name, _), value in zip(_FIRST_TERMS, self._values, strict=True):
            if name == "b":
                parts += [minus if value[0] == "-" else plus, write(value.removeprefix("-"))]
            else:
                parts.append(write(value))
        return parts


def _factored(term: RationalFunction) -> str:
    top, bottom = term
    return _product(top) if bottom.is_one() else f"({_product(top)})/({_product(bottom)})"


def _product(polynomial: fmpq_mpoly) -> str:
    """Write a polynomial as a product of its irreducible factors."""
    unit, factors = polynomial.factor()
    factors.sort(key=lambda pair: (len(pair[0]), pair[0].total_degree(), pair[0].coeffs()))
    powers = [f"({factor})" + f"^{power}" * (power > 1) for factor, power in factors]
    if abs(unit) != 1 or not powers:
        powers.insert(0, f"({abs(unit)})")
    return "-" * (unit < 0) + "*".join(powers)
