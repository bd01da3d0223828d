"""Classes, rates and limiting deltas, against closed forms and the outside vectors."""

import json
import math

import pytest
from flint import fmpz_poly
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared_data

from modulon import cmf
from modulon.cmf.formulas.pcf import walk_of
from modulon.cmf.growth.classes import class_and_rate
from modulon.cmf.recurrences.fractions import fraction_of
from modulon.cmf.walks.limits.recurrence import Recurrence

APERY = "34n^3 + 51n^2 + 27n + 5", "-n^6"


def vectors(name):
    return json.loads(shared_data(f"discovery/{name}.json").read_text())


def classified(a, b):
    return class_and_rate(*fraction_of(walk_of(cmf.PCF(a, b)))[:2])


def legendre_delta(m):
    """The limiting delta of PCF(m (2n + 1), -n^2) for odd m, whose q grows as (e x1)^N."""
    return -1 + 2 * math.acosh(m) / (math.acosh(m) + 1)


@pytest.mark.parametrize(
    ("a", "b", "convergence", "rate"),
    [
        ("n", "n", "factorial", math.inf),
        ("1", "1", "exponential", 2 * math.log((1 + 5**0.5) / 2)),
        ("-3n", "-2n^2 - 1", "exponential", math.log(2)),
        ("10^200", "1", "exponential", 400 * math.log(10)),
        ("2*10^30 + 1", "-10^30 (10^30 + 1)", "exponential", 1e-30),
        ("1", "n", "root", 0),
        ("2n + 2", "-n^2", "root", 0),
        ("2n + 1", "-n^2", "power", 0),
        ("2", "-1", "power", 0),
        ("2n^2 + 2n + 7", "-n^4", "power", 0),
        ("6", "(2n - 1)^2", "alternating", 0),
        ("1/(n + 1)", "1", "alternating", 0),
    ],
)
def test_classes_and_rates(a, b, convergence, rate):
    assert classified(a, b) == (convergence, pytest.approx(rate, rel=1e-14, abs=0))


@settings(max_examples=150)
@given(st.lists(st.integers(-4, 4), min_size=5, max_size=5), st.integers(0, 2), st.integers(1, 3))
def test_a_class_is_found_unless_the_fraction_oscillates(terms, n_equal, lead):
    """Up to two leading terms of a(n) a(n - 1) + 4b(n) cancel, so the borders are met often."""
    a = fmpz_poly([2 * terms[0], 2 * lead])
    b = fmpz_poly(terms[1 : 5 - bool(n_equal) - n_equal])
    if n_equal:
        cancelling = (a * a(fmpz_poly([-1, 1])) / 4).coeffs()[3 - n_equal :]
        b -= fmpz_poly([0] * (3 - n_equal) + cancelling)
    if not b:
        return
    if Recurrence(walk_of(cmf.PCF(a.str(var="n"), b.str(var="n")))).oscillates:
        with pytest.raises(cmf.WalkError, match="oscillates"):
            class_and_rate(a, b)
    else:
        assert (class_and_rate(a, b).rate > 0) == (b[2] > -(lead**2) and b.degree() < 3)


def test_published_classes():
    for case in vectors("formulas"):
        assert classified(case["a"], case["b"]).convergence == case["convergence"], case


def test_published_rates_and_deltas():
    for case in vectors("asymptotics"):
        growth = cmf.PCF(case["a"], case["b"]).asymptotics(depth=8000)
        assert growth.rate == pytest.approx(case["rate"], abs=1e-11)
        expected = case["delta_limit"] or case["delta_50000"]
        assert abs(growth.delta - expected) < growth.delta_error < 0.005, case


def test_the_default_depth_gives_aperys_delta_to_two_thousandths():
    growth = cmf.PCF(*APERY).asymptotics()
    x1 = 4 * math.log(1 + 2**0.5)
    assert abs(growth.delta - (x1 - 3) / (x1 + 3)) < growth.delta_error < 0.002
    assert growth.factorial_reduction and abs(growth.factorial_power) < 0.05


@pytest.mark.parametrize("depth", [512, 3000, 20_000])
@pytest.mark.parametrize("m", [3, 5, 21, 1001])
def test_the_error_covers_the_limit_at_every_depth(m, depth):
    growth = cmf.PCF(f"{m}(2n + 1)", "-n^2").asymptotics(depth)
    assert abs(growth.delta - legendre_delta(m)) < growth.delta_error < 0.7 / math.sqrt(depth)


@pytest.mark.parametrize(
    ("a", "b", "depth"), [("n + 5", "n", 640), ("(n + 1)(n + 6) + 1", "-n (n + 5)", 768)]
)
def test_the_error_covers_the_limit_where_nothing_scatters(a, b, depth):
    growth = cmf.PCF(a, b).asymptotics(depth)
    assert abs(growth.delta) < growth.delta_error < 0.01


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("6(n + 700) + 3", "-(n + 700)^2"),
        ("77 (6n + 3)(n^2 + 1)", "-77^2 n^2 (n^2 + 1)((n - 1)^2 + 1)"),
        ("(6n + 3)/(n + 2)", "-n^2/((n + 2)(n + 1))"),
        ("-6n - 3", "-n^2"),
    ],
)
def test_shifts_and_inflation_change_nothing(a, b):
    growth, plain = (cmf.PCF(*x).asymptotics(2000) for x in ((a, b), ("6n + 3", "-n^2")))
    assert (growth.rate, growth.factorial_reduction) == (plain.rate, True)
    assert growth.delta == pytest.approx(plain.delta) and abs(growth.factorial_power) < 0.15


