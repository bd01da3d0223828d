from itertools import count, product

import pytest
from shard_support import written_out

from modulon import cmf
from modulon.cmf.equivalences import lines as module
from modulon.cmf.equivalences.classes import classes_of
from modulon.cmf.equivalences.lines import line_classes
from modulon.cmf.shards import factors, symmetries

LOG2, ZETA3, LARGER = cmf.pfq(2, 1, -1), cmf.known("zeta3"), cmf.pfq(3, 2, -1)


@pytest.mark.parametrize("field", [LARGER, written_out(LARGER)], ids=["pFq", "matrices"])
def test_folds_symmetries_and_parallels_of_a_larger_field(field):
    start, trajectory = (1, 1, 1, 3, 3), (1, 2, 3, 4, 5)
    lines = [
        (start, trajectory),
        (start, (1, 2, 3, 4, 6)),
        (start, (3, 6, 9, 12, 15)),
        ((1, 1, 10**9, 3, 4), (3, 1, 2, 5, 4)),
        (("1/2", 1, 1, 3, 3), trajectory),
        ((2, "5/2", 1, 3, 3), (2, 1, 3, 4, 5)),
        (("1/2", 1, 1, 3, 3), (2, 1, 3, 4, 5)),
        (start, (-1, -2, -3, -4, -5)),
    ]
    assert line_classes(field, lines) == [[0, 2, 3], [1], [4, 5], [6], [7]]


def test_no_path_crosses_a_hyperplane_that_is_parallel_to_the_lines():
    trajectory = (0, 1, 2, 3, 4)
    lines = [((x, 1, 1, y, 9), trajectory) for x, y in [(1, 7), (-1, 7), (4, 8), (-3, 9)]]
    assert line_classes(LARGER, lines) == [[0, 2], [1, 3]]


def test_a_line_inside_a_hyperplane_joins_only_those_that_a_path_reaches():
    trajectory = (1, 2, 3, 1, 5)  # x0 - y0 stays as it is, and only the step from -1 to 0 is lost
    lines = [((x, x1, 1, 3, 9), trajectory) for x, x1 in [(2, 1), (3, 1), (2, 2), (1, 1), (5, 1)]]
    assert line_classes(LARGER, lines) == [[0, 2, 3], [1, 4]]


def test_a_factor_that_is_not_linear_stops_a_path():
    def step(factor):
        return [[factor, 0, 0], [0, 1, 0], [0, 0, 1]]

    # The corner of the second is that of x*y + z, which holds the whole line y = z = 0.
    field = cmf.CMF({"x": step("1"), "y": step("1"), "z": step("z^2 + z - 2")})
    curved = cmf.CMF({"x": step("(x*y + y + z)/(x*y + z)"), "y": step("(x*y + x + z)/(x*y + z)"),
                      "z": step("(x*y + z + 1)/(x*y + z)")})  # fmt: skip
    along_x = [((1, 0, z), (1, 0, 0)) for z in (2, 0, 3)]
    assert line_classes(field, along_x) == line_classes(curved, along_x) == [[0, 2], [1]]


def test_mirror_images_are_joined_through_their_fractions():
    lines = [((1, 1, 2), t) for t in [(3, 4, 6), (1, 1, 2), (3, 2, 6), (1, 1, 3), (2, 2, 3)]]
    assert line_classes(LOG2, lines) == [[0, 2], [1], [3, 4]]
    lines = [((2, 1), (5, 6)), ((1, 1), (1, 1)), ((1, 3), {"x": 6, "y": 5})]
    assert line_classes(ZETA3, lines) == [[0, 2], [1]]


@pytest.mark.parametrize(
    ("field", "starts", "side"),
    [(LOG2, [(1, 1, 2), (2, 1, 4), (2, 3, 1)], range(3)), (cmf.known("pi"), [(1, 1)], range(4))],
)
def test_the_classes_are_those_of_the_walks_own_fractions(field, starts, side):
    box = product(starts, product(side, repeat=len(field.axes)))
    lines = [line for line in box if field.measure(*line, 40).status == "ok"]
    expected = classes_of(field.pcf(*line)[0] for line in lines)
    assert 1 < len(expected) < len(lines)
    assert line_classes(field, lines) == expected


def test_slow_parallel_walks_with_unrelated_limits_stay_apart():
    # The limits hold zeta(3, 1/3) from the first three starts, and zeta(3, 2/3) from the others.
    lines = [((1, y), (1, 0)) for y in ("4/3", "7/3", "10/3", "1/3", "-5/3")]
    lines += [((1, "4/3"), (35, 0)), ((1, "-5/3"), (2, 0))]
    assert line_classes(ZETA3, lines) == [[0, 1, 2, 5], [3, 4, 6]]


def test_a_walk_without_a_fraction_stays_with_its_group(monkeypatch):
    def refuse(walk):
        raise cmf.WalkError("error", "no fraction")

    monkeypatch.setattr(module, "simplest_formula", refuse)
    lines = [((1, 1), t) for t in [(1, 2), (2, 1), (2, 4)]]
    assert line_classes(ZETA3, lines) == [[0, 2], [1]]


def test_a_field_that_is_too_large_to_examine_still_has_folds_and_paths(monkeypatch):
    monkeypatch.setattr(factors, "MAX_TERM_PRODUCTS", 0)
    monkeypatch.setattr(symmetries, "MAX_TRIALS", 0)
    lines = [((1, 1, 1, 3, y), (x, 4 - x, 2, 4, 5)) for x, y in [(1, 3), (3, 3), (1, 5)]]
    assert line_classes(written_out(LARGER), lines) == [[0, 2], [1]]


@pytest.mark.parametrize(("most", "expected"), [(0, []), (1, [[0, 1]]), (2, [[0, 1], [2, 3]])])
def test_reading_stops_at_the_walk_that_would_begin_one_class_more(most, expected):
    numbers = count()
    lines = (((1, 1), (1 + k // 2, 1)[:: (-1) ** k]) for k in numbers)
    assert line_classes(ZETA3, lines, most) == expected
    assert next(numbers) == 2 * most + 1
