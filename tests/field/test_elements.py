import numpy as np
import pytest

import modulon
from modulon.device.arrays import Call
from modulon.field import elements
from modulon.field.goldilocks import P


def read(data, **options):
    with Call(data, None) as call:
        return modulon.to_host(elements.read(call, data, "x", **options))


@pytest.mark.parametrize(
    "data",
    [
        [[0, 1], [2**63, P - 1]],
        [np.array([0, 1], np.uint64), np.array([2**63, P - 1], np.uint64)],
        np.array([[0, 1], [2**63, P - 1]], ">u8"),
        np.array([[0, 2**63], [1, P - 1]], np.uint64).T,
    ],
)
def test_every_form_keeps_its_values(data):
    assert read(data).tolist() == [[0, 1], [2**63, P - 1]]


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([[0, 1], [P, 0]], ValueError, rf"x\[1, 0\] is {P}"),
        ([0, -1], ValueError, r"x\[1\] is -1"),
        ([10**5000], ValueError, "16610-bit integer"),
        (np.array([0, -1], np.int8), ValueError, r"x\[1\] is -1"),
        ([[0, 1], [2]], ValueError, "differ in length"),
        ([0, 1.0], TypeError, r"x\[1\] is a float"),
        ([True], TypeError, "bool"),
        (["1"], TypeError, "str"),
        (np.zeros(2), TypeError, "float64"),
        (b"ab", TypeError, "bytes"),
        (None, TypeError, "NoneType"),
    ],
)
def test_what_is_not_an_element_is_refused(data, error, message):
    with pytest.raises(error, match=message):
        read(data)


@pytest.mark.parametrize("position", [0, 2047, 2048, 70_000])
@pytest.mark.parametrize(
    ("dtype", "value"), [(np.uint64, P), (np.uint64, 2**64 - 1), (np.int64, -(2**40))]
)
def test_each_device_finds_the_bad_element(device, position, dtype, value):
    data = np.full(70_001, min(P - 1, np.iinfo(dtype).max), dtype)
    assert np.array_equal(read(modulon.to_device(data, device)), data.view(np.uint64))
    data[position] = value
    with pytest.raises(ValueError, match=rf"x\[{position}\] is {value}"):
        read(modulon.to_device(data, device))
