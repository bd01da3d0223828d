"""Rescue-Prime and Poseidon2 over the Goldilocks field, bit-exact with Winterfell and Miden."""

from modulon.hashes.digests import from_bytes, from_hex, to_bytes, to_hex
from modulon.hashes.hasher import Hasher, get

__all__ = ["Hasher", "from_bytes", "from_hex", "get", "to_bytes", "to_hex"]
