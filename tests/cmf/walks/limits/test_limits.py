"""No digit, name, status or blind delta is wrong, however a walk comes to its limit."""

import json
import re
from decimal import Decimal
from fractions import Fraction

import pytest
import sympy
from flint import arb, ctx, fmpq
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared_data

from modulon import cmf
from modulon.cmf import reference
from modulon.cmf.expressions.constants import Limit

SLOW = ("n^2 + (n+1)^2", "-n^4")  # 6/pi^2, with an error of 1/n
BASIS = sympy.Matrix([[1, 2, 0], [1, 3, -1], [0, 1, 0]])


@pytest.fixture(autouse=True)
def precision():
    with ctx.workprec(4000):
        yield


class Walk:
    """A formula as it is, or hidden in a 3 x 3 field beside a solution that it does not read."""

    def __init__(self, a, b, third=None):
        self.keys = {"family": {"a": a, "b": b}}
        if third:
            x, n = sympy.symbols("x n")
            formula = cmf.PCF(a, b)
            a, b, third = map(sympy.sympify, (formula.a, formula.b, third))
            step = sympy.diag(sympy.Matrix([[0, b], [1, a]]), third).subs(n, x + 1)
            column = BASIS.inv() * sympy.Matrix([0, 1, 1])
            self.keys = {
                "field": cmf.CMF({"x": (BASIS.inv() * step * BASIS).expand()}),
                "pairs": [[[0], [1]]],
                "initial_values": sympy.Matrix([[1, a.subs(n, 0), 0], [0, 1, 0]]) * BASIS,
                "projection": column.row_join(column),
            }

    def __call__(self, depth, **keys):
        [row] = cmf.search(**self.keys, depth=depth, **keys)
        return row


in_every_form = pytest.mark.parametrize("third", [None, "1/7", "n**3 + 1"])


def from_the_bottom(a, b, depth):
    """The fraction to this depth, in balls, without any of the library."""
    tail = arb(a(depth))
    for n in range(depth, 0, -1):
        tail = a(n - 1) + b(n) / tail
    return tail


def begins(limit, value):
    """Whether the value's digits may be the first of a number in the ball."""
    unit = arb(10) ** Decimal(value).as_tuple().exponent if value != "0" else 0
    return (arb(value) + (arb(0.5, 0.5) if value[0] != "-" else arb(-0.5, 0.5)) * unit).overlaps(
        limit
    )


@in_every_form
@pytest.mark.parametrize("depth", [10, 100, 200, 400])
def test_a_walk_that_settles_and_then_moves(third, depth):
    walk = Walk("n - 300", "1", third)
    row = walk(depth)
    assert row["value"].startswith("0.00332222")
    assert begins(from_the_bottom(lambda n: n - 300, lambda n: 1, 900), row["value"])
    assert (row["status"], row["blind_delta"], row["identified"]) == ("unsettled", None, None) or (
        row["blind_delta"] < -0.99
    )
    for needed in re.findall(r"needs depth (\d+)", row["message"] or ""):
        assert walk(int(needed))["status"] == "ok"


def test_the_value_is_the_same_on_every_device(device):
    formulas = [
        ("n - 30", "1"),
        ("n - 1", "n"),
        ("2", "-1"),
        ("2", "-1/10^200"),
        ("n", "-400"),
        SLOW,
    ]
    assert cmf.deltas(formulas, 12, device=device) == cmf.deltas(formulas, 12)


@in_every_form
@pytest.mark.parametrize("limit", [None, "7", "-10^6"])
def test_a_turn_out_of_reach_leaves_no_digit_and_no_delta(third, limit):
    row = Walk("n - 10^6", "1", third)(50, limit=limit)
    assert (row["status"], row["delta"], row["value"]) == ("unsettled", None, None)
    assert "it needs" in row["message"]


@pytest.mark.parametrize(("depth", "limit"), [(3, "584"), (20, "440"), (100, "584")])
def test_a_limit_that_a_slow_walk_cannot_confirm_is_not_ok(depth, limit):
    walk = Walk("11/10", "(n + 291)(n + 2911/10)", "1/7")  # it tends to 292.1, as n^-0.1
    assert walk(depth, limit=limit)["status"] in ("unsettled", "not_converging")


@pytest.mark.parametrize(
    ("field", "start", "trajectory"),
    [
        ((3, 2, "9/10"), ("9/7", "-3/5", 3, "1/5", 0), (-1, 0, 2, 0, 0)),  # it rests at -0.58683
        ((2, 2, -30), ("1/7", "-3/7", "7/3", "4/3"), (0, -1, 2, 1)),  # and this at -0.18021
    ],
)
@pytest.mark.parametrize("depth", [3, 100])
def test_a_larger_walk_whose_eigenvalues_cross_late(field, start, trajectory, depth):
    field = cmf.pfq(*field)
    limit = arb(fmpq(*field.convergent(start, trajectory, 4000).as_integer_ratio()))
    result = field.measure(start, trajectory, depth, limit=str(round(float(limit))))
    assert result.status == "not_converging"
    value = field.measure(start, trajectory, depth).value
    assert value is None or begins(limit * arb(1, 1e-30), value)


