"""Hashing messages of different lengths in one call."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon.device import arrays
from modulon.device.array_types import Array
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError
from modulon.field import elements
from modulon.field.goldilocks import P
from modulon.hashes.backends import gpu, python
from modulon.hashes.batch import Batch
from modulon.hashes.sponges import CHUNK_BYTES, DIGEST, Sponge

# A call works through its messages in runs, which bounds the memory for spans and for copies.
_RUN_MESSAGES = 1 << 19
_RUN_BYTES = 64 << 20


def read_lengths(call: Call, lengths: Any, total: int) -> NDArray[np.int64]:
    """The caller's lengths on the host, once they are known to add up to `total`."""
    given = arrays.move(elements.integers(call, lengths, "lengths", P), None)
    if given.ndim != 1:
        raise InputError(f"lengths has shape {given.shape}; it must have one axis")
    outside = np.flatnonzero((given < 0) | (given > total))
    if outside.size:
        raise InputError(f"lengths[{outside[0]}] is {given[outside[0]]}, of {total} items in all")
    counts: NDArray[np.int64] = given.astype(np.int64)
    # The float sum catches an integer sum that has wrapped around.
    if counts.sum() != total or counts.sum(dtype=np.float64) > 2.0**62:
        raise InputError(
            f"the lengths add up to {sum(counts.tolist())}, but there are {total} items"
        )
    return counts


def hash_messages(
    device: Device,
    sponge: Sponge,
    data: Array,
    lengths: NDArray[np.int64],
    target: Array,
    domain: int,
) -> None:
    """Hash the messages that lie end to end in `data`, wherever it and `target` live."""
    in_bytes = data.dtype.itemsize == 1
    if in_bytes:
        sponge.check_byte_length(int(lengths[lengths % CHUNK_BYTES > 0].max(initial=0)))
    if arrays.overlap(data, target):
        data = arrays.duplicate(data)
    ends = np.cumsum(lengths)
    first = 0
    while first < len(lengths):
        start = int(ends[first] - lengths[first])
        fitting = int(np.searchsorted(ends, start + _RUN_BYTES // data.dtype.itemsize, "right"))
        if arrays.home_of(data) is device or not isinstance(device, Gpu):
            fitting = len(lengths)  # nothing is copied, and long messages need company
        last = min(max(fitting, first + 1), first + _RUN_MESSAGES)
        rows = np.argsort(-lengths[first:last], kind="stable")
        sizes = lengths[first:last][rows]
        tags = sponge.byte_tag(sizes) if in_bytes else sponge.element_tag(sizes)
        spans = np.stack([ends[first:last][rows] - sizes - start, sizes, tags, rows], axis=1)
        run = arrays.move(data[start : int(ends[last - 1])], device)
        table = arrays.move(spans.astype(np.uint64), device)
        batch = Batch(run, len(rows), int(sizes[0]), domain=domain, spans=table)
        _absorb_into(device, sponge, batch, target[first:last])
        first = last


def merge_with_int(
    device: Device, sponge: Sponge, digests: Array, values: Array, target: Array
) -> None:
    """Hash each digest with its value. Either may be a single row, which then serves all."""
    digests, values = (
        arrays.duplicate(array) if arrays.overlap(array, target) else array
        for array in (digests, values)
    )
    for first in range(0, len(target), _RUN_MESSAGES):
        run = slice(first, first + _RUN_MESSAGES)
        count = len(target[run])
        seeds, numbers = (
            arrays.move(a[run] if len(a) > 1 else a, device) for a in (digests, values)
        )
        if isinstance(device, Gpu):
            messages, spans = gpu.lay_out_with_int(device, sponge, seeds, numbers, count)
        else:
            messages, spans = _lay_out_with_int(sponge, seeds, numbers, count)
        _absorb_into(device, sponge, Batch(messages, count, 6, spans=spans), target[run])


def _lay_out_with_int(
    sponge: Sponge, digests: NDArray[np.uint64], values: NDArray[np.uint64], count: int
) -> tuple[Array, Array]:
    messages = np.ones((count, 6), np.uint64)
    messages[:, :DIGEST] = digests
    messages[:, DIGEST] = values % np.uint64(P)
    lengths = np.broadcast_to(5 + (values >= np.uint64(P)), count).astype(np.int64)
    rows = np.arange(count)
    spans = np.stack([6 * rows, lengths, sponge.element_tag(lengths), rows], axis=1)
    return messages, spans.astype(np.uint64)


def _absorb_into(device: Device, sponge: Sponge, batch: Batch, target: Array) -> None:
    digests = arrays.empty(device, target.shape, np.uint64)
    python.absorb(device, sponge, batch, digests)
    arrays.assign(target, digests)
