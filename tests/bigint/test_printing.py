import numpy as np

from modulon.bigint.printing import printable

LONG = 10**5000


def test_long_integers_print_in_full():
    array = printable(np.array([LONG, -1], object), LONG.bit_length())
    for text in repr(array), str(array), repr(array * 1):
        assert "1" + "0" * 5000 in text


def test_sums_and_comparisons_are_plain():
    array = printable(np.array([LONG, -1], object), LONG.bit_length())
    assert type(array.sum()) is int
    assert type(array > 0) is np.ndarray


def test_short_integers_stay_in_their_array():
    array = np.array([1, 2**100], object)
    assert printable(array, 10**6) is array
