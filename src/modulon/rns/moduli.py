"""The tables that kernels need for a list of primes, each built when it is first used."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu
from modulon.field.modular import montgomery_constants
from modulon.rns import primes as prime_lists
from modulon.rns.tree import ProductTree

Words = NDArray[np.uint32]


class Moduli:
    """Distinct primes below 2**31, which the caller has verified. M is their product."""

    def __init__(self, primes: Words) -> None:
        self.primes = primes
        self.values: tuple[int, ...] = tuple(primes.tolist())
        self.key = primes.tobytes()
        self.has_two = 2 in self.values

    def __len__(self) -> int:
        return len(self.values)

    def on(self, gpu: Gpu, table: str) -> DeviceArray:
        """The table with this name, kept on `gpu`."""
        return gpu.table(("rns", table, self.key), lambda: getattr(self, table))

    @functools.cached_property
    def tree(self) -> ProductTree:
        return ProductTree(self.values)

    @functools.cached_property
    def montgomery(self) -> Words:
        return montgomery_constants(self.primes)

    @functools.cached_property
    def reciprocals(self) -> NDArray[np.uint64]:
        """floor(2**64 / p), for Barrett's reduction."""
        return np.array([2**64 // p for p in self.values], np.uint64)

    @functools.cached_property
    def crt_weights(self) -> Words:
        """(M / p)**-1 mod p, in Montgomery form."""
        return self.times_radix(self.tree.weights, 1)

    @functools.cached_property
    def garner_weights(self) -> Words:
        """R**(k + 1) / (p_0 ... p_(k-1)) mod p_k."""
        return self.times_radix(self.tree.garner_weights, np.arange(1, len(self) + 1))

    def times_radix(self, factors: list[int] | int, exponents: NDArray[np.int64] | int) -> Words:
        """factor * R**exponent modulo each prime."""
        p, power = self.primes.astype(np.uint64), self.montgomery[:, 2].astype(np.uint64)
        product = np.broadcast_to(np.array(factors, np.uint64), len(self))
        for bit in range(int(np.max(exponents)).bit_length()):
            product = np.where(exponents >> bit & 1, product * power % p, product)
            power = power * power % p
        return product.astype(np.uint32)

    @functools.cached_property
    def n_limbs(self) -> int:
        """Enough 32-bit limbs for 2 M and a sign, in whole groups of four."""
        return 4 * math.ceil((self.tree.modulus.bit_length() + 2) / 128)

    def span(self, signed: bool) -> range:
        """The integers that residues stand for."""
        least = -(self.tree.modulus // 2) if signed else 0
        return range(least, least + self.tree.modulus)

    @functools.cached_property
    def landmarks(self) -> Words:
        """The limbs of M, of -M, and of the largest unsigned and signed values."""
        modulus = self.tree.modulus
        values = modulus, -modulus, self.span(False)[-1], self.span(True)[-1]
        packed = b"".join(x.to_bytes(4 * self.n_limbs, "little", signed=True) for x in values)
        return np.frombuffer(packed, np.uint32).reshape(4, -1)

    @functools.cached_property
    def places(self) -> NDArray[np.float64]:
        """A row for each prime: the `Place` of estimate.cuh."""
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
    return Moduli(prime_lists.standard(count))


@functools.lru_cache(maxsize=4096)
def roomy_count(bits: int) -> int:
    """Enough standard primes for `bits`, rounded up by under 1/32 so that tables are reused."""
    count = prime_lists.count_for_bits(bits)
    step = 1 << max(count.bit_length() - 6, 0)
    return -(-count // step) * step
