"""Cutting a batch up, so that work needs little memory beyond its inputs and outputs.

Residues have a row for each prime, so a piece of a batch is a run of columns. Kernels take one as
a flat array that begins at its first column, and the distance between rows.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from modulon.device import arrays
from modulon.device.base import Device
from modulon.device.gpu import Array, DeviceArray, Gpu

PIECE_BYTES = 64 << 20


def cut(count: int, item_bytes: int, budget: int | None = None) -> Iterator[slice]:
    """Runs of nearly equal length that cover `count` items and each fit the budget."""
    most = max((budget or PIECE_BYTES) // max(item_bytes, 1), 1)
    n_pieces = -(-count // most)
    for piece in range(n_pieces):
        yield slice(count * piece // n_pieces, count * (piece + 1) // n_pieces)


def resident(array: Array, device: Device) -> bool:
    """Whether kernels on `device` can use the array as it is."""
    if isinstance(array, DeviceArray):
        return array.device is device
    return not isinstance(device, Gpu) and array.flags.c_contiguous and array.flags.aligned


def within_reach(array: Array, device: Device) -> Array:
    """The array if it is on `device` or on the host; else a copy on the host."""
    elsewhere = isinstance(array, DeviceArray) and array.device is not device
    return arrays.move(array, None) if elsewhere else array


def read_columns(device: Device, table: Array, piece: slice) -> tuple[Any, int]:
    """The piece on `device`, and its stride. The table is within reach."""
    if resident(table, device):
        return table.reshape(-1)[piece.start :], table.shape[1]
    assert isinstance(table, np.ndarray)
    return arrays.move(table[:, piece], device).reshape(-1), piece.stop - piece.start


@contextmanager
def writing_columns(device: Device, table: Array, piece: slice) -> Iterator[tuple[Any, int]]:
    """Like `read_columns`, for a piece that is to be filled."""
    if resident(table, device):
        yield table.reshape(-1)[piece.start :], table.shape[1]
        return
    assert isinstance(table, np.ndarray)
    local = arrays.empty(device, (len(table), piece.stop - piece.start), table.dtype)
    yield local.reshape(-1), local.shape[1]
    table[:, piece] = arrays.move(local, None)


@contextmanager
def writing_rows(device: Device, rows: Array) -> Iterator[Any]:
    """An array on `device` whose contents end up in `rows`."""
    local = rows if resident(rows, device) else arrays.empty(device, rows.shape, rows.dtype)
    yield local
    if local is not rows:
        arrays.assign(rows, local)


def zeros(device: Device, count: int) -> Any:
    """Words in which kernels raise flags."""
    return device.zeros(count, np.uint32) if isinstance(device, Gpu) else np.zeros(count, np.uint32)
