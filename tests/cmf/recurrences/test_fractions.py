"""A second-order walk and its deflated fraction have the same values."""

from itertools import islice

import pytest
from flint import fmpz, fmpz_mat, fmpz_poly
from hypothesis import given, settings
from hypothesis import strategies as st

from modulon import cmf
from modulon.cmf.formulas.pcf import walk_of
from modulon.cmf.recurrences.deflation import deflate
from modulon.cmf.recurrences.fractions import fraction_of
from modulon.cmf.walks.limits.roots import shifted
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import Walk

N, ONE = fmpz_poly([0, 1]), fmpz_poly([1])
SMALL = st.integers(-3, 3)
FACTORED = st.builds(
    lambda c, factors: fmpz_poly([c]) * product(factors),
    st.integers(-6, 6),
    st.lists(st.tuples(st.integers(-4, 4), st.integers(1, 2)), max_size=3),
)


def product(factors):
    return ONE if not factors else fmpz_poly([*factors[0]]) * product(factors[1:])


def values(walk):
    """Give p and q at each depth, by plain products."""
    matrix, depth = walk.rows, 0
    while True:
        yield (matrix * walk.columns).entries()[::3]
        matrix, depth = matrix * walk.step.at(depth), depth + 1


def check(walk):
    found = fraction_of(walk)
    theirs = islice(values(walk), found.lag, found.lag + 12)
    for (p, q), ours in zip(theirs, values(found.walk()), strict=False):
        top, bottom = (found.mobius * fmpz_mat(2, 1, ours)).entries()
        assert (top or bottom) and (p or q) and top * q == bottom * p
    assert found.walk().is_endless and found.a.leading_coefficient() > 0
    for factor, _ in found.a.factor()[1]:
        assert found.b % (factor * shifted(factor, -1))
    assert all(found.b.content() % prime**2 for prime, _ in found.a.content().factor())
    return found


def plain_walk(matrix, rows=(1, 0, 0, 1), column=(0, 1)):
    step = Step([[ONE * x for x in row] for row in matrix], ONE, ONE)
    return Walk(step, fmpz_mat(2, 2, [*rows]), fmpz_mat([[x, x] for x in column]))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.tuples(*[FACTORED] * 4), st.tuples(*[SMALL] * 4), st.tuples(SMALL, SMALL))
def test_any_walk_has_its_fraction_or_no_limit(entries, rows, column):
    walk = plain_walk([entries[:2], entries[2:]], rows, column)
    try:
        check(walk)
    except cmf.WalkError:
        seen = [*islice(values(walk), 8)]
        repeats = all(p * s == q * r for (p, q), (r, s) in zip(seen, seen[2:], strict=False))
        assert repeats or not walk.is_endless


@pytest.mark.parametrize(
    ("formula", "deflated", "lag"),
    [
        (("2n + 1", "n^2"), ("2n + 1", "n^2"), 0),
        (("-6(2n + 1)", "36n^2"), ("2n + 1", "n^2"), 0),
        (("(2n + 1)(n + 5)", "n^2 (n + 5)(n + 4)"), ("2n + 1", "n^2"), 0),
        (("(2n + 1)/(3n + 2)", "n^2/((3n + 2)(3n - 1))"), ("2n + 1", "n^2"), 0),
        (("2n + 1", "n^2", "7/3"), ("2n + 1", "n^2"), 0),
        (("(n - 2)(2n + 1)", "n^2 (2n - 1)"), ("(n - 2)(2n + 1)", "n^2 (2n - 1)"), 0),
        (("1", "1/n"), ("n + 1", "n"), 1),
    ],
)
def test_a_fraction_is_deflated(formula, deflated, lag):
    found = check(walk_of(cmf.PCF(*formula)))
    assert (found.walk().step, found.lag) == (walk_of(cmf.PCF(*deflated)).step, lag)


def test_a_chain_of_factors_is_divided_out_whole():
    divisor = (N + 2) * (N + 4)
    a, b, found = deflate(divisor * (N + 3), divisor * shifted(divisor, -1))
    assert (a, b, found) == (N + 3, ONE, divisor)


def test_large_contents_are_not_factored():
    first, second = fmpz(2) ** 521 - 1, fmpz(2) ** 607 - 1
    both = first * second
    assert deflate(N * both, ONE * 3 * both**2)[:2] == (N, 3 * ONE)
    assert deflate(N * both, ONE * both)[:2] == (N * both, ONE * both)
    assert deflate(N * 12 * both**2, ONE * 12 * both**2)[:2] == (N * 6 * both, 3 * ONE)


def test_the_fraction_begins_after_a_repeated_value():
    assert check(plain_walk([[1, N - 40], [0, N + 2]])).lag == 43
    with pytest.raises(cmf.WalkError, match="begins at depth 1000000000003"):
        fraction_of(plain_walk([[1, N - 10**12], [0, N + 2]]))


@pytest.mark.parametrize(
    ("walk", "status"),
    [
        (plain_walk([[N + 1, 0], [1, 2]]), "rational"),
        (plain_walk([[1, 1], [N + 2, 1]], rows=(1, 2, 2, 4)), "rational"),
        (plain_walk([[0, N + 1], [1, 0]]), "not_converging"),
        (plain_walk([[1, 1], [N + 2, 1]], column=(0, 0)), "small_denominator"),
        (walk_of(cmf.PCF("n + 1", "n - 3")), "rational"),
        (walk_of(cmf.PCF("1", "1/(n - 3)")), "pole"),
    ],
)
def test_a_walk_without_a_fraction_says_why(walk, status):
    with pytest.raises(cmf.WalkError) as caught:
        fraction_of(walk)
    assert caught.value.status == status
