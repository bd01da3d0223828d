import numpy as np
import pytest
from rns_support import MIXED, column_of, edge_residues, largest_residues, skip_on_an_emulated_gpu

from modulon import to_device, to_host
from modulon.rns import Basis

OTHER_SHAPES = [
    (1, 1, 1),
    (4, 4, 1),
    (1, 9, 5),
    (3, 7, 2),
    (6, 2, 9),
    (24, 24, 24),
    (25, 3, 2),
    (5, 70, 33),
]


def plain(basis, a, b):
    """By 16-bit halves, so that NumPy's sums fit 64 bits."""
    p, a = column_of(basis, a.ndim).astype(np.int64), a.astype(np.int64)
    return ((a @ (b >> 16) % p << 16) + a @ (b & 0xFFFF)) % p


@pytest.mark.parametrize("shape", [(m, m, m) for m in range(2, 21)] + OTHER_SHAPES, ids=str)
def test_every_shape(fast_device, shape):
    # These are the shapes that the self-test and test_integers.py compile too.
    if shape not in [(1, 1, 1), (3, 7, 2), (4, 4, 4), (7, 7, 7), (16, 16, 16), (5, 70, 33)]:
        skip_on_an_emulated_gpu(fast_device)
    for count in 1, 37:
        left, right = (count, *shape[:2]), (count, *shape[1:])
        for a, b in (
            (edge_residues(MIXED, left), edge_residues(MIXED, right, 1)),
            (largest_residues(MIXED, left), largest_residues(MIXED, right)),
        ):
            assert (MIXED.matmul(a, b, device=fast_device) == plain(MIXED, a, b)).all()


def test_primes_on_both_sides_of_each_scaling(fast_device):
    skip_on_an_emulated_gpu(fast_device)  # The scalings are those of gemm.cpp.
    basis = Basis([2**22 - 3, 2**22 + 15, 2**26 - 5, 2**26 + 15, 2**31 - 1, 2])
    for a in largest_residues(basis, (32, 20, 20)), edge_residues(basis, (32, 20, 20)):
        assert (basis.matmul(a, a, device=fast_device) == plain(basis, a, a)).all()


@pytest.mark.parametrize("batch", [(), (0,), (2, 3)])
def test_batch_shapes(device, batch):
    a, b = edge_residues(MIXED, (*batch, 4, 4)), edge_residues(MIXED, (*batch, 4, 4), 1)
    product = MIXED.matmul(a, b, device=device)
    assert product.shape == a.shape
    assert (product == plain(MIXED, a, b)).all()


def test_empty_sums_are_zero(device):
    a, b = np.ones((9, 2, 0), np.uint32), np.ones((9, 0, 3), np.uint32)
    assert MIXED.matmul(a, b, device=device).tolist() == np.zeros((9, 2, 3)).tolist()


def test_many_primes_and_one_matrix(fast_device):
    basis = Basis.standard(16384)
    a = edge_residues(basis, (1, 4, 4))
    assert (basis.matmul(a, a, device=fast_device) == plain(basis, a, a)).all()


def test_a_batch_is_cut_up(fast_device, small_pieces):
    a, b = edge_residues(MIXED, (45, 4, 4)), edge_residues(MIXED, (45, 4, 4), 1).swapaxes(2, 3)
    assert (MIXED.matmul(a, b, device=fast_device) == plain(MIXED, a, b)).all()


def test_in_place_and_misaligned(fast_device):
    a = edge_residues(MIXED, (50, 4, 4))
    shifted = to_device(np.append(np.uint32(0), a), fast_device)[1:].reshape(a.shape)
    assert MIXED.matmul(shifted, shifted, out=shifted) is shifted
    assert (to_host(shifted) == plain(MIXED, a, a)).all()


@pytest.mark.parametrize("m", [4, 7, 25])
@pytest.mark.parametrize("name", "ab")
def test_unreduced_residues(device, m, name):
    for where in (0, 0, 0, 0), (1, 2, m - 1, 1), (8, 2, m - 1, m - 1):
        given = {key: edge_residues(MIXED, (3, m, m)) for key in "ab"}
        given[name][where] = MIXED.primes[where[0]]
        before = given["a"].copy()
        for out in None, given["a"]:
            with pytest.raises(ValueError, match=rf"{name}\[{str(where)[1:-1]}\] .* unreduced"):
                MIXED.matmul(**given, out=out, device=device)
        assert (given["a"] == before).all()


@pytest.mark.parametrize("shapes", [[(2, 3), (2, 3)], [(4, 2, 2), (5, 2, 2)], [(2,), (2,)]])
def test_mismatched_shapes(shapes):
    with pytest.raises(ValueError, match="cannot multiply"):
        MIXED.matmul(*(edge_residues(MIXED, shape) for shape in shapes))
