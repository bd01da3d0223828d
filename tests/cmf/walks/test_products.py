import pytest
from flint import fmpz_poly
from hypothesis import given, settings
from hypothesis import strategies as st

from modulon.cmf import reference
from modulon.cmf.walks import product_tree, products
from modulon.cmf.walks.backends import cpu
from modulon.cmf.walks.backends.protocol import ProductRequest
from modulon.cmf.walks.steps import Step
from modulon.device import registry

ONE = fmpz_poly([1])
EDGES = [s * (2**k + d) for s in (1, -1) for k in (0, 55, 56, 111, 112) for d in (-1, 0, 1)]
coefficients = st.sampled_from(EDGES) | st.integers(-9, 9) | st.integers(-(2**300), 2**300)


@st.composite
def steps(draw):
    size = draw(st.integers(1, 4))
    row = st.lists(st.lists(coefficients, max_size=5), min_size=size, max_size=size)
    return draw(st.lists(row, min_size=size, max_size=size))


def exact(matrix, start, stop, device):
    step = Step([[fmpz_poly(entry) for entry in row] for row in matrix], ONE, ONE)
    request = ProductRequest(step, [start, stop], keep_scalar=True)
    [[factors]] = products.factor_lists([request], registry.get(device))
    return product_tree.multiply(factors).tolist()


@settings(max_examples=60)
@given(matrix=steps(), start=st.sampled_from([0, 1, 19_999_000]), length=st.integers(0, 40))
def test_cpu_products_match_the_reference(matrix, start, length):
    stop = start + length
    assert exact(matrix, start, stop, "cpu") == reference.product(matrix, start, stop)


@pytest.mark.parametrize("length", [0, 1, 127, 128, 129, 257, 1031, 2063])
def test_lengths_around_each_merging_threshold(fast_device, length):
    matrix = [[[0], [3, -1]], [[1], [-2, 1]]]
    assert exact(matrix, 5, 5 + length, fast_device) == reference.product(matrix, 5, 5 + length)


@pytest.mark.parametrize("value", EDGES)
def test_entries_that_reach_their_bound(value):
    matrix = [[[value, value]] * 3] * 3
    assert exact(matrix, 0, 70, "cpu") == reference.product(matrix, 0, 70)


def test_steps_larger_than_a_leaf_and_several_launches(fast_device, monkeypatch):
    monkeypatch.setattr(cpu, "_LAUNCH_BYTES", 5000)
    matrix = [[[0], [3**2500, -1]], [[1], [-(5**900), 1]]]
    assert exact(matrix, 0, 9, fast_device) == reference.product(matrix, 0, 9)


def test_a_product_that_is_zero_stays_zero_when_factors_are_cancelled():
    n = fmpz_poly([0, 1])
    step = Step([[n * 0, n - 8], [ONE, n * 0]], ONE, ONE)
    twice = Step([[n * 0, n - 8], [n - 9, n * 0]], ONE, ONE)
    for walk, n_zeros in ((step, 3), (twice, 2)):
        [[factors]] = products.factor_lists([ProductRequest(walk, [0, 512])], registry.get("cpu"))
        known = reference.product([[x.coeffs() for x in row] for row in walk.matrix], 0, 512)
        found = product_tree.multiply(factors).entries()
        assert [x == 0 for x in found] == [x == 0 for row in known for x in row]
        assert found.count(0) >= n_zeros
