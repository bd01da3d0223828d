"""The search for the best directions, and its command."""

import json
import math
import multiprocessing
import time
from contextlib import closing

import pytest
from support import shared_data

from modulon import cmf
from modulon.cmf.directions import ascent, best_directions, estimates
from modulon.cmf.directions.regions import region_of
from modulon.cmf.directions.workers import Workers
from modulon.parallel import forks

LOG2 = cmf.pfq(2, 1, -1)
RUKHADZE = 0.3458532


@pytest.fixture(autouse=True)
def _short_deep_walks(monkeypatch):
    *first, last = estimates.EFFORTS
    monkeypatch.setattr(estimates, "EFFORTS", (*first, last._replace(deep_bits=120_000)))


def directions(rows):
    return [tuple(row["trajectory"].values()) for row in rows]


def test_the_local_search_alone_finds_rukhadzes_direction(monkeypatch):
    monkeypatch.setattr(ascent, "_MOST_IN_A_GROWING_BOX", 10)
    monkeypatch.setattr(ascent, "_N_RESTARTS", 0)
    monkeypatch.setattr(ascent, "_PATIENCE", 1)
    [row] = best_directions(LOG2, (1, 1, 2), 1)
    assert row["start"] == {"x0": "1", "x1": "1", "y0": "2"}
    assert directions([row]) in ([(6, 7, 14)], [(7, 8, 14)])
    assert abs(row["delta"] - RUKHADZE) < row["delta_error"] + 1e-7 < 1e-6
    assert row["measured_delta"] == pytest.approx(RUKHADZE, abs=0.005)
    assert row["irrationality_measure"] == pytest.approx(3.8914, abs=1e-4)
    assert "log(2)" in row["identified"]


@pytest.mark.parametrize("number", range(1, 5))
def test_outside_vectors(number):
    case = json.loads(shared_data("discovery/directions.json").read_text())[number]
    sides = [range(first, last + 1) for first, last in case["box"]]
    field = cmf.known(case["field"]) if case["field"] == "zeta3" else cmf.pfq(**case["field"])
    box = dict(zip(field.axes, sides, strict=True))
    rows = best_directions(case["field"], case["start"], 4, trajectory=box)
    deltas = dict(zip(directions(rows), (row["delta"] for row in rows), strict=True))
    assert rows[0]["delta"] == pytest.approx(case["best"][0]["delta"], abs=0.001)
    for best in case["best"]:
        assert deltas[tuple(best["trajectory"])] == pytest.approx(best["delta"], abs=0.001)


def test_a_list_gives_a_row_to_each_primitive_direction_unless_rows_are_distinct():
    listed = [(7, 6, 14), (7, 8, 14), (8, 7, 14), (2, 2, 4), (0, 0, 0), (3, 1, 1), (1, 1, 3)]
    rows = best_directions({"p": 2, "q": 1}, (1, 1, 2), trajectory=listed, parameters={"z": -1})
    assert directions(rows) == [(7, 6, 14), (7, 8, 14), (1, 1, 3)]  # (6, 7, 14) is not in the list
    assert not any(row["images"] for row in rows)
    [row] = best_directions(LOG2, (1, 1, 2), 1, trajectory=listed, distinct=True)
    assert (directions([row]), row["images"]) == ([(7, 6, 14)], [{"x0": 7, "x1": 8, "y0": 14}])


@pytest.mark.parametrize(("distinct", "n_rows"), [(None, 1), (False, 2)])
def test_a_free_search_has_distinct_rows_by_default(monkeypatch, distinct, n_rows):
    monkeypatch.setattr(ascent, "explore", lambda found, *_: found.enter([(1, 2), (2, 1)]))
    assert len(best_directions("zeta3", (1, 1), distinct=distinct)) == n_rows


def test_an_empty_result_counts_the_reasons():
    with pytest.raises(cmf.WalkError) as caught:
        best_directions("zeta3", (1, 1), trajectory=[(1, 0), (-1, 0), (-1, 1), (2, 2)])
    assert str(caught.value).endswith(
        "left out: 2 for a pole or a step with no inverse, such as (-1, 0); "
        "1 for converging slower than exponentially or not at all, namely (1, 0)"
    )


def test_equal_eigenvalues_alone_make_no_images():
    listed = [(3, 4, 6), (4, 3, 6)]
    rows = best_directions(LOG2, ("1/2", 1, "3/2"), trajectory=listed, distinct=True)
    assert directions(rows) == listed
    assert rows[0]["rate"] == pytest.approx(rows[1]["rate"])
    assert rows[0]["irrationality_measure"] is None


def test_rows_are_the_same_with_and_without_processes():
    box = {"each": range(-1, 4)}
    rows = best_directions("e", (1, 1), 3, trajectory=box)
    with forks.forbidden():
        assert best_directions("e", (1, 1), 3, trajectory=box) == rows
    assert directions(rows)[0] == (1, 1)
    assert (rows[0]["delta"], rows[0]["rate"]) == (1, None)
    json.dumps(rows, allow_nan=False)


