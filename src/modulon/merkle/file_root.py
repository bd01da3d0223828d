"""The Merkle root of a file, in bounded memory."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from modulon import hashes
from modulon.errors import InputError
from modulon.hashes.hasher import DeviceName, Hasher
from modulon.hashes.sponges import DIGEST
from modulon.io import files
from modulon.io.files import FilePath
from modulon.merkle.tree import build

PIECE_BYTES = 3584
"""64 blocks of the sponge."""
_PIECES_PER_READ = 1 << 12
_LEAVES_PER_SUBTREE = 1 << 16

Digests = NDArray[np.uint64]


def hash_file(
    path: FilePath,
    hasher: str | Hasher = "rpo",
    *,
    device: DeviceName = None,
    progress: Callable[[int], None] | None = None,
) -> Digests:
    """The root (4,) of the tree over a file of any size, or over standard input for ``-``.

    The leaves are `hash_bytes` of each 3,584 bytes, then zero digests up to a power of two, at
    least 2. `progress` is called with the size of each read.
    """
    hasher = file_hasher(hasher)

    def root_of(leaves: Digests, filler: Digests, size: int | None = None) -> Digests:
        size = size or max(2, 1 << (len(leaves) - 1).bit_length())
        filled = np.concatenate([leaves, np.tile(filler, (size - len(leaves), 1))])
        return np.asarray(build(filled, hasher, device=device).root)

    zero, pending, roots = np.zeros(DIGEST, np.uint64), np.empty((0, DIGEST), np.uint64), []
    with files.reading(path) as file:
        for leaves in _leaves(file, hasher, device, progress):
            if len(pending) == _LEAVES_PER_SUBTREE:
                roots.append(root_of(pending, zero))
                pending = pending[:0]
            pending = np.concatenate([pending, leaves])
    if not roots:
        return root_of(pending, zero)
    roots.append(root_of(pending, zero, _LEAVES_PER_SUBTREE))
    empty_root = zero
    for _ in range(_LEAVES_PER_SUBTREE.bit_length() - 1):
        empty_root = hasher.merge(np.tile(empty_root, 2), device=device)
    return root_of(np.array(roots), empty_root)


def file_hasher(name: str | Hasher) -> Hasher:
    """The hasher, if it suits files. Older ones fail on some lengths, or let two files collide."""
    hasher = hashes.get(name)
    if hasher.name not in ("rpo", "rpx", "poseidon2"):
        raise InputError(f"files are hashed with rpo, rpx or poseidon2, not {hasher.name}")
    return hasher


def _leaves(
    file: BinaryIO, hasher: Hasher, device: DeviceName, progress: Callable[[int], None] | None
) -> Iterator[Digests]:
    buffer = np.empty(_PIECES_PER_READ * PIECE_BYTES, np.uint8)
    filled = len(buffer)
    while filled == len(buffer):
        filled = files.read_into(file, buffer.data)
        whole = filled - filled % PIECE_BYTES
        if whole:
            yield hasher.hash_bytes(buffer[:whole].reshape(-1, PIECE_BYTES), device=device)
        if whole < filled:
            yield hasher.hash_bytes(buffer[None, whole:filled], device=device)
        if progress:
            progress(filled)
