import json
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from flint import fmpq, fmpz, fmpz_mat
from hypothesis import example, given
from hypothesis import strategies as st

from modulon import cmf
from modulon.cmf.expressions import rational
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.field_steps import one_matrix
from modulon.cmf.fields import carrying, column_keys, targets
from modulon.cmf.fields.field import rule_of, step_of
from modulon.cmf.fields.reading import Reading, readings_to_try
from modulon.cmf.naming import relations
from modulon.cmf.sweep.exact_pass import measure_walks
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.limits import trial_walk
from modulon.device import registry

ZETA3, F43 = cmf.known("zeta3"), cmf.known("4F3_z1")
START_4F3, ALONG_4F3 = [2] * 4 + [4] * 3, [1] * 4 + [2] * 3
READING = ("initial_values", "column", "inverse_transpose")


def only_row(field, start, trajectory, depth, target, **keys):
    [row] = cmf.search(field, pairs=[[start, trajectory]], depth=depth, target=target, **keys)
    return row


@pytest.mark.parametrize(
    ("size", "options", "expected"),
    [
        (2, {}, "1 0"),
        (2, {"column": 0, "inverse_transpose": True}, "0T 1T"),
        (3, {}, "2 2T 1 0 1T 0T"),
        (3, {"column": -2, "inverse_transpose": True}, "1T 1 2T 0T 2 0"),
        (3, {"projection": [[1, 1], [0, 0], [1, 1]]}, "None NoneT 2 1 0 2T 1T 0T"),
    ],
)
def test_the_order_of_the_readings(size, options, expected):
    readings = readings_to_try(Reading.of(size, options), size)
    assert [f"{x.column}{'T' * x.inverse_transpose}" for x in readings] == expected.split()


offsets = st.integers(-40, 40) | st.integers(-2100, 2100) | st.integers(-(2**63), 2**63 - 1)


@given(st.lists(st.tuples(offsets, offsets), min_size=1, max_size=4))
@example([(3, -3), (4, 0), (-4, 0), (1000, 0), (1003, 0), (1004, 0), (-(2**63), 0)])
def test_nearer_offsets_of_integers_and_of_arrays(points):
    batch = carrying.nearer_offsets(np.array(points, np.int64).T)
    for k, point in enumerate(points):
        length = max(map(abs, point)).bit_length()
        shifted = [[x >> (length - n) for x in point] for n in range(3) if length > 2]
        expected = [y for y in shifted if abs(y[0] - point[0]) + abs(y[1] - point[1]) <= 1000]
        assert [x for x, is_used in carrying.nearer_offsets(point) if is_used] == expected
        assert [[axis[k] for axis in x] for x, is_used in batch if is_used[k]] == expected


def test_a_nearer_start_keeps_the_fractions():
    expected = [(fmpq(1, 2), 0), (fmpq(3, 2), 0), (fmpq(5, 2), -1)]
    assert carrying.nearer_starts((fmpq(19, 2), fmpq(-5))) == expected


@given(
    st.lists(st.tuples(st.integers(-50, 50), st.integers(-9, 9)), min_size=2, max_size=4),
    st.integers(0, 900),
)
def test_a_key_is_as_defined_in_fractions(pairs, shift):
    before, after = [x for x, _ in pairs], [(x << shift) + y for x, y in pairs]
    key = column_keys.key_of([*map(fmpz, before)], [*map(fmpz, after)])
    pivot = [1000 * abs(x) >= 618 * max(map(abs, after)) for x in after].index(True)
    if before[pivot] * after[pivot] == 0:
        assert key is None
        return
    column = [Fraction(x, after[pivot]) for x in after]
    change = max(abs(x - Fraction(y, before[pivot])) for x, y in zip(column, before, strict=True))
    allowed = range(8, 192 * len(pairs) + 1, 8)
    bits = max((k for k in allowed if 16 * change * 2**k <= 1), default=0)
    assert key == (bits, tuple(math.floor(x * 2**bits + Fraction("0.381966")) for x in column))


@pytest.mark.parametrize("third", [0, 1, -1])
@pytest.mark.parametrize("place", [0, 2])
def test_an_entry_that_is_exactly_simple_gives_no_false_rows(third, place):
    with mpmath.workprec(400):
        numbers = [mpmath.mpf(1), mpmath.pi / 7]
        numbers.insert(place, mpmath.mpf(third))
        key = column_keys.key_of(*([fmpz(int(x * 2**k)) for x in numbers] for k in (200, 300)))
        top, bottom = column_keys.rows_for(Limit.of("pi"), key)
        assert abs(mpmath.fdot(top, numbers) / mpmath.fdot(bottom, numbers) - mpmath.pi) < 1e-100
    assert column_keys.rows_for(Limit.of("E"), key) is None


def test_a_key_loses_no_rows_that_the_whole_column_shows():
    assert cmf.known("pi").initial_values((1, 1), (0, 1), 60, "pi") == [[4, -6], [1, -2]]
    for top in (None, 1):
        target = "1000003*log(2)/777 + 5/1313"
        row = only_row(cmf.pfq(2, 1, -1), (2, 3, 4), (0, 2, 4), 40, target, top=top)
        assert row["initial_values"] == [[7878054714, -22321160203], [8161608, -24484824]]


