"""Merkle trees, stored as a heap: leaf i of n is node n + i, and node k merges 2k and 2k + 1."""

from collections.abc import Callable

import numpy as np

from modulon import hashes
from modulon.device import arrays, memory, tensors
from modulon.device.array_types import Array, ArrayLike, HostArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import Device, DeviceName
from modulon.device.rows import put_rows, take_rows
from modulon.device.streaming import map_rows
from modulon.errors import InputError
from modulon.hashes.hasher import Hasher
from modulon.hashes.tree_hasher import HasherLike, TreeHasher, tree_hasher_of
from modulon.merkle import paths
from modulon.merkle.proof import Proof, new_proof

RowReader = Callable[[list[int], HostArray], HostArray]
"""It takes indices and the leaves there, and returns the extended rows that hash to them."""


class Tree:
    """A binary Merkle tree, as `build` and `commit` return it. ``len(tree)`` counts its leaves.

    `root`, `nodes` and `leaves` are arrays of the input's library, on the input's device. Proofs
    and rows are on the host. The shapes below are for digests of 4 elements.

    The methods take `indices`: one leaf's index, or a list of distinct ones. They raise ValueError
    for an index that is repeated or out of range.
    """

    def __init__(
        self, call: Call, heap: Array, hasher: HasherLike, read_rows: RowReader | None = None
    ) -> None:
        self._heap = call.result(heap)
        self._device = call.device
        self._hasher = hashes.get(hasher) if isinstance(hasher, str) else hasher
        self._digest = tree_hasher_of(hasher).digest
        self._read_rows = read_rows

    @property
    def hasher(self) -> Hasher | TreeHasher:
        """The hasher that the tree was built with."""
        return self._hasher

    @property
    def depth(self) -> int:
        """The number of levels below the root, so that there are ``2**depth`` leaves."""
        return len(self).bit_length() - 1

    def __len__(self) -> int:
        return len(self._heap) // 2

    def __repr__(self) -> str:
        root = self._digest.to_hex(self.root)
        return f"<{self._hasher.name} tree of {len(self)} leaves, root {root}>"

    @property
    def root(self) -> ResultArray:
        """The root digest, of shape (4,). It is a copy, which `update` leaves alone."""
        with Call(self._heap, self._device) as call:
            return call.result(arrays.duplicate(call.array(self._heap)[1]))

    @property
    def nodes(self) -> ResultArray:
        """A view of Winterfell's node array (n, 4): a zero digest, the root, then each level."""
        return self._view(slice(len(self)))

    @property
    def leaves(self) -> ResultArray:
        """A view of the tree's own copy of its leaves (n, 4). Change them with `update`."""
        return self._view(slice(len(self), None))

    def prove(self, indices: ArrayLike, *, rows: bool = False) -> Proof:
        """Prove that the leaves at `indices` are in the tree.

        Parameters
        ----------
        indices : int or list of int
        rows : bool, default False
            Whether the proof also holds the extended rows that hash to those leaves. Only a tree
            from `commit` has rows.

        Returns
        -------
        Proof

        Examples
        --------
        >>> build([[k] * 4 for k in range(8)]).prove([2, 3])
        <proof of 2 of the 2^3 leaves of a tree>
        """
        numbers = paths.read_indices(indices, self.depth)
        nodes = [*((0, index) for index in numbers), *paths.siblings(numbers, self.depth)]
        found = self._fetch([(len(self) >> height) + position for height, position in nodes])
        leaves, siblings = found[: len(numbers)], found[len(numbers) :]
        opened = self._rows(numbers, leaves) if rows else None
        return new_proof(self._digest, (self.depth, tuple(numbers), leaves, siblings, opened))

    def rows(self, indices: ArrayLike) -> HostArray:
        """Return rows of the extended trace, worked out again from the trace given to `commit`.

        Parameters
        ----------
        indices : int or list of int

        Returns
        -------
        ndarray, shape (k, columns), or (columns,) for one integer

        Raises
        ------
        ValueError
            If the tree did not come from `commit`, or the trace has changed since.

        Examples
        --------
        >>> from modulon.merkle import commit
        >>> commit([[5, 6], [5, 6]]).rows(3).tolist()
        [5, 6]
        """
        numbers = paths.read_indices(indices, self.depth)
        rows = self._rows(numbers, self._fetch([len(self) + index for index in numbers]))
        return rows.reshape(-1) if paths.is_single(indices) else rows

    def update(self, indices: ArrayLike, leaves: ArrayLike) -> None:
        """Replace the leaves at `indices`, and recompute only the nodes above them.

        A refusal, an interrupt or a lack of memory leaves the tree as it was.

        Parameters
        ----------
        indices : int or list of int
        leaves : array_like, shape (k, 4), or (4,) for one integer

        Examples
        --------
        >>> tree = build([[0, 0, 0, 0], [4, 5, 6, 7]])
        >>> tree.update(0, [0, 1, 2, 3])
        >>> tree.root.tolist()[0]
        5421234586123900205
        """
        numbers = np.array(paths.read_indices(indices, self.depth), np.uint64)
        hasher, length = tree_hasher_of(self._hasher), self._digest.length
        with Call(self._heap, self._device) as call:
            digests = self._digest.read(call, leaves, "leaves")
            shape = (length,) if paths.is_single(indices) else (len(numbers), length)
            if digests.shape != shape:
                raise InputError(f"leaves has shape {digests.shape}; it must be {shape}")
            heap, changed = call.array(self._heap), numbers + np.uint64(len(self))
            copied = arrays.duplicate(arrays.move(digests.reshape(-1, length), call.home))
            replaced = [(changed, take_rows(heap, changed))]
            tensors.mark_written(self._heap)
            try:
                put_rows(heap, changed, copied)
                for _ in range(self.depth):
                    changed = np.unique(changed >> 1)
                    pairs = take_rows(heap.reshape(-1, 2 * length), changed)
                    parents = arrays.empty(call.home, (len(changed), length), heap.dtype)
                    compress(call.device, hasher, pairs, parents)
                    replaced.append((changed, take_rows(heap, changed)))
                    put_rows(heap, changed, parents)
            except BaseException:
                for nodes, earlier in replaced:
                    put_rows(heap, nodes, earlier)
                raise

    def _view(self, rows: slice) -> ResultArray:
        view = self._heap[rows]
        if isinstance(view, np.ndarray):
            view.flags.writeable = False
        return view

    def _fetch(self, nodes: list[int]) -> HostArray:
        with Call(self._heap, self._device) as call:
            return arrays.move(take_rows(call.array(self._heap), np.array(nodes, np.uint64)), None)

    def _rows(self, indices: list[int], leaves: HostArray) -> HostArray:
        if self._read_rows is None:
            raise InputError("this tree was built from leaves: only one from commit has rows")
        return self._read_rows(indices, leaves)