def test_the_reading_of_a_larger_field_counts():
    field, start, along = cmf.pfq(4, 3, 1), (2, 2, 2, 2, 4, 4, 4), (1, 1, 1, 1, 2, 2, 2)
    reading = {"inverse_transpose": True, "initial_values": [[115, 88, 17], [96, 73, 14]]}
    [row] = best_directions(field, start, trajectory=[along], column=0, **reading)
    assert row["identified"] == "zeta(3)"
    deep = field.delta(start, along, 3000, column=0, **reading)
    assert row["delta"] == pytest.approx(deep, abs=0.01)


def test_a_box_may_be_huge_or_far_from_the_origin():
    region = region_of({"x": {"from": 7, "to": 10**30, "step": 3}, "y": [5, 10**40]}, ("x", "y"))
    assert (10, 5) in region
    assert (4, 5) not in region
    assert (11, 5) not in region
    far = {"x0": [9], "x1": range(10, 12), "y0": [22]}
    assert directions(best_directions(LOG2, (1, 1, 2), 1, trajectory=far)) == [(9, 11, 22)]


def test_a_start_on_a_hyperplane_is_explained():
    with pytest.raises(cmf.WalkError, match=r"x0 - y0 \+ 1 = 0.*point is \(1, 1, 1, 3, 3\)"):
        best_directions("3F2_z1", (1, 1, 1, 2, 2), trajectory={"each": range(3)})


def test_a_spent_budget_is_an_error():
    with pytest.raises(cmf.WalkError, match="no direction was found in 1e-09 seconds"):
        best_directions(LOG2, (1, 1, 2), seconds=1e-9)


def test_leaders_that_one_prime_overstates_are_not_returned_at_the_deadline(monkeypatch):
    def explore(standings, *_):
        standings.enter(standings.regular([(6, 7, 14)]))
        standings.settle(1, effort=1)
        standings.enter(standings.regular([(7, 8, 16)]))
        assert standings.estimates[7, 8, 16].delta > RUKHADZE
        monkeypatch.setattr(Workers, "is_late", True)

    monkeypatch.setattr(ascent, "explore", explore)
    [row] = best_directions(LOG2, (1, 1, 2), seconds=600)
    assert (directions([row]), row["measured_delta"]) == ([(6, 7, 14)], None)


def _sleep(_, seconds):
    time.sleep(seconds)


def test_workers_are_killed_at_the_deadline_and_forked_again():
    before = set(multiprocessing.active_children())
    with closing(Workers(None)) as workers:
        workers.deadline = time.monotonic() + 0.05
        assert workers.map(_sleep, [3600]) == []
        assert set(multiprocessing.active_children()) <= before
        workers.deadline = math.inf
        assert workers.map(_sleep, [0, 0.001]) == [(0, None), (0.001, None)]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"top": 0}, ValueError, "top is 0"),
        ({"seconds": 0}, ValueError, "seconds must be above 0"),
        ({"seconds": math.nan}, ValueError, "seconds must be above 0"),
        ({"seconds": "10"}, TypeError, "seconds must be a number"),
        ({"start": (1, 1)}, ValueError, "a value for each of x0, x1, y0"),
        ({"start": (1, 1, 10**30)}, ValueError, "at most 500"),
        ({"field": "2F1"}, ValueError, "z needs a value"),
        ({"trajectory": [(1, "1/2", 2)]}, ValueError, "made of integers"),
        ({"trajectory": {"each": range(999), "sample": 2**21}}, ValueError, "at most 1,048,576"),
        ({"trajectory": [(2, 2, 4)]}, cmf.WalkError, "no trajectory that was given is primitive"),
        ({"trajectory": [(1, 1, 10**6)]}, cmf.WalkError, "at most 1,000 unit steps"),
        ({"trajectory": {"each": [0, 6]}}, cmf.WalkError, "a list gives single values"),
        ({"trajectory": [[0, 6]] * 3}, ValueError, "each of x0, x1, y0.*and a box is"),
        ({"distinct": "no"}, TypeError, "distinct must be true or false"),
        ({"depth": 100}, TypeError, "unexpected argument 'depth'"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        best_directions(**{"field": LOG2, "start": (1, 1, 2), **arguments})


def test_the_command(cli, tmp_path):
    log2 = "directions", "2F1", "--set", "z=-1", "--start", "1,1,2"
    status, out, _ = cli(*log2, "--box", "1,0:1,1:2", "--top", 1, "--json")
    assert (status, directions(json.loads(out))) == (0, [(1, 1, 2)])
    (listed := tmp_path / "listed.csv").write_text("x0,x1,y0\n6,7,14\n1,1,2\n")
    status, out, _ = cli(*log2, "--trajectories", listed, "--seconds", 600)
    assert status == 0
    assert out.index("(6, 7, 14)") < out.index("3.8914") < out.index("(1, 1, 2)")
    status, out, _ = cli("directions", "zeta3", "--start", "1,1", "--box", "1:2", "--distinct")
    assert (status, "(1, 2)" in out, "(2, 1)" in out) == (0, True, False)
    status, _, err = cli(*log2, "--box", "0:1,0:1")
    assert (status, "one for each of x0, x1, y0" in err) == (1, True)
    assert cli(*log2, "--box", "0:1", "--trajectories", listed)[0] == 2
