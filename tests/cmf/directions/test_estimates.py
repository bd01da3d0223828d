"""The limiting delta of one trajectory, against closed forms and plain exact walks."""

import math
from fractions import Fraction
from itertools import islice

import pytest
from flint import fmpq, fmpz
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from modulon import cmf
from modulon.cmf.directions import estimates, primes
from modulon.cmf.directions.arithmetic import arithmetic_of
from modulon.cmf.directions.estimates import FINAL, Estimator, Flaw
from modulon.cmf.directions.limits import LeadingBits, are_related
from modulon.cmf.directions.samples import Growth, Samples
from modulon.cmf.fields.field import rule_of, step_of
from modulon.cmf.fields.reading import Reading

LOG2 = cmf.pfq(2, 1, -1)
SILVER, GOLDEN = math.log(1 + math.sqrt(2)), math.log((1 + math.sqrt(5)) / 2)
TRANSPOSED = {"inverse_transpose": True}
HALVES = ("1/2", 1, "3/2")


def estimate(field, start, trajectory, effort=1, **reading):
    estimator = Estimator(rule_of(field), [*map(fmpq, start)], Reading.of(field.size, reading))
    return estimator.estimate(trajectory, effort)


@pytest.mark.parametrize(
    ("field", "start", "trajectory", "delta"),
    [
        (cmf.known("zeta3"), (1, 1), (1, 1), (4 * SILVER - 3) / (4 * SILVER + 3)),
        (cmf.pfq(3, 2, 1), (2, 2, 2, 4, 4), (1, 1, 1, 2, 2), (5 * GOLDEN - 2) / (5 * GOLDEN + 2)),
        (LOG2, (1, 1, 2), (1, 1, 2), (2 * SILVER - 1) / (2 * SILVER + 1)),
        (LOG2, (30, 35, 80), (1, 1, 2), (2 * SILVER - 1) / (2 * SILVER + 1)),
        (cmf.known("e"), (1, 1), (1, 1), 1),
        (cmf.known("e"), (1, 1), (1, 0), 0),  # the sum of 1/n!
        (cmf.known("pi"), (1, "1/2"), (1, 1), 1),  # 1 - sqrt(2)
    ],
)
def test_closed_forms_lie_within_the_error(field, start, trajectory, delta):
    found = estimate(field, start, trajectory)
    assert found.method == "primes"
    assert abs(found.delta - delta) <= found.error < 1e-6


@pytest.mark.parametrize(
    ("field", "start", "trajectory", "measure"),
    [
        (LOG2, (1, 1, 2), (6, 7, 14), 3.8914),  # Rukhadze
        (cmf.pfq(3, 2, 1), (2, 2, 2, 4, 4), (12, 13, 14, 24, 28), 5.4412),  # Rhin and Viola
    ],
)
def test_published_measures(field, start, trajectory, measure):
    assert round(1 + 1 / estimate(field, start, trajectory).delta, 4) == measure


@pytest.mark.parametrize(
    ("field", "start", "trajectory", "reading"),
    [
        (cmf.pfq(2, 1, "-1/3"), ("1/3", 1, "4/3"), (3, 4, 9), {}),  # it depends on p modulo 3
        (cmf.pfq(2, 1, "1/2"), ("1/4", "3/4", "3/2"), (-2, -1, 4), {}),
        (cmf.pfq(2, 1, "1/100"), (1, 1, 2), (1, 2, 5), {}),  # 2, 3, 5 and 11 count
        (cmf.known("hypergeometric_derived_2F1"), (0, 0, 0), (2, 2, 3), {}),
        (cmf.pfq(3, 2, -1), (2, 2, 2, 4, 4), (1, 2, 1, 3, 5), TRANSPOSED),
        (cmf.pfq(3, 2, -1), (2, 2, 2, 4, 4), (3, 1, 3, 3, 5), {}),
    ],
)
def test_the_sum_over_primes_is_near_a_deep_delta(field, start, trajectory, reading):
    first = estimate(field, start, trajectory, 0, **reading)
    second = estimate(field, start, trajectory, **reading)
    assert first.method == second.method == "primes"
    assert first.delta - first.error <= second.delta <= first.delta + 1e-9
    deep = field.measure(start, trajectory, 1500, **reading)
    assert second.delta == pytest.approx(deep.delta, abs=0.006)
    assert second.rate == pytest.approx(deep.convergence_rate, abs=0.02)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.sampled_from(["-1", "1/2", "-1/3", "2/5"]),
    st.sampled_from([(1, 1, 3), HALVES, ("1/3", "2/3", 1)]),
    st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(4, 7)),
)
def test_the_sum_agrees_with_the_asymptotics_of_the_walk(z, start, trajectory):
    field = cmf.pfq(2, 1, z)
    found = estimate(field, start, trajectory)
    assume(not isinstance(found, Flaw))
    growth = field.asymptotics(start, trajectory, 1500)
    assert found.rate == pytest.approx(growth.rate)
    assert abs(found.delta - growth.delta) <= growth.delta_error


