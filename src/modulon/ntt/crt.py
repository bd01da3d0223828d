"""The primes through which products run when the modulus has no roots of unity of its own.

Garner's algorithm turns the residues into digits: x = d0 + d1 p0 + d2 p0 p1 + .... The kernels then
find x mod m with no division. Each digit's weight w is stored as the fraction (w mod m) / m,
rounded up to 128 bits. Their sum with the digits, mod 1, is (x mod m) / m plus less than 2**-94, so
m times it rounds down to x mod m.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from modulon.field.modular import RADIX, montgomery_constants

# The five largest primes below 2**31 with roots of order MAX_SIZE. Each is above 2**30, so one
# subtraction reduces a residue of another, and their product is above 2**24 * (2**64)**2.
PRIMES = (2113929217, 2013265921, 1811939329, 1711276033, 1107296257)
MAX_SIZE = 1 << 25


def primes_for(modulus: int, terms: int) -> tuple[int, ...]:
    """Enough primes to hold a sum of `terms` products of residues."""
    largest = terms * (modulus - 1) ** 2
    return next(PRIMES[:k] for k in range(1, len(PRIMES) + 1) if math.prod(PRIMES[:k]) > largest)


@lru_cache(maxsize=64)
def constants(modulus: int, n_primes: int) -> NDArray[np.uint32]:
    """The kernels' `Crt`, as words."""
    inverses = np.zeros(
        (len(PRIMES), len(PRIMES) + 1), np.uint32
    )  # the last column aligns the rest
    wide = []
    for k, p in enumerate(PRIMES):
        inverses[k, :k] = [pow(earlier, -1, p) * RADIX % p for earlier in PRIMES[:k]]
        fraction = -(-(math.prod(PRIMES[:k]) % modulus << 128) // modulus)
        wide += [fraction % 2**64, fraction >> 64]
    tail = np.array([*wide, n_primes, modulus, 0], np.uint64).view(np.uint32)
    return np.concatenate([montgomery_constants(PRIMES).ravel(), inverses.ravel(), tail])
