"""The limiting delta of one trajectory, against closed forms and plain exact walks."""

import math
from fractions import Fraction

import pytest
from flint import fmpq, fmpz
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from modulon import cmf
from modulon.cmf.directions import estimates, primes
from modulon.cmf.directions.estimates import FINAL, Estimator
from modulon.cmf.directions.limits import LeadingBits, are_related
from modulon.cmf.directions.samples import Growth
from modulon.cmf.fields.field import rule_of, step_of
from modulon.cmf.fields.reading import Reading

LOG2 = cmf.pfq(2, 1, -1)
SILVER, GOLDEN = math.log(1 + math.sqrt(2)), math.log((1 + math.sqrt(5)) / 2)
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
        (cmf.pfq(3, 2, -1), (2, 2, 2, 4, 4), (1, 2, 1, 3, 5), {"inverse_transpose": True}),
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
    assume(found)
    growth = field.asymptotics(start, trajectory, 1500)
    assert found.rate == pytest.approx(growth.rate)
    assert abs(found.delta - growth.delta) <= growth.delta_error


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
    ("field", "start", "trajectory", "reading"),
    [
        (LOG2, (1, 1, 2), (2, 1, 1), {}),  # it crosses a hyperplane
        (cmf.known("zeta3"), (1, 1), (1, 0), {}),  # the error falls like a power
        (cmf.pfq(2, 1, 2), (1, 1, 2), (1, 1, 2), {}),  # it oscillates
        (cmf.pfq(2, 1, "1/2"), (-3, "1/2", "1/3"), (0, 0, 1), {}),  # a polynomial: a rational limit
        (LOG2, (1, 1, 2), (1, 1, 2), {"initial_values": [[1, 2], [2, 4]]}),
        (LOG2, (1, 1, 2), (1, 1, 2), {"projection": [[1, 0], [0, 1]]}),
    ],
)
def test_walks_that_prove_nothing_have_no_estimate(field, start, trajectory, reading):
    assert estimate(field, start, trajectory, 0, **reading) is None


def test_leading_bits_tell_fractions_and_mobius_images():
    def bits(p, q):
        return LeadingBits.of(fmpz(p), fmpz(q), 300)

    (p, q), (r, s) = (
        cmf.PCF(*terms).convergent(200).as_integer_ratio()
        for terms in (("2n + 1", "n^2"), ("6n + 3", "-n^2"))
    )
    assert bits(355 * 10**200 + 1, 113 * 10**200).is_rational()
    assert bits(10**200, 1).is_rational()
    assert not bits(p, q).is_rational()
    assert are_related(bits(p, q), bits(7 * p - 3 * q, 100 * p + q))
    assert not are_related(bits(p, q), bits(r, s))
