"""Picking rows and columns out of an array, wherever it lives."""

import math

from modulon.device import arrays
from modulon.device.array_types import Array, DeviceArray, on_host
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target

_THREADS = 256
_PROGRAMS = {
    size: Program("device/kernels/rows.cu", {"WORD": f"u{8 * size}", "THREADS": _THREADS})
    for size in (1, 2, 4, 8)
}


def programs(target: Target) -> list[Program]:
    return list(_PROGRAMS.values())


def programs_for(*item_sizes: int) -> list[Program]:
    """The programs that move items of so many bytes."""
    return [_PROGRAMS[size] for size in item_sizes]


def take_rows(table: Array, indices: Array) -> Array:
    """The rows at `indices`, beside the table. The indices are 64-bit integers, and in range."""
    if not isinstance(table, DeviceArray):
        rows: Array = table[arrays.move(indices, None)]
        return rows
    taken = table.device.empty((len(indices), *table.shape[1:]), table.dtype)
    _launch("gather", taken, table, math.prod(table.shape[1:]), indices)
    return taken


def put_rows(table: Array, indices: Array, rows: Array) -> None:
    """Replace the rows at distinct `indices` by `rows`, which are beside the table."""
    if isinstance(rows, DeviceArray):
        _launch("scatter", rows, table, math.prod(table.shape[1:]), indices)
    else:
        on_host(table)[arrays.move(indices, None)] = rows


def take_columns(table: Array, columns: range) -> Array:
    """A run of a matrix's columns. On the host it is a strided view."""
    if len(columns) == table.shape[1]:
        return table
    if not isinstance(table, DeviceArray):
        return table[:, columns.start : columns.stop]
    taken = table.device.empty((len(table), len(columns)), table.dtype)
    _launch("gather", taken, table.reshape(-1)[columns.start :], table.shape[1], None)
    return taken


def _launch(name: str, rows: DeviceArray, table: Array, stride: int, indices: Array | None) -> None:
    gpu = rows.device
    gpu.launch(
        _PROGRAMS[rows.dtype.itemsize],
        name,
        groups_for(rows.size, _THREADS),
        _THREADS,
        record=False,
        table=table,
        stride=stride,
        indices=None if indices is None else arrays.move(indices, gpu),
        width=math.prod(rows.shape[1:]),
        n_words=rows.size,
        rows=rows,
    )
