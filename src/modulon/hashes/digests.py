"""Digests as bytes and as hexadecimal text. Each element is written little-endian."""

import re
from typing import NamedTuple

import numpy as np

from modulon.device import arrays
from modulon.device.array_types import Array, ArrayLike, HostArray
from modulon.device.arrays import Call
from modulon.errors import InputError, InputTypeError
from modulon.field import elements, prime_fields
from modulon.field.prime_fields import Field
from modulon.hashes.constants import DIGEST


class DigestFormat(NamedTuple):
    """What a hasher's digests are: `length` elements of `field`, each of the field's type."""

    field: Field
    length: int

    def __repr__(self) -> str:
        return f"<{self.length} elements modulo {self.field.p}>"

    @property
    def n_bytes(self) -> int:
        return self.length * self.field.dtype.itemsize

    def read(
        self, call: Call, data: object, name: str, *, check: bool = True, defer: bool = False
    ) -> Array:
        """Read a caller's digests (..., length), with the keywords of `elements.read`."""
        return elements.read_rows(
            call, data, name, self.length, self.field, check=check, defer=defer
        )

    def encode(self, digest: HostArray) -> bytes:
        """Return the bytes of a digest that has been checked already."""
        return digest.astype(self.field.dtype.newbyteorder("<")).tobytes()

    def to_bytes(self, digest: ArrayLike) -> bytes:
        with Call(digest, None) as call:
            words = arrays.move(elements.read(call, digest, "digest", self.field), None)
        if words.shape != (self.length,):
            raise InputError(f"digest has shape {words.shape}; it must be ({self.length},)")
        return self.encode(words)

    def from_bytes(self, data: bytes | bytearray | memoryview) -> HostArray:
        with Call(data, None) as call:
            raw = bytes(arrays.move(call.bytes(data, "a digest"), None))
        if len(raw) != self.n_bytes:
            raise InputError(f"a digest has {self.n_bytes} bytes, not {len(raw)}")
        words = np.frombuffer(raw, self.field.dtype.newbyteorder("<")).astype(self.field.dtype)
        elements.require_below(words, self.field.p, "digest")
        return words

    def to_hex(self, digest: ArrayLike) -> str:
        return self.to_bytes(digest).hex()

    def from_hex(self, text: object) -> HostArray:
        if not isinstance(text, str):
            raise InputTypeError(f"a digest in hex must be text, not {type(text).__name__}")
        digits = re.fullmatch(r"(?:0[xX])?([0-9a-fA-F]*)", text.strip())
        if digits is None or len(digits[1]) != 2 * self.n_bytes:
            raise InputError(
                f"{text[:80]!r} is not a digest: that is {2 * self.n_bytes} hex digits"
            )
        return self.from_bytes(bytes.fromhex(digits[1]))


GOLDILOCKS_DIGEST = DigestFormat(prime_fields.get(prime_fields.GOLDILOCKS), DIGEST)


def to_bytes(digest: ArrayLike) -> bytes:
    """Write a digest as Winterfell and Miden do: each element as 8 little-endian bytes.

    Parameters
    ----------
    digest : array_like, shape (4,)
        Field elements, on any device.

    Returns
    -------
    bytes
        The 32 bytes.

    Raises
    ------
    ValueError
        If the shape is wrong, or an element is not below p.

    Examples
    --------
    >>> to_bytes([1, 2, 3, 4])[:9].hex()
    '010000000000000002'
    """
    return GOLDILOCKS_DIGEST.to_bytes(digest)


def from_bytes(data: bytes | bytearray | memoryview) -> HostArray:
    """Read the digest that `to_bytes` wrote.

    Parameters
    ----------
    data : bytes-like
        Exactly 32 bytes.

    Returns
    -------
    ndarray of uint64, shape (4,)

    Raises
    ------
    ValueError
        If the length is wrong, or a word is p or more. Winterfell would reduce such a word.

    Examples
    --------
    >>> from_bytes(to_bytes([1, 2, 3, 4])).tolist()
    [1, 2, 3, 4]
    """
    return GOLDILOCKS_DIGEST.from_bytes(data)


def to_hex(digest: ArrayLike) -> str:
    """Write a digest's bytes in hexadecimal. Miden prints the same after ``0x``.

    Parameters
    ----------
    digest : array_like, shape (4,)
        Field elements, on any device.

    Returns
    -------
    str
        The 64 digits, in lower case.

    Raises
    ------
    ValueError
        If the shape is wrong, or an element is not below p.

    Examples
    --------
    >>> to_hex([1, 2, 3, 4])[:32]
    '01000000000000000200000000000000'
    """
    return GOLDILOCKS_DIGEST.to_hex(digest)


def from_hex(text: str) -> HostArray:
    """Read the digest that `to_hex` wrote.

    Parameters
    ----------
    text : str
        64 hexadecimal digits of either case, with or without ``0x``.

    Returns
    -------
    ndarray of uint64, shape (4,)

    Raises
    ------
    ValueError
        If the text is anything else, or a word is p or more.

    Examples
    --------
    >>> from_hex("0x" + "0700000000000000" * 4).tolist()
    [7, 7, 7, 7]
    """
    return GOLDILOCKS_DIGEST.from_hex(text)
