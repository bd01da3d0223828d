"""Searches that keep only their hits, and group them into classes."""

import json
import math
import sys
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parallel_support import MODULON, finished, mpiexec
from support import ROOT, shared_data

from modulon import cmf
from modulon.cmf.growth.reduction import has_factorial_reduction
from modulon.cmf.sweep import classes, discovery, run
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.inputs import spaces
from modulon.cmf.sweep.plan import Plan
from modulon.device import registry

ZETA3 = {
    "family": {"a": "u*(n^3 + (n + 1)^3) + v*(2n + 1)", "b": "-w^2*n^6"},
    "coefficients": {"u": [1, 2, 3], "v": range(-2, 16), "w": [1, 2]},
    "depth": 100,
}
LINEAR = {"family": {"a": "u*n + v", "b": "w*n + x"}, "depth": 100}
LINEAR["coefficients"] = {"u": [1, 2], "v": range(1, 5), "w": [-1, 0, 1], "x": [0, 1]}
FIELD = {"field": "zeta3", "start": {"x": [1, 2], "y": 1}, "trajectory": {"each": range(4)}}
FIELD["depth"] = 60
TOML = """
family = { a = "u*(n^3 + (n + 1)^3) + v*(2n + 1)", b = "-w^2*n^6" }
coefficients = { u = [1, 2], v = { from = 0, to = 4 }, w = [1, 2] }
depth = 100
select = "factorial_reduction"
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(TOML)


def search(*field, **keys):
    return list(cmf.search(*field, **keys))


def indices(rows):
    return [row["index"] for row in rows]


def formula(row):
    return cmf.PCF(row["a"], row["b"])


def power_of_the_factorial(row):
    """The power of N! in the reduced q, from plain integers."""
    h = [math.log2(formula(row).convergent(depth).denominator) / depth for depth in (250, 1000)]
    return (h[1] - h[0]) / 2


@pytest.fixture(scope="module")
def reducing():
    every = [row for row in search(**ZETA3) if row["status"] == "ok"]
    return indices(row for row in every if power_of_the_factorial(row) < 0.4)


@pytest.fixture(scope="module")
def linear_names():
    every = [row for row in search(**LINEAR) if row["status"] == "ok"]
    return [(row["index"], formula(row).identify(["E", "E^2"])) for row in every]


def test_factorial_reduction_selects_the_formulas_whose_q_grows_exponentially(device, reducing):
    hits = search(**ZETA3, select="factorial_reduction", device=device)
    assert indices(hits) == reducing
    names = {tuple(map(int, row["coefficients"].values())): row["identified"] for row in hits}
    assert names[1, 0, 1] == "1/zeta(3)"
    assert names[2, 3, 2] == "2/(7*zeta(3) - 8)"
    assert (2, 15, 2) in names and (2, 13, 2) not in names


def test_named_selects_what_identify_names(device, linear_names):
    hits = search(**LINEAR, select="named", constants=["E", "E^2"], device=device)
    assert [(row["index"], row["identified"]) for row in hits] == [x for x in linear_names if x[1]]
    assert 5 < len(hits) < len(linear_names)


def test_named_finds_slow_formulas_and_several_constants():
    family = {"a": "2n^5 + 5n^4 + 22n^3 + 28n^2 + u*n + v", "b": "-n^10"}
    [hit] = search(family=family, coefficients={"u": [15, 16], "v": [3, 4]}, select="named")
    assert hit["identified"] == "2/(2*zeta(5) - 2*zeta(3) + 1)"


def test_a_file_of_published_formulas_is_named(tmp_path):
    path = shared_data("discovery/formulas.json")
    cases = [case for case in json.loads(path.read_text()) if case["needs"] != "special function"]
    cases = cases[:-1:5]  # the last of these needs 300 digits
    (tmp_path / "f.json").write_text(json.dumps([{x: case[x] for x in "ab"} for case in cases]))
    assert indices(search(formulas="f.json", select="named", depth=50)) == [*range(len(cases))]


def test_hits_are_ranked_only_with_top():
    hits = search(**ZETA3, select="factorial_reduction")
    best = search(**ZETA3, select=["named", "factorial_reduction"], top=3)
    assert indices(hits) == sorted(indices(hits))
    assert best == sorted(hits, key=lambda row: -row["delta"])[:3]


def test_a_filter_comes_before_the_selection():
    [hit] = search(**ZETA3, select="named", filter={"near": "8/(7*zeta(3))"})
    assert hit["a"] == "6*n**3 + 9*n**2 + 5*n + 1"


@pytest.mark.parametrize("select", ["named", "factorial_reduction"])
def test_bad_rows_are_reported_and_large_ones_are_tested(cli, tmp_path, select):
    (tmp_path / "u.csv").write_text(f"u\n1/3\noops\n{2**40}\n0\n")
    (tmp_path / "b.toml").write_text(
        'family = { a = "u*(2n + 1)", b = "u^2*n^2" }\ncoefficients = "u.csv"\ndepth = 50'
    )
    status, out, errors = cli("search", "b.toml", "--select", select, "--json")
    assert (status, indices(json.loads(out))) == (0, [0, 2])
    assert "u.csv, line 3" in errors


SMALL = st.fractions(-9, 9, max_denominator=4)


@given(SMALL, SMALL, st.sampled_from(["1", "3", "n + 2", "v^2 + 1", "n^2 + u^2 + 1"]))
def test_integer_terms_have_the_ratios_of_their_member(u, v, bottom):
    family = {"a": f"(u*n^2 + v^2*n/3 + 1)/({bottom})", "b": f"(u^3*v*n + 1/2)/({bottom})^2"}
    plan = Plan.of({"family": family, "coefficients": [[u, v]]})
    a, b, fit = plan.source.integer_terms.of(spaces.coordinates(plan.space, np.arange(1), 2))
    own = plan.source.labels(plan.space[0])

    def at(coefficients, n):
        return sum(int(c) * n**k for k, c in enumerate(coefficients))

    def member(term, n):
        return cmf.PCF(own[term].replace("n", f"({n})"), 1).convergent(0)

    if fit[0]:
        for n in (2, 7):
            left = Fraction(at(b[0], n)) * member("a", n) * member("a", n - 1)
            assert left == member("b", n) * at(a[0], n) * at(a[0], n - 1)


def test_integer_terms_do_not_wrap():
    points = [[2**20], [2**21], [-(2**22)], [2**62]]
    plan = Plan.of({"family": {"a": "u^3*n", "b": "1"}, "coefficients": points})
    a, _, fit = plan.source.integer_terms.of(spaces.coordinates(plan.space, np.arange(4), 1))
    assert (fit.tolist(), a[0].tolist()) == ([True, False, False, False], [0, 2**60])


@pytest.mark.parametrize("sample", [None, 40])
def test_a_device_screens_a_grid_as_the_host_does(device, sample):
    family = {"a": "u*(2n + 1) + v", "b": "u^2*w*n^2/4"}
    grid = {"u": [1, "-2/3", 2**31, 2**40, 2**70], "v": [0, 1], "w": [4, "-1/2", 0, -40, "8/9"]}
    plan = Plan.of({"family": family, "coefficients": grid, "sample": sample})
    every = np.arange(plan.space.count)
    flags = backend_for(registry.get(device)).screen(plan)(every)
    assert flags.tolist() == backend_for(registry.host()).screen(plan)(every).tolist()
    walks = [plan.source.candidate(plan.space[k]).walk for k in every.tolist()]
    assert all(flags[k] for k, walk in enumerate(walks) if has_factorial_reduction(walk))
    assert 0 < flags.sum() < len(flags)


def test_inflated_formulas_are_one_class():
    family = {"a": "u*(2n + 1)", "b": "u^2*n^2"}
    [row] = search(family=family, coefficients={"u": [1, -1, 3]}, distinct=True, depth=100)
    assert (row["class_size"], sorted(row["members"])) == (3, [0, 1, 2])
    assert (row["convergence"], row["factorial_reduction"]) == ("exponential", True)
    assert abs(row["limiting_delta"] + 0.2087) < 2 * row["limiting_delta_error"] < 0.01
    assert row["catalogue"].startswith("equivalent to ")


def test_classes_hold_every_hit_once_and_differ():
    hits = {row["index"]: row for row in search(**LINEAR, select="named")}
    rows = search(**LINEAR, select="named", distinct=True)
    members = sorted(index for row in rows for index in row["members"])
    assert members == [k for k, row in hits.items() if row["kind"] != "rational"]
    assert len(rows) < len(members) < len(hits)
    for row in rows:
        for other in map(hits.get, row["members"]):
            assert other["delta"] <= row["delta"]
            assert cmf.equivalence(formula(row), formula(other)).status == "equivalent"
    assert search(**LINEAR, select="named", distinct=True, top=2) == rows[:2]
    for pair in combinations(map(formula, rows), 2):
        assert cmf.equivalence(*pair).status != "equivalent"


def test_a_field_has_one_row_for_each_direction(monkeypatch):
    monkeypatch.setattr(classes, "class_columns", lambda *_: {})
    every = search(**FIELD, distinct=True)
    assert every[0]["class_size"] == 6
    assert len({*every[0]["trajectory"].values()}) == 1
    for module in (discovery, run):  # the first ranking then holds only one class
        monkeypatch.setattr(module, "WIDENING", 2)
    assert indices(search(**FIELD, distinct=True, top=3)) == indices(every[:3])


def test_a_limit_that_is_seen_late_to_be_rational_has_no_class(tmp_path):
    keys = {"formulas": "f.csv", "depth": 100}
    (tmp_path / "f.csv").write_text("a,b\n4n + 3,-(2n + 2)(2n - 1)\n2,(2n - 1)^2\n")
    ranked = search(**keys, top=2)
    assert [(row["index"], row["kind"]) for row in ranked] == [(0, None), (1, None)]
    assert formula(ranked[0]).identify() == "2"
    assert indices(search(**keys, distinct=True, top=1)) == [1]


def test_a_long_multiple_of_a_direction_is_found_in_the_catalogue():
    [row] = search("zeta3", start=[1, 1], trajectory=[30, 30], depth=10, distinct=True)
    assert row["catalogue"].startswith("equivalent to Apery")
    assert abs(row["limiting_delta"] - 0.08053) < row["limiting_delta_error"] < 0.01


def test_the_catalogue_takes_a_users_formulas(tmp_path):
    keys = {"family": {"a": "5n + c", "b": "n^2"}, "coefficients": {"c": 2}, "distinct": True}
    assert search(**keys)[0]["catalogue"] == "not in the catalogue"
    (tmp_path / "mine.csv").write_text("a,b,name,source\n5n + 7,(n + 1)^2,mine,my notes\n")
    assert search(**keys, catalogue="mine.csv")[0]["catalogue"] == "equivalent to mine (my notes)"
    assert "catalogue" not in search(**keys | {"distinct": False}, catalogue="mine.csv")[0]


def test_a_search_file_runs_from_python(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/points.csv").write_text("c\n1\n3\n")
    text = 'family = { a = "2n + c", b = "n^2" }\ncoefficients = "points.csv"\nselect = "named"'
    (tmp_path / "sub/s.toml").write_text(text)
    assert [row["identified"] for row in search("sub/s.toml")] == ["4/pi"]
    assert len(search(tmp_path / "sub/s.toml", select=None, depth=50)) == 2
    assert len(search(ROOT / "examples/zeta3.toml", depth=20)) == 48
    with pytest.raises(ValueError, match=r"s\.toml: unknown key 'selct'"):
        cmf.search("sub/s.toml", selct="named")
    with pytest.raises(FileNotFoundError):
        cmf.search("absent.toml")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (ZETA3 | {"select": "name"}, "did you mean named"),
        (ZETA3 | {"select": True}, "use factorial_reduction, named"),
        (ZETA3 | {"distinct": "yes"}, "true or false"),
        (ZETA3 | {"catalogue": "mine.csv"}, "goes with distinct"),
        (
            {"field": "4F3_z1", "pairs": [[[1] * 7] * 2], "select": "factorial_reduction"},
            "needs a 2 x 2 field",
        ),
    ],
)
def test_bad_keys_are_named(keys, cause):
    with pytest.raises(ValueError, match=cause):
        cmf.search(**keys)


def test_a_start_on_a_hyperplane_is_explained(cli, tmp_path):
    keys = 'field = "3F2_z1"\nstart = [1, 1, 1, 2, 2]\ntrajectory = [1, 1, 1, 2, 2]\ndepth = 20'
    (tmp_path / "h.toml").write_text(keys)
    assert "hyperplane" in search("h.toml")[0]["message"]
    assert "hyperplane" in cli("search", "h.toml", "--top", 1)[2]
    scan = search("h.toml", start=[[1, 1, 1, 2, 2 + k] for k in range(101)], depth=2)
    assert "q is 0" in scan[0]["message"] and "hyperplane" not in scan[0]["message"]


@pytest.mark.parametrize("name", ["o.jsonl", "o.csv"])
@pytest.mark.parametrize("flags", [[], ["--distinct"], ["--top", 2]])
def test_a_file_of_hits_is_resumed(cli, tmp_path, monkeypatch, name, flags):
    monkeypatch.setattr(classes, "class_columns", lambda *_: {"factorial_reduction": True})
    command, path = ["search", "s.toml", "-o", name, *flags], tmp_path / name
    _, table, _ = cli(*command)
    whole = path.read_bytes()
    assert b"version" in whole and "zeta(3)" in table
    for size in (9, whole.index(b"\n") + 1, len(whole) - 9):
        path.write_bytes(whole[:size])
        assert cli(*command)[:2] == (0, table)
        assert path.read_bytes() == whole
    monkeypatch.setattr(run.strategies, "evaluate", None)
    monkeypatch.setattr(classes, "first_rows", None)
    assert cli(*command)[:2] == (0, table)
    assert path.read_bytes() == whole
    assert "a different search" in cli(*command, "--select", "named")[2]


def test_hits_outlast_a_stop_while_they_are_grouped(cli, tmp_path, monkeypatch):
    command = ["search", "s.toml", "--distinct", "-o"]
    cli(*command, "whole.jsonl")
    with monkeypatch.context() as patch:
        patch.setattr(classes, "first_rows", None)
        assert cli(*command, "o.jsonl")[0] == 70
    monkeypatch.setattr(run.strategies, "evaluate", None)
    assert cli(*command, "o.jsonl")[0] == 0
    assert (tmp_path / "o.jsonl").read_bytes() == (tmp_path / "whole.jsonl").read_bytes()


def test_ranks_find_the_same_classes():
    flags = ["--distinct", "--select", "named", "--select", "factorial_reduction"]
    status, out, _ = finished(*mpiexec(2), *MODULON, "search", "s.toml", *flags, "--json")
    assert status == 0
    assert json.loads(out) == search("s.toml", distinct=True, select=flags[2::2])


def test_the_check_with_mpmath_notices_a_wrong_name(tmp_path):
    formula = "4*n**2 + 3*n + 4,'-4*n**4 + 2*n**3"
    names = "8/(12 - pi**2)", "8/(12 - pi**2) + 1/10**25"
    lines = "".join(f"{formula},{name},not in the catalogue\n" for name in names)
    (tmp_path / "t.csv").write_text(f"a,b,identified,catalogue\n{lines}")
    status, out, _ = finished(sys.executable, ROOT / "examples/check_with_mpmath.py", "t.csv", 30)
    assert (status, [line.split()[0] for line in out.splitlines()]) == (1, ["agrees", "DIFFERS"])
