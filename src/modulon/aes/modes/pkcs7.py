"""PKCS#7 padding (RFC 5652, section 6.3), without moving messages off their device."""

import numpy as np

from modulon.aes.backends import columns
from modulon.aes.backends.key import Bytes
from modulon.aes.backends.protocol import as_row
from modulon.aes.reference import BLOCK
from modulon.device import arrays
from modulon.device.array_types import Array
from modulon.errors import InputError


def check_whole_blocks(length: int, decrypt: bool) -> None:
    if length % BLOCK:
        hint = "" if decrypt else ": pass padding=True"
        raise InputError(f"a message has {length} bytes, which is not a multiple of 16{hint}")


def pad(message: bytes) -> bytes:
    count = BLOCK - len(message) % BLOCK
    return message + bytes([count]) * count


def unpad(message: bytes) -> bytes:
    return message[: len(message) - int(padding_lengths(as_row(message))[0])]


def pad_rows(target: Array, source: Array) -> None:
    columns.put(target, 0, source, target.shape[1] - source.shape[1])


def padding_lengths(rows: Array) -> Bytes:
    """Count the bytes of padding in each row. Every byte of each last block is looked at."""
    length = rows.shape[1]
    if length == 0:
        raise InputError("the data is empty, but a padded message has at least one block")
    last: Bytes = arrays.move(columns.take(rows, length - BLOCK, length), None)
    counts = last[:, -1:]
    in_padding = np.arange(BLOCK, 0, -1) <= counts
    if ((counts == 0) | (counts > BLOCK) | (in_padding & (last != counts))).any():
        raise InputError("the padding is not valid: the key or IV is wrong, or the data is damaged")
    return counts[:, 0]
