"""What each back end of the hashers provides, and how a batch of messages is described to it."""

import struct
from dataclasses import dataclass
from typing import Protocol

from modulon.device.array_types import Array
from modulon.hashes.constants import CHUNK_BYTES, DIGEST, RATE
from modulon.hashes.sponges import Sponge

_LAYOUT = struct.Struct("=11Q")


@dataclass(slots=True)
class Batch:
    """Messages in one device's memory. Lengths and strides count items: elements, or bytes."""

    data: Array
    """The items: uint64 for elements, and uint8 for bytes."""
    count: int
    length: int
    """The length of every message, or with `spans` that of the longest."""
    row_stride: int = 0
    """The distance between the starts of two messages."""
    element_stride: int = 1
    """The distance between two elements of a message."""
    tag: int = 0
    domain: int = 0
    spans: Array | None = None
    """For messages that differ, a row of uint64 each: start, length, tag, row of the target.
    The rows are in order of falling number of blocks."""
    states: Array | None = None
    """The states that earlier whole blocks of these messages left, to go on from."""
    target_stride: int = DIGEST
    keeps_states: bool = False
    """Each whole state is written to the target, and not its digest."""

    @classmethod
    def of_rows(cls, sponge: Sponge, rows: Array, domain: int = 0) -> "Batch":
        """Describe the rows of a contiguous matrix of elements or of bytes."""
        count, length = rows.shape
        tag = sponge.byte_tag(length) if rows.dtype.itemsize == 1 else sponge.element_tag(length)
        return cls(rows, count, length, length, 1, tag, domain)

    @property
    def in_bytes(self) -> bool:
        return self.data.dtype.itemsize == 1

    @property
    def n_blocks(self) -> int:
        """How many permutations the longest message takes."""
        return -(-self.length // (RATE * CHUNK_BYTES if self.in_bytes else RATE))

    def layout(self, sponge: Sponge) -> bytes:
        """Pack the struct Layout of kernels/batch.h."""
        return _LAYOUT.pack(
            self.count, self.length, self.row_stride, self.element_stride,
            self.tag, self.domain, self.target_stride, self.keeps_states,
            self.in_bytes, sponge.marker_limit, sponge.tagging == "flag",
        )  # fmt: skip


class Backend(Protocol):
    """The hashing of one device, on arrays that are checked, contiguous and in its memory."""

    def permute(self, sponge: Sponge, source: Array, target: Array) -> None:
        """Permute each row of `source` into `target`, which may be the same array."""

    def absorb(self, sponge: Sponge, batch: Batch, target: Array) -> None:
        """Hash each message into its row of `target`."""

    def messages_with_int(self, sponge: Sponge, digests: Array, values: Array, count: int) -> Batch:
        """Lay out the messages of `merge_with_int`. A lone digest or value serves every message.

        A message is a digest and its value v, or if v >= p the digest, v - p and 1.
        """
