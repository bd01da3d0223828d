"""A workbook is read wherever a table is, and refused where the same table in CSV would be."""

import csv
import datetime
import json
from contextlib import suppress

import pytest
from fuzzing import damaged
from hypothesis import given, settings
from hypothesis import strategies as st
from workbook_support import Duration, EmptyResult, Error, Uncalculated, save

from modulon import cmf, hashes, merkle
from modulon.cmf.report.summary import read_summary
from modulon.errors import InputError
from modulon.field.goldilocks import P
from modulon.merkle.formats import trace_files

DATE = datetime.date(2020, 1, 2)


@pytest.fixture(params=["xlsx", "ods"])
def book(request, tmp_path):
    return lambda sheets: save(tmp_path / f"book.{request.param}", sheets)


def test_a_trace(cli, book):
    rows = [["Exported", DATE], [], [None, "a", "b"], [None, 0, str(P - 1)], [None, 10**15 - 1, 20]]
    root = hashes.to_hex(merkle.commit([[0, P - 1], [10**15 - 1, 20]]).root)
    path = book(rows)
    assert cli("commit", path) == (0, root + "\n", "")
    assert cli("commit", path.rename(path.with_name("unnamed")))[1] == root + "\n"


@pytest.mark.parametrize("line", [1, 2, 3])
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (P - 1, "lost digits"),
        (10**15, "lost digits"),
        (2**53 + 1, "lost digits"),
        (1.0000000000000002, "not a whole number"),
        (-3, "negative"),
        (True, "TRUE"),
        (DATE, "date 2020-01-02"),
        (Error("#N/A"), "#N/A"),
        (Error("#DIV/0!"), "#DIV/0!"),
        (Uncalculated("1+1"), "UNCALCULATED"),
    ],
)
def test_a_row_of_other_cells_is_neither_numbers_nor_blank(book, line, value, cause):
    rows = [[1, 2], [3, 4]]
    rows.insert(line - 1, [value, value])
    with pytest.raises(InputError, match=f"line {line}.*{cause}"):
        trace_files.read(book(rows))


def test_formulas_that_gave_empty_text_are_a_blank_row(book):
    rows = [[1, 2], [3, 4], [EmptyResult("T(A1)")] * 2]
    assert trace_files.read(book(rows)).tolist() == [[1, 2], [3, 4]]


def test_a_number_too_large_for_its_format_is_the_files_fault(cli, tmp_path):
    status, _, errors = cli("commit", save(tmp_path / "a.xlsx", [[1, 2], [3, Duration(10**14)]]))
    assert status == 1 and "line 2: a number is too large" in errors


def test_an_empty_cell_is_not_zero(book):
    with pytest.raises(InputError, match="line 2, column 2: '' is empty"):
        trace_files.read(book([[1, 2, 3], [4, None, 6]]))


def test_the_sheet_that_holds_the_table_is_read(book):
    notes, table = [["Made by"], ["Version", 2]], [[1, 2], [3, 4]]
    assert trace_files.read(book({"Notes": notes, "Empty": [], "Data": table})).tolist() == table
    with pytest.raises(InputError, match="each of the sheets 'First', 'Second'"):
        trace_files.read(book({"First": table, "Notes": notes, "Second": table}))
    with pytest.raises(InputError, match="holds no rows"):
        trace_files.read(book({"Empty": []}))


def test_formulas(cli, book):
    good = [[DATE, "2n+1", "n^2", Error("#N/A")], ["half", 1.5, 0.00001]]
    bad = [[None, x, 1] for x in (DATE, 1 / 3, 2**60, True, Error("#NAME?"))]
    bad += [[None, 1, 1, Error("#REF!")], [Error("#REF!")] * 3]
    path = book({"Notes": [["From a paper"]], "Data": [["name", "a", "b", "limit"], *good, *bad]})
    rows = json.loads(cli("delta", path, "--depth", 20, "--json")[1])
    deltas = [cmf.PCF("2n+1", "n^2").delta(20), cmf.PCF("3/2", "1/100000").delta(20)]
    assert [row["delta"] for row in rows[:2]] == deltas
    assert [(row["line"], row["status"]) for row in rows[2:]] == [
        (k, "error") for k in range(4, 11)
    ]
    assert all("rounded" in row["message"] for row in rows[3:5])


def test_points_and_pairs(book):
    expected = list(cmf.search("zeta3", start=[[1, "1/2"]], trajectory=[1, 1], depth=9))
    points = book([["y", "x"], [0.5, 1]])
    assert list(cmf.search("zeta3", start=points, trajectory=[1, 1], depth=9)) == expected
    pairs = book([["start", "trajectory"], ["x=1 y=1/2", "x=1 y=1"]])
    assert list(cmf.search("zeta3", pairs=pairs, depth=9)) == expected


def test_results(cli, book, tmp_path):
    cli("delta", book([[1, 1], [2, "n^2"]]), "--depth", 9, "-o", tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    for row in rows:
        row[header.index("delta")] = float(row[header.index("delta")])
    saved = read_summary(book([header, *rows]), 5).ranking.best()
    assert len(saved) == 2 and saved == read_summary(tmp_path / "out.csv", 5).ranking.best()


@settings(max_examples=100)
@given(st.data())
def test_a_damaged_workbook_is_read_whole_or_refused(book, data):
    path = book([[1, 2], [3, 4]])
    path.write_bytes(data.draw(damaged(path.read_bytes())))
    with suppress(InputError):
        assert trace_files.read(path).tolist() == [[1, 2], [3, 4]]
