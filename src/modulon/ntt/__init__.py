"""Number-theoretic transforms over Goldilocks and primes below 2**31, and polynomial products."""

from modulon.field.prime_fields import BABYBEAR, GOLDILOCKS, KOALABEAR
from modulon.ntt.products import multiply
from modulon.ntt.transforms import extend, forward, inverse

__all__ = ["BABYBEAR", "GOLDILOCKS", "KOALABEAR", "extend", "forward", "inverse", "multiply"]
