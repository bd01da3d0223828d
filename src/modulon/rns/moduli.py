"""The tables that kernels need for a list of primes, each built when it is first used."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from modulon.device.array_types import DeviceArray, HostArray
from modulon.field.modular import montgomery_constants
from modulon.rns.primes import count_for_bits, largest_primes
from modulon.rns.product_tree import ProductTree

Words = NDArray[np.uint32]


class _TableCache(Protocol):
    """The part of a GPU that keeps constants between calls."""

    def table(self, key: Hashable, build: Callable[[], HostArray]) -> DeviceArray: ...


class Moduli:
    """Distinct primes below 2**31, already verified. M is their product, and R is 2**32."""

    def __init__(self, primes: Words) -> None:
        self.primes = primes
        self.values: tuple[int, ...] = tuple(primes.tolist())
        self.key = primes.tobytes()
        self.has_two = 2 in self.values

    def __len__(self) -> int:
        return len(self.values)

    def on(self, gpu: _TableCache, table: str) -> DeviceArray:
        """Give a copy of the table with this name, which is kept on `gpu`."""
        return gpu.table(("rns", table, self.key), lambda: getattr(self, table))

    @functools.cached_property
    def tree(self) -> ProductTree:
        return ProductTree(self.values)

    @functools.cached_property
    def montgomery(self) -> Words:
        return montgomery_constants(self.primes)

    @functools.cached_property
    def reciprocals(self) -> NDArray[np.uint64]:
        """Barrett's reduction multiplies by floor(2**64 / p)."""
        return np.array([2**64 // p for p in self.values], np.uint64)

    @functools.cached_property
    def crt_weights(self) -> Words:
        """Chinese remaindering multiplies by (M / p)**-1 mod p, here in Montgomery form."""
        return self._times_radix(self.tree.weights, 1)

    @functools.cached_property
    def garner_weights(self) -> Words:
        """Garner's algorithm multiplies digit k by R**(k + 1) / (p_0 ... p_(k-1)) mod p_k."""
        inverses = self.tree.inverse_cofactors(later_primes=False)
        return self._times_radix(inverses, np.arange(1, len(self) + 1))

    def encoding_scales(self, n_limbs: int) -> Words:
        """Give R**(n_limbs + 1) mod p, which undoes the divisions by R that encoding makes."""
        return self._times_radix(1, n_limbs + 1)

    def reduce_exponent(self, exponent: int) -> Words:
        """Reduce an exponent modulo each p - 1. Only 0 becomes 0, so powers of zero stay zero."""
        return np.array([exponent and (exponent - 1) % (p - 1) + 1 for p in self.values], np.uint32)

    def _times_radix(self, factors: list[int] | int, exponents: NDArray[np.int64] | int) -> Words:
        """Compute factor * R**exponent modulo each prime."""
        p, power = self.primes.astype(np.uint64), self.montgomery[:, 2].astype(np.uint64)
        product = np.broadcast_to(np.array(factors, np.uint64), len(self))
        for bit in range(int(np.max(exponents)).bit_length()):
            product = np.where(exponents >> bit & 1, product * power % p, product)
            power = power * power % p
        return product.astype(np.uint32)

    @functools.cached_property
    def n_limbs(self) -> int:
        """This many 32-bit limbs, a multiple of four, hold 2 M and a sign."""
        return 4 * math.ceil((self.tree.modulus.bit_length() + 2) / 128)

    def value_range(self, signed: bool) -> range:
        """Give the integers that residues stand for."""
        least = -(self.tree.modulus // 2) if signed else 0
        return range(least, least + self.tree.modulus)

    @functools.cached_property
    def modulus_limbs(self) -> Words:
        return self._limbs(self.tree.modulus)

    @functools.cached_property
    def negated_limbs(self) -> Words:
        """These are the limbs of -M, in two's complement."""
        return self._limbs(-self.tree.modulus)

    @functools.cached_property
    def largest_limbs(self) -> Words:
        """Row 0 holds the largest unsigned value, and row 1 the largest signed one."""
        return np.stack([self._limbs(self.value_range(signed)[-1]) for signed in (False, True)])

    def _limbs(self, value: int) -> Words:
        return np.frombuffer(value.to_bytes(4 * self.n_limbs, "little", signed=True), np.uint32)

    @functools.cached_property
    def places(self) -> NDArray[np.float64]:
        """Each row describes a place of the mixed-radix system, as `Place` in estimate.h."""
        rows = []
        leading, dropped = 1, 0  # The product so far is about leading * 2**dropped.
        below_two = self.has_two
        for p in self.values:
            below_two &= p != 2
            mantissa, exponent = math.frexp(leading)
            middle = p - 1 if below_two else (p - 1) // 2
            rows.append((2 * mantissa, dropped + exponent - 1, p, middle))
            excess = max((leading * p).bit_length() - 128, 0)
            leading, dropped = leading * p >> excess, dropped + excess
        return np.array(rows, np.float64)


@functools.lru_cache(maxsize=32)
def standard(count: int) -> Moduli:
    return Moduli(largest_primes(count))


@functools.lru_cache(maxsize=4096)
def rounded_prime_count(bits: int) -> int:
    """Count the standard primes for `bits`, and add under 1/32 so that tables are reused."""
    count = count_for_bits(bits)
    step = 1 << max(count.bit_length() - 6, 0)
    return -(-count // step) * step
