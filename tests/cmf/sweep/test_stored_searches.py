"""Release 0.1.0 wrote the files in stored_by_0_1/. It was stopped after 4 of 6 walks under top."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from modulon import cmf
from modulon.cmf.sweep.outputs.row_formats import read_stamp
from modulon.io import atomic

STORED = Path(__file__).with_name("stored_by_0_1")
FORMS = ["jsonl", "csv", "tsv"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def searched(cli, name, *more):
    status, out, err = cli("search", f"{name.split('-')[0]}.toml", "-o", name, "--json", *more)
    assert status == 0, err
    return json.loads(out), err


def reported(cli, name):
    assert cli("report", name, "-o", "page.html")[::2] == (0, "")
    return Path("page.html").read_text("utf-8")


def keep_lines(name, count):
    lines = Path(name).read_bytes().splitlines(keepends=True)
    Path(name).write_bytes(b"".join(lines[:count]) + lines[count][:9])


def old_rows():
    return [*map(json.loads, (STORED / "target-all.jsonl").read_text().splitlines()[1:])]


def with_reading(row):
    column, inverse_transpose = (1, False) if row["initial_values"] else (None, None)
    return row | {"column": column, "inverse_transpose": inverse_transpose}


@pytest.mark.parametrize("form", FORMS)
def test_a_finished_search_is_left_as_it_is(cli, form):
    name = f"target-all.{form}"
    assert searched(cli, name)[0] == [*map(with_reading, old_rows())]
    assert Path(name).read_bytes() == (STORED / name).read_bytes()
    assert "6 walks: 4 not_converging, 2 ok" in reported(cli, name)


@pytest.mark.parametrize("form", FORMS)
def test_an_unfinished_search_keeps_its_rows_and_gains_the_columns(cli, form):
    keep_lines(name := f"target-all.{form}", 5)
    rows, err = searched(cli, name)
    assert "already has 4 of the 6 walks" in err
    assert rows[:4] == [*map(with_reading, old_rows()[:4])]
    assert [rows[k]["status"] for k in (3, 5)] == ["not_converging", "ok"]  # 0.1 missed both
    assert read_stamp(Path(name).read_bytes())[0] == 2
    assert searched(cli, name)[0] == rows
    assert "column 1 of the product" in reported(cli, name)
    pairs = cmf.search("zeta3", pairs=name, depth=60, target="zeta(3)")
    assert [*pairs][5] == rows[5]


@pytest.mark.parametrize("form", FORMS)
def test_an_unfinished_ranking_goes_on(cli, form):
    name = f"target-top.{form}"
    assert "[[8, 9], [8, 8]]" in reported(cli, name)
    rows, err = searched(cli, name, "--top", 2)
    assert "already has 4 of the 6 walks" in err
    assert (rows[0], rows[1]["index"]) == (with_reading(old_rows()[0]), 5)
    assert searched(cli, name, "--top", 2)[0] == rows
    assert "column 1 of the product" in reported(cli, name)


@pytest.mark.parametrize("version", ['"1"', "1.0"])
def test_a_report_takes_a_version_that_another_program_has_rewritten(cli, version):
    path = Path("target-all.jsonl")
    path.write_text(path.read_text().replace('"version": 1', f'"version": {version}'))
    assert version in path.read_text()
    assert "6 walks: 4 not_converging, 2 ok" in reported(cli, path.name)


def test_a_torn_header_starts_the_search_again(cli):
    path = Path("target-all.csv")
    path.write_bytes(path.read_bytes().partition(b"\n")[0][:-3])
    assert [row["status"] for row in searched(cli, path.name)[0]].count("ok") == 4


def test_a_full_disk_leaves_the_stored_rows(cli, monkeypatch):
    def append(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    keep_lines(name := "target-all.csv", 5)
    before = Path(name).read_bytes()
    monkeypatch.setattr(atomic, "append", append)
    assert cli("search", "target.toml", "-o", name)[0] == 1
    assert Path(name).read_bytes() == before[:-9]


def test_a_search_without_a_target_stays_in_version_1(cli):
    keep_lines(name := "blind-all.csv", 3)
    before = Path(name).read_bytes()[:-9]
    assert len(searched(cli, name)[0]) == 6
    assert Path(name).read_bytes().startswith(before)
    name = "blind-top.jsonl"
    assert "already has 4 of" in searched(cli, name, "--top", 2)[1]
    assert read_stamp(Path(name).read_bytes())[0] == 1
    assert "The best 2 of 6 walks" in reported(cli, name)
