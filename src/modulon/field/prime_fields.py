"""The prime fields that the kernels support, with their generators and roots of unity."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from modulon.field import goldilocks, modular

GOLDILOCKS = goldilocks.P
BABYBEAR = 2**31 - 2**27 + 1
KOALABEAR = 2**31 - 2**24 + 1

_UINT64, _UINT32 = np.dtype(np.uint64), np.dtype(np.uint32)


class Field(NamedTuple):
    """The integers modulo the prime `p`."""

    p: int
    generator: int
    """The least generator of the multiplicative group."""
    two_adicity: int
    """The exponent of the largest power of two that divides p - 1."""
    two_adic_root: int
    """A root of unity of order ``2**two_adicity``."""

    @property
    def dtype(self) -> np.dtype[np.uint32 | np.uint64]:
        """The type in which kernels and results hold an element."""
        return _UINT64 if self.p == GOLDILOCKS else _UINT32

    def root(self, order: int) -> int:
        """Return the root of unity of this order, which is a power of two."""
        return pow(self.two_adic_root, (1 << self.two_adicity) // order, self.p)


def get(p: int) -> Field:
    """Return the field of `p` elements, for a prime that the kernels are known to support."""
    field = find(p)
    assert field is not None
    return field


@lru_cache(maxsize=256)
def find(p: int, convention: str = "winterfell") -> Field | None:
    """Return the field of `p` elements, or None unless p is Goldilocks or an odd prime below 2**31.

    `convention` chooses among the roots of unity of Goldilocks.
    """
    if p == GOLDILOCKS:
        return Field(p, goldilocks.GENERATOR, 32, goldilocks.TWO_ADIC_ROOTS[convention])
    if not (2 < p < modular.MODULUS_LIMIT and modular.is_prime(p)):
        return None
    from flint import fmpz

    cofactors = [(p - 1) // int(prime) for prime, _ in fmpz(p - 1).factor()]
    generator = next(g for g in range(2, p) if all(pow(g, e, p) != 1 for e in cofactors))
    two_adicity = ((p - 1) & (1 - p)).bit_length() - 1
    return Field(p, generator, two_adicity, pow(generator, (p - 1) >> two_adicity, p))
