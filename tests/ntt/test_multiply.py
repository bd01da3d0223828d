import math

import flint
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ntt_data import P, assert_as_reference, elements

import modulon
from modulon import ntt
from modulon.field import prime_fields
from modulon.ntt import crt, products
from modulon.ntt.backends import convolution

MODULI = [
    *(2, 3, 10, 17, 65536, 998244353, 10**9 + 7, ntt.BABYBEAR, 2**31 - 1, 2**31, 2**32 - 1, 2**32),
    *(2**32 + 1, 2**45, 2**61 - 1, 2**63, P, 2**64 - 59, 2**64 - 1, math.prod(crt.PRIMES[:2])),
]


@pytest.fixture(autouse=True, params=["transforms", "schoolbook"])
def route(request, monkeypatch):
    """Every test of short factors takes both routes."""

    def is_short(device, modulus, f_rows, g_rows, n_columns, planned=False):
        return request.param == "schoolbook" and f_rows * g_rows * n_columns < 10**7

    monkeypatch.setattr(convolution, "is_short", is_short)
    products._small_call.cache_clear()
    yield
    products._small_call.cache_clear()


def by_flint(f, g, modulus):
    product = flint.nmod_poly(f.tolist(), modulus) * flint.nmod_poly(g.tolist(), modulus)
    coefficients = [int(c) for c in product.coeffs()]
    return coefficients + [0] * (len(f) + len(g) - 1 - len(coefficients))


def test_primes_hold_the_largest_product():
    assert math.prod(crt.PRIMES) > crt.MAX_SIZE // 2 * (2**64 - 2) ** 2
    for p in crt.PRIMES:
        assert p > 2**30 and 1 << prime_fields.get(p).two_adicity >= crt.MAX_SIZE


@pytest.mark.parametrize("modulus", MODULI)
def test_against_flint(device, modulus):
    for lengths in [(1, 1), (1, 5), (4, 5), (33, 32), (200, 57), (2048, 2049)]:
        f, g = (elements(length, modulus, seed) for seed, length in enumerate(lengths))
        assert ntt.multiply(f, g, modulus, device=device).tolist() == by_flint(f, g, modulus)


@pytest.mark.parametrize("modulus", [998244353, 10**9 + 7, 2**64 - 1])
def test_long_products_against_flint(fast_device, modulus):
    f, g = elements(40_001, modulus), elements(20_000, modulus, seed=1)
    assert ntt.multiply(f, g, modulus, device=fast_device).tolist() == by_flint(f, g, modulus)


@pytest.mark.parametrize("n_primes", [1, 2, 3, 4])
def test_largest_sums_either_side_of_another_prime(fast_device, n_primes):
    terms = 32
    last_to_fit = math.isqrt((math.prod(crt.PRIMES[:n_primes]) - 1) // terms) + 1
    for extra in (0, 1):
        modulus = last_to_fit + extra
        assert len(crt.primes_for(modulus, terms)) == n_primes + extra
        f = np.full(terms, modulus - 1, np.uint64)
        triangle = [*range(1, terms), *range(terms, 0, -1)]
        assert ntt.multiply(f, f, modulus, device=fast_device).tolist() == triangle


@given(modulus=st.integers(2, 2**64 - 1), lengths=st.tuples(st.integers(1, 32), st.integers(1, 32)))
def test_random_products(device, modulus, lengths):
    f, g = (elements(length, modulus, seed) for seed, length in enumerate(lengths))
    assert ntt.multiply(f, g, modulus, device=device).tolist() == by_flint(f, g, modulus)


@pytest.mark.parametrize("modulus", [17, 10**9 + 7, 2**64 - 1])
@pytest.mark.parametrize("lengths", [(9, 9), (4, 13), (13, 4), (1, 30), (21, 10)])
def test_products_longer_than_the_primes_roots(fast_device, modulus, lengths, monkeypatch):
    monkeypatch.setattr(crt, "MAX_SIZE", 8)
    f, g = (elements((2, length, 3), modulus, seed) for seed, length in enumerate(lengths))
    assert_as_reference(ntt.multiply, fast_device, f, g, modulus, axis=1)
    assert_as_reference(ntt.multiply, fast_device, f, f, modulus, axis=1)


@pytest.mark.parametrize("modulus", [P, 998244353, 10**18])
def test_batches(device, modulus):
    f, g = elements((5, 3), modulus), elements((4, 3), modulus, seed=1)
    expected = [by_flint(f[:, k], g[:, k], modulus) for k in range(3)]
    assert ntt.multiply(f, g, modulus, device=device).T.tolist() == expected
    assert ntt.multiply(f.T, g.T, modulus, axis=-1, device=device).tolist() == expected


def test_zeros_are_kept_and_no_terms_give_none(device):
    assert ntt.multiply([0, 2, 0], [5, 0], 10, device=device).tolist() == [0, 0, 0, 0]
    assert ntt.multiply([], [1, 2], 7, device=device).shape == (0,)
    assert ntt.multiply([1, 2], [], 7, device=device).shape == (0,)


@pytest.mark.parametrize(
    ("types", "modulus", "result"),
    [(("u4", "u1"), 2**32, "u4"), (("u4", "u4"), 2**32 + 1, "u8"), (("i4", "i8"), 97, "u8")],
)
def test_result_type(device, types, modulus, result):
    f, g = (np.array([1, 2], dtype) for dtype in types)
    product = ntt.multiply(f, g, modulus, device=device)
    assert (product.dtype, product.tolist()) == (result, [1, 4, 4])


@pytest.mark.parametrize("modulus", [P, 2**40])
def test_out_may_hold_the_factors(device, modulus):
    memory = elements(8, modulus)
    there = modulon.to_device(memory.copy(), device)
    ntt.multiply(there[:4], there[4:], modulus, out=there[:7], device=device)
    assert modulon.to_host(there[:7]).tolist() == by_flint(memory[:4], memory[4:], modulus)


def test_the_route_is_the_one_asked_for(fast_device, request):
    ntt.multiply([1, 2], [3, 4], device=fast_device)
    assert ("schoolbook" in modulon.last_kernel()) == ("schoolbook" in request.node.name)


def test_factors_in_different_places(gpu):
    f, g = elements(4), elements(5, seed=1)
    there = modulon.to_device(f, gpu)
    assert modulon.to_host(ntt.multiply(there, g)).tolist() == by_flint(f, g, P)
    assert ntt.multiply(g, there).tolist() == by_flint(f, g, P)