def test_a_field_has_its_rate_for_each_move():
    field = cmf.pfq(2, 1, z=-1)
    once, twice = (field.asymptotics((1, 1, 2), (k, k, 2 * k), 2000) for k in (1, 2))
    assert (once.rate, twice.rate) == pytest.approx((2 * math.acosh(3), 4 * math.acosh(3)))
    assert abs(twice.delta - legendre_delta(3)) < twice.delta_error < 0.01


def test_rukhadzes_direction():
    growth = cmf.pfq(2, 1, z=-1).asymptotics((1, 1, 2), (6, 7, 14))
    assert abs(growth.delta - 0.34585) < growth.delta_error < 0.003


@pytest.mark.parametrize(
    ("a", "b", "delta"),
    [
        ("4n + 2", "1", 1),
        ("n - 300", "1", 1),
        ("n", "-10000", 1),
        ("n", "n", 0),
        ("n + 20", "n", 0),
        ("n^2 + 1", "n", 1 / 2),
        ("n^2 + 3n + 5", "n (n + 2)(n + 7)", -1 / 2),
        ("2n - 1 + (n + 1)^2", "-(2n - 1) n^2", 0),  # its gcd takes a whole N!
        ("1", "1", 1),
        ("3", "-2", 0),
    ],
)
def test_deltas_that_are_ratios_of_degrees(a, b, delta):
    growth = cmf.PCF(a, b).asymptotics(4000)
    assert abs(growth.delta - delta) <= growth.delta_error < 0.1


@pytest.mark.parametrize(
    ("a", "b", "reduces"),
    [
        ("5n + 1", "n^2 + 1", False),
        ("1", "n", None),
        ("1", "n^2", True),
        ("n^2 + (n + 1)^2", "-n^4", True),
    ],
)
def test_delta_tends_to_minus_one_if_q_outgrows_the_error(a, b, reduces):
    growth = cmf.PCF(a, b).asymptotics()
    assert (growth.factorial_reduction, growth.delta, growth.delta_error) == (reduces, -1, 0)


@pytest.mark.parametrize(("a", "b"), [("2", "-1"), ("2n + 3", "-n (n + 2)"), ("n + 10^9", "n")])
def test_no_delta_is_made_up(a, b):
    """The first two are sums that telescope, and the last has a root that no walk reaches."""
    growth = cmf.PCF(a, b).asymptotics()
    assert growth.delta is None and growth.delta_error is None


@pytest.mark.parametrize(
    ("a", "b", "status"),
    [
        ("1", "-1", "not_converging"),
        ("1", "n^3", "not_converging"),
        ("0", "n", "not_converging"),
        ("n + 1", "-n - 1", "not_converging"),  # q is 0 in the limit
        ("n", "n - 10^6", "rational"),
        ("n", "1/(n - 5)", "pole"),
    ],
)
def test_a_fraction_without_a_limit_is_refused(a, b, status):
    with pytest.raises(cmf.WalkError) as raised:
        cmf.PCF(a, b).asymptotics()
    assert raised.value.status == status


def test_bad_depths_and_larger_fields_are_refused():
    with pytest.raises(cmf.WalkError, match="needs depth"):
        cmf.PCF(*APERY).asymptotics(100)
    with pytest.raises(ValueError, match="depth"):
        cmf.PCF(*APERY).asymptotics(0)
    with pytest.raises(TypeError, match="depth"):
        cmf.PCF(*APERY).asymptotics("deep")
    with pytest.raises(cmf.WalkError, match="3 x 3"):
        cmf.pfq(3, 2, z=-1).asymptotics((1, 1, 1, 3, 3), (1, 1, 1, 2, 2))


def test_the_command(cli):
    status, output, _ = cli("asymptotics", "6n + 3", "-n^2", "--depth", 3000)
    lines = dict(line.split(": ") for line in output.splitlines())
    delta, error = map(float, lines.pop("limiting delta").split(" +- "))
    assert status == 0 and abs(delta - legendre_delta(3)) < error
    assert [*lines.values()] == ["exponential", "3.525494348", "yes"]
    found = json.loads(cli("asymptotics", "4n + 2", "1", "--json")[1])
    assert (found["convergence"], found["rate"], found["delta"]) == ("factorial", None, 1)
    assert cli("asymptotics", "1", "n")[1].endswith("limiting delta: -1\n")
    assert cli("asymptotics", "2", "-1")[1].endswith("limiting delta: not found\n")
    status, output, errors = cli("asymptotics", "1", "-1")
    assert (status, output) == (1, "") and "oscillates" in errors