def build(
    leaves: ArrayLike, hasher: HasherLike = "rpo", *, device: DeviceName = None, check: bool = True
) -> Tree:
    """Build the Merkle tree over some digests.

    Parameters
    ----------
    leaves : array_like, shape (n, 4)
        The digests, which the tree copies. n is a power of two, at least 2.
    hasher : str or Hasher, default "rpo"
    device : str, optional
        Where to hash. By default, that is where the input is.
    check : bool, default True
        False trusts that the elements are in the hasher's field.

    Returns
    -------
    Tree

    Raises
    ------
    ValueError
        If the shape is wrong, or an element is outside the field.
    TypeError
        If the leaves do not hold integers.

    Examples
    --------
    >>> tree = build([[0, 1, 2, 3], [4, 5, 6, 7]], "rpo")
    >>> tree.depth, tree.root.tolist()[0]
    (1, 5421234586123900205)
    """
    tree_hasher = tree_hasher_of(hasher)
    with Call(leaves, device) as call:
        key = "tree", tree_hasher.name, not check
        # The steps of a hasher from outside the package may depend on more than its name.
        if isinstance(hasher, str | Hasher) and (heap := call.replay(key, leaves)) is not None:
            return Tree(call, heap, hasher)
        source = tree_hasher.digest.read(call, leaves, "leaves", check=check, defer=True)
        count, length = len(source), source.shape[-1]
        if source.ndim != 2:
            raise InputError(f"leaves has shape {source.shape}; it must be (n, {length})")
        if count < 2 or count & (count - 1):
            raise InputError(f"there are {count} leaves; a tree needs a power of two, at least 2")
        work = count * tree_hasher.operations_per_block
        call.weigh(("tree", tree_hasher.name), work, 3 * source.nbytes)
        heap = new_heap(call, count, tree_hasher)
        arrays.assign(heap[count:], source)
        fill_nodes(call.device, tree_hasher, heap)
        return Tree(call, heap, hasher)


def new_heap(call: Call, count: int, hasher: TreeHasher, working_bytes: int = 0) -> Array:
    """Make room for a tree of so many leaves: on the device, unless it would fill a GPU.

    Then the nodes pass through the GPU a level at a time.
    """
    device, digest = call.device, hasher.digest
    shape = 2 * count, digest.length
    if call.home is device:
        return call.output(None, shape, digest.field.dtype)
    fits = memory.fits(device, 2 * count * digest.n_bytes, working_bytes)
    return arrays.empty(device if fits else None, shape, digest.field.dtype)


def fill_nodes(device: Device, hasher: TreeHasher, heap: Array) -> None:
    """Compute the first half of a heap from its second half, the leaves."""
    pairs, count = heap.reshape(len(heap) // 2, -1), len(heap) // 4
    while count:
        compress(device, hasher, pairs[count : 2 * count], heap[count : 2 * count])
        count //= 2
    arrays.clear(heap[0])


def compress(device: Device, hasher: TreeHasher, pairs: Array, parents: Array) -> None:
    """Compress checked pairs of digests on `device`, wherever they and their parents live."""
    map_rows(device, lambda rows, into, _: hasher.compress(device, rows, into), pairs, parents)
