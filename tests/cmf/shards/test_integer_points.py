import random
from itertools import product

import pytest

from modulon.cmf.shards import integer_points
from modulon.cmf.shards.integer_points import Solver

# 27 <= 11x + 13y <= 45 and -10 <= 7x - 9y <= 4 have real solutions, but none in integers.
NO_INTEGERS = [((11, 13), -27), ((-11, -13), 45), ((7, -9), 10), ((-7, 9), 4)]


def holds(system, point):
    return all(sum(a * x for a, x in zip(row, point, strict=True)) + c >= 0 for row, c in system)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_thin_polyhedra_against_a_scan(size):
    draw, answers = random.Random(size).randint, set()
    box = [(tuple(s * (i == k) for i in range(size)), 3) for k in range(size) for s in (1, -1)]
    for _ in range(300):
        system = []
        for _ in range(draw(1, size)):
            normal, constant = tuple(draw(-9, 9) for _ in range(size)), draw(-20, 20)
            system += [(normal, constant), (tuple(-a for a in normal), draw(0, 4) - constant)]
        exists = any(holds(system, point) for point in product(range(-3, 4), repeat=size))
        found = Solver(size).point(system + box)
        assert holds(system + box, found) if exists else found is None
        answers.add(exists)
    assert answers == {True, False}


def test_an_unbounded_prism_without_integer_points():
    prism = [((a, b, -a - b), constant) for (a, b), constant in NO_INTEGERS]
    assert Solver(3).point(prism) is None


def test_a_narrow_cone_whose_first_point_is_far_away():
    cone = [((1000, -999), -1), ((-1001, 1000), -1)]
    assert Solver(2).point(cone) == [1999, 2001]


@pytest.mark.parametrize("limit", ["MAX_INEQUALITIES", "MAX_SHADOW"])
def test_the_work_has_a_limit(monkeypatch, limit):
    monkeypatch.setattr(integer_points, limit, 3)
    with pytest.raises(ValueError, match="too many, or their coefficients too large"):
        Solver(2).point(NO_INTEGERS)