@pytest.mark.parametrize("z", [Fraction(1, 10**15), Fraction(1, 10**120), Fraction(-(10**6))])
def test_pade_approximants_of_a_logarithm_near_a_fraction_or_far_out(z):
    # Legendre's polynomials at 1 - 2/z are integers, or are so after a power of the denominator.
    x = abs(1 - 2 / z)
    rate = math.acosh(x)
    log_q = rate + 1 + math.log(x.denominator)
    if x.denominator % 2 == 0:
        log_q += math.log(2)
    found = estimate(cmf.pfq(2, 1, z), (1, 1, 2), (1, 1, 2), 0)
    assert found.delta == pytest.approx(2 * rate / log_q - 1, abs=1e-7)


def test_a_limit_that_nearly_has_a_name_gets_none():
    walk = Reading.of(2, {}).walk(step_of(cmf.pfq(2, 1, "1/10^400"), (1, 1, 2), (1, 1, 2)))
    assert estimates._name(walk) is None


def test_the_larger_of_two_close_eigenvalues_is_taken_and_the_error_covers_both():
    field, start, along = cmf.pfq(3, 2, "-1/8"), (1, 5, 5, 15, 13), (1, 0, 0, 1, 1)
    found = estimate(field, start, along, **TRANSPOSED)
    assert found.rate == pytest.approx(math.log(8))  # a short walk is nearer to log 9
    assert found.error > (1 + found.delta) * (math.log(9, 8) - 1)


def test_an_excess_may_have_period_two():
    field, start, along = cmf.pfq(3, 2, -1), (4, 4, 2, 7, 9), (1, 1, 0, 2, 2)
    deep = field.delta(start, along, 4000, **TRANSPOSED)
    for effort in (0, 1):
        found = estimate(field, start, along, effort, **TRANSPOSED)
        assert (found.method, found.delta) == ("primes", pytest.approx(deep, abs=0.004))


def test_the_error_covers_a_late_period_that_falls_short(monkeypatch):
    case = cmf.pfq(4, 3, -1), (4, 1, 3, 4, 7, 7, 9), (2, 2, 0, 2, 2, 3, 3)
    monkeypatch.setattr(estimates, "EFFORTS", [estimates.Effort(2, n, 64, 0) for n in (2, 6)])
    few, many = (estimate(*case, effort, **TRANSPOSED) for effort in (0, 1))
    assert 1e-4 < abs(few.delta - many.delta) < few.error


def test_no_prime_is_used_whose_square_divides_a_factor():
    for prime, cuts in islice(primes._suitable_primes([(60, 7)], 1, 60, 3), 3):
        assert 60 * max(cuts.values()) + 7 < prime**2


def test_a_small_primes_slope_may_have_the_denominator_of_a_ramified_factorial():
    field, start = cmf.pfq(3, 2, "1/2"), [*map(fmpq, ("2/5", "1/5", "3/5", "36/5", 8))]
    samples = Samples(Reading.of(3, {}).walk(step_of(field, start, (2, 0, 1, 3, 4))), [768, 1536])
    known = {5: arithmetic_of(rule_of(field), start).denominators[5]}
    assert primes.small_primes(samples, known) == (0, pytest.approx(15 / 8 * math.log(5)), 0)
    _, rate, error = primes.small_primes(samples, {5: 1})  # no such fraction fits
    assert abs(rate - 15 / 8 * math.log(5)) < error < math.log(5) / 7


