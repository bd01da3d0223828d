"""Whether a fraction has factorial reduction: whether its reduced q grows only exponentially.

That needs the gcd of p and q to take half of each prime power in b(1) ... b(N), but for an
exponential factor. The primes below N are tested by their curvature, as `reference.py` explains.
Those far above N come from factors of b that are not linear, which must be apparent singularities.
Neither test walks to a depth, so late roots and high degrees do not mislead them.
"""

from collections import Counter, defaultdict
from itertools import islice

from flint import fmpz, fmpz_poly

from modulon.cmf.growth import reference
from modulon.cmf.growth.backends import cpu
from modulon.cmf.growth.classes import class_and_rate
from modulon.cmf.recurrences.fractions import fraction_of
from modulon.cmf.walks.limits.roots import mean_root, shifted
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk

MAX_SPAN = 100_000
"""Factors f(n) and f(n + k) of b are followed from one to the other up to this k, in a second."""

# If each prime fails with a chance of one half, fewer than three do with a chance of 4e-12.
_N_PRIMES = 48
_GENERIC_POINT = 2**64 + 13  # f divides a polynomial if its value here does, but by such a chance


def has_factorial_reduction(walk: Walk) -> bool | None:
    """Test a walk. None means that it is no endless fraction of a class that the test is for."""
    try:
        a, b, *_ = fraction_of(walk)
        return reduces(a, b)
    except WalkError:
        return None


def reduces(a: fmpz_poly, b: fmpz_poly) -> bool | None:
    """Test a fraction, or raise a `WalkError` if it oscillates or is beyond `MAX_SPAN`.

    The result is None for the factorial and root classes, in which no q grows so slowly.
    """
    if class_and_rate(a, b).convergence in ("factorial", "root"):
        return None
    terms = [*map(int, a.coeffs())], [*map(int, b.coeffs())]
    primes = [*islice(reference.good_primes(*terms, reference.primes()), _N_PRIMES)]
    return cpu.passes(*terms, primes) and all(
        _is_apparent(a, b, factor, powers) for factor, powers in _nonlinear_factors(b)
    )


def has_paired_factors(b: fmpz_poly) -> bool:
    """Tell whether b's factors that are not linear come in pairs f(n) f(n + k), as they must."""
    return not any(powers.total() % 2 for _, powers in _nonlinear_factors(b))


def _nonlinear_factors(b: fmpz_poly) -> list[tuple[fmpz_poly, Counter[int]]]:
    """Group the factors of b that are shifts of one f. Give f, and the power of each f(n - k)."""
    groups: dict[tuple[fmpz, ...], Counter[int]] = defaultdict(Counter)
    for factor, power in b.factor()[1]:
        if factor.degree() > 1:
            shift = int(mean_root(factor).ceil())
            groups[tuple(shifted(factor, shift).coeffs())][shift] = power
    return [(fmpz_poly(list(terms)), powers) for terms, powers in groups.items()]


def _is_apparent(a: fmpz_poly, b: fmpz_poly, factor: fmpz_poly, powers: Counter[int]) -> bool:
    """Tell whether the product of the steps that hold a factor is divisible by half its power."""
    half, is_odd = divmod(powers.total(), 2)
    if is_odd:
        return False
    if (span := max(powers) - min(powers)) > MAX_SPAN:
        message = f"two factors of b are {span:,} steps apart; the limit is {MAX_SPAN:,}"
        raise WalkError("error", message)
    point = _GENERIC_POINT << factor.height_bits()  # far beyond its roots
    modulus = factor(point) ** half
    rows = [(fmpz(1), fmpz(0)), (fmpz(0), fmpz(1))]
    for n in range(point + min(powers), point + max(powers) + 1):
        a_n, b_n = a(n), b(n)
        rows = [(last, (a_n * last + b_n * before) % modulus) for before, last in rows]
    return not any(entry % modulus for row in rows for entry in row)
