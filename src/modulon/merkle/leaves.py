"""How the rows of a trace become leaves, whole or in Winterfell's partitions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from modulon.device import arrays
from modulon.device.array_types import Array, HostArray
from modulon.device.base import Device
from modulon.device.streaming import map_rows
from modulon.hashes.tree_hasher import Piece, TreeHasher

Reader = Callable[[range], Iterable[Piece]]
"""It takes a run of columns, and gives them in pieces as `TreeHasher.hash_rows` wants them."""


def cut(columns: range, size: int) -> list[range]:
    """Cut columns into runs of `size`, of which only the last may be shorter."""
    return [columns[start : start + size] for start in range(0, len(columns), size)]


def in_one_piece(matrix: Array) -> Reader:
    """Make the `Reader` of a matrix that is all in memory."""
    return lambda run: [Piece(matrix, run)]


@dataclass(frozen=True)
class LeafHasher:
    """Turns rows into leaves. Like Winterfell, it hashes each partition and then their digests."""

    device: Device
    hasher: TreeHasher
    partitions: int

    def fill_leaves(self, read: Reader, shape: Sequence[int], target: Array, stride: int) -> None:
        """Hash a matrix of this shape. Leaf i goes to element ``i * stride`` of `target`."""
        device, hasher, (count, width) = self.device, self.hasher, shape
        size = max(-(-width // self.partitions), hasher.block_length)
        if self.partitions > 1 and size != width:
            runs, length = cut(range(width), size), hasher.digest.length
            width = length * len(runs)
            digests = arrays.empty(device, (count, width), hasher.digest.field.dtype)
            for number, run in enumerate(runs):
                place = digests.reshape(-1)[length * number :]
                hasher.hash_rows(device, read(run), len(run), place, width)
            read = in_one_piece(digests)
        hasher.hash_rows(device, read(range(width)), width, target, stride)

    def leaves_of(self, rows: HostArray) -> HostArray:
        """Return the leaf of each of these checked rows."""
        field, length = self.hasher.digest
        leaves = np.empty((len(rows), length), field.dtype)

        def compute(part: Array, into: Array, first: int) -> None:
            self.fill_leaves(in_one_piece(part), part.shape, into, length)

        map_rows(self.device, compute, rows, leaves)
        return leaves
