import numpy as np
import pytest

from modulon.device.small_calls import MAX_BYTES, size_of

WORDS = np.arange(8, dtype=np.uint64)


def test_plain_calls_take_the_short_way():
    assert size_of(WORDS, None) == size_of(WORDS, "cpu", WORDS) == 64
    assert size_of(bytes(64), None, WORDS) == size_of(WORDS, None, bytearray(64)) == 64
    assert size_of(bytes(MAX_BYTES), None) == MAX_BYTES


@pytest.mark.parametrize(
    ("data", "name", "out"),
    [
        (WORDS, "python", None),
        (WORDS, WORDS, None),
        (WORDS[::2], None, None),
        (np.frombuffer(bytes(17), np.uint64, 2, 1), None, None),
        (np.ma.array(WORDS), None, None),
        (np.array([1], object), None, None),
        ([1, 2], None, None),
        (np.zeros(MAX_BYTES + 1, np.uint8), None, None),
        (WORDS, None, bytes(64)),
        (WORDS, None, np.frombuffer(bytes(64), np.uint64)),
        (WORDS, None, bytearray(63)),
        (WORDS[:4], None, WORDS[2:6]),
    ],
)
def test_other_calls_take_the_general_path(data, name, out):
    assert size_of(data, name, out) == 0
