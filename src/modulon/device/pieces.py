"""Cutting a batch up, so that work needs little memory beyond its inputs and outputs.

Residues have a row for each prime, so a piece of a batch is a run of columns. Kernels take one as
a flat array that begins at its first column, and the distance between rows.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from modulon.device import arrays, memory
from modulon.device.array_types import Array, DeviceArray
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.device.streaming import is_ready


def flat_blocks(given: Sequence[Array], item_axes: int = 0) -> Iterator[tuple[slice, list[Array]]]:
    """Arrays of one batch shape, with that shape flattened: runs of items, and their places.

    Flattening copies a strided array, so those come a piece at a time.
    """
    batch = given[0].shape[: given[0].ndim - item_axes]
    count = math.prod(batch)

    def flattened(parts: Sequence[Array], length: int) -> list[Array]:
        return [x.reshape(length, *x.shape[x.ndim - item_axes :]) for x in parts]

    copied = sum(x.nbytes for x in given if isinstance(x, np.ndarray) and not x.flags.c_contiguous)
    if copied <= memory.PIECE_BYTES or count == 1:
        yield slice(0, count), flattened(given, count)
        return
    row_items = count // batch[0]
    for rows in memory.cut(batch[0], copied // batch[0]):
        first, length = rows.start * row_items, (rows.stop - rows.start) * row_items
        if length == row_items and len(batch) > 1:
            for block, flat in flat_blocks([x[rows.start] for x in given], item_axes):
                yield slice(first + block.start, first + block.stop), flat
        else:
            yield slice(first, first + length), flattened([x[rows] for x in given], length)


def within_reach(array: Array, device: Device) -> Array:
    """The array if it is on `device` or on the host; else a copy on the host."""
    elsewhere = isinstance(array, DeviceArray) and array.device is not device
    return arrays.move(array, None) if elsewhere else array


def read_columns(device: Device, table: Array, piece: slice) -> tuple[Array, int]:
    """The piece on `device`, and its stride. The table is within reach."""
    if is_ready(table, device):
        return table.reshape(-1)[piece.start :], table.shape[1]
    assert isinstance(table, np.ndarray)
    return arrays.move(table[:, piece], device).reshape(-1), piece.stop - piece.start


@contextmanager
def writing_columns(device: Device, table: Array, piece: slice) -> Iterator[tuple[Array, int]]:
    """Like `read_columns`, for a piece that is to be filled."""
    if is_ready(table, device):
        yield table.reshape(-1)[piece.start :], table.shape[1]
        return
    assert isinstance(table, np.ndarray)
    local = arrays.empty(device, (len(table), piece.stop - piece.start), table.dtype)
    yield local.reshape(-1), local.shape[1]
    table[:, piece] = arrays.move(local, None)


@contextmanager
def writing_rows(device: Device, rows: Array) -> Iterator[Array]:
    """An array on `device` whose contents end up in `rows`."""
    local = rows if is_ready(rows, device) else arrays.empty(device, rows.shape, rows.dtype)
    yield local
    if local is not rows:
        arrays.assign(rows, local)


def zeros(device: Device, count: int) -> Array:
    """Words in which kernels raise flags."""
    return device.zeros(count, np.uint32) if isinstance(device, Gpu) else np.zeros(count, np.uint32)
