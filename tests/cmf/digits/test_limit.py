"""Every digit of a limit is right, or it is refused."""

import csv
import json
import re
from decimal import ROUND_DOWN, Context, Decimal
from fractions import Fraction

import mpmath
import pytest
import sympy
from flint import arb, ctx, fmpq, fmpz_poly
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import shared_data

from modulon import cmf
from modulon.cmf.digits.limit import LimitOf
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.formulas.pcf import walk_of

SLOW = ("n^2 + (n+1)^2", "-n^4")


def limit_of(*terms):
    return LimitOf(walk_of(cmf.PCF(*terms)))


def cut(number, digits):
    """The first digits of a Fraction or of an mpmath number, by Python's own decimals."""
    context = Context(digits, ROUND_DOWN)
    if isinstance(number, Fraction):
        return context.divide(number.numerator, number.denominator)
    return context.create_decimal(mpmath.nstr(number, 1000))


def assert_digits(text, number, digits):
    assert Decimal(text) == cut(number, digits)
    assert len(Decimal(text).as_tuple().digits) == digits


def refusal(terms, digits=20):
    with pytest.raises(cmf.WalkError) as caught:
        cmf.PCF(*terms).limit(digits)
    return caught.value


def from_the_bottom(a, b, depth):
    """The fraction to a depth, begun with the tail that constant terms would have."""
    a_last, b_last = mpmath.mpf(a(depth)), b(depth)
    tail = a_last * (1 + mpmath.sqrt(max(0, 1 + 4 * b_last / a_last**2))) / 2
    for n in range(depth, 0, -1):
        tail = a(n - 1) + b(n) / tail
    return tail


def beta(x):
    """The sum of (-1)^k / (x + k)."""
    return (mpmath.digamma((x + 1) / 2) - mpmath.digamma(x / 2)) / 2


def alternating_squares(c):
    """Twice the sum of (-1)^k / (x + k + 1)^2, where x (x + 1) = c."""
    x = (mpmath.sqrt(1 + 4 * mpmath.mpf(c)) - 1) / 2
    return (mpmath.zeta(2, (x + 1) / 2) - mpmath.zeta(2, x / 2 + 1)) / 2


def gauss_ratio(z):
    return z / mpmath.atanh(z)


CLOSED_FORMS = {
    "factorial": ("2n + 1", "49", lambda: 7 * mpmath.coth(7)),
    "exponential": ("2n + 1", "-n^2/4", lambda: gauss_ratio(mpmath.mpf(1) / 2)),
    "a tiny rate": ("2n + 1", "-(9999n/10000)^2", lambda: gauss_ratio(mpmath.mpf(9999) / 10000)),
    "a tiny rate, b > 0": ("2n + 1", "10^10 n^2", lambda: 10**5 / mpmath.atan(10**5)),
    "constant terms": ("2", "2/10^20 - 1", lambda: 1 + mpmath.sqrt(2) / 10**10),
    "root": ("2n + 4", "-n^2", lambda: 1 / (mpmath.exp(3) * mpmath.e1(3))),
    "root, b > 0": (
        "1/5",
        "n/2",
        lambda: 1 / (mpmath.sqrt(mpmath.pi) * mpmath.exp("0.04") * mpmath.erfc("0.2")),
    ),
    "power": (*SLOW, lambda: 6 / mpmath.pi**2),
    "an irrational power": ("2n^2 + 2n + 2", "-n^4", lambda: 1 / alternating_squares(1)),
    "a double root": ("2n^2 + 2n + 3/4", "-n^4", lambda: 1 / alternating_squares("-0.25")),
    "a high power": ("2n^2 + 2n + 1001", "-n^4", lambda: 1 / alternating_squares(1000)),
    "alternating": ("3", "n^2", lambda: 1 / beta(mpmath.mpf(2))),
    "barely alternating": ("1/1000", "n^2", lambda: 1 / beta(mpmath.mpf(1001) / 2000)),
    "negative": ("-3", "n^2", lambda: -1 / beta(mpmath.mpf(2))),
    "rational terms": ("1", "n^2/(4n^2 - 1)", lambda: 4 / mpmath.pi),
}


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_closed_forms(name):
    a, b, closed_form = CLOSED_FORMS[name]
    with mpmath.workdps(350):
        expected = closed_form()
        for digits in (1, 2, 17, 300):
            assert_digits(cmf.PCF(a, b).limit(digits), expected, digits)


@pytest.mark.parametrize(
    ("terms", "name", "digits"),
    [
        (SLOW, "6/pi^2", 1000),
        (("2", "(2n - 1)^2", "1"), "4/pi", 1000),
        (("34n^3 + 51n^2 + 27n + 5", "-n^6"), "6/zeta(3)", 20_000),
    ],
)
def test_many_digits(terms, name, digits):
    text = cmf.PCF(*terms).limit(digits)
    with ctx.workprec(4 * digits):
        unit = arb(10) ** Decimal(text).as_tuple().exponent
        assert 0 < Limit.of(name).ball(4 * digits) - arb(text) < unit
    assert len(Decimal(text).as_tuple().digits) == digits


