"""Winterfell's trace commitment: extend each column, hash each row, and build the tree.

The extension is made and hashed one coset at a time, so it is never all in memory. Where even a
few copies of the trace would not fit, each coset is made a few columns at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from modulon.arguments import whole_number
from modulon.device import arrays, memory
from modulon.device.array_types import Array, ArrayLike, HostArray, on_host
from modulon.device.arrays import Call
from modulon.device.base import DeviceName
from modulon.device.rows import take_columns
from modulon.device.streaming import is_ready
from modulon.errors import InputError
from modulon.field import elements
from modulon.field.prime_fields import Field
from modulon.hashes.tree_hasher import HasherLike, Piece, TreeHasher, tree_hasher_of
from modulon.merkle import leaves
from modulon.merkle.leaves import LeafHasher
from modulon.merkle.tree import Tree, fill_nodes, new_heap
from modulon.ntt import domains
from modulon.ntt.cosets import Cosets
from modulon.ntt.plan import transform_work

MAX_ROWS = 1 << 28
# The columns being extended are held this many times: as values, coefficients, a coset and scratch.
_COPIES = 4


def commit(
    trace: ArrayLike,
    hasher: HasherLike = "rpo",
    blowup: int = 8,
    *,
    offset: int | None = None,
    convention: str = "winterfell",
    partitions: int = 1,
    device: DeviceName = None,
    check: bool = True,
) -> Tree:
    """Commit to a trace: extend its columns, hash each extended row, and build the tree.

    With the defaults for `offset` and `convention`, the root is the one that Winterfell's prover
    computes. The tree refers to `trace`, so that it can open rows later.

    Parameters
    ----------
    trace : array_like, shape (rows, columns)
        Elements of the hasher's field. The number of rows is a power of two, at most 2**28.
    hasher : str or Hasher, default "rpo"
    blowup, offset, convention
        As for `ntt.extend`.
    partitions : int, default 1
        Winterfell's option to hash each row in this many parts, and then hash their digests.
    device, check
        As for `build`.

    Returns
    -------
    Tree
        It has ``rows * blowup`` leaves.

    Raises
    ------
    ValueError
        If the shape is wrong, an element is outside the field, or the extension is too long.
    TypeError
        If the trace does not hold integers.

    Examples
    --------
    >>> tree = commit([[1, 1], [2, 3], [5, 8], [13, 21]], "rpo", blowup=2)
    >>> len(tree), tree.rows([0, 5]).shape
    (8, (2, 2))
    """
    tree_hasher, partitions = tree_hasher_of(hasher), whole_number(partitions, "partitions", 1)
    field = domains.read_field(tree_hasher.digest.field.p, convention)
    with Call(trace, device) as call:
        table = elements.integers(call, trace, "trace", field.p)
        if table.ndim != 2 or table.shape[1] == 0:
            raise InputError(f"trace has shape {table.shape}; it must be (rows, columns)")
        if len(table) > MAX_ROWS:
            raise InputError(f"trace has {len(table)} rows; the limit is 2^28")
        domains.require_size(field, len(table), "the number of rows")
        blowup = domains.read_blowup(field, len(table), blowup)
        offset = field.generator if offset is None else domains.read_offset(field, offset)
        if len(table) * blowup < 2:
            raise InputError("one row at blowup 1 gives one leaf; a tree needs at least 2")
        _weigh(call, table, tree_hasher, blowup)
        scheme = _Scheme(call.device, tree_hasher, partitions, field, blowup, offset)
        read_rows = partial(scheme.rows, trace if hasattr(trace, "shape") else table)
        heap = scheme.heap(call, scheme.read(call, table, check))
        return Tree(call, heap, hasher, read_rows)


def _weigh(call: Call, trace: Array, hasher: TreeHasher, blowup: int) -> None:
    (n_rows, width), n_leaves = trace.shape, len(trace) * blowup
    n_blocks = n_leaves * (1 + -(-width // hasher.block_length))
    work = n_blocks * hasher.operations_per_block + transform_work(n_leaves * width, n_rows)
    n_bytes = trace.nbytes + 2 * n_leaves * hasher.digest.n_bytes
    call.weigh(("commit", hasher.name), work, n_bytes, _least_bytes(trace, hasher))


def _least_bytes(trace: Array, hasher: TreeHasher) -> int:
    """Count the memory that a commitment takes with the narrowest pieces."""
    per_row = _COPIES * min(trace.shape[1], hasher.block_length) + hasher.state_length
    return int(len(trace) * per_row * hasher.digest.field.dtype.itemsize)


@dataclass(frozen=True)
class _Scheme(LeafHasher):
    """The checked parameters of one commitment: how rows are hashed, and on which coset."""

    field: Field
    blowup: int
    offset: int

    def read(self, call: Call, table: Array, check: bool = True) -> Array:
        """Check a trace. One that leaves a GPU room to work is first sent there, as it lies."""
        if table.dtype != self.field.dtype:
            table, check = elements.read(call, table, "trace", self.field, check=check), False
        is_elsewhere = call.home is not self.device
        if is_elsewhere and memory.fits(
            self.device, table.nbytes, _least_bytes(table, self.hasher)
        ):
            table = arrays.move(table, self.device)
        return elements.read(call, table, "trace", self.field, check=check, defer=True)

    def heap(self, call: Call, trace: Array) -> Array:
        """Compute the tree's nodes, laid out as in tree.py."""
        device, digest, count = self.device, self.hasher.digest, len(trace) * self.blowup
        heap = new_heap(call, count, self.hasher, _least_bytes(trace, self.hasher))
        size, columns = self.columns_at_once(trace), range(trace.shape[1])
        cosets = self._cosets(trace, columns) if size >= len(columns) else None
        for k in range(self.blowup):
            if cosets:
                read = leaves.in_one_piece(cosets.evaluate(k))
            else:
                read = partial(self._coset_in_pieces, trace, k, size)
            if is_ready(heap, device):
                self.fill_leaves(read, trace.shape, heap[count + k :], digest.length * self.blowup)
            else:
                digests = arrays.empty(device, (len(trace), digest.length), heap.dtype)
                self.fill_leaves(read, trace.shape, digests, digest.length)
                on_host(heap)[count + k :: self.blowup] = arrays.move(digests, None)
        fill_nodes(device, self.hasher, heap)
        return heap

    def rows(self, trace: ArrayLike, indices: list[int], committed: HostArray) -> HostArray:
        """Work out extended rows again, and make sure that they hash to the `committed` leaves."""
        with Call(trace, self.device) as call:
            table = self.read(call, elements.integers(call, trace, "trace", self.field.p))
            pieces = leaves.cut(range(table.shape[1]), self.columns_at_once(table))
            rows = np.hstack([self._cosets(table, piece).rows(indices) for piece in pieces])
        found = self.leaves_of(rows)
        if (wrong := np.flatnonzero((found != committed).any(axis=1))).size:
            raise InputError(
                f"row {indices[wrong[0]]} no longer hashes to its leaf: "
                "the trace or the leaf has changed since commit"
            )
        return rows

    def columns_at_once(self, trace: Array) -> int:
        """Choose all the columns, or as many of the hasher's whole blocks as the memory allows."""
        width, block = int(trace.shape[1]), self.hasher.block_length
        copy_bytes = memory.room(self.device, 7 / 8 / _COPIES)
        if copy_bytes is None:
            return width
        # The copies and the trace take at most 1.5 times the extension's size, unless it is small.
        allowed = max(trace.nbytes * (3 * self.blowup - 2) // 2, memory.PIECE_BYTES)
        most = min(copy_bytes, allowed // _COPIES) // (trace.nbytes // width)
        if width <= most:
            return width
        # Between pieces, each row also has the hasher's state.
        return max((_COPIES * most - self.hasher.state_length) // (_COPIES * block), 1) * block

    def _cosets(self, trace: Array, columns: range) -> Cosets:
        part = arrays.move(take_columns(trace, columns), self.device)
        return Cosets(self.device, self.field, part, self.blowup, self.offset)

    def _coset_in_pieces(self, trace: Array, k: int, size: int, run: range) -> Iterator[Piece]:
        for piece in leaves.cut(run, size):
            yield Piece(self._cosets(trace, piece).evaluate(k), range(len(piece)))
