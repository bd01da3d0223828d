"""A basis of primes, and arithmetic on the residues of integers in it."""

import functools
from collections.abc import Iterable

import numpy as np

from modulon.arguments import whole_number
from modulon.device.array_types import ArrayLike, OutArray, ResultArray
from modulon.device.base import DeviceName
from modulon.rns import arithmetic, conversions, moduli
from modulon.rns.backends import cpu_small_calls
from modulon.rns.backends.protocol import Operation
from modulon.rns.moduli import Moduli
from modulon.rns.operands import ResidueCall
from modulon.rns.primes import count_for_bits, read_primes, seeded_primes, verify_primes


class Basis:
    """K distinct primes below 2**31, whose product is M, and arithmetic on residues modulo them.

    Residues are uint32 arrays of shape (K, ...), each entry below its row's prime. They may be
    NumPy, CuPy or PyTorch arrays; results are of the same kind and in the same place. A method
    raises `ValueError` for a residue that is not reduced or a shape that does not fit, and
    `TypeError` for anything but integers.

    The methods share three keywords. `device` is where to work, by default where the data is.
    `out` is an array to fill and return, and may be an operand. With ``check=False`` an unreduced
    residue gives a meaningless result and no error, and a call need not wait for a GPU.

    Parameters
    ----------
    primes : iterable of int, or Basis
        The primes, in the order of the rows. There may be up to 2**22 of them.

    Raises
    ------
    ValueError
        If a modulus is composite, repeated or too large.

    Examples
    --------
    >>> basis = Basis.for_bits(200)
    >>> x = basis.encode([3**60, -7])
    >>> basis.decode(basis.multiply(x, x)).tolist() == [3**120, 49]
    True
    """

    def __init__(self, primes: "Iterable[int] | Basis") -> None:
        if isinstance(primes, Basis):
            self._moduli: Moduli = primes._moduli
        else:
            self._moduli = _verified(read_primes(primes))

    @classmethod
    def _of(cls, moduli: Moduli) -> "Basis":
        basis = cls.__new__(cls)
        basis._moduli = moduli
        return basis

    @classmethod
    def standard(cls, count: int) -> "Basis":
        """Make the basis of the largest primes below 2**31, largest first.

        Parameters
        ----------
        count : int
            How many primes to take, from 1 to 2**22.

        Returns
        -------
        Basis

        Examples
        --------
        >>> Basis.standard(2)
        Basis([2147483647, 2147483629])
        """
        return cls._of(moduli.standard(whole_number(count, "the number of primes")))

    @classmethod
    def seeded(cls, count: int, seed: int = 12345) -> "Basis":
        """Make a basis of pseudo-random primes between 2**30 and 2**31.

        Parameters
        ----------
        count : int
            How many primes to take, from 1 to 2**22.
        seed : int
            The seed, which gives the same primes in every release.

        Returns
        -------
        Basis

        Examples
        --------
        >>> Basis.seeded(2)
        Basis([1215797747, 1370151821])
        """
        return cls._of(Moduli(np.array(seeded_primes(count, seed), np.uint32)))

    @classmethod
    def for_bits(cls, bits: int) -> "Basis":
        """Make the shortest standard basis that holds every integer from -2**bits to 2**bits.

        Parameters
        ----------
        bits : int
            The bound on the integers, in bits.

        Returns
        -------
        Basis

        Examples
        --------
        >>> len(Basis.for_bits(1000))
        33
        """
        return cls.standard(count_for_bits(whole_number(bits, "bits", 0)))

    @property
    def primes(self) -> tuple[int, ...]:
        """The primes, in the order of the rows of residues."""
        return self._moduli.values

    @property
    def modulus(self) -> int:
        """The primes' product M. Signed values lie in [-M/2, M/2), and unsigned ones in [0, M)."""
        return self._moduli.tree.modulus

    def __len__(self) -> int:
        return len(self._moduli)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Basis) and self._moduli.key == other._moduli.key

    def __hash__(self) -> int:
        return hash(self._moduli.key)

    def __reduce__(self) -> tuple[type["Basis"], tuple[tuple[int, ...]]]:
        return Basis, (self.primes,)

    def __repr__(self) -> str:
        if len(self) <= 4:
            return f"Basis({list(self.primes)})"
        return f"<Basis of {len(self):,} primes: {self.primes[0]}, ..., {self.primes[-1]}>"

    def encode(
        self,
        integers: ArrayLike,
        *,
        signed: bool = True,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> ResultArray:
        """Reduce integers modulo each prime.

        Parameters
        ----------
        integers : array_like, shape (...)
            Python integers of any size, or an array of integers.
        signed : bool
            Whether values lie in [-M/2, M/2) or in [0, M).

        Returns
        -------
        array of uint32, shape (K, ...)

        Raises
        ------
        ValueError
            If an integer is out of that range.

        Examples
        --------
        >>> Basis([7, 11]).encode([20, -1]).tolist()
        [[6, 6], [9, 10]]
        """
        return conversions.encode(self._moduli, integers, bool(signed), out, device)

    def decode(
        self, residues: ArrayLike, *, signed: bool = True, device: DeviceName = None
    ) -> ResultArray:
        """Reconstruct integers from their residues, by the Chinese remainder theorem.

        Parameters
        ----------
        residues : array_like, shape (K, ...)
        signed : bool
            Whether values lie in [-M/2, M/2) or in [0, M).

        Returns
        -------
        numpy.ndarray of Python integers, shape (...)
            Residues of shape (K,) give one integer.

        Examples
        --------
        >>> Basis([7, 11]).decode([[6, 6], [9, 10]]).tolist()
        [20, -1]
        """
        call = ResidueCall(self._moduli, None, device, True, residues=residues)
        return conversions.decode(call, bool(signed))

    def decode_limbs(
        self,
        residues: ArrayLike,
        *,
        signed: bool = True,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Reconstruct integers as 32-bit limbs, which stay where the residues are.

        Parameters
        ----------
        residues : array_like, shape (K, ...)
        signed : bool
            Whether values lie in [-M/2, M/2) or in [0, M).

        Returns
        -------
        array of uint32, shape (..., n_limbs)
            Limbs in two's complement, least significant first. There are enough for 2 M and a
            sign, and their number is a multiple of 4.

        Examples
        --------
        >>> Basis([7, 11]).decode_limbs([6, 9]).tolist()
        [20, 0, 0, 0]
        """
        call = ResidueCall(self._moduli, out, device, check, residues=residues)
        return conversions.decode_limbs(call, bool(signed))

    def mixed_radix(
        self,
        residues: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Find the mixed-radix digits of each unsigned value, by Garner's algorithm.

        Parameters
        ----------
        residues : array_like, shape (K, ...)

        Returns
        -------
        array of uint32, shape (K, ...)
            The digits d, for which the value is d0 + p0 (d1 + p1 (...)).

        Examples
        --------
        >>> Basis([7, 11]).mixed_radix([6, 9]).tolist()  # 20 = 6 + 7 * 2
        [6, 2]
        """
        call = ResidueCall(self._moduli, out, device, check, residues=residues)
        return conversions.mixed_radix(call)

    def sign(
        self,
        residues: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Find the sign of each signed value, exactly.

        Parameters
        ----------
        residues : array_like, shape (K, ...)

        Returns
        -------
        array of int8, shape (...)
            Each is -1, 0 or 1.

        Examples
        --------
        >>> Basis([7, 11]).sign([[6, 6], [9, 10]]).tolist()
        [1, -1]
        """
        call = ResidueCall(self._moduli, out, device, check, residues=residues)
        return conversions.estimate(call, "SIGN")

    def log_magnitude(
        self,
        residues: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Estimate log |x| for each signed value x, without decoding it.

        Parameters
        ----------
        residues : array_like, shape (K, ...)

        Returns
        -------
        array of float64, shape (...)
            Natural logarithms, within 2**-49 (1 + log |x|). Zero gives minus infinity.

        Examples
        --------
        >>> round(float(Basis([7, 11]).log_magnitude([6, 9])), 4)  # log 20
        2.9957
        """
        call = ResidueCall(self._moduli, out, device, check, residues=residues)
        return conversions.estimate(call, "LOG_MAGNITUDE")

    def ratio(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Estimate a / b for signed values, without decoding them.

        Parameters
        ----------
        a, b : array_like, shape (K, ...)
            Residues, of one shape.

        Returns
        -------
        array of float64, shape (...)
            Quotients, within a relative 2**-48. As in float64 arithmetic, one is infinite, zero or
            NaN where it is out of range or b is 0.

        Examples
        --------
        >>> float(Basis([7, 11]).ratio([3, 3], [4, 4]))
        0.75
        """
        call = ResidueCall(self._moduli, out, device, check, a=a, b=b)
        return conversions.estimate(call, "RATIO")

    def matmul(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Multiply matrices modulo each prime.

        Parameters
        ----------
        a : array_like, shape (K, ..., rows, inner)
        b : array_like, shape (K, ..., inner, columns)
            Residues, with the same batch axes as `a`.

        Returns
        -------
        array of uint32, shape (K, ..., rows, columns)

        Examples
        --------
        >>> Basis([7]).matmul([[[1, 2]]], [[[3], [4]]]).tolist()
        [[[4]]]
        """
        if (product := cpu_small_calls.matmul(self._moduli, a, b, out, device)) is not None:
            return product
        return arithmetic.matmul(ResidueCall(self._moduli, out, device, check, a=a, b=b))

    def add(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Compute a + b modulo each prime.

        Parameters
        ----------
        a, b : array_like, shape (K, ...)
            Residues, of one shape.

        Returns
        -------
        array of uint32, shape (K, ...)

        Examples
        --------
        >>> Basis([7, 11]).add([5, 5], [4, 4]).tolist()
        [2, 9]
        """
        return arithmetic.apply(self._moduli, "ADD", out, device, check, a=a, b=b)

    def subtract(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Compute a - b modulo each prime.

        Parameters
        ----------
        a, b : array_like, shape (K, ...)
            Residues, of one shape.

        Returns
        -------
        array of uint32, shape (K, ...)

        Examples
        --------
        >>> Basis([7, 11]).subtract([4, 4], [5, 5]).tolist()
        [6, 10]
        """
        return arithmetic.apply(self._moduli, "SUBTRACT", out, device, check, a=a, b=b)

    def multiply(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Compute a * b modulo each prime.

        Parameters
        ----------
        a, b : array_like, shape (K, ...)
            Residues, of one shape.

        Returns
        -------
        array of uint32, shape (K, ...)

        Examples
        --------
        >>> Basis([7, 11]).multiply([5, 5], [4, 4]).tolist()
        [6, 9]
        """
        return arithmetic.apply(self._moduli, "MULTIPLY", out, device, check, a=a, b=b)

    def negate(
        self,
        a: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Compute -a modulo each prime.

        Parameters
        ----------
        a : array_like, shape (K, ...)
            Residues.

        Returns
        -------
        array of uint32, shape (K, ...)

        Examples
        --------
        >>> Basis([7, 11]).negate([5, 5]).tolist()
        [2, 6]
        """
        return arithmetic.apply(self._moduli, "NEGATE", out, device, check, a=a)

    def power(
        self,
        a: ArrayLike,
        exponent: int,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Compute a ** exponent modulo each prime.

        Parameters
        ----------
        a : array_like, shape (K, ...)
            Residues.
        exponent : int
            An integer of any size and sign. 0 ** 0 is 1.

        Returns
        -------
        array of uint32, shape (K, ...)

        Raises
        ------
        ValueError
            If the exponent is negative and a residue is zero.

        Examples
        --------
        >>> Basis([7, 11]).power([2, 2], 5).tolist()
        [4, 10]
        """
        exponent = whole_number(exponent, "exponent")
        operation: Operation = "NEGATIVE_POWER" if exponent < 0 else "POWER"
        return arithmetic.apply(self._moduli, operation, out, device, check, exponent, a=a)

    def inverse(
        self,
        a: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Compute 1 / a modulo each prime.

        Parameters
        ----------
        a : array_like, shape (K, ...)
            Residues.

        Returns
        -------
        array of uint32, shape (K, ...)

        Raises
        ------
        ValueError
            If a residue is zero. The error is a `ZeroDivisionError` too.

        Examples
        --------
        >>> Basis([7, 11]).inverse([2, 2]).tolist()
        [4, 6]
        """
        return self.power(a, -1, out=out, device=device, check=check)

    def reduce(
        self, words: ArrayLike, *, out: OutArray | None = None, device: DeviceName = None
    ) -> ResultArray:
        """Reduce 64-bit words modulo each prime, by Barrett's method.

        Parameters
        ----------
        words : array_like of uint64, shape (K, ...)
            Any values below 2**64.

        Returns
        -------
        array of uint32, shape (K, ...)

        Examples
        --------
        >>> Basis([7, 11]).reduce([100, 100]).tolist()
        [2, 1]
        """
        return arithmetic.apply(self._moduli, "REDUCE", out, device, False, words=words)

    def montgomery_reduce(
        self, words: ArrayLike, *, out: OutArray | None = None, device: DeviceName = None
    ) -> ResultArray:
        """Divide 64-bit words by R = 2**32 modulo each prime, by Montgomery's method.

        Parameters
        ----------
        words : array_like of uint64, shape (K, ...)
            Any values below 2**64.

        Returns
        -------
        array of uint32, shape (K, ...)

        Raises
        ------
        ValueError
            If the basis has the prime 2.

        Examples
        --------
        >>> Basis([7, 11]).montgomery_reduce([3 << 32, 3 << 32]).tolist()
        [3, 3]
        """
        return arithmetic.apply(self._moduli, "MONTGOMERY_REDUCE", out, device, False, words=words)

    def to_montgomery(
        self,
        a: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Convert to Montgomery form, which is a * 2**32 modulo each prime.

        Parameters
        ----------
        a : array_like, shape (K, ...)
            Residues.

        Returns
        -------
        array of uint32, shape (K, ...)

        Raises
        ------
        ValueError
            If the basis has the prime 2.

        Examples
        --------
        >>> Basis([7, 11]).to_montgomery([1, 2]).tolist()
        [4, 8]
        """
        return arithmetic.apply(self._moduli, "TO_MONTGOMERY", out, device, check, a=a)

    def from_montgomery(
        self,
        a: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Convert from Montgomery form, which gives a / 2**32 modulo each prime.

        Parameters
        ----------
        a : array_like, shape (K, ...)
            Residues.

        Returns
        -------
        array of uint32, shape (K, ...)

        Raises
        ------
        ValueError
            If the basis has the prime 2.

        Examples
        --------
        >>> Basis([7, 11]).from_montgomery([4, 8]).tolist()
        [1, 2]
        """
        return arithmetic.apply(self._moduli, "FROM_MONTGOMERY", out, device, check, a=a)

    def montgomery_multiply(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
        check: bool = True,
    ) -> ResultArray:
        """Compute a * b / 2**32 modulo each prime, the product in Montgomery form.

        Parameters
        ----------
        a, b : array_like, shape (K, ...)
            Residues, of one shape.

        Returns
        -------
        array of uint32, shape (K, ...)

        Raises
        ------
        ValueError
            If the basis has the prime 2.

        Examples
        --------
        >>> Basis([7, 11]).montgomery_multiply([4, 8], [4, 8]).tolist()
        [4, 5]
        """
        return arithmetic.apply(self._moduli, "MONTGOMERY_MULTIPLY", out, device, check, a=a, b=b)


@functools.lru_cache(maxsize=32)
def _verified(primes: tuple[int, ...]) -> Moduli:
    verify_primes(primes)
    return Moduli(np.array(primes, np.uint32))
