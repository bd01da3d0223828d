"""What every back end of the screen does, and the table of primes that the kernels read."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.growth import reference

Terms = NDArray[np.int64]
"""Contiguous coefficients on the host: a row for each formula, with the constant one first."""
Flags = NDArray[np.bool_]


class Backend(Protocol):
    def screen(self, a: Terms, b: Terms, passed: Flags) -> None:
        """Fill `passed` with `reference.may_reduce` of each formula. There is at least one."""


def prime_table(primes: Iterable[int]) -> NDArray[np.int32]:
    """Return a row for each prime: the prime and its non-square."""
    return np.array([(prime, reference.non_square(prime)) for prime in primes], np.int32)


SCREEN_TABLE = prime_table(reference.SCREEN_PRIMES)