@in_every_form
@pytest.mark.parametrize(
    ("z", "x", "y"), [("-9/10", 3, "-53/10"), ("-99/100", 28, "-1/2"), ("99/100", 30, "6")]
)
def test_a_series_whose_terms_first_grow(z, x, y, third):
    walk = Walk(f"({z})(n + {x}) + n + 1 + ({y})", f"-({z})(n + {x})(n + ({y}))", third)
    z, y = fmpq(z), fmpq(y)
    limit = z * x + (1 + y) / arb(z).hypgeom_2f1(x + 1, 1, y + 2)
    for row in map(walk, (3, 400)):
        assert row["value"] is None or begins(limit, row["value"])
        assert row["kind"] is None


@in_every_form
@pytest.mark.parametrize("depth", [1, 1000])
def test_a_tiny_limit_behind_an_error_that_shrinks_as_a_power(third, depth):
    row = Walk("2n - 59/3 + 1/500", "-n*(n - 62/3)", third)(depth)  # 1.86369938e-74
    assert row["value"] is None or begins(arb("1.86369938e-74") * arb(1, 1e-8), row["value"])
    assert row["kind"] is None


def test_a_larger_walk_has_no_blind_delta_far_from_its_limit():
    field, walk = cmf.pfq(3, 1, "-1/10"), ((17, "5/3", "9/5", 27), (0, 2, 2, 1))
    near, further, limit = (field.convergent(*walk, depth) for depth in (10, 20, 2000))
    assert abs(near - limit) > 300 * abs(near - further)
    assert field.measure(*walk, 10).status == "unsettled"


def test_a_larger_walk_that_drifts_has_no_digits():
    start = ("6/7", "-1/2", "6/7", "2/3", "-3/2", "1/5")  # its steps stay at about 10^-11
    result = cmf.pfq(3, 3, -40).measure(start, (0, 0, 0, 0, -1, 0), 10)
    assert (result.status, result.value) == ("unsettled", None)


def test_nines_at_the_end_of_a_value_are_not_carried():
    value = cmf.PCF("n/10 + 171/100", "(9/10)(n + 7)(n + 701/100)").measure(1000).value
    limit = fmpq(-63, 10) + fmpq(801, 100) / arb(fmpq(-9, 10)).hypgeom_2f1(8, 1, fmpq(901, 100))
    assert len(value) > 80
    assert begins(limit, value)  # it goes on 0129999445


@in_every_form
def test_a_limit_of_zero(third):
    row = Walk("n - 1", "n", third)(200)
    assert (row["status"], row["value"], row["identified"], row["kind"]) == (
        "ok",
        "0",
        "0",
        "rational",
    )


@pytest.mark.parametrize("exponent", [30, 200, 900])
@pytest.mark.parametrize("depth", [3, 60])
def test_a_limit_near_zero_is_not_zero(exponent, depth):
    row = Walk("n - 1", f"n + 1/10^{exponent}")(depth)
    assert row["kind"] is None
    limit = from_the_bottom(lambda n: n - 1, lambda n: n + arb(10) ** -exponent, 700)
    assert row["value"] is None or begins(limit, row["value"])


@in_every_form
@pytest.mark.parametrize(("a", "b", "depth"), [("n", "-10000", 50), ("1", "100n^2", 1000)])
def test_a_convergent_walk_is_not_said_to_diverge(a, b, depth, third):
    assert Walk(a, b, third)(depth)["status"] in ("ok", "unsettled")


@in_every_form
def test_growth_without_bound_is_told_from_a_huge_limit(third):
    assert Walk("-3n - 1", "-2n^2 - n", third)(100)["message"] == "p/q grows without bound"
    assert Walk("-3n - 1", "-2n^2 - n + 1/10^60", third)(100)["status"] == "unsettled"


@in_every_form
@pytest.mark.parametrize(
    ("a", "b", "depth", "near"),
    [
        ("2", "1/10^200", 20, "2"),
        ("n + 2", "-n/10^300", 5, "2"),
        ("2n + 1", "n^2 + 1/10^200", 50, "4/pi"),
        ("1", "1 + 1/10^170", 200, "GoldenRatio"),
        ("2n + 1", "10^6", 300, "1000"),  # 1000 coth(1000)
    ],
)
def test_a_limit_near_a_simple_number_is_not_that_number(a, b, depth, near, third):
    walk = Walk(a, b, third)
    row = walk(depth)
    assert abs(arb(row["value"]) - Limit.of(near).ball(1000)) < 1e-40
    assert (row["identified"], row["kind"]) == (None, None)
    assert walk(depth, limit=near)["status"] == "not_converging"