@pytest.mark.parametrize("name", ["formulas", "unnamed"])
def test_published_values(name):
    for row in json.loads(shared_data(f"discovery/{name}.json").read_text()):
        given_value = Decimal(row["value"])
        found = Decimal(cmf.PCF(row["a"], row["b"]).limit(125))
        assert abs(found - given_value) <= Decimal(1).scaleb(given_value.as_tuple().exponent), row


def test_the_formulas_of_euler2ai():
    with shared_data("cmf/pcfs.csv").open() as file:
        for row in csv.DictReader(file):
            ball = limit_of(row["a"], row["b"]).best_ball(420)
            assert ball.rel_accuracy_bits() > 380, row
            assert ball.overlaps(Limit.of(row["limit"]).ball(500)), row


@pytest.mark.parametrize(
    ("a", "b", "depth"),
    [
        (lambda n: n - 300, lambda n: 1 + 0 * n, 900),  # it rests at -300.003 to depth 600
        (lambda n: n, lambda n: 0 * n - 10000, 1000),  # it seems to grow to depth 200
        (lambda n: n - 85, lambda n: 2 * n - 51, 900),
        (lambda n: 3 * n + 1, lambda n: (2 * n - 1001) * (2 * n - 1), 3000),
        (lambda n: 10**300 * n + 10**299, lambda n: n - 7 * 10**40, 9),  # it ends, out of reach
        (lambda n: 10**6 * n + 7, lambda n: 2 * n - 10**9 - 1, 50),  # b changes its sign late
    ],
)
def test_walks_that_turn_late(a, b, depth):
    n = sympy.Symbol("n")
    with mpmath.workdps(2000):
        assert_digits(cmf.PCF(a(n), b(n)).limit(40), from_the_bottom(a, b, depth), 40)


polynomials = st.lists(st.integers(-30, 30), min_size=1, max_size=3)


@given(polynomials, polynomials, st.integers(1, 40))
@settings(max_examples=30, derandomize=True)
def test_random_fast_formulas(a_terms, b_terms, digits):
    a, b = fmpz_poly([*a_terms, 2]), fmpz_poly([*b_terms, 3][: 2 * len(a_terms) + 1])
    assume(b.leading_coefficient() > 0 and b.leading_coefficient() < 9)
    assume(all(b(n) for n in range(1, 40)))
    with mpmath.workdps(300):
        expected = from_the_bottom(lambda n: int(a(n)), lambda n: int(b(n)), 600)
        assume(
            1e-90 < abs(expected) < 1e90
            and abs(expected * 720 - mpmath.nint(expected * 720)) > 1e-90
        )
        assert_digits(cmf.PCF(a.str(var="n"), b.str(var="n")).limit(digits), expected, digits)


@given(st.fractions("1/50", 40, max_denominator=50), st.integers(1, 80))
@settings(max_examples=30, derandomize=True)
def test_random_slow_formulas(x, digits):
    with mpmath.workdps(130):
        exact = mpmath.mpf(x.numerator) / x.denominator
        assert_digits(cmf.PCF(x, "n^2").limit(digits), 1 / beta((exact + 1) / 2), digits)
        cubic = cmf.PCF(f"n^3 + (n+1)^3 + (2n + 1)({2 * x * (x + 1)})", "-n^6")
        assert_digits(cubic.limit(digits), 1 / mpmath.zeta(3, exact + 1), digits)


@pytest.mark.parametrize(
    ("terms", "text"),
    [
        (("n - 1", "n"), "0"),
        (("n - 40", "n"), "0"),  # its tail has degree 39
        (("2n + 1", "-n^2"), "0"),  # as 1 / log N
        (("3", "-2"), "2.0000"),
        (("3", "-2", "1"), "0"),
        (("2", "-1"), "1.0000"),
        (("-2n - 3", "-n(n + 2)"), "-2.0000"),
        (("n + 1", "n + 2", "1/4"), "1.2500"),
        (("n + 1", "n - 3"), "-0.20000"),  # it ends
        (("n + 1", "(n - 3)/(n - 9)", "0"), "0.12209"),  # and before its pole
        (("2", "1/10^200"), "2.0000"),
        (("2", "-1/10^200"), "1.9999"),
        (("-2", "-1/10^200"), "-1.9999"),
        (("2n + 1", "10^6"), "1000.0"),  # 1000 coth(1000) goes on with 865 zeros
        (("10^300 n", "1"), "9.9999e-301"),
        (("10^300", "n"), "1.0000e+300"),
    ],
)
def test_limits_at_or_near_a_short_decimal(terms, text):
    assert cmf.PCF(*terms).limit(5) == text


