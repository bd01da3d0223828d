"""Copying columns of bytes between matrices, without moving them off their device."""

import numpy as np

from modulon.aes.backends.protocol import blocks_in
from modulon.device import arrays
from modulon.device.array_types import Array, DeviceArray, on_host


def take(rows: Array, start: int, stop: int) -> Array:
    """Return a contiguous copy of some bytes of each row."""
    part = arrays.empty(arrays.home_of(rows), (len(rows), stop - start), np.uint8)
    _copy(part, 0, rows, start, stop - start, 0)
    return part


def put(rows: Array, start: int, part: Array, n_padding: int = 0) -> None:
    """Write `part` into each row from byte `start` on, then `n_padding` bytes of that value."""
    _copy(rows, start, part, 0, part.shape[1], n_padding)


def _copy(target: Array, to: int, source: Array, start: int, count: int, n_padding: int) -> None:
    rows, length = len(target), count + n_padding
    if isinstance(target, DeviceArray):
        from modulon.aes.backends.gpu_variants import COLUMNS

        target.device.launch_each(
            COLUMNS,
            "copy_columns",
            rows * blocks_in(length),
            record=False,
            target=target.reshape(-1)[to:],
            target_stride=target.shape[1],
            source=source.reshape(-1)[start:],
            source_stride=source.shape[1],
            rows=rows,
            length=length,
            kept=count,
            fill=n_padding,
        )
    else:
        target[:, to : to + count] = on_host(source)[:, start : start + count]
        target[:, to + count : to + length] = n_padding
