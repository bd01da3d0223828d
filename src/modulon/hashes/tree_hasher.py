"""What a Merkle tree needs of a hasher: a row hash and a compression, of any width."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from modulon.device import arrays
from modulon.device.array_types import Array
from modulon.device.base import Device
from modulon.hashes.backends import backend_for
from modulon.hashes.backends.protocol import Batch
from modulon.hashes.constants import RATE, WIDTH
from modulon.hashes.digests import GOLDILOCKS_DIGEST, DigestFormat
from modulon.hashes.hasher import Hasher, sponge_of
from modulon.hashes.sponges import Sponge


class Piece(NamedTuple):
    """A piece of each of some rows: a run of the columns of a matrix."""

    matrix: Array
    run: range


@runtime_checkable
class TreeHasher(Protocol):
    """A hasher as trees see it. Its arrays are checked, contiguous and in the device's memory."""

    name: str
    digest: DigestFormat
    """The length and the field of a digest. Rows hold elements of that field too."""
    block_length: int
    """How many elements of a row are absorbed at a time."""
    state_length: int
    """How many elements `hash_rows` keeps for each row from one piece to the next."""

    @property
    def operations_per_block(self) -> int:
        """About how many field operations a block takes, by which a command picks its device."""

    def compress(self, device: Device, pairs: Array, parents: Array) -> None:
        """Fill each row of `parents` from a row of `pairs`, which is two digests side by side."""

    def hash_rows(
        self, device: Device, pieces: Iterable[Piece], width: int, target: Array, stride: int
    ) -> None:
        """Hash rows of `width` elements. Digest i goes to element ``i * stride`` of `target`.

        The rows come in `pieces`, from left to right. Each but the last is whole blocks, and each
        must be released before the next is taken, since that may need its memory.
        """


HasherLike: TypeAlias = str | Hasher | TreeHasher


@dataclass
class _SpongeTreeHasher:
    """A sponge compresses two digests by hashing them as one row."""

    name: str
    sponge: Sponge
    digest = GOLDILOCKS_DIGEST
    block_length = RATE
    state_length = WIDTH

    @property
    def operations_per_block(self) -> int:
        return self.sponge.permutation().n_operations

    def compress(self, device: Device, pairs: Array, parents: Array) -> None:
        backend_for(device).absorb(self.sponge, Batch.of_rows(self.sponge, pairs), parents)

    def hash_rows(
        self, device: Device, pieces: Iterable[Piece], width: int, target: Array, stride: int
    ) -> None:
        remaining, states, tag = width, None, self.sponge.element_tag(width)
        for matrix, run in pieces:
            count, row_stride = matrix.shape
            batch = Batch(matrix.reshape(-1)[run.start :], count, len(run), row_stride, tag=tag)
            batch.states, batch.target_stride, written = states, stride, target
            if remaining := remaining - len(run):
                if states is None:
                    states = arrays.empty(device, (count, WIDTH), np.uint64)
                batch.keeps_states, batch.target_stride, written = True, WIDTH, states
            backend_for(device).absorb(self.sponge, batch, written)
            del matrix, batch  # the next piece needs their memory


def tree_hasher_of(hasher: HasherLike) -> TreeHasher:
    """Return the `TreeHasher` that a caller's `hasher` argument stands for."""
    if not isinstance(hasher, str | Hasher) and isinstance(hasher, TreeHasher):
        return hasher
    sponge = sponge_of(hasher)
    return _SpongeTreeHasher(sponge.name, sponge)
