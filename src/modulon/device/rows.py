"""Picking rows and columns out of a uint64 matrix, on a GPU by rows.cu and else by NumPy."""

import numpy as np
from numpy.typing import NDArray

from modulon.device.gpu import Array, DeviceArray, groups_for
from modulon.device.program import Program, Target

_PROGRAM = Program("device/kernels/rows.cu")
_THREADS = 256


def programs(target: Target) -> list[Program]:
    return [_PROGRAM]


def take_rows(table: Array, indices: NDArray[np.uint64]) -> Array:
    """The rows at `indices`, which are in range, beside the table."""
    if not isinstance(table, DeviceArray):
        return table[indices]
    gpu, width = table.device, table.shape[1]
    rows = gpu.empty((len(indices), width), np.uint64)
    _launch("gather", rows, table, width, gpu.upload(indices))
    return rows


def put_rows(table: Array, indices: NDArray[np.uint64], rows: Array) -> None:
    """Replace the rows at distinct `indices` by `rows`, which are beside the table."""
    if isinstance(rows, DeviceArray):
        _launch("scatter", rows, table, rows.device.upload(indices))
    else:
        np.asarray(table)[indices] = rows


def take_columns(table: Array, columns: range) -> Array:
    """A run of columns. On the host it is a strided view."""
    if len(columns) == table.shape[1]:
        return table
    if not isinstance(table, DeviceArray):
        return table[:, columns.start : columns.stop]
    rows = table.device.empty((len(table), len(columns)), np.uint64)
    _launch("gather", rows, table.reshape(-1)[columns.start :], table.shape[1], None)
    return rows


def _launch(name: str, rows: DeviceArray, *table: object) -> None:
    groups = groups_for(rows.size, _THREADS)
    arguments = *table, rows.shape[1], rows.size, rows
    rows.device.launch(_PROGRAM, name, groups, _THREADS, *arguments, record=False)