def test_the_best_rows_are_named_with_the_same_care():
    family = {"a": "2n + 1", "b": "n^2 + c/10^200"}
    rows = cmf.search(family=family, coefficients={"c": [0, 1]}, depth=100, top=2)
    assert [row["identified"] for row in rows] == ["4/pi", None]


def test_digits_are_cut_and_never_carried():
    assert cmf.PCF("2", "-1/10^200").measure(9).value == "1." + "9" * 149
    assert cmf.PCF("2", "1/10^200").measure(9).value == "2." + "0" * 149
    assert cmf.PCF("-3", "-2").measure(600).value == "-2." + "0" * 149


def test_a_small_q_at_one_depth_is_no_rational_limit():
    row = Walk("n - 300", "1")(602)
    assert (row["status"], 4 * row["q_bits"] < 602, row["kind"]) == ("ok", True, None)


@in_every_form
@pytest.mark.parametrize("depth", [10, 300])
def test_a_slow_walk_refutes_a_wrong_limit(depth, third):
    walk = Walk(*SLOW, third)
    wrong = ["1", "608/1000", *([] if third else ["6/pi^2 + 1/10^30"])]
    assert {walk(depth, limit=limit)["status"] for limit in wrong} == {"not_converging"}
    assert walk(depth, limit="6/pi^2")["status"] == "ok"


def test_a_walk_that_converges_as_a_logarithm_does():
    harmonic = cmf.PCF("2n + 1", "-n^2")  # 1 / (1 + 1/2 + 1/3 + ...)
    assert [harmonic.measure(50, limit).status for limit in (0, "1/1000")] == [
        "ok",
        "not_converging",
    ]
    assert harmonic.measure(50).value == "0"


def test_a_target_is_confirmed_beyond_the_digits_that_suggest_it():
    field, walk = cmf.known("zeta3"), ((1, 1), (1, 1), 40)
    assert field.initial_values(*walk, "zeta(3)") == [[0, 1], [1, 1]]
    assert field.initial_values(*walk, "zeta(3) + 1/10^400") is None
    keys = {"start": (1, 1), "trajectory": [(1, 1), (1, 0)], "depth": 100}
    rows = cmf.search(field, target="pi", **keys)
    assert [row["status"] for row in rows] == ["not_converging", "unsettled"]


@pytest.mark.parametrize(
    ("b", "status", "step"), [("-(n - 3000)^2", "rational", None), ("1/(n - 3000)", "pole", 3000)]
)
def test_a_walk_that_ends_late_has_no_limit(b, status, step):
    result = cmf.PCF("1", b).measure(50)
    assert (result.status, result.step, result.value) == (status, step, None)


@pytest.mark.parametrize("depth", [2, 25, 400])
def test_published_values(depth):
    for name in ("formulas", "unnamed"):
        for formula in json.loads(shared_data(f"discovery/{name}.json").read_text()):
            row = Walk(formula["a"], formula["b"])(depth)
            limit = arb(formula["value"]) * arb(1, 1e-58)
            assert row["status"] == "ok" or (depth == 2 and row["status"] != "not_converging")
            assert row["value"] is None or begins(limit, row["value"])
            assert not row["identified"] or Limit.of(row["identified"]).ball(300).overlaps(limit)


def test_published_limits_are_told_from_their_neighbours():
    for formula in json.loads(shared_data("discovery/formulas.json").read_text()):
        if formula["needs"] != "special function":
            limits = [formula["limit"], f"({formula['limit']}) + 1/10^25"]
            results = cmf.deltas([formula] * 2, 10, limits)
            assert [result.status for result in results] == ["ok", "not_converging"], formula


@settings(max_examples=150)
@given(
    a=st.tuples(st.integers(-90, 90), st.integers(1, 3)),
    b=st.tuples(st.integers(-900, 900), st.integers(-30, 30)).filter(any),
    depth=st.sampled_from([1, 4, 15, 60]),
)
def test_random_formulas_against_a_much_deeper_walk(a, b, depth):
    terms = (lambda n: Fraction(2 * (a[0] + a[1] * n) + 1, 2), lambda n: b[0] + b[1] * n)
    row = Walk(f"{a[0]} + 1/2 + {a[1]}*n", f"{b[0]} + ({b[1]})*n")(depth)
    if row["status"] in ("rational", "small_denominator"):
        return
    limit = from_the_bottom(lambda n: fmpq(2 * (a[0] + a[1] * n) + 1, 2), terms[1], 1500)
    assert row["status"] != "not_converging"
    assert row["value"] is None or begins(limit, row["value"])
    if row["status"] == "ok":
        value = fmpq(*reference.convergent(*terms, depth).as_integer_ratio())
        assert abs(abs(limit - value).log() + depth * row["convergence_rate"]) < arb(64).log()
