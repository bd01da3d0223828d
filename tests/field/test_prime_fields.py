import pytest

from modulon.field import prime_fields


@pytest.mark.parametrize(
    ("p", "generator", "two_adicity", "root"),
    [
        (prime_fields.BABYBEAR, 31, 27, 0x1A427A41),
        (prime_fields.KOALABEAR, 3, 24, 0x6AC49F88),
        (998244353, 3, 23, 15311432),
        (3, 2, 1, 2),
        (2**31 - 1, 7, 1, 2**31 - 2),
    ],
)
def test_roots_of_small_primes(p, generator, two_adicity, root):
    assert prime_fields.get(p) == prime_fields.Field(p, generator, two_adicity, root)


@pytest.mark.parametrize("p", [-7, 1, 2, 65, 3 * 2**30 + 1, 2**64 - 59])
def test_the_kernels_have_no_other_fields(p):
    assert prime_fields.find(p) is None
