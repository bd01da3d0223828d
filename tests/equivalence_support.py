"""Makes equivalent formulas by the definition, and checks certificates in plain fractions."""

from flint import fmpz_poly

from modulon.cmf import PCF
from modulon.cmf.expressions import rational
from modulon.cmf.walks.matrices import multiply

N = fmpz_poly([0, 1])


def quotient(top, bottom):
    return f"({rational.polynomial_text(top)})/({rational.polynomial_text(bottom)})"


def terms(formula):
    """Return the numerators and denominators of a and b, as integer polynomials."""
    for term in (formula._a, formula._b):
        top, bottom = map(rational.univariate, term)
        yield top.numer() * bottom.denom(), bottom.numer() * top.denom()


def transformed(formula, fold=1, shift=0, gauge=((1, 0), (0, 1))):
    """Fold a formula, shift n, change its basis by `gauge`, and read a fraction off the result.

    It is None if the new matrix is triangular, or the gauge has no inverse.
    """
    (a, a_bottom), (b, b_bottom) = terms(formula)
    step = [[0 * N, b * a_bottom], [a_bottom * b_bottom, a * b_bottom]]
    (p, q), (r, s) = gauge = [[entry + 0 * N for entry in row] for row in gauge]
    if p * s == q * r:
        return None
    product = [[s, -q], [-r, p]]
    for index in range(1 - fold, 1):
        product = multiply(product, [[x(fold * N + index + shift) for x in row] for row in step])
    (p, q), (r, s) = multiply(product, [[x(N + 1) for x in row] for row in gauge])
    if not r:
        return None
    new_a, new_b = s * r(N + 1) + p(N + 1) * r, (q * r - p * s) * r(N + 1) * r(N - 1)
    return PCF(quotient(new_a, r(N + 1)), quotient(new_b, r(N + 1) * r))


def inflated(formula, top, bottom=N**0):
    (a, a_bottom), (b, b_bottom) = terms(formula)
    return PCF(
        quotient(a * top, a_bottom * bottom),
        quotient(b * top * top(N - 1), b_bottom * bottom * bottom(N - 1)),
    )


def is_proof(first, second, answer):
    """Check F1(n) U(n + 1) = c U(n) F2(n) at a few large n, by multiplying numbers."""

    def value(text, n):
        top, bottom = rational.function(text, rational.LINE)
        return top(n) / bottom(n)

    def times(x, y):
        return [[row[0] * y[0][k] + row[1] * y[1][k] for k in (0, 1)] for row in x]

    def fold(formula, k, n):
        product = [[1, 0], [0, 1]]
        for m in range(k * n - k + 1, k * n + 1):
            product = times(product, [[0, value(formula.b, m)], [1, value(formula.a, m)]])
        return product

    for n in (10**9 + 7, 3**30):
        u, following = (
            [[value(x, m) for x in row] for row in answer.matrix_text] for m in (n, n + 1)
        )
        left = times(fold(first, answer.folds[0], n), following)
        right = times(u, fold(second, answer.folds[1], n))
        pairs = list(zip(left[0] + left[1], right[0] + right[1], strict=True))
        if u[0][0] * u[1][1] == u[0][1] * u[1][0]:
            return False
        if any(x * w != y * z for x, y in pairs for z, w in pairs):
            return False
    return True
