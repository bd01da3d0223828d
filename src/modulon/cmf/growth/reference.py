"""The test of factorial reduction by primes, in Python integers.

Modulo a prime l, the product of l steps from x on is called the l-curvature. A fraction has
factorial reduction if the gcd of p and q takes half of the determinant's power of almost every l.
The two eigenvalues of the curvature are then in the ratio of the roots of x^2 - A x - B, where A
and B are the terms of a and b in n^d and n^2d, and 2d is the degree of b. That is,

    B trace^2 + A^2 determinant = 0.

This is tried at a square root x of a number that is no square modulo l.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count, islice

from flint import fmpz

from modulon.device import headers

_KERNEL = headers.constants("cmf/growth/kernels/curvature.h")
FAILURES_TO_REJECT, MAX_TERMS = _KERNEL["FAILURES_TO_REJECT"], _KERNEL["MAX_TERMS"]

Pair = tuple[int, int]
"""u + v x, in the field of l^2 elements."""


def primes() -> Iterator[int]:
    """Give the primes of the test. Those below 11 too often divide the order of a symmetry."""
    return (n for n in count(11, 2) if fmpz(n).is_prime())


SCREEN_PRIMES = tuple(islice(primes(), _KERNEL["N_PRIMES"]))


@cache
def non_square(prime: int) -> int:
    return next(n for n in count(2) if pow(n, prime // 2, prime) != 1)


def may_reduce(a: Sequence[int], b: Sequence[int]) -> bool:
    """Screen one formula. Its coefficients begin with the constant one, and may end in zeros."""
    a, b = _trimmed(a), _trimmed(b)
    if not (a and b):
        return False
    excess = len(b) + 1 - 2 * len(a)
    if excess not in (0, 2) or discriminant(a, b) < 0:
        return False
    if len(b) > MAX_TERMS:
        return True
    return passes(a, b, good_primes(a, b, SCREEN_PRIMES))


def discriminant(a: Sequence[int], b: Sequence[int]) -> int:
    """Return A^2 + 4B."""
    return _a_lead(a, b) ** 2 + 4 * b[-1]


def good_primes(a: Sequence[int], b: Sequence[int], among: Iterable[int]) -> Iterator[int]:
    """Leave out the primes modulo which a root of x^2 - A x - B becomes 0, or the two meet."""
    bad = b[-1] * (discriminant(a, b) or 1)
    return (prime for prime in among if bad % prime)


def passes(a: Sequence[int], b: Sequence[int], good: Iterable[int]) -> bool:
    """Tell whether too few of some good primes fail to rule out factorial reduction."""
    failing = (prime for prime in good if not curvature_fits(a, b, prime))
    return len([*islice(failing, FAILURES_TO_REJECT)]) < FAILURES_TO_REJECT


def curvature_fits(a: Sequence[int], b: Sequence[int], prime: int) -> bool:
    """Tell whether the curvature modulo one prime is as factorial reduction needs."""
    square = non_square(prime)

    def times_plus(x: Pair, y: Pair, z: Pair = (0, 0)) -> Pair:
        u, v = x[0] * y[0] + square * x[1] * y[1], x[0] * y[1] + x[1] * y[0]
        return (u + z[0]) % prime, (v + z[1]) % prime

    def at(polynomial: Sequence[int], n: int) -> Pair:
        value = 0, 0
        for term in reversed(polynomial):
            value = times_plus(value, (n, 1), (term, 0))
        return value

    rows, product_of_b = [((1, 0), (0, 0)), ((0, 0), (1, 0))], (1, 0)
    for n in range(prime):
        a_n, b_n = at(a, n), at(b, n)
        rows = [(last, times_plus(last, a_n, times_plus(before, b_n))) for before, last in rows]
        product_of_b = times_plus(product_of_b, b_n)
    trace = times_plus(rows[0][0], (1, 0), rows[1][1])
    left = times_plus(times_plus(trace, trace), (b[-1], 0))
    return left == times_plus(product_of_b, (_a_lead(a, b) ** 2, 0))


def _a_lead(a: Sequence[int], b: Sequence[int]) -> int:
    """Return A, which is 0 in the alternating class."""
    return a[-1] if len(b) < 2 * len(a) else 0


def _trimmed(terms: Sequence[int]) -> Sequence[int]:
    return terms[: max((k + 1 for k, term in enumerate(terms) if term), default=0)]
