import csv
import json
import multiprocessing
import os
import signal
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, shared_data

from modulon import cmf
from modulon.cmf.sweep import disk_list
from modulon.cmf.sweep.inputs.spaces import Progression, Sample
from modulon.cmf.walks import batches
from modulon.device import cores, registry

GRID = {"x": {"from": 0, "to": 2}, "y": {"from": 0, "to": 2}}
SMALL = {"field": "zeta3", "start": {"x": 1, "y": 1}, "trajectory": GRID, "depth": 60}
FAMILY = {"family": {"a": "a1*n + a0", "b": "b2*n^2 + b1*n"}, "depth": 120}
FAMILY["coefficients"] = {"a0": [1, 3], "a1": range(7), "each": [-1, 0, 1]}


def search(**keys):
    return list(cmf.search(**keys))


def positions(rows, key):
    return [tuple(row[key].values()) for row in rows]


def test_the_zeta3_example_finds_apery(cli, tmp_path):
    status, out, _ = cli("search", ROOT / "examples/zeta3.toml", "-o", tmp_path / "out.jsonl")
    header, *rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert (status, header["version"], len(rows)) == (0, 1, 48)
    assert "status" not in header
    assert "best direction: (1, 1)" in out
    assert "48 walks: 45 ok, 3 rational" in out
    assert (rows[5]["start"], rows[5]["trajectory"]) == ({"x": "1", "y": "1"}, {"x": 1, "y": 1})
    assert rows[5]["delta"] == pytest.approx(0.08519932247158372, abs=1e-12)
    assert rows[5]["identified"] == "(1 - zeta(3))/zeta(3)"
    assert all((row["delta"] is None) == (row["status"] != "ok") for row in rows)


def test_the_2f1_sweep_finds_log_2():
    [best] = search(
        field=cmf.pfq(2, 1, z=-1),
        start=[(1, 1, 2), ("1/2", "1/2", "3/2")],
        trajectory={"each": range(3)},
        top=1,
    )
    assert best["delta"] == pytest.approx(0.284, abs=5e-4)
    assert best["identified"] == "(2*log(2) - 1)/(2*log(2))"


def test_every_device_gives_the_same_rows(device):
    for found, known in zip(search(**SMALL, device=device), search(**SMALL), strict=True):
        for key in ("delta", "blind_delta", "convergence_rate"):
            assert found.pop(key) == pytest.approx(known.pop(key), abs=1e-14)
        assert found == known


def test_top_is_the_head_of_the_whole_ranking_for_any_number_of_cores(monkeypatch):
    keys = FAMILY | {"constants": ["pi"]}
    rows = search(**keys)
    usable = [row for row in rows if row["status"] == "ok"]
    assert any("pi" in (row["identified"] or "") for row in usable)
    ranked = sorted(usable, key=lambda row: (row["kind"] == "rational", -row["delta"]))
    assert [row["index"] for row in rows] == list(range(126))
    for n_cores in (1, 5):
        monkeypatch.setattr(cores, "threads", lambda n=n_cores: n)
        monkeypatch.setattr(batches, "_WORTH_FORKING_STEPS", 0)
        assert search(**keys) == rows
        assert search(**keys, top=7) == ranked[:7]
        assert search(**keys, top=1000) == ranked


def test_quadratic_limits_get_their_kind_and_rational_ones_ranked_last():
    family = {"family": {"a": "a", "b": "b"}, "coefficients": [(2, -1), (1, 1), (5, -6), (7, 30)]}
    rows = search(**family, top=4)
    assert rows[0]["identified"] == "(sqrt(5) + 1)/2"
    assert [row["kind"] for row in rows] == ["quadratic", "rational", "rational", "rational"]
    slow = {"family": {"a": "2 + c*n", "b": "-1 + c*(n^2 + 1)"}, "coefficients": {"c": [0, 1]}}
    first, second = search(**slow, top=2)
    assert (first["kind"], second["kind"]) == (None, "rational")
    assert first["delta"] < second["delta"]


def test_a_pole_gives_its_step():
    [row] = search(field="2F1", parameters={"z": -1}, start=(-3, 1, "1/2"), trajectory=(1, 0, 0))
    assert (row["status"], row["step"], row["delta"]) == ("pole", 3, None)


