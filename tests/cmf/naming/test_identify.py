import csv
import random

import pytest
from flint import ctx
from hypothesis import given
from hypothesis import strategies as st
from support import shared_data

from modulon import cmf
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import relations
from modulon.cmf.naming.backends import cpu as screen
from modulon.cmf.naming.relations import CONSTANTS
from modulon.device import cpu


def digits(text, count=80):
    return Limit.of(text).ball(600).str(count, radius=False)


def agree(first, second):
    with ctx.workprec(2000):
        return abs(Limit.of(first).ball(2000) - Limit.of(second).ball(2000)) < 1e-300


@pytest.mark.parametrize(
    "text", ["6/zeta(3)", "1 - sqrt(2)", "(1 + E)/(E - 1)", "22/7", "(sqrt(5) + 1)/2", "-pi**2/6"]
)
def test_familiar_limits(text):
    assert agree(cmf.identify(digits(text)), text)


@given(st.tuples(*[st.integers(-(10**6), 10**6).filter(bool)] * 4), st.sampled_from(CONSTANTS))
def test_mobius_images(integers, constant):
    text = "({1}*({0}) + {2})/({3}*({0}) + {4})".format(constant, *integers)
    assert agree(cmf.identify(digits(text)), text)


@pytest.mark.parametrize("count", [12, 16, 20, 30, 40, 80])
def test_random_digits_get_no_name(count):
    draw = random.Random(count)
    assert not any(cmf.identify(f"1.{draw.randrange(10**count):0{count}}") for _ in range(10))


def test_a_relation_that_fails_on_later_digits_is_not_reported():
    assert cmf.identify(digits("4/pi + 10**-70")) is None


def test_other_constants():
    assert cmf.identify(digits("3/tan(2)")) is None
    assert cmf.identify(digits("3/tan(2)"), ["tan(2)"]) == "3/tan(2)"
    assert cmf.identify(digits("4/pi"), ["tan(2)"]) is None


def test_published_limits_are_recovered():
    with shared_data("cmf/pcfs.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if float(row["convergence_rate"] or 0) > 0.5]
    for row, result in zip(rows, cmf.deltas(rows, 300), strict=True):
        assert agree(cmf.identify(result.value), row["limit"])


def near_the_limits_of_lll(draw):
    """Make a decimal whose relation, if it has one, is about as large as LLL can find."""
    count = draw.choice([40, 60, 80, 100, 150])
    bits = max(2, min(count * 5 // 8, 52) + draw.randint(-6, 6))
    a, b, d, e = (draw.choice([-1, 1]) * draw.randint(1, 2**bits) for _ in range(4))
    c = draw.choice([*CONSTANTS, f"sqrt({draw.randint(2, 99)})", "0", "tan(1)"])
    scale = draw.choice(["1", "1", "1", "2**20", "2**-30", "2**60"])
    noise = draw.choice(["0", "0", f"10**-{draw.randint(count // 2, count)}"])
    return digits(f"{scale}*({a}*({c}) + {b})/({d}*({c}) + {e}) + {noise}", count)


def named_as_in_a_search(decimal):
    ball = relations.ball_of(decimal)
    return relations.algebraic(ball) or relations.mobius(ball, [*map(Limit.of, CONSTANTS)])


def test_the_screen_loses_no_name(monkeypatch):
    draw = random.Random(14)
    values = [near_the_limits_of_lll(draw) for _ in range(120)]
    screened = []
    for cap in cpu.isa_caps():
        monkeypatch.setenv("MODULON_ISA", cap)
        screened.append([*map(named_as_in_a_search, values)])
    monkeypatch.setattr(screen, "rule_out", lambda lattices, *_: [False] * len(lattices))
    expected = [*map(named_as_in_a_search, values)]
    assert screened == [expected] * len(screened)
    assert 12 < sum(map(bool, expected)) < 108


@pytest.mark.parametrize("count", [80, 150])
def test_the_screen_spares_random_digits_nearly_every_lll(monkeypatch, count):
    draw, calls = random.Random(count), []
    monkeypatch.setattr(relations, "_relations", lambda numbers, _: calls.append(numbers) or ())
    for _ in range(50):
        named_as_in_a_search(f"{draw.randint(-99, 99)}.{draw.randrange(10**count):0{count}}")
    assert len(calls) < 10  # of 500
