"""The Chinese remainder theorem on the host, in quasi-linear time."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flint import fmpz


class ProductTree:
    """The primes, the products of their pairs, and so on up to M, as FLINT integers."""

    def __init__(self, primes: Sequence[int]) -> None:
        from flint import fmpz

        self._levels: list[list[fmpz]] = [[fmpz(p) for p in primes]]
        while len(level := self._levels[-1]) > 1:
            pairs = [left * right for left, right in zip(level[::2], level[1::2], strict=False)]
            self._levels.append(pairs + level[2 * len(pairs) :])
        self.modulus = int(self._levels[-1][0])

    def inverse_cofactors(self, later_primes: bool) -> list[int]:
        """Invert modulo each prime the product of the earlier ones, or of all the others."""
        outside: list[int | fmpz] = [1]
        for level in reversed(self._levels[:-1]):
            outside = [
                outside[i // 2] % node * level[i ^ 1] % node
                if i % 2 or (later_primes and i + 1 < len(level))
                else outside[i // 2] % node
                for i, node in enumerate(level)
            ]
        return [pow(int(c), -1, int(p)) for c, p in zip(outside, self._levels[0], strict=True)]

    @functools.cached_property
    def weights(self) -> list[int]:
        """The weight of a prime p in Chinese remaindering is (M / p)**-1 mod p."""
        return self.inverse_cofactors(later_primes=True)

    def combine(self, residues: Sequence[int], signed: bool) -> int:
        """Find the integer in [0, M), or in [-M/2, M/2), that has these residues."""
        sums = [r * w % p for r, w, p in zip(residues, self.weights, self._levels[0], strict=True)]
        for level in self._levels[:-1]:
            pairs = [
                sums[i] * level[i + 1] + sums[i + 1] * level[i] for i in range(0, len(sums) - 1, 2)
            ]
            sums = pairs + sums[2 * len(pairs) :]
        value = int(sums[0] % self._levels[-1][0])
        return value - self.modulus if signed and 2 * value >= self.modulus else value

    def split(self, value: int) -> list[int]:
        """Reduce `value` modulo each prime."""
        remainders: list[int | fmpz] = [value]
        for level in reversed(self._levels):
            remainders = [remainders[i // 2] % node for i, node in enumerate(level)]
        return [int(r) for r in remainders]
