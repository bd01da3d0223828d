"""Where the primes of a basis come from."""

import functools
import math
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from modulon.arguments import shown, whole_number
from modulon.device import arrays
from modulon.errors import InputError, InputTypeError
from modulon.field.modular import MODULUS_LIMIT, is_prime

MAX_PRIMES = 1 << 22
"""This many primes hold 130 million bits. Every standard prime up to this many is above 2**30.9."""

_SEGMENT = 1 << 20  # About 48,800 primes.


def checked_count(count: int) -> int:
    return whole_number(count, "the number of primes", 1, MAX_PRIMES)


@functools.cache
def _segment(index: int) -> NDArray[np.uint32]:
    """Sieve the `index`-th segment below 2**31, and return its primes, largest first."""
    low = MODULUS_LIMIT - (index + 1) * _SEGMENT
    small = np.ones(math.isqrt(MODULUS_LIMIT) + 1, dtype=bool)
    for n in range(2, math.isqrt(len(small)) + 1):
        small[n * n :: n] = False
    sieve = np.ones(_SEGMENT, dtype=bool)
    for p in np.flatnonzero(small)[2:].tolist():
        sieve[-low % p :: p] = False
    return (low + np.flatnonzero(sieve)[::-1]).astype(np.uint32)


def largest_primes(count: int) -> NDArray[np.uint32]:
    """Find the `count` largest primes below 2**31, largest first."""
    count = checked_count(count)
    segments: list[NDArray[np.uint32]] = []
    while sum(map(len, segments)) < count:
        segments.append(_segment(len(segments)))
    return np.concatenate(segments)[:count].copy()


def count_for_bits(bits: int) -> int:
    """Count the fewest standard primes whose product is above 2**(bits + 1)."""
    enough = checked_count((bits + 1) * 10 // 309 + 1)
    # Each logarithm is rounded down to a multiple of 2**-32, so the integer sums are lower bounds.
    logarithms = (np.log2(largest_primes(enough).astype(np.float64)) * 2.0**32).astype(np.int64) - 1
    return int(np.searchsorted(np.cumsum(logarithms), (bits + 1) << 32)) + 1


def seeded_primes(count: int, seed: int) -> list[int]:
    """Draw `count` distinct primes between 2**30 and 2**31, fixed for ever by `seed`.

    Candidates are the high words of Knuth's MMIX generator with bits 0 and 30 set, as in RNS-ROCm.
    Those of 2**31 or more are passed over.
    """
    count = checked_count(count)
    state = whole_number(seed, "seed")
    found: dict[int, None] = {}
    while len(found) < count:
        state = (6364136223846793005 * state + 1442695040888963407) % 2**64
        candidate = state >> 32 | 1 << 30 | 1
        if candidate < MODULUS_LIMIT and is_prime(candidate):
            found[candidate] = None
    return list(found)


def read_primes(moduli: object) -> tuple[int, ...]:
    """Read a caller's moduli as Python integers."""
    if arrays.home_of(moduli) is not None:
        with arrays.Call(moduli, None) as call:
            moduli = arrays.move(call.array(moduli), None)
    if isinstance(moduli, np.ndarray):
        moduli = moduli.tolist()
    if (
        not isinstance(moduli, Iterable)
        or isinstance(moduli, str | bytes)
        or getattr(moduli, "ndim", 1) == 0
    ):
        raise InputTypeError(
            f"primes must be a sequence of integers, not {type(moduli).__name__}; "
            "Basis.standard takes a number of primes"
        )
    given = islice(moduli, MAX_PRIMES + 1)  # One more is enough to be refused.
    return tuple(p if type(p) is int else whole_number(p, "a modulus") for p in given)


def require_prime(p: int) -> None:
    if not is_prime(p):
        raise InputError(f"modulus {shown(p)} is {'composite' if p > 1 else 'not a prime'}")


def verify_primes(moduli: Sequence[int]) -> None:
    """Refuse all but distinct primes below 2**31."""
    checked_count(len(moduli))
    seen = set()
    for p in moduli:
        if p >= MODULUS_LIMIT:
            raise InputError(f"modulus {shown(p)} is too large: primes must be below 2**31")
        require_prime(p)
        if p in seen:
            raise InputError(f"modulus {p} is repeated: the primes of a basis must be distinct")
        seen.add(p)