def test_a_target_gives_each_walk_its_initial_values():
    found, missed = search(
        field={"p": 4, "q": 3, "z": 1},
        start=[2, 2, 2, 2, 4, 4, 4],
        trajectory=[[1, 1, 1, 1, 2, 2, 2], [0] * 7],
        inverse_transpose=True,
        column=0,
        target="zeta(3)",
    )
    assert found["initial_values"] == [[115, 88, 17], [96, 73, 14]]
    assert found["delta"] == pytest.approx(-0.0372, abs=1e-4)
    assert missed["delta"] is None


def test_forms_of_positions():
    def starts(given):
        return positions(search(**SMALL | {"start": given, "trajectory": (0, 0)}), "start")

    halves = [("1/2", "1"), ("1", "1")]
    assert starts({"x": {"from": "1/2", "to": "5/4", "step": "1/2"}, "y": 1}) == halves
    assert starts({"x": [0.5, 1], "each": [1]}) == halves
    assert starts([{"y": 1, "x": "1/2"}, np.array([1, 1])]) == halves
    assert starts(iter(halves)) == halves
    assert starts({"x": range(3, 0, -2), "y": 1}) == [("3", "1"), ("1", "1")]


@given(count=st.integers(1, 70), seed=st.integers(0, 2**70))
def test_a_sample_repeats_no_member(count, seed):
    sample = Sample(Progression(0, 1, count), 100, seed)
    assert sorted(sample[k] for k in range(sample.count)) == list(range(count))


def test_samples_follow_their_seed():
    def drawn(**keys):
        space = {"each": {"from": -(10**30), "to": 10**30}}
        return positions(search(**SMALL | {"start": space, "trajectory": (0, 0)}, **keys), "start")

    assert drawn(sample=3, seed=1) == drawn(sample=5, seed=1)[:3] != drawn(sample=3, seed=2)
    assert [Sample(Progression(0, 1, 1000), 4, 7)[k] for k in range(4)] == [521, 869, 102, 436]


def test_a_vast_search_starts_at_once_and_leaves_no_worker():
    rows = cmf.search(**SMALL | {"start": {"each": range(1, 10**8)}})
    assert [row["index"] for row in islice(rows, 30)] == list(range(30))
    del rows
    assert not multiprocessing.active_children()


def test_long_lists_go_to_disk(monkeypatch):
    monkeypatch.setattr(disk_list, "_IN_MEMORY", 3)
    for count in (2, 3, 4, 50):
        stored = disk_list.DiskList(["x" * k] for k in range(count))
        assert [stored[k] for k in range(stored.count)] == [["x" * k] for k in range(count)]


@pytest.mark.parametrize("divisor", ["1", "(n + a0)/(n + 1)"])
def test_the_filter_only_drops_rows(divisor):
    family = FAMILY | {"family": {"a": "a1*n + a0", "b": f"(b2*n^2 + b1*n)/({divisor})"}}
    exact, filtered = search(**family), search(**family, filter={"near": ["4/pi", "E"]})
    for row, known in zip(filtered, exact, strict=True):
        assert row == known or (row["status"], row["delta"]) == ("filtered", None)
        assert (row["a"], row["b"]) == (known["a"], known["b"])
    assert "4/pi" in {row["identified"] for row in filtered}
    assert {row["identified"] for row in filtered} <= {None, "4/pi", "E"}


def test_the_filter_drops_slow_walks_of_a_field():
    rows = search(**SMALL, filter={"tolerance": 1e-12})
    kept = positions([row for row in rows if row["status"] == "ok"], "trajectory")
    assert {(1, 1), (2, 1)} <= {*kept}
    assert rows[3]["status"] == "filtered"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"trajectroy": GRID}, "unknown key 'trajectroy' .* did you mean trajectory"),
        ({"start": {"x": 1, "w": 1}}, "unknown axis 'w' in start"),
        ({"start": {"x": 1}}, "no values for the axis y"),
        ({"trajectory": {"x": ["1/2"], "y": 1}}, "trajectory.x: .* 1/2 is a fraction"),
        ({"trajectory": {"x": {"from": 0, "to": 1, "step": 0.5}, "y": 1}}, "is a fraction"),
        ({"trajectory": {"x": {"from": 3, "to": 0}, "y": 1}}, "do not lead from 3 to 0"),
        ({"trajectory": {"x": {"form": 0, "to": 1}, "y": 1}}, "did you mean from"),
        ({"trajectory": None}, "needs both start and trajectory"),
        ({"start": []}, "start is empty"),
        ({"start": {"each": range(10**12)}}, "draw some with the key sample"),
        ({"field": "2F1"}, "parameter z needs a value"),
        ({"field": {"x": [["x", 1], [0, 1]], "y": [["y", 0], [1, 1]]}}, "not conservative"),
        ({"top": 0}, "top is 0; it must be at least 1"),
        ({"seed": 1}, "seed goes with sample"),
        ({"filter": {"tolerance": "small"}}, "tolerance must be"),
        ({"coefficients": {}}, "goes with family"),
        ({"family": FAMILY["family"]}, "exactly one of"),
        ({"limit": "pi", "target": "pi"}, "not both"),
    ],
)
def test_mistakes_are_named_before_any_walk(change, cause):
    with pytest.raises(ValueError, match=cause):
        cmf.search(**SMALL | change)


