"""The native screen for short relations among many numbers."""

import math
import random

import pytest

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import combinations, constant_lists
from modulon.cmf.naming.backends import cpu as screen
from modulon.device import cpu

SHAPES = [(2, 20), (3, 20), (7, 20), (8, 12), (9, 16), (20, 15), (38, 7), (66, 3), (72, 2)]


@pytest.fixture(params=cpu.isa_caps())
def isa(request, monkeypatch):
    monkeypatch.setenv("MODULON_ISA", request.param)


def row_of_length(draw, size, length):
    """Draw a sparse or a dense row that is at most this long, and nearly so."""
    row = [0.0] * size
    for k in draw.sample(range(size), draw.choice([min(size, 3), size])):
        row[k] = draw.gauss(0, 1)
    return [int(x * length / math.hypot(*row)) for x in row]


@pytest.mark.parametrize(("size", "height_bits"), SHAPES)
def test_a_planted_relation_is_never_ruled_out(isa, size, height_bits):
    draw = random.Random(size)
    for _ in range(8):
        row = row_of_length(draw, size, 2**height_bits)
        row[-1] = row[-1] if any(row) else 1
        pivot = max(range(size), key=lambda k: abs(row[k]))
        bits = draw.choice([100, 300, 440])
        numbers = [draw.randint(-(2**bits), 2**bits) >> draw.choice([0, 0, 40]) for _ in row]
        numbers[pivot] -= sum(k * x for k, x in zip(row, numbers, strict=True)) // row[pivot]
        noisy = [x + (3 if k > 0 else -3) for k, x in zip(row, numbers, strict=True)]
        assert not screen.rule_out_short(noisy, height_bits)


@pytest.mark.parametrize(("size", "height_bits"), SHAPES[:-2])
def test_random_numbers_are_ruled_out(isa, size, height_bits):
    draw = random.Random(size)
    for _ in range(8):
        assert screen.rule_out_short([draw.getrandbits(440) for _ in range(size)], height_bits)


@pytest.mark.parametrize("numbers", [[0, 0, 0], [1, 2, 4], [2**447] * 20, [-(2**447), 1] * 40])
def test_degenerate_numbers_are_not_ruled_out(isa, numbers):
    assert not screen.rule_out_short(numbers, 7)


def near_the_limit_of_a_short_relation(draw):
    basis = ["1", *constant_lists.COMBINED]
    shape = draw.choice(["({0})/{2}", "{2}/({0})", "({0})/({1})"])
    length = 2 ** ((6.5 if "{1}" in shape else 15) + draw.uniform(-0.5, 0.5))
    top, bottom = (
        " + ".join(map("{}*{}".format, row_of_length(draw, len(basis), length), basis))
        for _ in range(2)
    )
    return Limit.of(shape.format(top, bottom, draw.randint(1, 99))).ball(448)


def test_the_screen_loses_no_name(monkeypatch):
    draw, constants = random.Random(3), [*map(Limit.of, constant_lists.COMBINED)]
    values = [near_the_limit_of_a_short_relation(draw) for _ in range(10)]

    def found():
        return [next(combinations.short_names(value, constants), None) for value in values]

    screened = []
    for cap in cpu.isa_caps():
        monkeypatch.setenv("MODULON_ISA", cap)
        screened.append(found())
    monkeypatch.setattr(screen, "rule_out_short", lambda *_: False)
    expected = found()
    assert screened == [expected] * len(screened)
    assert 1 < sum(map(bool, expected)) < 9
