"""Bringing a batch to a device a piece at a time, so that work needs little memory of its own."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from modulon.device import arrays, memory
from modulon.device.array_types import Array, DeviceArray, HostArray, on_host
from modulon.device.base import Device
from modulon.device.streaming import is_ready, map_rows


class Columns(NamedTuple):
    """A run of `width` columns of a matrix, as kernels take it."""

    flat: Array
    """The matrix's entries as a vector, from the run's first entry on."""
    stride: int
    """The distance between rows, in entries."""
    width: int

    def column(self, index: int) -> HostArray:
        """Give a view of one column, of a run that is on the host."""
        return on_host(self.flat)[index :: self.stride]


def map_items(
    device: Device,
    compute: Callable[[int, list[Array], Array], None],
    sources: Sequence[Array],
    target: Array,
    item_axes: int = 0,
) -> None:
    """Fill each item of a contiguous `target` from the same item of each source, on `device`.

    The last `item_axes` axes of an array make an item, and the arrays share the other axes.
    `compute` takes the flat index of a run's first item, and the run of each source and of the
    target, on the device. A source may be the target itself, but must not otherwise overlap it.
    """

    def compute_run(
        start: int, others: list[Array], run: Array, results: Array, first: int
    ) -> None:
        copied = sum(x.nbytes // len(x) for x in others if not is_ready(x, device))
        for piece in memory.cut(len(run), copied):
            here = slice(first + piece.start, first + piece.stop)
            operands = [run[piece], *(arrays.move(x[here], device) for x in others)]
            compute(start + here.start, operands, results[piece])

    if not target.size:
        return
    items = target.reshape(-1, *target.shape[target.ndim - item_axes :])
    to_copy = sum(x.nbytes for x in sources if not is_ready(x, device))
    if to_copy <= memory.PIECE_BYTES // 4 and is_ready(target, device):  # One run is enough.
        whole = [arrays.move(x, device) for x in sources]
        compute(0, [x.reshape(-1, *x.shape[x.ndim - item_axes :]) for x in whole], items)
        return
    reachable = [on_device_or_host(x, device) for x in sources]
    for block, (lead, *others) in flat_blocks(reachable, item_axes):
        compute_block = functools.partial(compute_run, block.start, others)
        map_rows(device, compute_block, lead, items[block])


def flat_blocks(given: Sequence[Array], item_axes: int) -> Iterator[tuple[slice, list[Array]]]:
    """Flatten the batch axes that some arrays share, and yield each run of items with its place.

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


def on_device_or_host(array: Array, device: Device) -> Array:
    """Copy an array to the host if it is on a GPU other than `device`."""
    elsewhere = isinstance(array, DeviceArray) and array.device is not device
    return arrays.move(array, None) if elsewhere else array


def read_columns(device: Device, table: Array, piece: slice) -> Columns:
    """Give `device` some columns of a matrix, which is either there or on the host."""
    width = piece.stop - piece.start
    if is_ready(table, device):
        return Columns(table.reshape(-1)[piece.start :], table.shape[1], width)
    return Columns(arrays.move(on_host(table)[:, piece], device).reshape(-1), width, width)


@contextmanager
def writing_columns(device: Device, table: Array, piece: slice) -> Iterator[Columns]:
    """Give `device` columns to fill, whose contents end up in a piece of the matrix."""
    if is_ready(table, device):
        yield read_columns(device, table, piece)
        return
    width = piece.stop - piece.start
    local = arrays.empty(device, (len(table), width), table.dtype)
    yield Columns(local.reshape(-1), width, width)
    on_host(table)[:, piece] = arrays.move(local, None)


@contextmanager
def writing_rows(device: Device, rows: Array) -> Iterator[Array]:
    """Give `device` an array to fill, whose contents end up in `rows`."""
    local = rows if is_ready(rows, device) else arrays.empty(device, rows.shape, rows.dtype)
    yield local
    if local is not rows:
        arrays.assign(rows, local)
