"""Word-size modular arithmetic: what Python prepares for `modular.hpp` and `modular.cuh`.

Moduli are below 2**31, so that a sum of two residues fits a word, and R = 2**32.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MODULUS_LIMIT = 1 << 31
RADIX = 1 << 32


def is_prime(n: int) -> bool:
    """Say whether `n` is prime, by proof."""
    from flint import fmpz

    return n >= 2 and bool(fmpz(n).is_prime())


def montgomery_constants(moduli: Sequence[int] | NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Return the kernels' `Modulus` for each p: a row (p, -1/p mod R, R mod p, R**2 mod p).

    Moduli are odd, or 2. R has no inverse modulo 2, so that row is (2, 2**31, 1, 1): with it the
    kernels' reduction maps hi * R + lo to (hi + lo) mod 2, which is Montgomery's with R = 1 for as
    long as no sum carries out of its low word.
    """
    p = np.asarray(moduli, dtype=np.uint32).reshape(-1)
    inverse = p.copy()  # Right to 3 bits; each Newton step doubles that.
    for _ in range(4):
        inverse *= 2 - p * inverse
    one = np.uint64(RADIX) % p
    table = np.stack([p, -inverse, one, one * one % p], axis=1).astype(np.uint32)
    table[p == 2] = (2, 1 << 31, 1, 1)
    return table


def shoup_quotients(
    factors: NDArray[np.uint32] | int, modulus: NDArray[np.uint32] | int
) -> NDArray[np.uint32]:
    """Return floor(factor * R / p), which `shoup_mul` needs beside each reduced factor."""
    shifted = np.asarray(factors, dtype=np.uint64) << np.uint64(32)
    return np.asarray(shifted // np.asarray(modulus, dtype=np.uint64), dtype=np.uint32)