@pytest.mark.parametrize("change", [{"top": 2.0}, {"sample": "3"}, {"sample": 3, "seed": True}])
def test_a_count_must_be_an_integer(change):
    with pytest.raises(TypeError, match="must be an integer"):
        cmf.search(**SMALL | change)


def test_files_of_positions_with_a_bad_row(cli, tmp_path):
    (tmp_path / "starts.csv").write_text("my starts\n\nY;X\n1;1/2\n1;oops\n1;2\n")
    (tmp_path / "along.jsonl").write_text('[1, 1]\n{"x": 2, "y": 1}\n')
    (tmp_path / "s.toml").write_text(
        '\ufefffield = "zeta3"\nstart = "starts.csv"\ntrajectory = { file = "along.jsonl" }'
    )
    status, _, err = cli("search", tmp_path / "s.toml", "--depth", 50, "-o", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert status == 0
    assert "starts.csv, line 5" in err
    assert [row["status"] for row in rows] == ["ok", "ok", "error", "error", "ok", "ok"]
    assert (rows[1]["start"], rows[1]["trajectory"], rows[2]["line"]) == (
        "x=1/2 y=1",
        "x=2 y=1",
        "5",
    )
    assert cli("search", tmp_path / "s.toml", "-o", tmp_path / "starts.csv")[0] == 1
    assert (tmp_path / "starts.csv").read_text().startswith("my starts")


@pytest.mark.parametrize("name", ["best.jsonl", "best.csv"])
def test_the_best_walks_can_be_run_again_deeper(cli, tmp_path, name):
    cli("search", ROOT / "examples/zeta3.toml", "--depth", 40, "--top", 2, "-o", tmp_path / name)
    rows = search(field="zeta3", pairs=tmp_path / name, depth=200)
    assert [(row["depth"], row["status"]) for row in rows] == [(200, "ok")] * 2


def test_the_layouts_of_other_programs():
    samples = shared_data("cmf/samples")
    shifts = {"file": samples / "tasks_6f5_zeta5_shifts.jsonl", "offset": [1] * 6 + [2] * 5}
    keys = {"start": shifts, "trajectory": [1] * 6 + [2] * 5, "depth": 20}
    rows = list(islice(cmf.search(samples / "cmfs_level1.jsonl", **keys), 3))
    assert rows == list(islice(cmf.search(cmf.pfq(6, 5, z=1), **keys), 3))
    assert positions(rows, "start")[1][:3] == ("9/8", "7/8", "3/4")

    rows = search(field=cmf.pfq(2, 1, z="1/2"), pairs=samples / "cmf_pcfs.json", depth=20)
    assert positions(rows, "start")[0] == ("-1/2", "-1/2", "1/2")
    assert positions(rows, "trajectory")[0] == (-2, 2, 0)
    named = {"file": samples.parent / "cmfs.json", "name": "zeta3"}
    assert search(**SMALL | {"field": named}) == search(**SMALL)


def test_a_field_file_is_believed_over_its_label(tmp_path):
    matrices = {"x0": {"0,1": "1", "1,0": "1", "1,1": "x0"}}
    (tmp_path / "f.json").write_text(json.dumps({"p": 1, "q": 0, "z": "2", "matrices": matrices}))
    [row] = search(field=tmp_path / "f.json", start=[1], trajectory=[1], depth=30)
    assert row["delta"] == pytest.approx(cmf.PCF("n", "1").delta(30))


def test_a_killed_worker_is_an_error_and_not_a_hang(monkeypatch):
    monkeypatch.setattr(cores, "threads", lambda: 2)
    parent = os.getpid()

    def work(batch):
        if os.getpid() != parent and 3 in batch:
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(ChildProcessError, match="killed"):
        list(batches.map_batches(work, 100, 1000, registry.get("cpu")))


def test_a_search_file_given_as_a_field_gets_directions():
    with pytest.raises(ValueError, match="run a search file with modulon search"):
        cmf.search({"file": "zeta3.toml"})
