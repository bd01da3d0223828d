import math
import pickle

import numpy as np
import pytest
import sympy

from modulon.rns import Basis, moduli


def test_standard_primes_are_the_largest():
    expected = [2**31 - 1]
    while len(expected) < 50:
        expected.append(sympy.prevprime(expected[-1]))
    assert Basis.standard(50).primes == tuple(expected)


@pytest.mark.parametrize("basis", [Basis.standard(60000), Basis.seeded(16384, 7)], ids=len)
def test_long_bases_are_distinct_primes(basis):
    assert Basis(basis.primes) == basis
    assert all(2**30 < p < 2**31 for p in basis.primes)


def test_seeds_are_fixed():
    assert Basis.seeded(2).primes == (1215797747, 1370151821)
    assert Basis.seeded(5, seed=1) != Basis.seeded(5, seed=2)


@pytest.mark.parametrize("bits", [0, 1, 29, 30, 31, 60, 61, 62, 2000, 41600, 500000])
def test_for_bits_is_the_shortest_that_holds_them(bits):
    basis = Basis.for_bits(bits)
    assert basis.modulus // basis.primes[-1] <= 2 ** (bits + 1) < basis.modulus
    assert len(basis) <= moduli.rounded_prime_count(bits) <= len(basis) * 33 / 32


def test_bases_are_values():
    basis = Basis(np.array([7, 2, 5], np.uint32))
    assert (basis.primes, basis.modulus, len(basis)) == ((7, 2, 5), math.prod([7, 2, 5]), 3)
    assert {basis} == {pickle.loads(pickle.dumps(basis)), Basis(iter([7, 2, 5]))}
    assert repr(basis) == "Basis([7, 2, 5])"


@pytest.mark.parametrize(
    ("primes", "message"),
    [
        ([7, 561], "561 is composite"),
        ([46337**2], "composite"),
        ([7, 11, 7], "7 is repeated"),
        ([1], "not a prime"),
        ([-7], "not a prime"),
        ([3890591917], "below 2\\*\\*31"),
        ([10**5000], "too large"),
        ([], "at least 1"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_bad_moduli(primes, message):
    with pytest.raises(ValueError, match=message):
        Basis(primes)


def test_bad_types_and_sizes():
    for primes in 7, [7.0], "7", [[7]]:
        with pytest.raises(TypeError):
            Basis(primes)
    with pytest.raises(ValueError, match="at most 4,194,304"):
        Basis.for_bits(10**12)
    with pytest.raises(ValueError, match="at least 0"):
        Basis.for_bits(-1)
