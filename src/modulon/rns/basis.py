"""A basis of primes, and arithmetic on the residues of integers in it."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from modulon.arguments import whole_number
from modulon.device import arrays
from modulon.rns import conversions, elementwise, gemm
from modulon.rns import moduli as tables
from modulon.rns import primes as prime_lists
from modulon.rns.conversions import Where
from modulon.rns.crt import Estimate
from modulon.rns.elementwise import Operation
from modulon.rns.moduli import Moduli


class Basis:
    """K distinct primes below 2**31, whose product is M.

    Residues are uint32 arrays of shape (K, ...), each entry below its row's prime. They may be
    NumPy, CuPy or PyTorch arrays; results are of the same kind and in the same place. Methods run
    on `device`, by default where the data is, and `out` may be an operand. On a GPU,
    ``check=False`` skips the wait for the check that residues are reduced.

    >>> basis = Basis.for_bits(200)
    >>> x = basis.encode([3**60, -7])
    >>> basis.decode(basis.multiply(x, x)).tolist() == [3**120, 49]
    True
    """

    def __init__(self, primes: "Iterable[int] | Basis") -> None:
        if isinstance(primes, Basis):
            self._moduli: Moduli = primes._moduli
            return
        if arrays.home_of(primes) is not None:
            primes = arrays.to_host(primes)
        self._moduli = _verified(prime_lists.read(primes))

    @classmethod
    def _of(cls, moduli: Moduli) -> "Basis":
        basis = cls.__new__(cls)
        basis._moduli = moduli
        return basis

    @classmethod
    def standard(cls, count: int) -> "Basis":
        """The `count` largest primes below 2**31, largest first."""
        return cls._of(tables.standard(whole_number(count, "the number of primes")))

    @classmethod
    def seeded(cls, count: int, seed: int = 12345) -> "Basis":
        """`count` primes between 2**30 and 2**31, the same for a `seed` in every release."""
        return cls._of(Moduli(np.array(prime_lists.seeded(count, seed), np.uint32)))

    @classmethod
    def for_bits(cls, bits: int) -> "Basis":
        """The shortest standard basis that holds every integer from -2**bits to 2**bits."""
        return cls.standard(prime_lists.count_for_bits(whole_number(bits, "bits", 0)))

    @property
    def primes(self) -> tuple[int, ...]:
        return self._moduli.values

    @property
    def modulus(self) -> int:
        """M. Signed values are those in [-M/2, M/2), and unsigned ones those in [0, M)."""
        return self._moduli.tree.modulus

    def __len__(self) -> int:
        return len(self._moduli)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Basis) and self._moduli.key == other._moduli.key

    def __hash__(self) -> int:
        return hash(self._moduli.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Basis, (self.primes,)

    def __repr__(self) -> str:
        if len(self) <= 4:
            return f"Basis({list(self.primes)})"
        return f"<Basis of {len(self):,} primes: {self.primes[0]}, ..., {self.primes[-1]}>"

    def encode(
        self, integers: Any, *, signed: bool = True, out: Any = None, device: Where = None
    ) -> Any:
        """Integers of shape (...) to residues of shape (K, ...). One out of range is an error."""
        return conversions.encode(self._moduli, integers, bool(signed), out, device)

    def decode(self, residues: Any, *, signed: bool = True, device: Where = None) -> Any:
        """A NumPy array of Python integers, of shape (...); from shape (K,), one integer."""
        return conversions.decode(self._moduli, residues, bool(signed), device)

    def decode_limbs(
        self,
        residues: Any,
        *,
        signed: bool = True,
        out: Any = None,
        device: Where = None,
        check: bool = True,
    ) -> Any:
        """The same integers where the residues are: uint32 limbs along a new last axis.

        Limbs are in two's complement, least significant first.
        """
        return conversions.decode_limbs(self._moduli, residues, bool(signed), out, device, check)

    def mixed_radix(
        self, residues: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """Garner's digits d, of shape (K, ...): the unsigned value is d0 + p0 (d1 + p1 (...))."""
        return conversions.mixed_radix(self._moduli, residues, out, device, check)

    def sign(
        self, residues: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """-1, 0 or 1, as int8, for each signed value. It is exact."""
        given = {"residues": residues}
        return conversions.estimate(self._moduli, Estimate.SIGN, given, out, device, check)

    def log_magnitude(
        self, residues: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """log |x| for each signed value, within 2**-49 (1 + log |x|); -inf for 0."""
        given = {"residues": residues}
        return conversions.estimate(self._moduli, Estimate.LOG_MAGNITUDE, given, out, device, check)

    def ratio(
        self, a: Any, b: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """a / b for signed values, within a relative 2**-48.

        As in float64 arithmetic, it is infinite, zero or NaN where it is out of range or b is 0.
        """
        given = {"a": a, "b": b}
        return conversions.estimate(self._moduli, Estimate.RATIO, given, out, device, check)

    def matmul(
        self, a: Any, b: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """Products of (K, ..., rows, inner) and (K, ..., inner, columns), modulo each prime."""
        return gemm.matmul(self._moduli, a, b, out, device, check)

    def add(
        self, a: Any, b: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """a + b modulo each prime. The shapes must be equal."""
        return self._apply(Operation.ADD, out, device, check, a=a, b=b)

    def subtract(
        self, a: Any, b: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """a - b modulo each prime."""
        return self._apply(Operation.SUBTRACT, out, device, check, a=a, b=b)

    def multiply(
        self, a: Any, b: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """a * b modulo each prime."""
        return self._apply(Operation.MULTIPLY, out, device, check, a=a, b=b)

    def negate(self, a: Any, *, out: Any = None, device: Where = None, check: bool = True) -> Any:
        """-a modulo each prime."""
        return self._apply(Operation.NEGATE, out, device, check, a=a)

    def power(
        self, a: Any, exponent: int, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """a ** exponent modulo each prime, for any integer exponent. 0 ** 0 is 1."""
        exponent = whole_number(exponent, "exponent")
        operation = Operation.NEGATIVE_POWER if exponent < 0 else Operation.POWER
        return elementwise.apply(self._moduli, operation, {"a": a}, out, device, check, exponent)

    def inverse(self, a: Any, *, out: Any = None, device: Where = None, check: bool = True) -> Any:
        """1 / a modulo each prime. A zero residue is an error."""
        return self.power(a, -1, out=out, device=device, check=check)

    def reduce(self, words: Any, *, out: Any = None, device: Where = None) -> Any:
        """uint64 words of shape (K, ...) modulo each prime, by Barrett's method."""
        return self._apply(Operation.REDUCE, out, device, False, words=words)

    def montgomery_reduce(self, words: Any, *, out: Any = None, device: Where = None) -> Any:
        """uint64 words of shape (K, ...) divided by R = 2**32, modulo each prime."""
        return self._apply(Operation.MONTGOMERY_REDUCE, out, device, False, words=words)

    def to_montgomery(
        self, a: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """a * R modulo each prime. Montgomery form needs every prime to be odd."""
        return self._apply(Operation.TO_MONTGOMERY, out, device, check, a=a)

    def from_montgomery(
        self, a: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """a / R modulo each prime."""
        return self._apply(Operation.FROM_MONTGOMERY, out, device, check, a=a)

    def montgomery_multiply(
        self, a: Any, b: Any, *, out: Any = None, device: Where = None, check: bool = True
    ) -> Any:
        """a * b / R modulo each prime: the product, if all three are in Montgomery form."""
        return self._apply(Operation.MONTGOMERY_MULTIPLY, out, device, check, a=a, b=b)

    def _apply(
        self, operation: Operation, out: Any, device: Where, check: bool, **given: Any
    ) -> Any:
        return elementwise.apply(self._moduli, operation, given, out, device, check)


@functools.lru_cache(maxsize=32)
def _verified(primes: tuple[int, ...]) -> Moduli:
    prime_lists.verify(primes)
    return Moduli(np.array(primes, np.uint32))
