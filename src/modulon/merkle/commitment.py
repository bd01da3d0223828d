"""Winterfell's trace commitment: extend each column, hash each row, and build the tree.

The extension is made and hashed one coset at a time, so it is never all in memory. Where even a
few copies of the trace would not fit, each coset is made a few columns at a time.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon import hashes
from modulon.arguments import whole_number
from modulon.device import arrays
from modulon.device.array_types import Array
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.device.rows import take_columns
from modulon.errors import InputError
from modulon.field import elements, prime_fields
from modulon.field.goldilocks import P
from modulon.hashes.backends import python
from modulon.hashes.batch import Batch
from modulon.hashes.constants import WIDTH
from modulon.hashes.hasher import DeviceName, Hasher, sponge_of
from modulon.hashes.sponges import DIGEST, RATE
from modulon.merkle import leaves
from modulon.merkle.tree import Tree, fill_nodes
from modulon.ntt.cosets import Cosets

MAX_ROWS = 1 << 28
# Of the columns in hand: the values, the coefficients, a coset, and the transform's scratch.
_COPIES = 4
_NEGLIGIBLE_BYTES = 64 << 20


def commit(
    trace: Any,
    hasher: str | Hasher = "rpo",
    blowup: int = 8,
    *,
    offset: int | None = None,
    convention: str = "winterfell",
    partitions: int = 1,
    device: DeviceName = None,
    check: bool = True,
) -> Tree:
    """The tree over the rows of `ntt.extend` of a trace (rows, columns).

    With the defaults for `offset` and `convention`, its root is the one that Winterfell's prover
    computes; `partitions` is that prover's option. The tree refers to `trace`, to open rows later.
    """
    hasher, partitions = hashes.get(hasher), whole_number(partitions, "partitions", 1)
    with Call(trace, device) as call:
        table = elements.integers(call, trace, "trace", P)
        if table.ndim != 2 or table.shape[1] == 0:
            raise InputError(f"trace has shape {table.shape}; it must be (rows, columns)")
        if len(table) > MAX_ROWS:
            raise InputError(f"trace has {len(table)} rows; the limit is 2^28")
        field = prime_fields.get(P, convention)
        field.require_size(len(table), "the number of rows")
        blowup, offset = field.require_blowup(len(table), blowup), field.coset_offset(offset)
        if len(table) * blowup < 2:
            raise InputError("one row at blowup 1 gives one leaf; a tree needs at least 2")
        table = elements.read(call, table, "trace", check=check, late=True)
        scheme = _Scheme(call.device, hasher, blowup, offset, convention, partitions)
        heap = scheme.heap(call, table)
        kept = trace if hasattr(trace, "shape") else table
        return Tree(call, heap, hasher, _Opening(scheme, kept))


@dataclass(frozen=True)
class _Scheme:
    device: Device
    hasher: Hasher
    blowup: int
    offset: int
    convention: str
    partitions: int

    def heap(self, call: Call, trace: Array) -> Array:
        """All the tree's nodes: on the device, or on the host if the trace is and they are many."""
        count, device = len(trace) * self.blowup, self.device
        shape = 2 * count, DIGEST
        resident = (
            not isinstance(device, Gpu)
            or arrays.home_of(trace) is device
            or 8 * DIGEST * 2 * count <= min(device.free_bytes() // 2, device.max_array_bytes)
        )
        if call.home is device:
            heap = call.output(None, shape, np.uint64)
        else:
            heap = arrays.empty(device if resident else None, shape, np.uint64)
        rows = _RowHasher(self, trace)
        for k in range(self.blowup):
            if resident:
                rows.hash_coset(k, heap[count + k :], DIGEST * self.blowup)
            else:
                digests = arrays.empty(device, (len(trace), DIGEST), np.uint64)
                rows.hash_coset(k, digests, DIGEST)
                np.asarray(heap)[count + k :: self.blowup] = arrays.move(digests, None)
        fill_nodes(device, sponge_of(self.hasher), heap)
        return heap

    def cosets(self, trace: Array, columns: range) -> Cosets:
        part = arrays.move(take_columns(trace, columns), self.device)
        return Cosets(
            part, self.blowup, self.device, offset=self.offset, convention=self.convention
        )

    def columns_at_once(self, trace: Array) -> int:
        """All of them, or as many whole blocks of the sponge as the memory allows."""
        count, width = trace.shape
        if not isinstance(self.device, Gpu):
            return int(width)
        # With the trace itself, stay within 1.5 times the extension.
        allowed = max(trace.nbytes * (3 * self.blowup - 2) // 2, _NEGLIGIBLE_BYTES)
        room = min(allowed, self.device.free_bytes() * 7 // 8) // (8 * count)
        largest = self.device.max_array_bytes // (8 * count)
        if _COPIES * width <= room and width <= largest:
            return int(width)
        return int(max(min((room - WIDTH) // _COPIES, largest) // RATE, 1) * RATE)


class _RowHasher:
    """Turns the rows of each coset into leaves. A row's sponge carries on from piece to piece."""

    def __init__(self, scheme: _Scheme, trace: Array) -> None:
        self._scheme, self._trace = scheme, trace
        self._sponge = sponge_of(scheme.hasher)
        columns, size = range(trace.shape[1]), scheme.columns_at_once(trace)
        self._runs = leaves.partition(len(columns), scheme.partitions)
        self._size = size
        self._whole = scheme.cosets(trace, columns) if size >= len(columns) else None

    def hash_coset(self, k: int, target: Array, stride: int) -> None:
        device, (count, width) = self._scheme.device, self._trace.shape
        whole = None if self._whole is None else self._whole.evaluate(k)
        if self._runs is None:
            self._hash_run(k, whole, range(width), target, stride)
            return
        length = DIGEST * len(self._runs)
        parts = arrays.empty(device, (count * length,), np.uint64)
        for number, run in enumerate(self._runs):
            self._hash_run(k, whole, run, parts[DIGEST * number :], length)
        tag = self._sponge.element_tag(length)
        batch = Batch(parts, count, length, length, tag=tag, target_stride=stride)
        python.absorb(device, self._sponge, batch, target)

    def _hash_run(
        self, k: int, whole: tuple[Array, int, int] | None, run: range, target: Array, stride: int
    ) -> None:
        device, count = self._scheme.device, len(self._trace)
        pieces = leaves.cut(run, self._size)
        states = arrays.empty(device, (count, WIDTH), np.uint64) if len(pieces) > 1 else target
        for piece in pieces:
            values, row_stride, step = whole or self._scheme.cosets(self._trace, piece).evaluate(k)
            last = piece.stop == run.stop
            batch = Batch(
                values.reshape(-1)[piece.start * step if whole else 0 :],
                *(count, len(piece), row_stride, step),
                tag=self._sponge.element_tag(len(run)),
                states=None if piece.start == run.start else states,
                target_stride=stride if last else WIDTH,
                keeps_states=not last,
            )
            python.absorb(device, self._sponge, batch, target if last else states)
            del values, batch  # the next piece needs their memory


@dataclass(frozen=True)
class _Opening:
    """Works out extended rows again, and makes sure that they are those that were committed."""

    scheme: _Scheme
    trace: Any

    def __call__(self, indices: list[int], digests: NDArray[np.uint64]) -> NDArray[np.uint64]:
        scheme = self.scheme
        with Call(self.trace, scheme.device) as call:
            table = elements.read(call, self.trace, "trace")
            pieces = leaves.cut(range(table.shape[1]), scheme.columns_at_once(table))
            rows = np.hstack([scheme.cosets(table, piece).rows(indices) for piece in pieces])
        found = leaves.of_rows(rows, scheme.hasher, scheme.partitions, scheme.device)
        if (wrong := np.flatnonzero((found != digests).any(axis=1))).size:
            raise InputError(
                f"row {indices[wrong[0]]} no longer hashes to its leaf: "
                "the trace or the leaf has changed since commit"
            )
        return rows
