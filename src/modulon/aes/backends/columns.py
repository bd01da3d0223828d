"""Taking rows of bytes apart and putting them together, without moving them off their device."""

import numpy as np

from modulon.aes.backends.gpu_variants import run_helper
from modulon.aes.backends.protocol import blocks_in
from modulon.device import arrays
from modulon.device.array_types import Array, DeviceArray


def take(rows: Array, start: int, stop: int) -> Array:
    """A contiguous copy of some bytes of each row."""
    part: Array = arrays.empty(arrays.home_of(rows), (len(rows), stop - start), np.uint8)
    _copy(part, 0, rows, start, stop - start, 0)
    return part


def put(rows: Array, start: int, part: Array, n_padding: int = 0) -> None:
    """Write `part` into each row from byte `start` on, then `n_padding` bytes of that value."""
    _copy(rows, start, part, 0, part.shape[1], n_padding)


def _copy(target: Array, to: int, source: Array, start: int, count: int, n_padding: int) -> None:
    rows, length = len(target), count + n_padding
    if isinstance(target, DeviceArray):
        ends = target.reshape(-1)[to:], source.reshape(-1)[start:]
        layout = rows, length, target.shape[1], source.shape[1], count, n_padding
        run_helper("copy_rows", rows * blocks_in(length), *ends, *layout)
    else:
        assert isinstance(source, np.ndarray)
        target[:, to : to + count] = source[:, start : start + count]
        target[:, to + count : to + length] = n_padding
