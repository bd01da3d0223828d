"""Where a batch of messages lies in memory, as the kernels read it (batch.h)."""

import struct
from dataclasses import dataclass

from modulon.device.array_types import Array
from modulon.hashes.sponges import CHUNK_BYTES, DIGEST, RATE, Sponge

_LAYOUT = struct.Struct("=11Q")


@dataclass(slots=True)
class Batch:
    """Messages in one device's memory. Lengths and strides count items: elements, or bytes."""

    data: Array
    """uint64 for elements, uint8 for bytes."""
    count: int
    length: int
    """Of every message; with `spans`, of the longest."""
    row_stride: int = 0
    element_stride: int = 1
    tag: int = 0
    domain: int = 0
    spans: Array | None = None
    """For messages that differ, a row of uint64 each: start, length, tag, row of the target."""
    states: Array | None = None
    """The states that earlier whole blocks of these messages left, to go on from."""
    target_stride: int = DIGEST
    keeps_states: bool = False
    """Write each whole state to the target, and not its digest."""

    @property
    def in_bytes(self) -> bool:
        return self.data.dtype.itemsize == 1

    @property
    def blocks(self) -> int:
        """How many permutations the longest message takes."""
        return -(-self.length // (RATE * CHUNK_BYTES if self.in_bytes else RATE))

    def layout(self, sponge: Sponge) -> bytes:
        """The kernels' struct Layout."""
        return _LAYOUT.pack(
            self.count, self.length, self.row_stride, self.element_stride,
            self.tag, self.domain, self.target_stride, self.keeps_states,
            self.in_bytes, sponge.marker_limit, sponge.tagging == "flag",
        )  # fmt: skip
