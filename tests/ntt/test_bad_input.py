import numpy as np
import pytest
from ntt_data import FIELDS, P, elements

import modulon
from modulon import ntt

OPERATIONS = [ntt.forward, ntt.inverse, ntt.extend]
EIGHT = list(range(8))


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("p", FIELDS)
@pytest.mark.parametrize(("shape", "where"), [((8, 3), (5, 2)), ((4096,), (4095,))])
def test_element_outside_the_field_is_named_and_nothing_written(device, operation, p, shape, where):
    for bad in (p, 2 ** (64 if p == P else 32) - 1):
        data = elements(shape, p)
        data[where] = bad
        there = modulon.to_device(data.copy(), device)
        blowup = {"blowup": 1} if operation is ntt.extend else {}
        untouched = modulon.to_device(np.ones_like(data), device)
        for out in (None, there, untouched):
            with pytest.raises(ValueError, match=rf"\{list(where)} is {bad}; .* below p = {p}"):
                operation(there, modulus=p, out=out, device=device, **blowup)
        assert np.array_equal(modulon.to_host(there), data)
        assert (modulon.to_host(untouched) == 1).all()


@pytest.mark.parametrize("p", FIELDS)
@pytest.mark.parametrize(
    ("dtype", "bad"), [("i4", -1), ("i8", -1), ("i8", -(2**63)), ("i8", -(2**32))]
)
def test_negative_elements_are_not_wrapped(device, p, dtype, bad):
    data = np.zeros(4096, dtype)
    data[7] = bad
    with pytest.raises(ValueError, match=rf"coefficients\[7\] is {bad};"):
        ntt.forward(modulon.to_device(data, device), modulus=p, device=device)


def test_wide_elements_are_not_truncated(device):
    data = np.full(4096, 2**32 + 1, np.uint64)
    with pytest.raises(ValueError, match=rf"values\[0\] is {2**32 + 1};"):
        ntt.inverse(modulon.to_device(data, device), modulus=ntt.BABYBEAR, device=device)


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    ("data", "keywords", "error", "cause"),
    [
        ([1, 2, 3], {}, ValueError, "axis 0 is 3; it must be a power of two"),
        ([], {}, ValueError, "is 0; it must be a power of two"),
        (5, {}, ValueError, "single number"),
        ([[1, 2], [3]], {}, ValueError, "differ in length"),
        ([1, 2**64], {}, ValueError, rf"\[1\] is {2**64}"),
        ([1.0, 2.0], {}, TypeError, "must be integers"),
        (np.ones(4), {}, TypeError, "float64"),
        (np.ones(4, bool), {}, TypeError, "bool"),
        ("1234", {}, TypeError, "must hold integers"),
        (EIGHT, {"axis": 1}, ValueError, r"axis is 1, but \w+ has shape \(8,\)"),
        (EIGHT, {"axis": 0.0}, TypeError, "axis must be an integer"),
        (EIGHT, {"convention": "miden"}, ValueError, "use winterfell or plonky3"),
        (EIGHT, {"offset": 0}, ValueError, "offset is 0"),
        (EIGHT, {"offset": P}, ValueError, f"offset is {P}"),
        (EIGHT, {"offset": 7.0}, TypeError, "offset must be an integer"),
        (EIGHT, {"modulus": 13}, ValueError, r"modulo 13 has 2\*\*2 points"),
        (EIGHT, {"modulus": 65}, ValueError, "modulus is 65; .* odd prime"),
        (EIGHT, {"modulus": 3 * 2**30 + 1}, ValueError, r"below 2\*\*31"),
        (EIGHT, {"modulus": 10**5000}, ValueError, r"modulus is \(a 16,610-bit integer\)"),
        (EIGHT, {"modulus": 17.0}, TypeError, "modulus must be an integer"),
        (EIGHT, {"out": np.empty(7, np.uint64)}, ValueError, "out has shape"),
        (EIGHT, {"out": np.empty(8, np.uint32)}, TypeError, "out has type uint32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments(operation, data, keywords, error, cause):
    with pytest.raises(error, match=cause):
        operation(data, **keywords)


@pytest.mark.parametrize(
    ("blowup", "error", "cause"),
    [
        (0, ValueError, "blowup is 0; it must be a power of two"),
        (-2, ValueError, "blowup is -2"),
        (6, ValueError, "blowup is 6"),
        (2**30, ValueError, rf"extended length is {2**33}; .* 2\*\*32 points"),
        (2.0, TypeError, "blowup must be an integer"),
        (True, TypeError, "blowup must be an integer"),
    ],
)
def test_bad_blowups(blowup, error, cause):
    with pytest.raises(error, match=cause):
        ntt.extend(EIGHT, blowup)


def test_numpy_integers_do_not_wrap_as_arguments():
    found = ntt.extend(EIGHT, np.uint8(128), modulus=np.uint64(P), offset=np.uint64(P - 1))
    assert np.array_equal(found, ntt.extend(EIGHT, 128, offset=P - 1))


@pytest.mark.parametrize(
    ("f", "g", "modulus", "error", "cause"),
    [
        ([1], [1], 1, ValueError, "modulus is 1; it must be from 2"),
        ([1], [1], 2**64, ValueError, f"modulus is {2**64}"),
        ([1], [1], None, TypeError, "modulus must be an integer"),
        ([1, 10], [1], 10, ValueError, r"f\[1\] is 10"),
        (np.array([1, 10]), [1], 10, ValueError, r"f\[1\] is 10"),
        ([1], np.array([3, -1]), 10, ValueError, r"g\[1\] is -1"),
        ([1], np.ones(2), 10, TypeError, "g has type float64"),
        ([1], 3, 10, ValueError, r"g has shape \(\)"),
        ([[1, 2]], [[1, 2, 3]], 10, ValueError, "may differ only along axis 0"),
    ],
)
def test_bad_products(device, f, g, modulus, error, cause):
    with pytest.raises(error, match=cause):
        ntt.multiply(f, g, modulus, device=device)
