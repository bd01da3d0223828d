import functools
import random

import numpy as np
import pytest
import sympy
from flint import fmpz_mat
from hypothesis import given
from hypothesis import strategies as st

from modulon import rns


def matrices(shape, bits, seed=0):
    rng = random.Random(seed)
    entries = [rng.randint(-(2**bits), 2**bits) for _ in range(np.prod(shape, dtype=int))]
    return np.array(entries, object).reshape(shape)


@given(st.integers(0, 700), st.integers(0, 700), st.integers(0, 99))
def test_products_of_any_size(device, left_bits, right_bits, seed):
    a, b = matrices((3, 4, 4), left_bits, seed), matrices((3, 4, 4), right_bits, seed + 1)
    assert rns.matmul(a, b, device=device).tolist() == (a @ b).tolist()


def test_the_largest_entries_do_not_wrap(device):
    for bits in range(1, 70):
        a = np.full((4, 4), 2**bits - 1, object)
        assert rns.matmul(a, -a, device=device).tolist() == (a @ -a).tolist()


def test_very_long_entries(fast_device):
    a = matrices((2, 2), 60000)
    assert (rns.matmul(a, a, device=fast_device) == a @ a).all()
    small = np.array([[1, -1], [0, 2**62]])
    assert (rns.matmul(small, a, device=fast_device) == small.astype(object) @ a).all()


@pytest.mark.parametrize(
    "shapes", [[(2, 1, 3, 7), (4, 7, 2)], [(3, 7), (0, 7, 2)], [(2, 0), (0, 3)], [(1, 1), (1, 1)]]
)
def test_shapes(device, shapes):
    a, b = (matrices(shape, 100) for shape in shapes)
    product = rns.matmul(a, b, device=device)
    assert (product.shape, product.tolist()) == ((a @ b).shape, (a @ b).tolist())


def test_other_kinds_of_matrix():
    rows = [[2**62, -3], [5, -(2**63)]]
    expected = (np.array(rows, object) @ np.array(rows, object)).tolist()
    for kind in list, np.array, sympy.Matrix, fmpz_mat:
        product = rns.matmul(kind(rows), kind(rows))
        assert product.tolist() == expected
        assert type(product[0, 0]) is int


@pytest.mark.parametrize("shapes", [[(50, 2, 2)] * 2, [(2, 30, 90), (2, 90, 28)]])
def test_large_products_are_cut_up(small_pieces, shapes):
    a, b = (matrices(shape, 90) for shape in shapes)
    assert (rns.matmul(a, b) == a @ b).all()


def test_chains(device):
    assert rns.chain([[[1, 1], [1, 0]]] * 100, device=device)[0, 1] == sympy.fibonacci(100)
    shapes = [(3, 7), (5, 7, 2), (2, 2), (5, 2, 2), (2, 2), (1, 5, 2, 2), (2, 2)]
    factors = [matrices(shape, 80, seed) for seed, shape in enumerate(shapes)]
    for count in 1, 2, 7:
        expected = functools.reduce(np.matmul, factors[:count])
        assert rns.chain(iter(factors[:count]), device=device).tolist() == expected.tolist()
    assert rns.chain(np.full((5, 1, 1), 2**62), device=device).tolist() == [[2**310]]


def test_bad_matrices():
    with pytest.raises(ValueError, match=r"shapes \(1, 2\) and \(1, 2\)"):
        rns.matmul([[1, 2]], [[1, 2]])
    with pytest.raises(ValueError, match="cannot multiply"):
        rns.matmul(matrices((2, 1, 1), 5), matrices((3, 1, 1), 5))
    with pytest.raises(ValueError, match="must be a matrix"):
        rns.matmul([1], [[1]])
    with pytest.raises(TypeError, match=r"b\[0, 0\] is a float"):
        rns.matmul([[1]], [[1.0]])
    with pytest.raises(ValueError, match="at least one"):
        rns.chain([])
    with pytest.raises(ValueError, match="factors 1 and 2"):
        rns.chain([[[1]], [[1, 2]], [[1]]])
