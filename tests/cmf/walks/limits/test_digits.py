from decimal import Decimal

from flint import arb, ctx, fmpq
from hypothesis import given
from hypothesis import strategies as st

from modulon.cmf.walks.limits import digits


@given(st.integers(10, 10**9), st.integers(0, 9), st.integers(-400, 400), st.sampled_from([1, -1]))
def test_the_shared_digits_are_those_of_both_ends(middle, radius, exponent, sign):
    """The ends lie a quarter of a unit above two integers, which then begin their expansions."""
    with ctx.workprec(2000):
        ball = sign * arb(middle + fmpq(1, 4), radius + fmpq(1, 100)) * fmpq(10) ** exponent
    low, high = str(middle - radius), str(middle + radius)
    count = sum(low.zfill(len(high))[:k] == high[:k] for k in range(1, len(high) + 1))
    shared = digits.of(ball).shared
    if not count:
        assert shared is None
    elif radius:
        expected = (sign < 0, (*map(int, high[:count]),), exponent + len(high) - count)
        assert Decimal(shared).as_tuple() == expected
    else:
        assert Decimal(shared) == Decimal(f"{sign * middle}.2e{exponent}")


def test_a_round_number_is_offered_only_where_a_carry_hides_several_digits():
    assert digits.of(arb("0.2 +/- 0.00001")) == (None, "0.2000")
    assert digits.of(arb("-1.25 +/- 1e-9")) == ("-1.2", "-1.25000000")
    assert digits.of(arb("1.25 +/- 1e-4")) == ("1.2", None)
    assert digits.of(arb("1e-9 +/- 1e-8")) == (None, "0")
