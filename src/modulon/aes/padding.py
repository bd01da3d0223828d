"""PKCS#7 padding (RFC 5652, section 6.3), without moving messages off their device."""

import numpy as np

from modulon.aes.engine import Bytes, as_row, blocks_in
from modulon.aes.kernels_gpu import run_helper
from modulon.aes.reference import BLOCK
from modulon.device import arrays
from modulon.device.gpu import Array, DeviceArray


def padded_length(length: int) -> int:
    return length + BLOCK - length % BLOCK


def pad(message: bytes) -> bytes:
    count = BLOCK - len(message) % BLOCK
    return message + bytes([count]) * count


def unpad(message: bytes) -> bytes:
    return message[: len(message) - int(padding_lengths(as_row(message))[0])]


def pad_rows(target: Array, source: Array) -> None:
    _copy_columns(target, source, 0, target.shape[1] - source.shape[1])


def columns(rows: Array, start: int, stop: int) -> Array:
    """A contiguous copy of some bytes of each row."""
    part: Array = arrays.empty(arrays.home_of(rows), (len(rows), stop - start), np.uint8)
    _copy_columns(part, rows, start, 0)
    return part


def _copy_columns(target: Array, source: Array, start: int, n_padding: int) -> None:
    rows, length = target.shape
    kept = length - n_padding
    if isinstance(target, DeviceArray):
        arguments = source.reshape(-1)[start:], rows, length, source.shape[1], kept, n_padding
        run_helper("copy_rows", rows * blocks_in(length), target, *arguments)
    else:
        assert isinstance(source, np.ndarray)
        target[:, :kept] = source[:, start : start + kept]
        target[:, kept:] = n_padding


def padding_lengths(rows: Array) -> Bytes:
    """The bytes of padding in each row. Every byte of each last block is looked at."""
    length = rows.shape[1]
    if length == 0:
        raise ValueError("the data is empty, but a padded message has at least one block")
    last: Bytes = arrays.move(columns(rows, length - BLOCK, length), None)
    counts = last[:, -1:]
    in_padding = np.arange(BLOCK, 0, -1) <= counts
    if ((counts == 0) | (counts > BLOCK) | (in_padding & (last != counts))).any():
        raise ValueError("the padding is not valid: the key or IV is wrong, or the data is damaged")
    return counts[:, 0]
