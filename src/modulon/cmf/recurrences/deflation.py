"""Dividing a(n) by f(n) and b(n) by f(n) f(n - 1), which only scales a fraction's convergents."""

from flint import fmpz, fmpz_poly

from modulon.cmf.walks.limits.roots import mean_root, shifted

_FACTORED_BITS = 64  # FLINT factors any such number in about a millisecond
_TRIAL_PRIMES = 3512  # those below 2^15, which FLINT keeps in a table


def deflate(a: fmpz_poly, b: fmpz_poly) -> tuple[fmpz_poly, fmpz_poly, fmpz_poly]:
    """Return a / f, b / (f(n) f(n - 1)) and f, for an f of the greatest degree that divides so.

    Neither term may be zero. The new a has a positive leading coefficient.
    """
    divisor = fmpz_poly([1])
    for factor, count in _candidates(a, b):
        pair = factor * shifted(factor, -1)
        for _ in range(count):
            quotient, remainder = divmod(b, pair)
            if remainder:
                break
            b, divisor = quotient, divisor * factor
    constant = _common_root(a.content(), b.content())
    if (a.leading_coefficient() < 0) != (divisor.leading_coefficient() < 0):
        constant = -constant
    divisor *= constant
    return a // divisor, b // (constant * constant), divisor


def _candidates(a: fmpz_poly, b: fmpz_poly) -> list[tuple[fmpz_poly, int]]:
    """List the irreducible factors that may divide out, each with the most times that it may.

    f(n) and f(n + 1) compete for a factor of b. Taking such a chain from one end divides out the
    most, and beginning at the greatest roots removes first those that would end the fraction.
    """
    common = a.gcd(b)
    if common.degree() > 0:
        common = shifted(shifted(common, -1).gcd(b), 1)
    if common.degree() < 1:
        return []
    return sorted(common.factor()[1], key=lambda pair: -mean_root(pair[0]))


def _common_root(a: fmpz, b: fmpz) -> fmpz:
    """Return the greatest c that divides a and whose square divides b.

    Only a square that divides both a and b needs factoring to be seen. In a large number, that of
    a large prime is left unless no other large prime is beside it.
    """
    found, square = fmpz(1), b.gcd(a * a)
    while (part := square // square.gcd(a)) != 1:
        found, a, square = found * part, a // part, square // (part * part)
    is_small = square.bit_length() <= _FACTORED_BITS
    for factor, count in square.factor() if is_small else square.factor(trial_limit=_TRIAL_PRIMES):
        found *= factor.isqrt() ** count if factor.is_square() else factor ** (count // 2)
    return found
