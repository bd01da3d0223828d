import numpy as np
import pytest

from modulon.bigint import limbs
from modulon.device.arrays import Call


def read(data):
    with Call(data, None) as call:
        return limbs.read_integers(call, data, "data")


def test_limbs_are_little_endian_and_in_twos_complement():
    found = limbs.from_ints([2**64 + 5, -2])
    assert found.words.tolist() == [[5, 0, 1], [2**32 - 2, 2**32 - 1, 2**32 - 1]]


@pytest.mark.parametrize("bits", [0, 1, 30, 31, 32, 33, 63, 64, 65, 95, 96, 97, 1000])
def test_the_extremes_of_a_length_take_the_fewest_limbs(bits):
    integers = [2**bits - 1, 1 - 2**bits, 0]
    found = limbs.from_ints(integers)
    assert found.width == bits // 32 + 1
    assert limbs.to_ints(found) == integers
    assert limbs.bit_length(np.array(integers, object)) == bits


@pytest.mark.parametrize("dtype", ["i1", "u1", "u2", "i4", "u4", "i8", "u8", ">i4", ">u8"])
def test_arrays_keep_their_values(dtype):
    extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    array = np.array(extremes, dtype).repeat(2)[::2]
    assert limbs.to_ints(limbs.from_array(read(array))) == extremes
    assert limbs.bit_length(array) == 8 * array.itemsize


def test_whole_words_are_not_copied():
    array = np.arange(6, dtype=np.int64).reshape(2, 3)
    assert np.shares_memory(limbs.from_array(array).words, array)


def test_lists_are_read_item_by_item():
    found = read([[-1, np.uint64(2**63)], [2**100, np.int8(3)]])
    assert found.tolist() == [[-1, 2**63], [2**100, 3]]
    assert set(map(type, found.flat)) == {int}


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([[1, 2], [3, 4.0]], TypeError, r"data\[1, 1\] is a float"),
        ([True], TypeError, r"data\[0\] is a bool"),
        (np.ones(2), TypeError, "has type float64"),
        ("12", TypeError, "not be str"),
        ([[1, 2], [3]], ValueError, "differ in length"),
    ],
)
def test_other_things_are_refused(data, error, message):
    with pytest.raises(error, match=message):
        read(data)
