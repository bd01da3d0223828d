import math
import random
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, ctx
from hypothesis import given
from hypothesis import strategies as st
from rns_support import MIXED, ODD, edge_residues, largest_residues, skip_on_an_emulated_gpu

from modulon import last_kernel, to_device, to_host
from modulon.rns import Basis, reference
from modulon.rns.backends import gpu_crt
from modulon.rns.backends.gpu import GpuBackend

BASES = [Basis([2]), Basis([7]), Basis([3, 2, 5]), ODD, MIXED, *map(Basis.standard, (1, 4, 33, 70))]


def edge_values(basis, signed, n_random=20):
    modulus, rng = basis.modulus, random.Random(len(basis))
    least = -(modulus // 2) if signed else 0
    marks = [0, modulus // 2, modulus // 16, basis.primes[0], 2**32, 2**63, 2**64]
    values = [mark + nudge for mark in marks for nudge in (-2, -1, 0, 1)]
    values += [rng.getrandbits(rng.randint(1, modulus.bit_length())) for _ in range(n_random)]
    return [(sign * x - least) % modulus + least for x in values for sign in (1, -1)]


def residues_of(basis, values):
    return np.array([[x % p for x in values] for p in basis.primes], np.uint32)


def from_limbs(rows):
    return [int.from_bytes(row.tobytes(), "little", signed=True) for row in to_host(rows)]


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("basis", BASES, ids=len)
def test_encoding_and_reconstruction(device, basis, signed):
    values = edge_values(basis, signed)
    residues = residues_of(basis, values)
    assert (basis.encode(values, signed=signed, device=device) == residues).all()
    assert basis.decode(residues, signed=signed, device=device).tolist() == values
    assert from_limbs(basis.decode_limbs(residues, signed=signed, device=device)) == values


def test_the_problem_of_sunzi(device):
    """The Sunzi Suanjing asks for remainders 2, 3 and 2 modulo 3, 5 and 7, and answers 23."""
    basis = Basis([3, 5, 7])
    assert basis.decode([2, 3, 2], device=device) == 23
    assert basis.encode(23, device=device).tolist() == [2, 3, 2]


@pytest.mark.parametrize("count", [1392, 2048, 2049, 5000, 16384])
def test_long_bases(fast_device, count):
    if count > 5000:  # That already takes two blocks of cofactors.
        skip_on_an_emulated_gpu(fast_device)
    basis = Basis.standard(count)
    values = [-1, (basis.modulus - 1) // 2, -(3 ** (19 * count))]
    residues = basis.encode(values, device=fast_device)
    assert (residues[::97] == residues_of(Basis(basis.primes[::97]), values)).all()
    assert basis.decode(residues, device=fast_device).tolist() == values


def test_a_basis_too_long_for_the_gpu_is_decoded_on_the_host(gpu, monkeypatch):
    monkeypatch.setattr(GpuBackend, "max_decoded_primes", 3)
    assert ODD.decode(ODD.encode([-5, 7**40]), device=gpu).tolist() == [-5, 7**40]
    assert "product_tree" in last_kernel()
    resident = to_device(ODD.encode([-5, 7**40]), gpu)
    assert from_limbs(ODD.decode_limbs(resident)) == [-5, 7**40]
    with pytest.raises(ValueError, match=r"residues\[1\] is 3, an unreduced"):
        ODD.decode([3] * len(ODD), device=gpu)


def test_the_largest_sums_fit(fast_device):
    basis = Basis.standard(2048)
    # Every coefficient of the reconstruction is then p - 1.
    value = -sum(basis.modulus // p for p in basis.primes)
    assert basis.decode(residues_of(basis, [value]), device=fast_device).tolist() == [value]


def test_scalars_matrices_and_nothing(device):
    residues = ODD.encode(-(10**30), device=device)
    assert residues.shape == (8,)
    assert type(ODD.decode(residues, device=device)) is int
    matrix = [[[1, -(2**100)], [2**63, 0]]]
    assert ODD.decode(ODD.encode(matrix, device=device), device=device).tolist() == matrix
    empty = ODD.encode([], device=device)
    assert ODD.decode(empty, device=device).shape == ODD.sign(empty, device=device).shape == (0,)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8", ">i8"])
def test_integer_arrays(device, dtype):
    extremes = np.iinfo(dtype)
    values = [extremes.min, extremes.max, 0, 1, extremes.max // 3]
    array = np.array(values, dtype).repeat(2)[::2]
    assert (MIXED.encode(array, device=device) == residues_of(MIXED, values)).all()


def test_everything_stays_on_the_gpu(gpu):
    values = np.array([-(2**63), 5, 2**63 - 1])
    residues = ODD.encode(to_device(values, gpu))
    results = ODD.decode_limbs(residues), ODD.sign(residues), ODD.mixed_radix(residues)
    assert not any(isinstance(x, np.ndarray) for x in (residues, *results))
    assert from_limbs(results[0]) == ODD.decode(residues, device="cpu").tolist() == values.tolist()
    out = to_device(np.zeros(1 + results[0].size, np.uint32), gpu)[1:].reshape(results[0].shape)
    assert from_limbs(ODD.decode_limbs(residues, out=out)) == values.tolist()
    with pytest.raises(ValueError, match="cannot hold"):
        Basis([7]).encode(to_device(values, gpu))


@pytest.mark.parametrize("resident", [False, True])
def test_a_batch_is_cut_up(fast_device, small_pieces, monkeypatch, resident):
    monkeypatch.setattr(gpu_crt, "_BLOCK_PRIMES", 32)
    basis = Basis.standard(70)
    values = edge_values(basis, True)
    residues = basis.encode(values, device=fast_device)
    digits = basis.mixed_radix(residues, device="python")
    residues = to_device(residues, fast_device) if resident else residues
    assert basis.decode(residues, device=fast_device).tolist() == values
    assert from_limbs(basis.decode_limbs(residues, device=fast_device)) == values
    assert (to_host(basis.mixed_radix(residues, device=fast_device)) == digits).all()
    signs = to_host(basis.sign(residues, device=fast_device))
    assert signs.tolist() == list(map(reference.sign, values))


@pytest.mark.parametrize("basis", [*BASES, Basis.standard(300)], ids=len)
def test_mixed_radix_digits(device, basis):
    for residues in edge_residues(basis, (19,)), largest_residues(basis, (1,)):
        digits = basis.mixed_radix(residues, device=device)
        assert (digits < np.array(basis.primes)[:, None]).all()
        values = np.zeros(digits.shape[1], object)
        for p, row in zip(basis.primes[::-1], digits[::-1], strict=True):
            values = values * p + row.astype(object)
        assert (residues_of(basis, values) == residues).all()


@pytest.mark.parametrize("basis", [*BASES, Basis.standard(200)], ids=len)
def test_estimates_keep_their_bounds(device, basis):
    values = edge_values(basis, True, 5)
    residues = residues_of(basis, values)
    assert basis.sign(residues, device=device).tolist() == list(map(reference.sign, values))
    for x, found in zip(values, basis.log_magnitude(residues, device=device), strict=True):
        with ctx.workprec(100):
            true = arb(abs(x)).log()
            assert abs(true - found) <= 2**-49 * (1 + true) if x else found == -math.inf
    ratios = basis.ratio(residues, np.roll(residues, 3, axis=1), device=device)
    for x, y, found in zip(values, values[-3:] + values[:-3], ratios, strict=True):
        if x and y and abs(x.bit_length() - y.bit_length()) < 1000:
            assert abs(Fraction(found) / Fraction(x, y) - 1) <= 2**-48
        else:
            assert found == pytest.approx(reference.ratio(x, y), rel=1e-9, abs=1e-320, nan_ok=True)


@given(st.lists(st.integers(-(2**300), 2**300), min_size=2, max_size=2))
def test_encoding_is_a_ring_map(fast_device, pair):
    basis, (x, y) = Basis.for_bits(601), pair
    a, b = (basis.encode(value, device=fast_device) for value in pair)
    result = basis.subtract(basis.multiply(a, b, device=fast_device), a, device=fast_device)
    assert basis.decode(result, device=fast_device) == x * y - x


def test_values_out_of_range_are_refused():
    basis = Basis([3, 5])
    for values, signed in ([0, 8], True), ([0, -8], True), ([0, 15], False), ([0, 10**9000], True):
        with pytest.raises(ValueError, match=r"integers\[1\] is .* cannot hold"):
            basis.encode(values, signed=signed)
    with pytest.raises(ValueError, match="negative"):
        ODD.encode(np.array([-1]), signed=False)
    with pytest.raises(ValueError, match="differ in length"):
        basis.encode([[1, 2], [3]])
    for bad in 1.0, [1, 2.0], np.ones(2), "12", None, [Fraction(1, 2)]:
        with pytest.raises(TypeError, match="integer"):
            basis.encode(bad)


@pytest.mark.parametrize("method", ["decode", "decode_limbs", "mixed_radix", "log_magnitude"])
def test_unreduced_residues(device, method):
    residues = edge_residues(ODD, (18,))
    residues[7, 17] = ODD.primes[7]
    with pytest.raises(ValueError, match=r"residues\[7, 17\] .* unreduced"):
        getattr(ODD, method)(residues, device=device)
    with pytest.raises(ValueError, match="another basis"):
        getattr(MIXED, method)(residues, device=device)
