import numpy as np

from modulon.field.modular import is_prime, montgomery_constants, shoup_quotients

R = 2**32


def test_primality_is_not_fooled_by_pseudoprimes():
    assert [n for n in range(-3, 20) if is_prime(n)] == [2, 3, 5, 7, 11, 13, 17, 19]
    assert is_prime(2**31 - 1)
    assert not any(map(is_prime, [561, 2047, 1373653, 25326001, 3215031751, 46337**2]))


def test_montgomery_constants():
    moduli = [3, 65537, 998244353, 2**31 - 1]
    expected = [[p, -pow(p, -1, R) % R, R % p, R * R % p] for p in moduli]
    assert montgomery_constants(moduli).tolist() == expected


def test_shoup_quotients():
    p = 2**31 - 1
    factors = [0, 1, p - 1]
    assert shoup_quotients(np.array(factors, np.uint32), p).tolist() == [
        f * R // p for f in factors
    ]