@pytest.mark.parametrize("inverse_transpose", [False, True])
def test_rows_are_carried_to_a_far_start(inverse_transpose):
    walk, reading = ((37, 22), (2, 1), 100), {"inverse_transpose": inverse_transpose}
    rows = ZETA3.initial_values(*walk, "zeta(3)", **reading)
    assert max(map(abs, rows[0])) > 2**100 and math.gcd(*rows[0], *rows[1]) == 1 and rows[1][0] > 0
    value = ZETA3.convergent(*walk, initial_values=rows, **reading)
    with mpmath.workdps(120):
        assert abs(mpmath.mpf(value.numerator) / value.denominator - mpmath.zeta(3)) < 1e-100
    assert only_row(ZETA3, *walk, "zeta(3)", **reading)["initial_values"] == rows


@pytest.mark.parametrize("matrix_along", [carrying.matrix_along, one_matrix])
@pytest.mark.parametrize(
    ("field", "start", "offsets"),
    [
        (ZETA3, ["1/2", 1], [30, 7]),
        (ZETA3, [f"1/{2**70}", 2], [3, -1]),
        (F43, START_4F3, [1, 1, 2, 2, 9, 8, 7]),
    ],
)
def test_the_matrix_of_a_way_is_that_of_one_step(matrix_along, field, start, offsets):
    found = matrix_along(rule_of(field), tuple(map(rational.number, start)), offsets).entries()
    expected = [x for row in field.walk(start, offsets, 1) for x in row]
    assert [Fraction(int(x), int(found[0])) * expected[0] for x in found] == expected


@pytest.mark.parametrize("matrix_along", [carrying.matrix_along, one_matrix])
def test_nothing_is_carried_over_a_pole_or_a_singular_matrix(matrix_along):
    rule = rule_of(cmf.CMF({"x": [["1/(x - 3)", 0], [0, 1]]}))
    assert matrix_along(rule, (fmpq(1),), [5]) is None
    assert carrying.carried(((1, 0), (0, 1)), fmpz_mat([[1, 2], [2, 4]]), False) is None


def test_carried_rows_stay_short_enough_for_json():
    unit, largest = ((1, 0), (0, 1)), 2**carrying.MAX_ROW_BITS - 1
    rows = carrying.carried(unit, fmpz_mat([[largest, 0], [0, -1]]), False)
    assert json.loads(json.dumps(rows)) == [[-largest, 0], [0, 1]]
    assert carrying.carried(unit, fmpz_mat([[largest + 1, 0], [0, 1]]), False) is None


def test_a_walk_that_stands_still_is_confirmed_only_at_its_own_value():
    step = step_of(ZETA3, (1, 1), (1, 1))
    walk = Reading.of(2, {"initial_values": [[3, 3], [2, 2]]}).walk(step)
    assert targets.is_confirmed(walk, 50, Limit.of("3/2"), registry.host())
    assert not targets.is_confirmed(walk, 50, Limit.of("zeta(3)"), registry.host())


@pytest.mark.parametrize(
    ("given", "column"), [({}, 2), ({"column": 0}, 0), ({"projection": [[1, 1]] * 3}, None)]
)
def test_a_row_names_the_reading_that_reproduces_it(given, column):
    walk = START_4F3, ALONG_4F3, 60, "zeta(3)"
    assert F43.initial_values(*walk, **given) is None
    row = only_row(F43, *walk, top=1, **given)
    assert (row["column"], row["inverse_transpose"], row["identified"]) == (column, True, "zeta(3)")
    assert F43.delta(*walk, **given | {key: row[key] for key in READING}) == row["delta"]


def test_the_table_and_the_report_follow_the_reading_of_the_row(cli, tmp_path):
    search, results, page = (tmp_path / name for name in ("s.toml", "o.jsonl", "page.html"))
    search.write_text(
        f'field = "4F3_z1"\nstart = {START_4F3}\ntrajectory = {ALONG_4F3}\n'
        'target = "zeta(3)"\ndepth = 40'
    )
    assert "column 2 of the inverse transpose" in cli("search", search, "-o", results)[1]
    row = json.loads(results.read_text().splitlines()[1])
    cli("report", results, "-o", page)
    text = page.read_text("utf-8").replace("\N{MINUS SIGN}", "-")
    assert f"depth 40, delta {row['delta']:.7g}" in text


def test_another_column_is_tried():
    """The last column is constant, and the first has a partial sum of the series for e."""
    field = cmf.CMF({"x": [["x", 0], [1, 1]]})
    assert field.initial_values([1], [1], 60, "E") is None
    row = only_row(field, [1], [1], 60, "E")
    assert [row[key] for key in READING] == [[[1, 1], [1, 0]], 0, False]


def test_rows_depend_on_no_other_walk_and_one_limit_takes_one_lll(monkeypatch):
    keys = {"field": "zeta3", "target": "zeta(3)", "depth": 150}
    keys |= {"start": {"x": [1, 9, 20], "y": [1, 13]}, "trajectory": [[1, 1], [2, 1]]}
    runs, real = [], relations.rows_leading_to
    monkeypatch.setattr(relations, "rows_leading_to", lambda *a: runs.append(a) or real(*a))

    def rows(indices):
        column_keys.rows_for.cache_clear()
        return [x.row for x in measure_walks(Plan.of(keys), indices, registry.host())]

    together = rows([*range(12)])
    assert (len(runs), {row["status"] for row in together}) == (1, {"ok"})
    assert [rows([k])[0] for k in range(12)] == together


@pytest.mark.parametrize(("depth", "status"), [(8, "unsettled"), (200, "not_converging")])
def test_a_plain_miss_takes_no_trial_walk(monkeypatch, depth, status):
    monkeypatch.setattr(trial_walk, "run", None)
    row = only_row(F43, START_4F3, ALONG_4F3, depth, "Catalan", inverse_transpose=True)
    assert [row[key] for key in ("status", *READING)] == [status, None, None, None]
