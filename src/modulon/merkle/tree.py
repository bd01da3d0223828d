"""Merkle trees, stored as a heap: leaf i of n is node n + i, and node k merges 2k and 2k + 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon import hashes
from modulon.device import arrays, tensors
from modulon.device.array_types import Array, DeviceArray
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.device.rows import put_rows, take_rows
from modulon.device.streaming import map_rows
from modulon.errors import InputError
from modulon.hashes.backends import python
from modulon.hashes.hasher import DeviceName, Hasher, read_rows, sponge_of
from modulon.hashes.sponges import DIGEST, RATE, Sponge
from modulon.merkle import paths
from modulon.merkle.proof import Proof

RowReader = Callable[[list[int], NDArray[np.uint64]], NDArray[np.uint64]]
"""Takes indices and the leaves there, and returns the extended rows that hash to them."""


class Tree:
    """What `build` and `commit` return. Its arrays are of the input's kind, and beside it."""

    def __init__(
        self, call: Call, heap: Array, hasher: Hasher, read_rows: RowReader | None = None
    ) -> None:
        self._heap = call.result(heap)
        self._device = call.device
        self._hasher = hasher
        self._read_rows = read_rows

    @property
    def hasher(self) -> Hasher:
        return self._hasher

    @property
    def depth(self) -> int:
        return len(self).bit_length() - 1

    def __len__(self) -> int:
        """The number of leaves."""
        return len(self._heap) // 2

    def __repr__(self) -> str:
        return f"<{self._hasher.name} tree of {len(self)} leaves, root {hashes.to_hex(self.root)}>"

    @property
    def root(self) -> Any:
        """The digest (4,). It is a copy, which `update` leaves alone."""
        with Call(self._heap, self._device) as call:
            return call.result(arrays.duplicate(call.array(self._heap)[1]))

    @property
    def nodes(self) -> Any:
        """A view of Winterfell's node array (n, 4): a zero digest, the root, then each level."""
        return self._view(slice(len(self)))

    @property
    def leaves(self) -> Any:
        """A view of the tree's own copy of its leaves (n, 4). Change them with `update`."""
        return self._view(slice(len(self), None))

    def _view(self, rows: slice) -> Any:
        view = self._heap[rows]
        if isinstance(view, np.ndarray):
            view.flags.writeable = False
        return view

    def prove(self, indices: Any, *, rows: bool = False) -> Proof:
        """A proof of one leaf or of several distinct ones; with `rows`, of the trace's rows too."""
        numbers = paths.read_indices(indices, self.depth)
        nodes = [*((0, index) for index in numbers), *paths.siblings(numbers, self.depth)]
        found = self._fetch([(len(self) >> height) + position for height, position in nodes])
        leaves, siblings = found[: len(numbers)], found[len(numbers) :]
        opened = self._rows(numbers, leaves) if rows else None
        return Proof(self.depth, tuple(numbers), leaves, siblings, opened)

    def rows(self, indices: Any) -> NDArray[np.uint64]:
        """Rows of the extended trace, on the host: (k, columns), or (columns,) for one integer.

        They are worked out again from the trace given to `commit`, which must not have changed.
        """
        numbers = paths.read_indices(indices, self.depth)
        rows = self._rows(numbers, self._fetch([len(self) + index for index in numbers]))
        return rows[0] if paths.is_single(indices) else rows

    def update(self, indices: Any, leaves: Any) -> None:
        """Replace the leaves at distinct `indices`, and recompute only the nodes above them.

        An interrupt or a lack of memory leaves the tree as it was.
        """
        numbers = np.array(paths.read_indices(indices, self.depth), np.uint64)
        with Call(self._heap, self._device) as call:
            digests = read_rows(call, leaves, "leaves", DIGEST)
            shape = (DIGEST,) if paths.is_single(indices) else (len(numbers), DIGEST)
            if digests.shape != shape:
                raise InputError(f"leaves has shape {digests.shape}; it must be {shape}")
            heap, changed = call.array(self._heap), numbers + np.uint64(len(self))
            copied = arrays.duplicate(arrays.move(digests.reshape(-1, DIGEST), call.home))
            replaced = [(changed, take_rows(heap, changed))]
            tensors.mark_written(self._heap)
            try:
                put_rows(heap, changed, copied)
                for _ in range(self.depth):
                    changed = np.unique(changed >> 1)
                    pairs = take_rows(heap.reshape(-1, RATE), changed)
                    parents = arrays.empty(call.home, (len(changed), DIGEST), np.uint64)
                    _merge(call.device, sponge_of(self._hasher), pairs, parents)
                    replaced.append((changed, take_rows(heap, changed)))
                    put_rows(heap, changed, parents)
            except BaseException:
                for nodes, earlier in replaced:
                    put_rows(heap, nodes, earlier)
                raise

    def _fetch(self, nodes: list[int]) -> NDArray[np.uint64]:
        with Call(self._heap, self._device) as call:
            found = take_rows(call.array(self._heap), np.array(nodes, np.uint64))
            return np.asarray(arrays.move(found, None))

    def _rows(self, indices: list[int], leaves: NDArray[np.uint64]) -> NDArray[np.uint64]:
        if self._read_rows is None:
            raise InputError("this tree was built from leaves: only one from commit has rows")
        return self._read_rows(indices, leaves)


def build(
    leaves: Any, hasher: str | Hasher = "rpo", *, device: DeviceName = None, check: bool = True
) -> Tree:
    """The tree over digests (n, 4), which it copies. n is a power of two, at least 2.

    >>> tree = build([[0, 1, 2, 3], [4, 5, 6, 7]], "rpo")
    >>> tree.depth, tree.root.tolist()[0]
    (1, 5421234586123900205)
    """
    hasher = hashes.get(hasher)
    with Call(leaves, device) as call:
        source = read_rows(call, leaves, "leaves", DIGEST, check=check, late=True)
        count = len(source)
        if source.ndim != 2:
            raise InputError(f"leaves has shape {source.shape}; it must be (n, 4)")
        if count < 2 or count & (count - 1):
            raise InputError(f"there are {count} leaves; a tree needs a power of two, at least 2")
        heap = call.output(None, (2 * count, DIGEST), np.uint64)
        arrays.assign(heap[count:], source)
        fill_nodes(call.device, sponge_of(hasher), heap)
        return Tree(call, heap, hasher)


def fill_nodes(device: Device, sponge: Sponge, heap: Array) -> None:
    """Compute the first half of a heap from its second half, the leaves."""
    pairs, width = heap.reshape(-1, RATE), len(heap) // 4
    while width:
        _merge(device, sponge, pairs[width : 2 * width], heap[width : 2 * width])
        width //= 2
    if isinstance(heap, DeviceArray):
        heap.device.clear(heap[0])
    else:
        heap[0] = 0


def _merge(device: Device, sponge: Sponge, pairs: Array, parents: Array) -> None:
    map_rows(
        device, lambda rows, into, _: python.hash_rows(device, sponge, rows, into), pairs, parents
    )
