"""Hashing messages of different lengths in one call."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from modulon.device import arrays, memory
from modulon.device.array_types import Array, DeviceArray, OutArray, ResultArray, on_host
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.device.staging import writing_rows
from modulon.device.streaming import is_ready
from modulon.errors import InputError, InputTypeError
from modulon.field import elements
from modulon.field.goldilocks import P
from modulon.hashes.backends import backend_for
from modulon.hashes.backends.protocol import Batch
from modulon.hashes.constants import CHUNK_BYTES, DIGEST
from modulon.hashes.sponges import Sponge

# A call works through its messages in runs, which bounds the memory for spans and for copies.
_RUN_MESSAGES = 1 << 19

_Lengths = NDArray[np.int64]
_Reader = Callable[[object, str], Array]
"""It takes a caller's message and the name for it in errors, and returns its checked items."""


def read_messages(
    call: Call, read: _Reader, messages: object, lengths: object
) -> tuple[Array, _Lengths]:
    """Return a caller's messages end to end, and their lengths on the host."""
    if lengths is None:
        return _join(read, messages)
    if (data := read(messages, "messages")).ndim != 1:
        raise InputError(f"messages has shape {data.shape}; with lengths it must be flat")
    return data, _read_lengths(call, lengths, data.size)


def _join(read: _Reader, messages: object) -> tuple[Array, _Lengths]:
    if not isinstance(messages, list | tuple):
        raise InputTypeError("messages must be a list, or else a flat array with lengths")
    parts = [read(message, f"messages[{index}]") for index, message in enumerate(messages)]
    for index, part in enumerate(parts):
        if isinstance(part, DeviceArray):
            raise InputTypeError("pass messages on a GPU as one flat array, with lengths")
        if part.ndim != 1:
            raise InputError(f"messages[{index}] has shape {part.shape}; it must have one axis")
    flat = np.concatenate([*map(on_host, parts)]) if parts else np.empty(0, np.uint64)
    return flat, np.array([len(part) for part in parts], np.int64)


def _read_lengths(call: Call, lengths: object, total: int) -> _Lengths:
    """Return the caller's lengths on the host, once they are known to add up to `total`."""
    given = arrays.move(elements.integers(call, lengths, "lengths", P), None)
    if given.ndim != 1:
        raise InputError(f"lengths has shape {given.shape}; it must have one axis")
    outside = np.flatnonzero((given < 0) | (given > total))
    if outside.size:
        raise InputError(f"lengths[{outside[0]}] is {given[outside[0]]}, of {total} items in all")
    counts: _Lengths = given.astype(np.int64)
    # The float sum catches an integer sum that has wrapped around.
    if counts.sum() != total or counts.sum(dtype=np.float64) > 2.0**62:
        raise InputError(
            f"the lengths add up to {sum(counts.tolist())}, but there are {total} items"
        )
    return counts


def hash_messages(
    call: Call, sponge: Sponge, data: Array, lengths: _Lengths, domain: int, out: OutArray | None
) -> ResultArray:
    """Hash the messages that lie end to end in `data`, wherever it lives."""
    call.weigh(*sponge.work_of_messages(len(lengths), data.nbytes))
    device, in_bytes = call.device, data.dtype.itemsize == 1
    if in_bytes:
        sponge.check_byte_length(int(lengths[lengths % CHUNK_BYTES > 0].max(initial=0)))
    target = call.output(out, (len(lengths), DIGEST), np.uint64)
    data, ends = _apart_from(target, data), np.cumsum(lengths)
    # Data that needs no copy is not cut by size, so that long messages still run side by side.
    run_items = data.size if is_ready(data, device) else memory.PIECE_BYTES // data.dtype.itemsize
    first = 0
    while first < len(lengths):
        start = int(ends[first] - lengths[first])
        fitting = int(np.searchsorted(ends, start + run_items, "right"))
        last = min(max(fitting, first + 1), first + _RUN_MESSAGES)
        rows = np.argsort(-lengths[first:last], kind="stable")
        sizes = lengths[first:last][rows]
        tags = sponge.byte_tag(sizes) if in_bytes else sponge.element_tag(sizes)
        spans = np.stack([ends[first:last][rows] - sizes - start, sizes, tags, rows], axis=1)
        run = arrays.move(data[start : int(ends[last - 1])], device)
        table = arrays.move(spans.astype(np.uint64), device)
        batch = Batch(run, len(rows), int(sizes[0]), domain=domain, spans=table)
        with writing_rows(device, target[first:last]) as results:
            backend_for(device).absorb(sponge, batch, results)
        first = last
    return call.result(target, out)


def merge_with_int(
    device: Device, sponge: Sponge, digests: Array, values: Array, target: Array
) -> None:
    """Hash each digest with its value. Either may be a single row, which then serves all."""
    inputs = _apart_from(target, digests), _apart_from(target, values)
    for first in range(0, len(target), _RUN_MESSAGES):
        run = slice(first, first + _RUN_MESSAGES)
        seeds, numbers = (arrays.move(x[run] if len(x) > 1 else x, device) for x in inputs)
        batch = backend_for(device).messages_with_int(sponge, seeds, numbers, len(target[run]))
        with writing_rows(device, target[run]) as results:
            backend_for(device).absorb(sponge, batch, results)


def _apart_from(target: Array, source: Array) -> Array:
    return arrays.duplicate(source) if arrays.overlap(source, target) else source
