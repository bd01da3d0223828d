"""Digests as bytes and hex: four elements, each as eight little-endian bytes."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon.device import arrays
from modulon.device.arrays import Call
from modulon.errors import InputError, InputTypeError
from modulon.field import elements
from modulon.field.goldilocks import P
from modulon.hashes.sponges import DIGEST

DIGEST_BYTES = 8 * DIGEST


def to_bytes(digest: Any) -> bytes:
    """The 32 bytes of a digest (4,), as Winterfell and Miden write them."""
    with Call(digest, None) as call:
        words = arrays.move(elements.read(call, digest, "digest"), None)
    if words.shape != (DIGEST,):
        raise InputError(f"digest has shape {words.shape}; it must be (4,)")
    return bytes(words.astype("<u8").tobytes())


def from_bytes(data: bytes | bytearray | memoryview) -> NDArray[np.uint64]:
    """The digest in 32 bytes. A word of p or more is refused, where Winterfell would reduce it."""
    with Call(data, None) as call:
        raw = bytes(arrays.move(call.bytes(data, "a digest"), None))
    if len(raw) != DIGEST_BYTES:
        raise InputError(f"a digest has {DIGEST_BYTES} bytes, not {len(raw)}")
    words = np.frombuffer(raw, "<u8").astype(np.uint64)
    elements.require_below(words, P, "digest")
    return words


def to_hex(digest: Any) -> str:
    """The digest's bytes as 64 lower-case digits. Miden prints the same after ``0x``.

    >>> to_hex([1, 2, 3, 4])[:32]
    '01000000000000000200000000000000'
    """
    return to_bytes(digest).hex()


def from_hex(text: str) -> NDArray[np.uint64]:
    """The digest in 64 hex digits of either case, with or without ``0x``."""
    if not isinstance(text, str):
        raise InputTypeError(f"a digest in hex must be text, not {type(text).__name__}")
    digits = re.fullmatch(r"(?:0[xX])?([0-9a-fA-F]{64})", text.strip())
    if digits is None:
        raise InputError(f"{text[:80]!r} is not a digest: that is 64 hex digits")
    return from_bytes(bytes.fromhex(digits[1]))
