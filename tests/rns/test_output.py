import csv
import json
import math
import os

import numpy as np
import pytest

from modulon import rns, to_device

COLUMNS = {
    "cmf_id": '=HYPERLINK("x"),\né',
    "shift": np.array([[1, -2], [3, 4], [5, 6]]),
    "score": np.array([-0.1, math.nan, math.inf], np.float32),
    "alive": [True, np.False_, True],
}


def test_jsonl(tmp_path):
    path = tmp_path / "hits.jsonl"
    rns.write_jsonl(path, COLUMNS, append=True)
    rns.write_jsonl(path, {"q": 10**5000}, append=True)
    *lines, last = path.read_text().splitlines()
    rows = list(map(json.loads, lines))
    assert rows[0] == {"cmf_id": COLUMNS["cmf_id"], "shift": [1, -2], "score": -0.1, "alive": True}
    assert [row["score"] for row in rows[1:]] == [None, None]
    assert last == '{"q": 1' + "0" * 5000 + "}"


def test_csv(tmp_path):
    path = tmp_path / "hits.csv"
    for _ in range(2):
        rns.write_csv(path, COLUMNS, append=True)
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == list(COLUMNS)
    assert rows[0] == ["'" + COLUMNS["cmf_id"], "[1, -2]", "-0.1", "true"]
    assert [row[2] for row in rows] == ["-0.1", "", "inf"] * 2


def test_a_float_is_written_as_its_own_type_prints(tmp_path):
    scores = [np.float32(1e10), np.longdouble(1) / 3]
    rns.write_csv(tmp_path / "a.csv", {"x": scores})
    rns.write_jsonl(tmp_path / "a.jsonl", {"x": [scores]})
    assert (tmp_path / "a.csv").read_text().split() == ["x", *map(str, scores)]
    assert (tmp_path / "a.jsonl").read_text() == f'{{"x": [{scores[0]!s}, {scores[1]!s}]}}\n'


def test_columns_on_a_gpu(gpu, tmp_path):
    rns.write_csv(tmp_path / "a.csv", {"index": to_device(np.array([4, 2]), gpu)})
    assert (tmp_path / "a.csv").read_text().split() == ["index", "4", "2"]


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize("write", [rns.write_csv, rns.write_jsonl])
def test_a_refused_write_leaves_the_file(tmp_path, write, append):
    path = tmp_path / "hits"
    write(path, {"a": [1], "b": [2]})
    before = path.read_bytes()
    with pytest.raises(TypeError, match="cannot write"):
        write(path, {"a": [1, 2], "b": [3, object()]}, append=append)
    with pytest.raises(ValueError, match="one length"):
        write(path, {"a": [1, 2], "b": [3]}, append=append)
    assert path.read_bytes() == before


@pytest.mark.parametrize("write", [rns.write_csv, rns.write_jsonl])
def test_rows_that_do_not_reach_the_disk_are_taken_back(tmp_path, monkeypatch, write):
    def fail(descriptor):
        raise OSError("the disk is full")

    path = tmp_path / "hits"
    write(path, {"a": [1]})
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="is full"):
        write(path, {"a": [2]}, append=True)
    assert path.read_bytes() == before


def test_appending_to_a_csv_saved_elsewhere(tmp_path):
    path = tmp_path / "hits.csv"
    path.write_text("\ufeffa,b\n1,2", encoding="utf-8")
    with pytest.raises(ValueError, match="has the columns"):
        rns.write_csv(path, {"b": 1, "a": 2}, append=True)
    rns.write_csv(path, {"a": 3, "b": 4}, append=True)
    assert path.read_text(encoding="utf-8-sig").split() == ["a,b", "1,2", "3,4"]
    for saved in b"a;b\n1;2\n", "a,b\n".encode("utf-16"):
        path.write_bytes(saved)
        with pytest.raises(ValueError, match="cannot append"):
            rns.write_csv(path, {"a": 3, "b": 4}, append=True)
        assert path.read_bytes() == saved
