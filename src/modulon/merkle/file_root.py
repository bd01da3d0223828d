"""The Merkle root of a file, in bounded memory."""

import os
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

from modulon import hashes
from modulon.device import auto, host_copies, registry
from modulon.device.array_types import HostArray
from modulon.device.base import DeviceName
from modulon.errors import InputError
from modulon.hashes import sponges
from modulon.hashes.hasher import Hasher, sponge_of
from modulon.hashes.tree_hasher import tree_hasher_of
from modulon.io import files
from modulon.io.files import FilePath
from modulon.merkle.tree import build

LEAF_BYTES = 3584
"""The bytes of a file that make one leaf: 64 blocks of 8 elements of 7 bytes."""
_LEAVES_PER_READ = 1 << 12
_LEAVES_PER_SUBTREE = 1 << 16


def hash_file(
    path: FilePath,
    hasher: str | Hasher = "rpo",
    *,
    device: DeviceName = None,
    progress: Callable[[int], None] | None = None,
) -> HostArray:
    """Return the Merkle root of a file of any size, in bounded memory.

    The leaves are `hash_bytes` of each 3,584 bytes, then zero digests up to a power of two, at
    least 2.

    Parameters
    ----------
    path : str or path-like
        The file, or ``"-"`` for standard input.
    hasher : str or Hasher, default "rpo"
    device : str, optional
        Where to hash. By default, that is the CPU. ``"auto"`` takes a GPU for a long file.
    progress : callable, optional
        It is called with the number of bytes in each read.

    Returns
    -------
    ndarray of uint64, shape (4,)

    Raises
    ------
    ValueError
        If the hasher does not suit files. Some older ones fail on certain lengths, or let two
        files collide.
    OSError
        If the file cannot be read.

    Examples
    --------
    >>> import os
    >>> hash_file(os.devnull).shape
    (4,)
    """
    hasher = file_hasher(hasher)

    def root_of(leaves: HostArray, filler: HostArray, size: int | None = None) -> HostArray:
        size = size or max(2, 1 << (len(leaves) - 1).bit_length())
        filled = np.concatenate([leaves, np.tile(filler, (size - len(leaves), 1))])
        return np.asarray(build(filled, hasher, device=device).root)

    field, length = tree_hasher_of(hasher).digest
    zero, pending, roots = np.zeros(length, field.dtype), np.empty((0, length), field.dtype), []
    with files.reading(path) as file:
        if registry.is_auto(device) and (descriptor := files.plain_descriptor(file)) is not None:
            # Decide once for the whole file. A pipe's reads decide one at a time.
            size = os.fstat(descriptor).st_size
            device, _ = auto.choose(auto.Work(*sponge_of(hasher).work_of_messages(1, size)))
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
    """Return the hasher with this name, if it suits files."""
    hasher = hashes.get(name)
    if not sponge_of(hasher).hashes_files:
        raise InputError(f"files are hashed with {sponges.names_for_files()}, not {hasher.name}")
    return hasher


def _leaves(
    file: BinaryIO, hasher: Hasher, device: DeviceName, progress: Callable[[int], None] | None
) -> Iterator[HostArray]:
    buffer = np.empty(_LEAVES_PER_READ * LEAF_BYTES, np.uint8)
    filled = len(buffer)
    while filled == len(buffer):
        filled = host_copies.read_next(file, buffer)
        whole = filled - filled % LEAF_BYTES
        if whole:
            yield hasher.hash_bytes(buffer[:whole].reshape(-1, LEAF_BYTES), device=device)
        if whole < filled:
            yield hasher.hash_bytes(buffer[None, whole:filled], device=device)
        if progress:
            progress(filled)
