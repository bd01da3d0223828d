"""The benchmarks check their own results, so running them small tests the textbook kernels too."""

import csv
import runpy
import sys

import pytest
from support import ROOT, optional_module

from modulon.bench import aes, aes_study
from modulon.bench.aes_study import designs, traffic
from modulon.bench.measure import Settings
from modulon.device import registry


def test_study_keeps_its_data_and_charts(gpu, tmp_path, monkeypatch):
    optional_module("matplotlib")
    monkeypatch.setattr(designs, "GROUP_THREADS", (32,))
    monkeypatch.setattr(designs, "KEY_BITS", (128, 256))
    monkeypatch.setattr(aes_study, "_SMALL_SIZES", (4096, 8192))
    monkeypatch.setattr(traffic.shutil, "which", lambda name: None)
    rows = list(aes_study.rows(registry.get(gpu), Settings(quick=True, folder=tmp_path)))
    assert len(rows) == 4
    with (tmp_path / f"aes-study-{gpu}.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 6 * 2 * 4 * 2  # designs, keys, operations, sizes
    for chart in ("sizes", "threads"):
        assert (tmp_path / f"aes-study-{gpu}-{chart}.png").read_bytes().startswith(b"\x89PNG")


def test_reading_the_profiler(tmp_path):
    lines = ["==PROF== Connected", '"ID","Metric Name","Metric Value"']
    for launch in range(len(traffic._cases())):
        lines += [f'"{launch}","{name}","1,{launch:03}"' for name in traffic.COUNTERS.values()]
    records = traffic.read_report("\n".join(lines))
    assert (records[2]["design"], records[2]["shared_loads"]) == ("thread per block", 1002)
    with pytest.raises(traffic.NoProfileError, match="ERR_NVGPUCTRPERM"):
        traffic.read_report("==ERROR== ERR_NVGPUCTRPERM")
    optional_module("matplotlib")
    optional_module("modulon.bench.aes_study.charts").traffic(records, "a GPU", tmp_path / "t.png")
    assert (tmp_path / "t.png").stat().st_size > 10_000


def test_cpu_benchmarks_run():
    rows = list(aes.rows(registry.get("cpu"), Settings(quick=True)))
    assert len(rows) > 20 and all(row.value > 0 and row.target is None for row in rows)


def test_the_picture_shows_what_ecb_leaks(tmp_path, monkeypatch, capsys):
    optional_module("matplotlib")
    monkeypatch.setattr(sys, "argv", ["ecb_picture.py", "-o", str(tmp_path / "out.png")])
    runpy.run_path(str(ROOT / "examples" / "ecb_picture.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    plain, ecb, ctr = (int(line.split()[1]) for line in lines)
    assert plain == ecb < 5000 and ctr == 512 * 512 // 4
    assert (tmp_path / "out.png").exists()
