"""The prime fields that transforms run over, and their roots of unity."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from modulon.arguments import whole_number
from modulon.errors import InputError
from modulon.field import goldilocks, modular

GOLDILOCKS = goldilocks.P
BABYBEAR = 2**31 - 2**27 + 1
KOALABEAR = 2**31 - 2**24 + 1

# Each convention's root of order 2**32 in Goldilocks. Plonky3's is the generator's power.
_GOLDILOCKS_ROOTS = {"winterfell": 7277203076849721926, "plonky3": 1753635133440165772}
_WORD_LIMIT = 2**64
_WIDE, _NARROW = np.dtype(np.uint64), np.dtype(np.uint32)


class Field(NamedTuple):
    """The integers modulo `p`, with `top_root` of order ``2**two_adicity``."""

    p: int
    generator: int
    two_adicity: int
    top_root: int

    @property
    def dtype(self) -> np.dtype[Any]:
        """The word in which kernels hold an element."""
        return _WIDE if self.p == GOLDILOCKS else _NARROW

    def root(self, size: int) -> int:
        """The root of unity whose order is `size`, a power of two."""
        return pow(self.top_root, (1 << self.two_adicity) // size, self.p)

    def require_size(self, size: int, what: str) -> None:
        """Refuse a number of points that has no root of unity."""
        if size < 1 or size & (size - 1):
            raise InputError(f"{what} is {size}; it must be a power of two")
        if size > 1 << self.two_adicity:
            raise InputError(
                f"{what} is {size}; the largest transform modulo {self.p} "
                f"has 2**{self.two_adicity} points"
            )

    def require_blowup(self, size: int, blowup: int) -> int:
        """`blowup` as an int, if `size` points can be extended by it."""
        blowup = integer(blowup, "blowup")
        self.require_size(blowup, "blowup")
        self.require_size(size * blowup, "the extended length")
        return blowup

    def coset_offset(self, offset: int | None) -> int:
        """`offset` as a nonzero element. None stands for the generator."""
        if offset is None:
            return self.generator
        offset = integer(offset, "offset")
        if not 0 < offset < self.p:
            raise InputError(f"offset is {offset}; it must be at least 1 and below p = {self.p}")
        return offset


def integer(value: Any, name: str) -> int:
    """An argument as a Python integer, short enough to print in an error."""
    if type(value) is int and -1 <= value < _WORD_LIMIT:
        return value
    number = whole_number(value, name)
    if number.bit_length() > 512:
        raise InputError(f"{name} has {number.bit_length()} bits; it must fit in 64")
    return number


def get(modulus: int, convention: str = "winterfell") -> Field:
    """The field that a caller's `modulus` and `convention` name."""
    if not isinstance(convention, str):
        raise InputError(f"convention must be a name: use {' or '.join(_GOLDILOCKS_ROOTS)}")
    if convention not in _GOLDILOCKS_ROOTS:
        raise InputError(f"unknown convention {convention!r}: use {' or '.join(_GOLDILOCKS_ROOTS)}")
    modulus = integer(modulus, "modulus")
    field = find(modulus, convention)
    if field is None:
        raise InputError(
            f"modulus is {modulus}; a transform needs Goldilocks or an odd prime below 2**31 "
            "(multiply takes any modulus)"
        )
    return field


@lru_cache(maxsize=256)
def find(p: int, convention: str = "winterfell") -> Field | None:
    """The field of `p` elements, or None if the kernels have no such field."""
    if p == GOLDILOCKS:
        return Field(p, goldilocks.GENERATOR, 32, _GOLDILOCKS_ROOTS[convention])
    if not (2 < p < modular.MODULUS_LIMIT and modular.is_prime(p)):
        return None
    from flint import fmpz

    cofactors = [(p - 1) // int(prime) for prime, _ in fmpz(p - 1).factor()]
    generator = next(g for g in range(2, p) if all(pow(g, e, p) != 1 for e in cofactors))
    two_adicity = ((p - 1) & (1 - p)).bit_length() - 1
    return Field(p, generator, two_adicity, pow(generator, (p - 1) >> two_adicity, p))
