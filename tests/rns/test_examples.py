import json
import runpy
import sys

import pytest
from support import ROOT

from modulon import selftest
from modulon.bench import rns as bench
from modulon.bench.measure import Settings
from modulon.device import registry


def run_example(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_gemm_example(fast_device, monkeypatch, capsys):
    run_example("rns_gemm.py", monkeypatch, fast_device)
    assert "agrees with Python's integers: True" in capsys.readouterr().out


def test_crt_example(fast_device, monkeypatch, capsys):
    run_example("rns_crt_matrix.py", monkeypatch, fast_device)
    output = capsys.readouterr().out
    assert output.count("True") == 2
    assert "cannot hold" in output


def test_walk_example(fast_device, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    run_example("rns_walk_topk.py", monkeypatch, fast_device)
    rows = list(map(json.loads, (tmp_path / "hits.jsonl").read_text().splitlines()))
    assert [row["shift"] for row in rows] == [[1], [2], [3], [4], [5]]


def test_selftest(device):
    assert {outcome.failure for outcome in selftest.run(["rns"], [device])} == {None}


@pytest.mark.parametrize("name", ["cpu", "opencl"])
def test_benchmarks_run(name):
    if isinstance(registry.find(name), str):
        pytest.skip(f"no {name} device")
    rows = list(bench.rows(registry.get(name), Settings(quick=True)))
    assert rows and all(row.value > 0 and row.target is None for row in rows)
