import itertools
import json
from dataclasses import asdict

import pytest
from support import optional_module

from modulon import bench
from modulon.bench import measure, report
from modulon.bench.measure import Measurement, Row, best, confirm, samples_of, spread_of
from modulon.errors import VerificationError


def test_a_quick_run_keeps_its_rows_and_charts(cli, tmp_path):
    optional_module("matplotlib")
    options = "--quick", "--device", "cpu", "--json", "-o", tmp_path
    status, output, _ = cli("bench", "hashes", *options)
    results = json.loads(output)
    assert status == 0 and results == json.loads((tmp_path / "bench.json").read_text())
    assert (results["format"], results["version"]) == ("modulon-bench", 1)
    assert results["hardware"]["cpu"] and results["software"]["numpy"]
    beside_miden = [row for row in results["rows"] if row["peer"] == "Miden"]
    assert beside_miden
    for row in beside_miden:
        assert row["value"] == min(row["samples"]) and row["spread"] >= 0
        assert (row["quoted"], row["peer_samples"], row["peer_spread"]) == (True, [], None)
    for chart in ("ratios.png", "sizes.png"):
        assert (tmp_path / chart).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("unit", "ratio", "met"), [("GB/s", 2, True), ("ms", 0.5, False)])
def test_a_row_knows_which_way_is_better(unit, ratio, met):
    row = Row("work", "cpu", 4, unit, "peer", 2, target=3)
    assert (row.ratio, row.met) == (ratio, met)


def test_a_wrong_result_is_not_timed():
    with pytest.raises(VerificationError, match="not timed"):
        confirm(False, "work")


def test_a_timing_keeps_its_samples_when_it_becomes_a_rate(monkeypatch):
    clock = itertools.accumulate([0, 8, 0, 4, 0, 16])
    monkeypatch.setattr(measure.time, "perf_counter", lambda: next(clock))
    time = measure.seconds(lambda: None, samples=3, calls=2)
    monkeypatch.undo()
    assert (time, samples_of(time)) == (2, (4, 2, 8))
    rate = 2 * (64 / time / 4) * 0.5
    assert (rate, samples_of(rate)) == (8, (4, 8, 2))
    assert samples_of(asdict(Row("work", "cpu", rate, "GB/s"))["value"]) == (4, 8, 2)


def test_a_figure_made_of_two_timings_claims_no_spread():
    first, second = Measurement(6, [6, 7]), Measurement(2, [2, 3])
    figures = [first / second, first * second, first - second]
    assert figures == [3, 12, 4]
    assert [spread_of(figure) for figure in [*figures, Measurement(1, [1])]] == [None] * 4


def test_the_best_of_several_timings_has_the_samples_of_all():
    time = best([Measurement(3, [3, 5]), Measurement(2, [4, 2]), 7.0])
    assert (time, time.samples) == (2, (3, 5, 4, 2, 7))


def test_the_table_shows_both_spreads(cli, monkeypatch):
    ours, theirs = Measurement(8, [8, 9, 10, 11, 50]), Measurement(16, [16, 20, 20, 21, 22])
    rows = [Row("sum", "cpu", ours, "ms", "other", theirs), Row("size", "cpu", 5, "MiB")]
    monkeypatch.setattr(bench, "run", lambda *_: rows)
    status, output, _ = cli("bench", "--device", "cpu")
    assert status == 0
    assert [" ".join(line.split()) for line in output.splitlines()[-2:]] == [
        "sum cpu 8 ms 20.0% other: 16 ms 5.0% 2.00",
        "size cpu 5 MiB",
    ]


def test_a_file_without_samples_can_still_be_drawn(tmp_path):
    optional_module("matplotlib")
    row = {"work": "rpo tree, 2^6 leaves", "device": "cpu", "value": 1.0, "unit": "ms"}
    row |= {"peer": "other", "peer_value": 2.0, "quoted": False, "target": None}
    row |= {"ratio": 2.0, "met": None}
    assert report.draw({"hardware": {"cpu": "a CPU"}, "rows": [row]}, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ratios.png", "sizes.png"]
