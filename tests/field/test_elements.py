import numpy as np
import pytest

import modulon
from modulon.device.arrays import Call
from modulon.field import elements, prime_fields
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
        ([10**5000], ValueError, "16,610-bit integer"),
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


@pytest.mark.parametrize("dtype", [np.uint32, np.int32])
def test_elements_of_a_small_field_are_uint32(device, dtype):
    field = prime_fields.get(prime_fields.BABYBEAR)
    data = np.array([0, 5, field.p - 1], dtype)
    for form in (modulon.to_device(data, device), data.tolist(), data.astype(np.uint64)):
        np.testing.assert_array_equal(read(form, field=field), data.astype(np.uint32), strict=True)
    for form in (modulon.to_device(data + 1, device), data.astype(np.uint64) + 1):
        with pytest.raises(ValueError, match=rf"x\[2\] is {field.p}; .* p = {field.p}"):
            read(form, field=field)


def test_integers_too_narrow_for_the_kernels_are_checked(device):
    data = np.array([0, 9, -1], np.int16)
    with Call(there := modulon.to_device(data, device), None) as call:
        elements.require_below(call.array(there)[:2], 10, "x")
        with pytest.raises(ValueError, match=r"x\[2\] is -1"):
            elements.require_below(call.array(there), 10, "x")
