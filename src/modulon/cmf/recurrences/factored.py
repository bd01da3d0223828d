"""Integer polynomials in n, written as products of their irreducible factors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flint import fmpz, fmpz_poly

from modulon.cmf.expressions import rational
from modulon.cmf.expressions.rational import polynomial_text

if TYPE_CHECKING:
    import sympy

# A larger polynomial stays multiplied out. FLINT factors one of this size in about a second, and
# Ctrl-C cannot stop it.
MAX_FACTORED_BITS = 1 << 21


def factored_text(polynomial: fmpz_poly) -> str:
    """Write the product as text that SymPy and the grammar read."""
    content, factors = _factors(polynomial)
    if content == 1 and [count for _, count in factors] == [1]:
        return polynomial_text(polynomial)
    parts = []
    for factor, count in factors:
        base = "n" if factor.is_gen() else f"({polynomial_text(factor)})"
        parts.append(base if count == 1 else f"{base}**{count}")
    if parts and abs(content) == 1:
        return "-" * (content < 0) + "*".join(parts)
    return "*".join([str(content), *parts])


def factored_term(term: str) -> str:
    """Write a rational function of n, such as a formula's a or b, with both its parts factored."""
    top, bottom = map(rational.univariate, rational.function(term, rational.LINE))
    above = factored_text(top.numer() * bottom.denom())
    below = factored_text(bottom.numer() * top.denom())
    return above if below == "1" else f"({above})/({below})"


def factored_expression(polynomial: fmpz_poly) -> sympy.Expr:
    """Make the product in SymPy, in the symbol n with no assumptions."""
    import sympy

    n, (content, factors) = sympy.Symbol("n"), _factors(polynomial)
    sums = [sympy.Add(*(int(c) * n**k for k, c in enumerate(x.coeffs()))) for x, _ in factors]
    return sympy.Mul(int(content), *(x**count for x, (_, count) in zip(sums, factors, strict=True)))


def _factors(polynomial: fmpz_poly) -> tuple[fmpz, list[tuple[fmpz_poly, int]]]:
    if polynomial.length() * polynomial.height_bits() > MAX_FACTORED_BITS:
        return fmpz(1), [(polynomial, 1)]
    content, factors = polynomial.factor()
    return content, sorted(factors, key=lambda x: (x[0].degree(), x[0].coeffs()[::-1]))
