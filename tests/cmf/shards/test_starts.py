import re
from itertools import product

import pytest
from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st
from shard_support import with_hyperplanes

from modulon import cmf
from modulon.cmf.expressions.rational import number
from modulon.cmf.fields.field import rule_of
from modulon.cmf.shards import starts
from modulon.cmf.shards.hyperplanes import hyperplanes_of

FIELDS = [cmf.pfq(2, 1, -1), with_hyperplanes("xyz", ((2, 1, 0), 1), ((1, -3, 1), 0))]
VECTORS = st.tuples(*[st.integers(-2, 2)] * 3)


def advice(field, start, trajectory=None):
    return starts.advice(rule_of(field), [*map(number, start)], trajectory)


def offered(sentence):
    return [*map(number, re.fullmatch(r".* is \((.*)\)", sentence)[1].split(", "))]


def is_inside(hyperplanes, point, trajectory):
    return all(h.value(point) and h.value(point) * h.slope(trajectory) >= 0 for h in hyperplanes)


def test_the_sentence():
    assert advice(cmf.known("zeta3"), (0, "1/2")) == (
        "the start lies on the hyperplane x = 0; the nearest interior point is (1, 1/2)"
    )
    assert advice(cmf.known("zeta3"), (0, 0), (1, -1)) == (
        "the start lies on the hyperplanes x = 0 and y = 0; "
        "the nearest interior point for this trajectory is (1, -1)"
    )
    assert advice(cmf.known("zeta3"), (1, 1), (1, -1)) == ""


@given(st.sampled_from(FIELDS), VECTORS, VECTORS)
def test_no_interior_point_is_nearer(field, start, trajectory):
    hyperplanes, sentence = hyperplanes_of(rule_of(field), [fmpq()] * 3), advice(field, start)
    assert bool(sentence) != is_inside(hyperplanes, start, (0, 0, 0))
    if sentence:
        point = offered(advice(field, start, trajectory))
        assert is_inside(hyperplanes, point, trajectory)
        distance = int(sum(abs(x - y) for x, y in zip(point, start, strict=True)))
        for step in product(range(1 - distance, distance), repeat=3):
            if sum(map(abs, step)) < distance:
                nearer = [x + k for x, k in zip(start, step, strict=True)]
                assert not is_inside(hyperplanes, nearer, trajectory)


@pytest.mark.parametrize("trajectory", [[0] * 23, [1, -1, *[0] * 21]])
def test_a_large_field_is_offered_some_interior_point(trajectory):
    field = cmf.pfq(12, 11, 1)
    sentence = advice(field, [0] * 23, trajectory)
    assert "x5 = 0 and 149 more; an interior point" in sentence
    assert is_inside(hyperplanes_of(rule_of(field), [fmpq()] * 23), offered(sentence), trajectory)


def test_a_field_that_is_too_large_gets_no_advice():
    assert advice(cmf.CMF({"x": [["x^900 + x"]]}), [0]) == ""


def test_only_errors_that_a_hyperplane_can_cause_are_explained():
    rule, start = rule_of(cmf.known("zeta3")), [fmpq(0), fmpq(1)]
    pole, unsettled = cmf.WalkError("pole", "a pole", 3), cmf.WalkError("unsettled", "slow")
    found = starts.explained(rule, start, pole)
    assert (found.status, found.step) == ("pole", 3)
    assert found.message == f"a pole; {starts.advice(rule, start)}"
    assert starts.explained(rule, start, unsettled) is unsettled
    assert starts.explained(rule, [fmpq(1), fmpq(1)], pole) is pole


def test_the_point_that_is_offered_for_zeta2_works():
    field, trajectory = cmf.pfq(3, 2, 1), (12, 13, 14, 24, 28)
    with pytest.raises(cmf.WalkError, match=r"x0 - y0 \+ 1 = 0") as raised:
        field.delta((1, 1, 1, 2, 2), trajectory, 30)
    assert field.delta(offered(raised.value.message), trajectory, 30) > 0.15


def test_a_start_on_a_hyperplane_is_not_refused():
    assert advice(FIELDS[0], (1, 1, 2))
    assert FIELDS[0].delta((1, 1, 2), (1, 1, 2), 100) > 0.2
