"""What every back end computes for the modes, and the records that it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, TypeAlias

import numpy as np

from modulon.aes.backends.key import CONSTANTS, Bytes, Key
from modulon.aes.reference import BLOCK, add_to_counter
from modulon.device.array_types import Array
from modulon.device.arrays import move
from modulon.device.base import Device

# GCM's first counter block, J0, is an IV of the usual size and then this count.
USUAL_IV_BYTES, FIRST_COUNT = 12, (1).to_bytes(4)

Absorb: TypeAlias = Callable[[Bytes], None]
"""A function that extends GHASH states, one a message, by ciphertext that a back end has seen."""


class Mode(IntEnum):
    """The modes that kernels know. GCM is built on CTR."""

    ECB = CONSTANTS["MODE_ECB"]
    CTR = CONSTANTS["MODE_CTR"]
    CBC = CONSTANTS["MODE_CBC"]
    CFB = CONSTANTS["MODE_CFB"]
    XTS = CONSTANTS["MODE_XTS"]
    OFB = CONSTANTS["MODE_OFB"]


WHOLE_BLOCK_MODES = frozenset({Mode.ECB, Mode.CBC})


class Action(IntEnum):
    """What GCM does in its pass over the data."""

    ENCRYPT = CONSTANTS["GCM_ENCRYPT"]
    DECRYPT = CONSTANTS["GCM_DECRYPT"]
    HASH = CONSTANTS["GCM_HASH"]
    """The source is only hashed. No target is written, and no counter is used."""


@dataclass(slots=True)
class Job:
    """Bytes to take from `source` to `target` under one key, on one device."""

    device: Device
    key: Key
    target: Array
    source: Array

    def on(self, target: Array, source: Array) -> "Job":
        """Return the same work on other arrays."""
        return Job(self.device, self.key, target, source)

    def select(self, part: slice) -> "Job":
        return Job(self.device, self.key, self.target[part], self.source[part])

    def from_byte(self, start: int) -> "Job":
        """View the bytes from `start` on, flat."""
        return self.on(self.target.reshape(-1)[start:], self.source.reshape(-1)[start:])

    def in_rows(self, count: int = 1) -> "Job":
        """View the bytes as `count` messages of one length."""
        shape = count, self.source.size // (count or 1)
        return Job(self.device, self.key, self.target.reshape(shape), self.source.reshape(shape))


@dataclass(slots=True)
class Counters:
    """A 16-byte counter block for each message, and the rules for counting on from it."""

    blocks: Array
    inc32: bool = False
    """Only the last 32 bits count, and they wrap, as in GCM."""
    secret: bool = False
    """No address or branch may depend on the counters. GCM makes its counter by hashing any IV
    that is not 12 bytes, and such a counter would give away the hash key."""

    def select(self, rows: slice) -> "Counters":
        whole = rows.start == 0 and rows.stop >= len(self.blocks)
        return self if whole else Counters(self.blocks[rows], self.inc32, self.secret)

    def after(self, n_blocks: int) -> "Counters":
        """Return the counters `n_blocks` later. Any new ones are in host memory."""
        if not n_blocks:
            return self
        later = move(self.blocks, None)
        if self.inc32:  # these may be secret, and Python's integers leak
            later = later.copy()
            later.view(">u4")[:, 3] += np.uint32(n_blocks % 2**32)
        elif len(later) == 1:
            later = as_row(add_to_counter(later.tobytes(), n_blocks))
        else:
            high, low = (np.uint64(half) for half in divmod(n_blocks % 2**128, 2**64))
            later = later.copy()
            halves = later.view(">u8")
            halves[:, 1] += low
            halves[:, 0] += high + (halves[:, 1] < low)
        return Counters(later, self.inc32, self.secret)


class Backend(Protocol):
    """AES on one device. All keys and threads share a back end, so it never keeps a key.

    A job's messages are the rows of a 2-D uint8 array that is contiguous and on the back end's
    device. Its target is its source or does not overlap it. IVs, counters and tweaks are rows of 16
    bytes, and may live anywhere. Arguments of type `Bytes` are in host memory.
    """

    def ecb(self, job: Job, inverse: bool) -> None:
        """Apply the cipher, or its inverse, to each block."""

    def ctr(self, job: Job, counters: Counters, offset: int, xor: bool = True) -> None:
        """XOR each message with its keystream from byte `offset` on.

        Without `xor` the source is not read, and the target gets the keystream itself.
        """

    def encrypt_chains(self, job: Job, ivs: Array, mode: Mode) -> None:
        """Run OFB, or CBC or CFB encryption, in which each block waits for the one before it."""

    def decrypt_chains(self, job: Job, ivs: Array, mode: Mode) -> None:
        """Run CBC or CFB decryption."""

    def xts(self, job: Job, tweak_key: Key, tweaks: Array | int, inverse: bool) -> None:
        """Run XTS on each row. An integer for `tweaks` is the sector number of the first row."""

    def integers(self, key: Key, target: Array, counter: Counters, modulus: int) -> None:
        """Fill a flat uint64 array with integers below `modulus`, one from each keystream block."""

    def j0s(self, key: Key, ivs: Array) -> Counters:
        """Return GCM's first counter block for each IV. The IVs may have any one length."""

    def gcm(self, job: Job, j0s: Counters, aad: Array, action: Action) -> Array | None:
        """Run all of GCM at once and return the tags, or else do nothing and return None.

        These arrays may live anywhere, and rows on the host may have gaps between them.
        """
        return None

    def gcm_pieces(self, job: Job, counters: Counters, action: Action) -> Absorb:
        """Run CTR on a piece of each message, and hash its ciphertext.

        Only encryption may be in place.
        """

    def hash_rows(self, key: Key, source: Bytes) -> Bytes:
        """Return the GHASH of each row."""

    def extend_hashes(self, key: Key, states: Bytes, hashes: Bytes, n_blocks: int) -> None:
        """Extend each GHASH state by runs of `n_blocks` blocks, given its row of their hashes."""

    def finish_tags(self, key: Key, states: Bytes, j0s: Bytes, lengths: bytes) -> None:
        """Turn GHASH states into tags, given the block with the two lengths."""

    def compare_tags(self, computed: Array, given: Array) -> Callable[[], int | None]:
        """Return what waits for the index of a given tag that is not the start of its computed one.

        The comparison takes constant time, and leaves no copy of a forged message's right tag.
        """


def as_row(data: bytes) -> Bytes:
    return np.ndarray((1, len(data)), np.uint8, data)


def blocks_in(n_bytes: int) -> int:
    return -(-n_bytes // BLOCK)
