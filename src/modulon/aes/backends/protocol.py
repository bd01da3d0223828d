"""What each kind of device computes for the modes.

Messages are the rows of a 2-D uint8 array that is contiguous and on the engine's device. A target
is its source or does not overlap it. IVs, counters and tweaks are rows of 16 bytes, anywhere.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from modulon.aes.key import Key
from modulon.aes.reference import BLOCK, add_to_counter
from modulon.device.array_types import Array
from modulon.device.base import Device

# GCM's first block, J0, is an IV of the usual size and then this count.
USUAL_IV_BYTES, FIRST_COUNT = 12, (1).to_bytes(4)

Bytes: TypeAlias = NDArray[np.uint8]
Absorb: TypeAlias = Callable[[Bytes], None]
"""Extends GHASH states, one for each message, by the ciphertext that an engine has seen."""


class Chain(IntEnum):
    """The modes that feed each block from the one before, numbered as in the kernels."""

    CBC = 0
    CFB = 1
    OFB = 2


class Action(IntEnum):
    """What GCM's pass over the data does, numbered as in the kernels."""

    ENCRYPT = 0
    DECRYPT = 1
    HASH = 2


class Engine(ABC):
    """One key on one device.

    With `secret_counters`, no address or branch may depend on a counter. GCM makes its counter by
    hashing any IV that is not 12 bytes, and such a counter would give away the hash key.
    """

    def __init__(self, key: Key, device: Device, secret_counters: bool) -> None:
        self.key = key
        self.device = device
        self.secret_counters = secret_counters

    @property
    @abstractmethod
    def host(self) -> "HostEngine":
        """The engine for the few blocks around each GCM message."""

    @abstractmethod
    def ecb(self, target: Any, source: Any, inverse: bool) -> None: ...

    @abstractmethod
    def ctr(self, target: Any, source: Any, counters: Array, skip: int, narrow: bool) -> None:
        """XOR with the keystream, less its first `skip` < 16 bytes. No source stands for zeros.

        A `narrow` counter wraps in its last 32 bits, as GCM's does.
        """

    @abstractmethod
    def serial(self, target: Any, source: Any, ivs: Array, chain: Chain) -> None:
        """OFB, or CBC or CFB encryption."""

    @abstractmethod
    def unchain(self, target: Any, source: Any, ivs: Array, chain: Chain) -> None:
        """CBC or CFB decryption."""

    @abstractmethod
    def xts(
        self, target: Any, source: Any, tweak_key: Key, tweaks: Array | int, inverse: bool
    ) -> None:
        """Each row is a data unit. An integer is the sector number of the first."""

    @abstractmethod
    def gcm(self, target: Any, source: Any, counters: Bytes, action: Action) -> Absorb:
        """CTR and the hash of the ciphertext. `Action.HASH` uses neither target nor counters.

        Only encryption may be in place.
        """

    def whole_gcm(
        self, target: Any, source: Any, j0s: Array, aad: Array, action: Action
    ) -> Array | None:
        """All of GCM at once, giving the tags; or None, with nothing done, if that does not suit.

        These arrays may be anywhere, and rows on the host may have gaps.
        """
        return None

    @abstractmethod
    def integers(self, target: Any, counter: Bytes, modulus: int) -> None:
        """Fill a flat uint64 array, one keystream block to an integer."""


class HostEngine(Engine):
    @property
    def host(self) -> "HostEngine":
        return self

    @abstractmethod
    def hash_rows(self, source: Bytes) -> Bytes:
        """The GHASH of each row."""

    @abstractmethod
    def join(self, states: Bytes, hashes: Bytes, n_blocks: int) -> None:
        """Extend each state by runs of `n_blocks` blocks, given its row of their hashes."""

    @abstractmethod
    def finish_tags(self, states: Bytes, j0s: Bytes, aad_length: int, length: int) -> None:
        """Turn GHASH states into tags."""


def as_row(data: bytes) -> Bytes:
    return np.frombuffer(data, np.uint8).reshape(1, len(data))


def advance(counters: Bytes, n_blocks: int, narrow: bool) -> Bytes:
    """Rows of counter blocks, `n_blocks` later."""
    if len(counters) == 1 and not narrow:  # GCM's may be secret, and Python's integers leak
        return as_row(add_to_counter(counters.tobytes(), n_blocks))
    later = counters.copy()
    if narrow:
        later.view(">u4")[:, 3] += np.uint32(n_blocks % 2**32)
    else:
        high, low = (np.uint64(half) for half in divmod(n_blocks % 2 ** (8 * BLOCK), 2**64))
        halves = later.view(">u8")
        halves[:, 1] += low
        halves[:, 0] += high + (halves[:, 1] < low)
    return later


def blocks_in(n_bytes: int) -> int:
    return -(-n_bytes // BLOCK)
