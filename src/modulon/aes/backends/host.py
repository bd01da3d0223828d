"""The steps that the CPU's back end and the reference's share."""

import hmac
from collections.abc import Callable
from functools import partial

import numpy as np

from modulon.aes.backends import columns
from modulon.aes.backends.key import Key, wipe
from modulon.aes.backends.protocol import FIRST_COUNT, USUAL_IV_BYTES, Backend, Counters, as_row
from modulon.aes.reference import BLOCK, length_block
from modulon.device.array_types import Array
from modulon.device.arrays import move
from modulon.device.base import Device


class HostBackend(Backend):
    def __init__(self, device: Device) -> None:
        """Keep nothing, since each job names its device."""

    def j0s(self, key: Key, ivs: Array) -> Counters:
        ivs, (rows, size) = move(ivs, None), ivs.shape
        usual = size == USUAL_IV_BYTES
        if usual and rows == 1:
            return Counters(as_row(ivs.tobytes() + FIRST_COUNT), True)
        ending = FIRST_COUNT if usual else bytes(-size % BLOCK) + length_block(0, size)
        blocks = np.empty((rows, size + len(ending)), np.uint8)
        blocks[:, :size], blocks[:, size:] = ivs, as_row(ending)
        return Counters(blocks if usual else self.hash_rows(key, blocks), True, secret=not usual)

    def compare_tags(self, computed: Array, given: Array) -> Callable[[], int | None]:
        return partial(self.first_wrong_tag, computed, given)

    def first_wrong_tag(self, computed: Array, given: Array) -> int | None:
        cut = computed if given.shape[1] == BLOCK else columns.take(computed, 0, given.shape[1])
        expected, claimed = move(cut, None), move(given, None)
        if hmac.compare_digest(expected.data.cast("B"), claimed.tobytes()):
            return None
        expected ^= claimed  # in place, since a new array would give the right tags away too
        wrong = np.bitwise_or.reduce(expected, axis=1) != 0
        wipe(expected)
        wipe(cut)
        return int(wrong.argmax())
