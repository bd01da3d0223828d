"""Proofs as Winterfell 0.13 and Miden serialise them.

The indices and the depth fix every byte of a proof but its digests. So one layout serves both
directions, and reading compares a proof's claimed sizes with the layout's and never acts on them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from modulon.device.array_types import HostArray
from modulon.errors import InputError
from modulon.hashes.digests import DigestFormat
from modulon.merkle import paths
from modulon.merkle.paths import MalformedProofError, Node, ProofParts


class _Fixed(NamedTuple):
    """A number that must have this value and these bytes."""

    meaning: str
    value: int
    encoded: bytes


_Layout = Iterator[_Fixed | Node]


def vint(value: int) -> bytes:
    """Encode Winterfell's variable-length integer, with its size in the low zero bits."""
    size = max(1, -(-value.bit_length() // 7))
    if size > 8:
        return b"\0" + value.to_bytes(8, "little")
    return ((2 * value + 1) << (size - 1)).to_bytes(size, "little")


def _sized(meaning: str, value: int, size: int) -> _Fixed:
    return _Fixed(meaning, value, value.to_bytes(size, "little"))


def _winterfell_path(indices: Sequence[int], depth: int) -> _Layout:
    yield _Fixed("the depth", depth, vint(depth))
    yield from paths.siblings(indices, depth)


def _miden_path(indices: Sequence[int], depth: int) -> _Layout:
    yield _sized("the depth", depth, 1)
    yield from paths.siblings(indices, depth)


def _winterfell_batch(indices: Sequence[int], depth: int) -> _Layout:
    """Lay out a BatchMerkleProof, which has a list of siblings for each opened pair of leaves.

    Above the leaves, the sibling of a level's j-th node on a path goes to list j.
    """
    pairs = {pair: number for number, pair in enumerate(sorted({i >> 1 for i in indices}))}
    lists: list[list[Node]] = [[] for _ in pairs]
    for height, positions in enumerate(paths.levels(indices, depth)):
        known = set(positions)
        for rank, position in enumerate(positions):
            if position ^ 1 not in known:
                lists[rank if height else pairs[position >> 1]].append((height, position ^ 1))
    yield _sized("the depth", depth, 1)
    yield _Fixed("the number of lists", len(lists), vint(len(lists)))
    for number, nodes in enumerate(lists):
        yield _Fixed(f"the number of digests in list {number}", len(nodes), vint(len(nodes)))
        yield from nodes


def _miden_batch(indices: Sequence[int], depth: int) -> _Layout:
    """Lay out a PartialMerkleTree: leaves and siblings from the top down, each after its place."""
    nodes = [*((0, index) for index in indices), *paths.siblings(indices, depth)]
    yield _sized("the number of nodes", len(nodes), 8)
    for height, position in sorted(nodes, key=lambda node: (-node[0], node[1])):
        yield _sized("a node's depth", depth - height, 1)
        yield _sized("a node's position", position, 8)
        yield height, position


_LAYOUTS = {
    "winterfell": _winterfell_batch,
    "winterfell-path": _winterfell_path,
    "miden": _miden_batch,
    "miden-path": _miden_path,
}
FORMATS = tuple(_LAYOUTS)


def _layout(format: str, indices: Sequence[int], depth: int) -> _Layout:
    if format not in FORMATS:
        raise InputError(f"unknown proof format {format!r}: use {', '.join(FORMATS)}")
    if format.endswith("-path") and len(indices) != 1:
        raise InputError(f"a {format} proof is of one leaf, not {len(indices)}")
    return _LAYOUTS[format](indices, depth)


def write(format: str, digest: DigestFormat, parts: ProofParts) -> bytes:
    depth, indices, leaves, siblings, _ = parts
    nodes = {(0, index): leaf for index, leaf in zip(indices, leaves, strict=True)}
    nodes.update(zip(paths.siblings(indices, depth), siblings, strict=True))
    return b"".join(
        part.encoded if isinstance(part, _Fixed) else digest.encode(nodes[part])
        for part in _layout(format, indices, depth)
    )


def read(
    format: str, digest: DigestFormat, data: bytes, depth: int, indices: Sequence[int]
) -> tuple[HostArray | None, HostArray]:
    """Return the leaves, if the format holds them, and the siblings."""
    nodes, offset = {}, 0
    for part in _layout(format, indices, depth):
        size = len(part.encoded) if isinstance(part, _Fixed) else digest.n_bytes
        found = data[offset : offset + size]
        if len(found) < size:
            raise MalformedProofError(f"missing data: the proof ends after {len(data)} bytes")
        if not isinstance(part, _Fixed):
            try:
                nodes[part] = digest.from_bytes(found)
            except InputError as error:
                raise MalformedProofError(f"at byte {offset} of the proof, {error}") from None
        elif found != part.encoded:
            raise MalformedProofError(
                f"at byte {offset} of the proof, {part.meaning} is not {part.value}, "
                f"as it must be for these indices in a tree of depth {depth}"
            )
        offset += size
    if offset < len(data):
        raise MalformedProofError(f"trailing data: {len(data) - offset} bytes follow the proof")
    leaves = np.array([nodes[0, index] for index in indices]) if format == "miden" else None
    siblings = [nodes[node] for node in paths.siblings(indices, depth)]
    return leaves, np.array(siblings, digest.field.dtype)
