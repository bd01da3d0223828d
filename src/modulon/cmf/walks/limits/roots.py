"""Where the roots of an integer polynomial lie, from its coefficients alone."""

import math

from flint import fmpq, fmpz, fmpz_poly

_LARGEST_LOG = 1000  # of a size, so that it stays a float


def shifted(polynomial: fmpz_poly, offset: int) -> fmpz_poly:
    return polynomial(fmpz_poly([offset, 1]))


def mean_root(polynomial: fmpz_poly) -> fmpq:
    """Return the mean of the roots, or 0 for a constant."""
    degree = polynomial.degree()
    return fmpq(-polynomial[degree - 1], degree * polynomial[degree]) if degree else fmpq()


def stays_positive(polynomial: fmpz_poly, start: int) -> bool:
    """True only if the polynomial is above 0 from `start` on, by Descartes' rule of signs.

    It is true of every polynomial with a positive leading term, from some start.
    """
    # If the leading term outweighs the negative ones, it does so in every derivative too.
    terms = polynomial.coeffs()
    if start > 0 and fmpz_poly([x if x < 0 else 0 for x in terms[:-1]] + terms[-1:])(start) > 0:
        return True
    coefficients = shifted(polynomial, start).coeffs()
    return bool(coefficients) and coefficients[0] > 0 and min(coefficients) >= 0


def keeps_its_sign(polynomial: fmpz_poly, start: int) -> bool:
    """True only if the polynomial has one sign from `start` on, or is 0 everywhere."""
    sign = 1 if polynomial.leading_coefficient() > 0 else -1
    return not polynomial or stays_positive(sign * polynomial, start)


def typical_size(polynomial: fmpz_poly) -> float:
    """Return a mean magnitude of the roots, below the largest by at most the degree as a factor."""
    degree = polynomial.degree()
    ratios = _log_ratios(polynomial.coeffs()[::-1])
    return _largest([(ratio - math.log2(math.comb(degree, k))) / k for k, ratio in ratios])


def largest_size(polynomial: fmpz_poly, least: int = 1) -> float:
    """Return the largest magnitude of a root, to within about the fourth root of the degree.

    It is `least` if that is more. The greater `least` is, the fewer coefficients matter.
    """
    terms, degree = polynomial.coeffs(), polynomial.degree()
    count = degree
    if degree > 0 and (half := least // 2):
        # With the terms at `half` adding up to less than 2^count times the leading one, the k-th
        # of the sizes below is under half 2^(count / k). It depends on the leading 4k + 1 terms.
        total = fmpz_poly([*map(abs, terms)])(half) // (abs(terms[-1]) * half**degree)
        count = min(count, total.bit_length())
    terms = terms[::-1][: 4 * count + 1]
    for n_kept in (2 * count + 1, count + 1):  # Graeffe's step squares the roots
        even, odd = fmpz_poly(terms[::2]), fmpz_poly(terms[1::2])
        terms = (even * even - (odd * odd).left_shift(1)).coeffs()[:n_kept]
    return max(least, _largest([ratio / (4 * k) for k, ratio in _log_ratios(terms)]))


def size_bound(polynomial: fmpz_poly) -> float:
    """Return Fujiwara's bound on the magnitude of every root."""
    return 2 * _largest([ratio / k for k, ratio in _log_ratios(polynomial.coeffs()[::-1])])


def _log_ratios(terms: list[fmpz]) -> list[tuple[int, float]]:
    """Pair each k above 0 with log2 |terms[k] / terms[0]|."""
    logs = [(k, math.log2(abs(int(term)))) for k, term in enumerate(terms) if term]
    return [(k, log - logs[0][1]) for k, log in logs[1:]]


def _largest(logs: list[float]) -> float:
    return math.exp2(min(max([0, *logs]), _LARGEST_LOG))