def test_a_large_power_of_the_depth_does_not_hide_the_rate():
    start, along = ("3/2", "1/2", "1/2", "1/2", 7, 7, 7), (2, 0, 2, 0, 1, 2, 1)
    found = estimate(cmf.pfq(4, 3, 1), start, along, 0, **TRANSPOSED)
    assert found.rate == pytest.approx(math.log(4))


def test_excesses_modulo_a_power_are_those_of_the_exact_product():
    walk = Reading.of(2, {}).walk(step_of(LOG2, (1, 1, 2), (3, 4, 8)))
    prime, depths, expected = 31, range(3, 130, 3), []
    for depth in depths:
        (a, b), (c, d) = LOG2.walk((1, 1, 2), (3, 4, 8), depth)
        entries = [_valuation(x, prime) for x in (a, b, c, d) if x]
        expected.append(_valuation(a * d - b * c, prime) - 2 * min(entries))
    assert [*primes._excesses(walk, prime, depths)] == expected
    assert len(set(expected)) > 1


def _valuation(x, prime):
    def exponent(n):
        return next(k for k in range(10**6) if n % prime ** (k + 1))

    return exponent(Fraction(x).numerator) - exponent(Fraction(x).denominator)


def test_a_determinant_that_does_not_split_is_fitted():
    found = estimate(cmf.known("cmf3_2", c0=1, c1=1), (1, 1), (1, 1), 0)
    assert (found.method, found.delta) == ("walk", -1)


def test_a_large_denominator_is_fitted():
    start, trajectory = ("1/61", 1, "62/61"), (1, 1, 2)
    found = estimate(LOG2, start, trajectory)
    growth = LOG2.asymptotics(start, trajectory)
    assert found.method == "walk"
    assert abs(found.delta - growth.delta) <= found.error + growth.delta_error < 0.03


def test_a_deep_walk_overrules_a_wrong_sum(monkeypatch):
    monkeypatch.setattr(estimates.primes, "small_primes", lambda *_: Growth(0, 0, 0))
    found = estimate(LOG2, (1, 1, 2), (6, 7, 14), FINAL)
    assert found.method == "walk"
    assert abs(found.delta - 0.345853) <= found.error < 0.005


@pytest.mark.parametrize(
    ("field", "start", "trajectory", "reading", "flaw"),
    [
        (LOG2, (1, 1, 2), (2, 1, 1), {}, Flaw.SINGULAR),  # it crosses a hyperplane
        (cmf.known("zeta3"), (1, 1), (1, 0), {}, Flaw.SLOW),  # the error falls like a power
        (cmf.pfq(2, 1, 2), (1, 1, 2), (1, 1, 2), {}, Flaw.SLOW),  # it oscillates
        (LOG2, (-3, "1/2", "1/3"), (0, 0, 1), {}, Flaw.RATIONAL),  # a polynomial
        (LOG2, (1, 1, 2), (1, 1, 2), {"initial_values": [[1, 2], [2, 4]]}, Flaw.RATIONAL),
        (LOG2, (1, 1, 2), (1, 1, 2), {"projection": [[1, 0], [0, 1]]}, Flaw.SLOW),
    ],
)
def test_walks_that_prove_nothing_have_no_estimate(field, start, trajectory, reading, flaw):
    assert estimate(field, start, trajectory, 0, **reading) is flaw


def test_leading_bits_tell_fractions_and_mobius_images():
    def bits(p, q):
        return LeadingBits.of(fmpz(p), fmpz(q), 300)

    (p, q), (r, s) = (
        cmf.PCF(*terms).convergent(200).as_integer_ratio()
        for terms in (("2n + 1", "n^2"), ("6n + 3", "-n^2"))
    )
    assert bits(355 * 10**200 + 1, 113 * 10**200).fraction() == Fraction(113, 355)
    assert bits(10**200, 1).fraction() == 0
    assert bits(p, q).fraction() is None
    assert are_related(bits(p, q), bits(7 * p - 3 * q, 100 * p + q))
    assert not are_related(bits(p, q), bits(r, s))
