"""The p-curvature of a continued fraction: the product P(n) of p steps, modulo the prime p.

Modulo p a shift by p changes nothing, so U(n) conjugates P(n), and (tr P)^2 / det P is invariant.
That holds even if p divides det U, since two reductions of one module have the same composition
factors. The invariant is a rational function of t = n^p - n.
"""

from flint import fmpq, fmpz_poly, nmod, nmod_poly

from modulon.cmf.walks import matrices
from modulon.cmf.walks.matrices import Matrix

# They are above any fold. Each tells about p/2 classes of one family apart.
PRIMES = (29, 31, 37, 41)
_POINTS = (1, 2, 3)


class Curvature:
    """The function (tr P)^2 / det P, in lowest terms."""

    def __init__(self, a: fmpz_poly, b: fmpz_poly, prime: int) -> None:
        self._prime = prime
        zero, one = nmod_poly([], prime), nmod_poly([1], prime)
        # An inflation by a constant leaves only this ratio of the terms' contents.
        ratio = fmpq(b.content(), a.content() ** 2) if a else None
        if ratio is None or ratio.q % prime == 0:
            self._top, self._bottom = zero, one
        elif ratio.p % prime == 0:
            self._top, self._bottom = one, zero
        else:
            a_term, b_term = (nmod_poly(x / x.content(), prime) for x in (a, b))
            product = _product([[zero, b_term * nmod(ratio, prime)], [one, a_term]], prime)
            top, bottom = (product[0][0] + product[1][1]) ** 2, matrices.determinant(product)
            common = top.gcd(bottom)
            self._top, self._bottom = top // common, bottom // common

    def folded(self, fold: int) -> tuple[int | None, ...]:
        """Evaluate the invariant of a fold, whose product is P^fold, at a few t. None is a pole."""
        chebyshev = nmod_poly(fmpz_poly.chebyshev_t(fold), self._prime)
        values = []
        for point in _POINTS:
            modulus = nmod_poly([-fold * point, -1, *[0] * (self._prime - 2), 1], self._prime)
            top, bottom = (self._top % modulus)[0], (self._bottom % modulus)[0]
            values.append(int(chebyshev(top / bottom / 2 - 1)) if bottom else None)
        return tuple(values)


def _product(step: Matrix[nmod_poly], prime: int) -> Matrix[nmod_poly]:
    """Multiply the steps at n, ..., n + p - 1, by doubling."""

    def shifted(matrix: Matrix[nmod_poly], by: int) -> Matrix[nmod_poly]:
        shift = nmod_poly([by, 1], prime)
        return [[entry.compose(shift) for entry in row] for row in matrix]

    product, length = step, 1
    for bit in f"{prime:b}"[1:]:
        product, length = matrices.multiply(product, shifted(product, length)), 2 * length
        if bit == "1":
            product, length = matrices.multiply(product, shifted(step, length)), length + 1
    return product
