"""Term-by-term products on the CPU: the SIMD kernel's edges, small calls, and the crossover."""

import numpy as np
import pytest
from flint import nmod_poly
from hypothesis import given
from hypothesis import strategies as st
from ntt_data import P, elements

import modulon
from modulon import ntt
from modulon.device import small_calls
from modulon.ntt import products
from modulon.ntt.backends import convolution, cpu

SMALL_BYTES = small_calls.MAX_BYTES
# From 2**30 up, fewer and fewer products fit a word. Past 2**32 they are cut into limbs.
MODULI = [2, 3, 998244353, 2**30 + 1, 2**31, 2**31 + 1, 2**32 - 1, 2**32, 2**32 + 1, P, 2**64 - 1]


@pytest.fixture(autouse=True)
def on_the_cpu(fast_device, general_path, monkeypatch):
    """Take each instruction set in turn, and open the path for small calls again."""
    if fast_device != "cpu":
        pytest.skip("these paths are the CPU's")
    monkeypatch.setattr(small_calls, "MAX_BYTES", SMALL_BYTES)
    products._small_call.cache_clear()
    yield
    products._small_call.cache_clear()


@pytest.fixture
def term_by_term(monkeypatch):
    monkeypatch.setattr(convolution, "is_short", lambda *sizes: True)


def words(shape, modulus, seed=0):
    return elements(shape, modulus, seed).astype(np.uint32 if modulus <= 2**32 else np.uint64)


def by_flint(f, g, modulus):
    product = nmod_poly(f.tolist(), modulus) * nmod_poly(g.tolist(), modulus)
    return [int(product[k]) for k in range(len(f) + len(g) - 1)]


@pytest.mark.parametrize("modulus", MODULI)
def test_lengths_around_blocks_and_chunks(term_by_term, modulus):
    for lengths in [(1, 16), (7, 15), (8, 9), (16, 17), (47, 48), (48, 49), (1, 512), (450, 64)]:
        f, g = (words(length, modulus, seed) for seed, length in enumerate(lengths))
        assert ntt.multiply(f, g, modulus).tolist() == by_flint(f, g, modulus)
        assert "checked_schoolbook" in modulon.last_kernel()


@pytest.mark.parametrize("modulus", MODULI)
def test_largest_sums_either_side_of_the_most_terms_in_lanes(term_by_term, modulus):
    for terms in (convolution._MAX_VECTOR_TERMS, convolution._MAX_VECTOR_TERMS + 1):
        f, triangle = (
            np.full(terms, modulus - 1, np.uint64),
            [*range(1, terms), *range(terms, 0, -1)],
        )
        assert ntt.multiply(f, f, modulus).tolist() == [k % modulus for k in triangle]


@pytest.mark.parametrize("modulus", [998244353, P])
@pytest.mark.parametrize("dtype", [None, np.uint64])
def test_small_calls_by_transforms(monkeypatch, modulus, dtype):
    monkeypatch.setattr(convolution, "is_short", lambda *sizes: False)
    monkeypatch.setattr(products, "_on_device", None)  # the general path would call it
    for lengths in [(1, 1), (2, 1), (5, 4), (5, 5), (100, 413), (100, 414)]:
        f, g = (words((2, length, 3), modulus, seed) for seed, length in enumerate(lengths))
        f, g = (np.ascontiguousarray(factor, dtype) for factor in (f, g))
        product = ntt.multiply(f, g, modulus, axis=1)
        assert product.dtype == f.dtype and product.flags.c_contiguous
        for i, k in np.ndindex(2, 3):
            assert product[i, :, k].tolist() == by_flint(f[i, :, k], g[i, :, k], modulus)


@given(
    modulus=st.integers(1, 64).flatmap(lambda bits: st.integers(2, max(2**bits - 1, 2))),
    lengths=st.tuples(st.integers(1, 100), st.integers(1, 100)),
    batch=st.integers(1, 2),
    width=st.integers(1, 3),
    grain=st.sampled_from([37, 8192]),
)
def test_batches_in_any_grains(term_by_term, monkeypatch, modulus, lengths, batch, width, grain):
    monkeypatch.setattr(cpu, "_SCHOOLBOOK_GRAIN", grain)
    f, g = (words((batch, length, width), modulus, seed) for seed, length in enumerate(lengths))
    product = ntt.multiply(f, g, modulus, axis=-2)
    for i, k in np.ndindex(batch, width):
        assert product[i, :, k].tolist() == by_flint(f[i, :, k], g[i, :, k], modulus)


def outcome(*arguments, **keywords):
    try:
        product = ntt.multiply(*arguments, **keywords)
    except (ValueError, TypeError) as error:
        return type(error), str(error)
    return product.dtype, product.tolist()


@pytest.mark.parametrize("short", [True, False])
def test_small_calls_end_as_general_calls_do(monkeypatch, short):
    monkeypatch.setattr(convolution, "is_short", lambda *sizes: short)

    def ending(last, dtype):
        return np.array([[1, 2, 3], [4, 5, last]]).astype(dtype)

    types = "u1", "u4", "i4", "u8", "i8", ">u4", ">u8", "f4", "f8"
    calls = [
        ((ending(f_last, dtype), ending(g_last, dtype)[:rows], modulus), {"axis": axis})
        for dtype in types
        for f_last, g_last in [(96, 96), (97, 1), (1, 97), (-100 if "i" in dtype else 98, 1)]
        for modulus in (97, 2**32, P)
        for rows, axis in [(2, 0), (2, -1), (1, 0), (1, 1), (0, 0), (2, 2), (2, -3), (2, True)]
    ]
    f = np.arange(4, dtype=np.uint32)
    others = f.astype(np.uint64), f.astype(np.int32), f[::2], f.reshape(2, 2), np.array(1, f.dtype)
    calls += [((*pair, 97), {}) for g in others for pair in [(f, g), (g, f), (g, g)]]
    small = [outcome(*arguments, **keywords) for arguments, keywords in calls]
    monkeypatch.setattr(small_calls, "MAX_BYTES", 0)
    assert small == [outcome(*arguments, **keywords) for arguments, keywords in calls]


@pytest.mark.parametrize("modulus", [998244353, 10**9 + 7, P, 2**64 - 59])
def test_short_factors_go_term_by_term_and_long_ones_by_transforms(modulus):
    for lengths, short in [((64, 64), True), ((3, 50_000), True), ((2000, 4000), False)]:
        ntt.multiply(*(words(length, modulus) for length in lengths), modulus)
        assert ("schoolbook" in modulon.last_kernel()) == short
