"""Where the roots of an integer polynomial lie, from its coefficients alone."""

import math

from flint import fmpz_poly

_LARGEST_LOG = 1000  # of a size, so that it stays a float


def shifted(polynomial: fmpz_poly, offset: int) -> fmpz_poly:
    return polynomial(fmpz_poly([offset, 1]))


def stays_positive(polynomial: fmpz_poly, start: int) -> bool:
    """True only if the polynomial is above 0 from `start` on, by Descartes' rule of signs.

    It is true of every polynomial with a positive leading term, from some start.
    """
    coefficients = shifted(polynomial, start).coeffs()
    return bool(coefficients) and coefficients[0] > 0 and min(coefficients) >= 0


def keeps_its_sign(polynomial: fmpz_poly, start: int) -> bool:
    """True only if the polynomial has one sign from `start` on, or is 0 everywhere."""
    sign = 1 if polynomial.leading_coefficient() > 0 else -1
    return not polynomial or stays_positive(sign * polynomial, start)


def typical_size(polynomial: fmpz_poly) -> float:
    """Return a mean magnitude of the roots, below the largest by at most the degree as a factor."""
    degree = polynomial.degree()
    ratios = _log_ratios(polynomial)
    return _largest([(ratio - math.log2(math.comb(degree, k))) / k for k, ratio in ratios])


def largest_size(polynomial: fmpz_poly) -> float:
    """Return the largest magnitude of a root, to within about the fourth root of the degree."""
    for _ in range(2):  # Graeffe's step squares the roots
        polynomial = fmpz_poly((polynomial * polynomial(fmpz_poly([0, -1]))).coeffs()[::2])
    return _largest([ratio / (4 * k) for k, ratio in _log_ratios(polynomial)])


def size_bound(polynomial: fmpz_poly) -> float:
    """Return Fujiwara's bound on the magnitude of every root."""
    return 2 * _largest([ratio / k for k, ratio in _log_ratios(polynomial)])


def _log_ratios(polynomial: fmpz_poly) -> list[tuple[int, float]]:
    """Pair each k with log2 |c / leading|, for the coefficient c that is k places below it."""
    terms = enumerate(reversed(polynomial.coeffs()))
    logs = [(k, math.log2(abs(int(term)))) for k, term in terms if term]
    return [(k, log - logs[0][1]) for k, log in logs[1:]]


def _largest(logs: list[float]) -> float:
    return math.exp2(min(max([0, *logs]), _LARGEST_LOG))
