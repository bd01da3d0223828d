"""The limits of walks through fields, of second order and larger."""

import re
from decimal import ROUND_DOWN, Context, Decimal

import pytest
import sympy

from modulon import cmf

BASIS = sympy.Matrix([[1, 2, 0], [1, 3, -1], [0, 1, 0]])
HALF = ("1/2", 1, 2, 4, "7/2")


def hidden_limit(a, b, third, digits):
    """The limit of a formula, hidden in a 3 x 3 field beside a solution that it does not read."""
    x, n = sympy.symbols("x n")
    formula = cmf.PCF(a, b)
    a, b, third = map(sympy.sympify, (formula.a, formula.b, third))
    step = sympy.diag(sympy.Matrix([[0, b], [1, a]]), third).subs(n, x + 1)
    column = BASIS.inv() * sympy.Matrix([0, 1, 1])
    return cmf.CMF({"x": (BASIS.inv() * step * BASIS).expand()}).limit(
        [0],
        [1],
        digits,
        initial_values=sympy.Matrix([[1, a.subs(n, 0), 0], [0, 1, 0]]) * BASIS,
        projection=column.row_join(column),
    )


@pytest.mark.parametrize(
    ("field", "start", "trajectory", "reading"),
    [
        (cmf.known("zeta3"), (1, 1), (1, 1), {"column": 0}),
        (cmf.pfq(2, 1, -1), (1, 1, 2), (1, 1, 2), {"projection": [[2, 2], [-3, -3]]}),
        (cmf.pfq(2, 1, -1), (1, 1, 2), (1, 1, 2), {"inverse_transpose": True}),
        (cmf.pfq(3, 2, 1), (2, 2, 2, 4, 4), (1, 1, 1, 2, 2), {}),
        (cmf.pfq(3, 2, "1/2"), HALF, (1, 1, 1, 2, 2), {}),
        (
            cmf.pfq(4, 3, 1),
            (2, 2, 2, 2, 4, 4, 4),
            (1, 1, 1, 1, 2, 2, 2),
            {"inverse_transpose": True},
        ),
        (cmf.pfq(2, 2, -30), ("1/7", "-3/7", "7/3", "4/3"), (0, -1, 2, 1), {}),  # it turns late
    ],
)
def test_a_fast_walk_agrees_with_a_deep_convergent(field, start, trajectory, reading):
    deep = field.convergent(start, trajectory, 2000, **reading)
    expected = Context(100, ROUND_DOWN).divide(deep.numerator, deep.denominator)
    assert Decimal(field.limit(start, trajectory, 100, **reading)) == expected


def test_a_slow_walk_of_second_order():
    found = cmf.known("zeta3").limit((1, 1), (1, 0), 200, initial_values=[[0, 1], [1, 1]])
    assert found == str(sympy.zeta(3).evalf(220))[:201]


@pytest.mark.parametrize("third", ["1/7", "n**3 + 1"])
@pytest.mark.parametrize(
    ("a", "b", "digits"),
    [
        ("n - 300", "1", 50),
        ("n", "-10000", 50),
        ("2n + 1", "n^2", 300),
        ("2", "-1/10^200", 5),
        ("n^2 + (n+1)^2", "-n^4", 5),
    ],
)
def test_a_larger_walk_agrees_with_the_proven_digits(a, b, digits, third):
    assert hidden_limit(a, b, third, digits) == cmf.PCF(a, b).limit(digits)


def test_a_larger_walk_goes_as_deep_as_it_must():
    assert hidden_limit("2n + 1", "n^2", "1/7", 15_000) == cmf.PCF("2n + 1", "n^2").limit(15_000)


@pytest.mark.parametrize(
    ("a", "b", "digits", "words"),
    [
        ("n^2 + (n+1)^2", "-n^4", 100, r"100 digits are out of reach; \d+ can be had"),
        ("2n + 1", "n^2", 10**6, r"out of reach; [\d,]+ can be had"),
        ("n - 10^6", "1", 5, "out of reach"),
        ("-3n - 1", "-2n^2 - n", 5, "grows without bound"),
        ("2n + 1", "10^12", 5, "out of reach"),  # 10^6 coth(10^6)
    ],
)
def test_refusals_of_a_larger_walk(a, b, digits, words):
    with pytest.raises(cmf.WalkError) as caught:
        hidden_limit(a, b, "1/7", digits)
    assert re.search(words, caught.value.message)


def test_a_larger_walk_that_only_seems_fast_is_refused_at_once():
    with pytest.raises(cmf.WalkError, match="out of reach"):
        cmf.pfq(4, 3, 1).limit(("1/2", 2, 2, 3, 4, 4, 5), (0, 0, 2, 0, 2, 4, 4), 40)


@pytest.mark.parametrize(
    ("a", "b", "text"),
    [("n - 1", "n", "0"), ("3", "-2", "2.0000"), ("2n + 1", "-1/10^900", "0.99999")],
)
def test_a_larger_walk_at_or_near_a_short_decimal(a, b, text, monkeypatch):
    monkeypatch.setattr("modulon.cmf.digits.limit._DOUBT_SECONDS", 0.02)
    assert hidden_limit(a, b, "1/7", 5) == text


def test_a_frozen_walk_whose_p_and_q_are_0_for_a_step():
    field, start, trajectory = cmf.pfq(1, 1, 1), (1, "9/2"), (-1, 3)
    assert field.convergent(start, trajectory, 50) == 2.5
    assert field.limit(start, trajectory, 3) == "2.50"


@pytest.mark.parametrize(
    ("matrix", "reading", "text"),
    [
        ([["x + 1", 0], [1, 2]], {"initial_values": [[0, 1], [5, 8]]}, "0.125"),
        ([["x + 1", 1], [1, 2]], {"initial_values": [[2, 0], [3, 0]]}, "0.666"),
        ([[1, "x + 1"], [1, 4]], {}, None),  # the step at x = 3 is singular
        (
            [["x + 1", 1, 0], [1, 1, 0], [1, 1, 2]],
            {"initial_values": [[0, 0, 1], [0, 1, 4]]},
            "0.250",
        ),
    ],
)
def test_walks_that_stop_moving(matrix, reading, text):
    field = cmf.CMF({"x": matrix})
    value = field.convergent([0], [1], 50, **reading)
    expected = Context(3, ROUND_DOWN).divide(value.numerator, value.denominator)
    found = field.limit([0], [1], 3, **reading)
    assert Decimal(found) == expected
    assert text in (None, found)
