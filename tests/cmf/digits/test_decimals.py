from decimal import ROUND_DOWN, Context, Decimal

from flint import arb, ctx, fmpq, fmpz
from hypothesis import given, settings
from hypothesis import strategies as st

from modulon.cmf.digits import decimals

near_powers = st.builds(lambda k, step: 10**k + step, st.integers(1, 40), st.integers(-1, 1))
sizes = near_powers | st.integers(1, 10**40)


@given(sizes, sizes, st.sampled_from([1, -1]), st.integers(1, 50))
@settings(derandomize=True)
def test_digits_are_cut(p, q, sign, digits):
    text = decimals.of_fraction(fmpz(p), fmpz(sign * q), digits)
    assert Decimal(text) == Context(digits, ROUND_DOWN).divide(p, sign * q)
    assert len(Decimal(text).as_tuple().digits) == digits
    with ctx.workprec(600):
        ball = arb(fmpq(p, sign * q)) * arb(1, 1e-150)
    is_short = fmpq(*Decimal(text).as_integer_ratio()) == fmpq(p, sign * q)
    assert decimals.of_ball(ball, digits) == (None if is_short else text)
