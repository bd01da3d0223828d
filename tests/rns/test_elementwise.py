import tracemalloc

import numpy as np
import pytest
from rns_support import MIXED, ODD, column_of, edge_residues, largest_residues

from modulon import to_device, to_host
from modulon.device import memory
from modulon.rns import Basis

R = 2**32
power = np.frompyfunc(pow, 3, 1)
PLAIN = {
    "add": lambda a, b, p: a + b,
    "subtract": lambda a, b, p: a - b,
    "multiply": lambda a, b, p: a * b,
    "montgomery_multiply": lambda a, b, p: a * b * power(R, -1, p),
    "negate": lambda a, p: -a,
    "to_montgomery": lambda a, p: a * R,
    "from_montgomery": lambda a, p: a * power(R, -1, p),
}


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("shape", [(), (0,), (1,), (15,), (17,), (3, 87)])
def test_operations(device, name, shape):
    basis = ODD if "montgomery" in name else MIXED
    p, arity = column_of(basis, 1 + len(shape)), PLAIN[name].__code__.co_argcount - 1
    edges = [edge_residues(basis, shape, seed) for seed in range(arity)]
    for given in edges, [largest_residues(basis, shape)] * arity:
        found = getattr(basis, name)(*given, device=device)
        assert found.dtype == np.uint32
        assert found.tolist() == (PLAIN[name](*(x.astype(object) for x in given), p) % p).tolist()


@pytest.mark.parametrize("exponent", [0, 1, 2, 5, 2**31 - 2, 2**31 - 1, 3**100, -1, -(2**70)])
def test_powers(device, exponent):
    a = np.maximum(edge_residues(MIXED, (19,)), exponent < 0)
    expected = power(a.astype(object), exponent, column_of(MIXED, 2))
    assert MIXED.power(a, exponent, device=device).tolist() == expected.tolist()


def test_inverse(device):
    a = np.maximum(edge_residues(MIXED, (40,)), 1)
    assert (MIXED.multiply(a, MIXED.inverse(a, device=device)) == 1).all()
    a[2, 37] = 0
    with pytest.raises(ValueError, match=r"a\[2, 37\] is zero, which has no inverse"):
        MIXED.inverse(a, device=device)


def test_reductions_take_any_64_bits(device):
    for basis, method, factor in (MIXED, MIXED.reduce, 0), (ODD, ODD.montgomery_reduce, -1):
        top, uniform = R**2 - 1, np.random.default_rng(1).integers(0, R**2, 30, np.uint64).tolist()
        words = [
            [0, p - 1, p, p * R - 1, p * R, top, top - top % p, top - top % p - 1, *uniform]
            for p in basis.primes
        ]
        p = column_of(basis, 2)
        expected = np.array(words, object) * power(R, factor, p) % p
        assert method(words, device=device).tolist() == expected.tolist()
    with pytest.raises(ValueError, match=r"2\*\*64"):
        Basis([7]).reduce([R**2], device=device)


def test_in_place_and_resident(fast_device):
    a, b = edge_residues(MIXED, (300,)), edge_residues(MIXED, (300,), 1)
    expected = MIXED.subtract(a, b, device="python")
    left, right = to_device(a.copy(), fast_device), to_device(b.copy(), fast_device)
    assert MIXED.subtract(left, right, out=right) is right
    assert (to_host(right) == expected).all()
    assert (to_host(MIXED.subtract(left, right, device="cpu")) == b).all()


def test_strided_overlapping_and_cut_up(fast_device, small_pieces):
    a = edge_residues(ODD, (700, 2))
    expected = ODD.multiply(a[..., 0], a[..., 1], device="python")
    assert (ODD.multiply(a[..., 0], a[..., 1], device=fast_device) == expected).all()
    basis, row = Basis([101]), np.arange(100, dtype=np.uint32)
    basis.add(row[None, :-1], row[None, :-1], out=row[None, 1:], device=fast_device)
    assert row[1:].tolist() == [2 * x % 101 for x in range(99)]


@pytest.mark.parametrize("value", [3, 2**32 - 1])
def test_unreduced_residues_are_named_and_nothing_is_lost(device, value):
    good, bad = edge_residues(ODD, (21,)), edge_residues(ODD, (21,))
    bad[1, 20] = value
    with pytest.raises(ValueError, match=rf"b\[1, 20\] is {value}, an unreduced residue"):
        ODD.add(good, bad, device=device)
    before = good.copy()
    with pytest.raises(ValueError, match="unreduced"):
        ODD.add(good, bad, out=good, device=device)
    assert (good == before).all()


def test_bad_operands():
    basis = Basis([5, 7])
    for bad in [1, -1], [1, 2**32 + 1], np.array([1, -1], np.int8), [1, 2**200]:
        with pytest.raises(ValueError, match=r"a\[1\] is .* unreduced"):
            basis.negate(bad)
    with pytest.raises(ValueError, match="another basis"):
        basis.add([1, 2, 3], [1, 2, 3])
    with pytest.raises(ValueError, match="must be equal"):
        basis.add([[1], [2]], [1, 2])
    for bad in [1.0, 2], np.ones(2), ["1", 2], [True, 1]:
        with pytest.raises(TypeError, match="integer"):
            basis.negate(bad)
    with pytest.raises(ValueError, match="odd primes"):
        Basis([2, 3]).to_montgomery([1, 1])


def test_operands_must_be_in_one_place(gpu):
    a = edge_residues(ODD, (4,))
    with pytest.raises(ValueError, match="b is on the host"):
        ODD.add(to_device(a, gpu), a)
    with pytest.raises(TypeError, match="must be uint32"):
        ODD.negate(to_device(a.astype(np.uint64), gpu))


def test_a_slice_of_a_batch_is_not_copied_whole(monkeypatch):
    monkeypatch.setattr(memory, "PIECE_BYTES", 20_000)
    sliced = edge_residues(MIXED, (2, 3000, 2, 2))[:, :, :2500]
    whole, out = sliced.copy(), np.empty(sliced.shape, np.uint32)
    for operation in MIXED.multiply, MIXED.matmul:
        known = operation(whole, whole)
        tracemalloc.start()
        operation(sliced, whole, out=out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (out == known).all()
        assert peak < sliced.nbytes // 8