def test_a_rational_limit_has_any_number_of_digits():
    assert cmf.PCF("2n + 3", "-n(n + 2)", "4/3").limit(200_000) == "0." + "3" * 200_000


@pytest.mark.parametrize("exponent", [30, 900])
def test_limits_near_zero_and_near_infinity(exponent):
    with mpmath.workdps(1100):
        tiny = mpmath.mpf(10) ** -exponent
        small = from_the_bottom(lambda n: n - 1, lambda n: n + tiny, 700)
        large = from_the_bottom(lambda n: n - 2, lambda n: n - 1 + tiny, 700)
    assert_digits(cmf.PCF("n - 1", f"n + 1/10^{exponent}").limit(30), small, 30)
    assert_digits(cmf.PCF("n - 2", f"n - 1 + 1/10^{exponent}").limit(10), large, 10)


def test_an_unproven_short_decimal_is_refused(monkeypatch):
    monkeypatch.setattr("modulon.cmf.digits.limit._DOUBT_SECONDS", 0.02)
    error = refusal(("2n + 1", "10^12"))  # 10^6 coth(10^6)
    assert error.status == "unsettled"
    assert re.match(r"the limit agrees with 1e\+6 to [\d,]+ digits", error.message)


@pytest.mark.parametrize(
    ("terms", "status", "words"),
    [
        (("1", "-1"), "not_converging", "oscillates"),
        (("0", "n"), "not_converging", "oscillates"),
        (("1", "n^3"), "not_converging", "oscillates"),
        (("2n^2 + 2n + 74/100", "-n^4"), "not_converging", "oscillates"),
        (("-3n - 1", "-2n^2 - n"), "not_converging", "grows without bound"),
        (("1", "1/(n - 10^12)"), "pole", "pole at step 1000000000000"),
        (("n - 1", "n - 2"), "small_denominator", "q is 0"),
        (("n - 10^9", "1"), "unsettled", "may still turn"),
        (("1", "-(n - 10^9)^2"), "unsettled", "ends at depth 999999999"),
        (("(10^20 + 1)(2n + 1)", "-10^40 n^2"), "unsettled", "too slowly"),
    ],
)
def test_refusals(terms, status, words):
    error = refusal(terms)
    assert error.status == status
    assert words in error.message
    with pytest.raises(cmf.WalkError, match=status):
        limit_of(*terms).best_ball(420)


@pytest.mark.parametrize("terms", [SLOW, ("2n + 2", "-n^2"), ("1", "n")])
def test_the_digits_that_a_refusal_offers_can_be_had(terms, monkeypatch):
    monkeypatch.setattr("modulon.cmf.digits.limit._MOST_SECONDS", 0.05)
    offer = re.search(r"100,000 digits .*; ([\d,]+) can be had", refusal(terms, 100_000).message)
    digits = int(offer[1].replace(",", ""))
    assert digits > 100
    assert len(Decimal(cmf.PCF(*terms).limit(digits)).as_tuple().digits) == digits
    assert refusal(terms, digits * 5 // 4).status == "unsettled"


@pytest.mark.parametrize("digits", [0, -1, 1_000_001, 2.5, "7", None])
def test_bad_numbers_of_digits(digits):
    with pytest.raises((ValueError, TypeError), match="digits"):
        cmf.PCF(*SLOW).limit(digits)


def test_balls_are_as_narrow_as_was_asked_and_are_kept():
    limit = limit_of(*SLOW)
    for bits in (1, 64, 420, 1000):
        ball = limit.ball(bits)
        assert ball.rad() < arb(fmpq(1, 2**bits))
        assert ball.contains(Limit.of("6/pi^2").ball(2000))
    assert limit.best_ball(420) is ball


def test_the_best_ball_of_a_hopeless_formula_is_wide_but_right():
    terms = "2n + 1", "-(1 - 1/10^9)^2 n^2"
    ball, again = (limit_of(*terms).best_ball(420) for _ in range(2))
    assert 10 < ball.rel_accuracy_bits() < 420
    assert (ball.mid(), ball.rad()) == (again.mid(), again.rad())
    with ctx.workprec(600):
        z = 1 - arb(10) ** -9
        assert ball.contains(z / z.atanh())


def test_the_command(cli):
    assert cli("limit", *SLOW, "--digits", 10) == (0, "0.6079271018\n", "")
    status, out, _ = cli("limit", "2", "(2n-1)^2", "--first", "1", "--digits", 5, "--json")
    assert status == 0
    assert json.loads(out) == {
        "a": "2",
        "b": "4*n**2 - 4*n + 1",
        "first": "1",
        "digits": 5,
        "limit": "1.2732",
    }
    assert cli("limit", "1", "-1") == (
        1,
        "",
        "modulon: not_converging: p/q oscillates, and has no limit\n",
    )
