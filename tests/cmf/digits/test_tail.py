"""The proven bound on a tail's series holds, where it is least likely to: at small depths."""

import pytest
import sympy
from flint import arb, ctx, fmpq, fmpz_poly
from hypothesis import given, settings
from hypothesis import strategies as st

from modulon import cmf
from modulon.cmf.digits.tail import LEAST_ORDERS, Tail
from modulon.cmf.formulas.pcf import walk_of
from modulon.cmf.walks.limits.recurrence import Recurrence
from modulon.cmf.walks.limits.tail_series import TailEquation


def tail_of(a, b, n_orders):
    return Tail(TailEquation(Recurrence(walk_of(cmf.PCF(a, b)))), n_orders, 1000)


@pytest.mark.parametrize(
    ("a", "b", "limit"),
    [
        (lambda n: n**2 + (n + 1) ** 2, lambda n: -(n**4), lambda: 6 / arb.pi() ** 2),
        (lambda n: 8 * n**2 + 8 * n + 3, lambda n: -16 * n**4, lambda: 0.5 / arb.const_catalan()),
        (lambda n: 1, lambda n: n**2, lambda: 1 / arb(2).log()),
        (lambda n: 2 * n + 1, lambda n: n**2, lambda: 4 / arb.pi()),
        (lambda n: 2 * n + 2, lambda n: -(n**2), lambda: -arb(-1).exp() / arb(-1).ei()),
        (lambda n: 2, lambda n: 2 * n, lambda: 2 * arb(-1).exp() / arb.pi().sqrt() / arb(1).erfc()),
    ],
)
def test_the_ball_holds_the_tail_that_the_limit_implies(a, b, limit):
    n = sympy.Symbol("n")
    series, balls = tail_of(a(n), b(n), LEAST_ORDERS), []
    with ctx.workprec(3000):
        tail = limit()
        for depth in range(300):  # t(depth) is the fraction from a(depth + 1) on, over that term
            tail = b(depth + 1) / (tail - a(depth))
            if depth and (ball := series.at(depth)) is not None:
                assert ball.contains(tail / a(depth + 1))
                balls.append(ball)
    assert len(balls) > 200
    assert balls[-1].rad() < arb(fmpq(1, 10**12))


lower_terms = st.lists(st.integers(-60, 60), min_size=2, max_size=2)


@given(lower_terms, lower_terms, st.integers(0, 5), st.sampled_from(["power", "root", "signs"]))
@settings(max_examples=25, derandomize=True)
def test_a_short_series_holds_a_long_one(f_terms, g_terms, excess, kind):
    f, g = fmpz_poly([*f_terms, 1]), fmpz_poly([*g_terms, 1])
    a, b = {
        "power": (f + g(fmpz_poly([1, 1])) + excess, -f * g),
        "root": (fmpz_poly([excess, 1]), f * fmpz_poly([g[0], 1])),
        "signs": (fmpz_poly([excess, 1]), f * g),
    }[kind]
    short, long = (tail_of(a.str(var="n"), b.str(var="n"), k) for k in (LEAST_ORDERS, 50))
    pairs = [(short.at(depth), long.at(depth)) for depth in (16, 50, 100, 200, 500, 2000, 10**6)]
    assert all(x.overlaps(y) for x, y in pairs if x is not None and y is not None)
    assert pairs[-1][0].contains(pairs[-1][1])
