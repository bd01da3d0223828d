"""Reducing a product's integer coefficients modulo any word m, with no division.

A coefficient comes as digits below 2**32 with known weights: powers of 2**32 from a schoolbook sum,
or 1, p0, p0 p1, ... from Garner's algorithm on its residues. Each weight w is stored as the
fraction (w mod m) / m, rounded up to 128 bits. Their sum with the digits, mod 1, is (x mod m) / m
plus less than 2**-93, so m times it rounds down to x mod m.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from modulon.device import headers
from modulon.field.modular import RADIX, montgomery_constants

# The five largest primes below 2**31 with roots of order MAX_SIZE. Each is above 2**30, so one
# subtraction reduces a residue of another, and their product is above 2**24 * (2**64)**2.
PRIMES = (2113929217, 2013265921, 1811939329, 1711276033, 1107296257)
MAX_SIZE = 1 << 25
_MAX_DIGITS = headers.constants("ntt/kernels/crt.h")["MAX_DIGITS"]


@lru_cache(maxsize=64)
def primes_for(modulus: int, terms: int) -> tuple[int, ...]:
    """Return enough primes to hold a sum of `terms` products of residues."""
    largest = terms * (modulus - 1) ** 2
    return next(PRIMES[:k] for k in range(1, len(PRIMES) + 1) if math.prod(PRIMES[:k]) > largest)


def _weights(weights: list[int], modulus: int) -> NDArray[np.uint32]:
    """Pack the struct Weights of kernels/crt.h."""
    words = np.zeros((_MAX_DIGITS + 1, 2), np.uint64)
    for k, weight in enumerate(weights):
        fraction = -(-(weight % modulus << 128) // modulus)
        words[k] = fraction % 2**64, fraction >> 64
    words[-1] = len(weights), modulus
    return words.ravel().view(np.uint32)


@lru_cache(maxsize=64)
def word_weights(modulus: int) -> NDArray[np.uint32]:
    """Pack the Weights of the 32-bit words of a sum of fewer than 2**32 products."""
    return _weights([RADIX**k for k in range(3 if modulus <= RADIX else 5)], modulus)


@lru_cache(maxsize=64)
def constants(modulus: int, n_primes: int) -> NDArray[np.uint32]:
    """Pack the struct Crt of kernels/crt.h."""
    inverses = np.zeros((_MAX_DIGITS, _MAX_DIGITS), np.uint32)
    for k, p in enumerate(PRIMES):
        inverses[k, :k] = [pow(earlier, -1, p) * RADIX % p for earlier in PRIMES[:k]]
    weights = _weights([math.prod(PRIMES[:k]) for k in range(n_primes)], modulus)
    return np.concatenate([weights, montgomery_constants(PRIMES).ravel(), inverses.ravel()])
