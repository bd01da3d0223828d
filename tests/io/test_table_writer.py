"""No table of ours holds a formula, wherever a spreadsheet splits it."""

import csv
import io
import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from modulon import rns
from modulon.bench import aes_study
from modulon.cmf.sweep.outputs.row_formats import Table
from modulon.io import table_writer

FORMULAS = 'Formulas of 2024\n# a note\nname,a,b\n"@x;=2,-y",6n+3,-n^2\nsecond,2,n\n'
# The header and first row that release 0.1 wrote for them.
STORED = {
    "csv": (
        "index,line,name,a,b,depth,status,delta,blind_delta,convergence_rate,q_bi"
        "ts,limit,value,identified,kind,initial_values,step,message,format=modulo"
        "n-walks version=1 search=288d0e48bc8e35d64312b742\n0,4,\"'@x;'=2,-y\",6n+3,"
        "'-n^2,5,ok,0.7837670103065696,0.7837670103065696,3.938496574621932,16,,2"
        ".88539008178,,,,,,\n"
    ),
    "tsv": (
        "index\tline\tname\ta\tb\tdepth\tstatus\tdelta\tblind_delta\tconvergence_rate\tq_bi"
        "ts\tlimit\tvalue\tidentified\tkind\tinitial_values\tstep\tmessage\tformat=modulo"
        "n-walks version=1 search=288d0e48bc8e35d64312b742\n0\t4\t'@x;'=2,-y\t6n+3\t'-"
        "n^2\t5\tok\t0.7837670103065696\t0.7837670103065696\t3.938496574621932\t16\t\t2.8"
        "8539008178\t\t\t\t\t\t\n"
    ),
}

texts = st.text("=+-@,;\t\r\n \"'x1", max_size=8)


def formulas_in(text):
    return [
        cell
        for delimiter in ",;\t"
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        for cell in row
        if cell.strip().startswith(tuple("=+-@")) and not re.match(r"\s*-1+(\W|$)", cell)
    ]


@settings(max_examples=200)
@given(texts, texts, texts)
@example("a", "x;=1+1", "x\t@x")
@example("x;=1", "x\n=1+1", 'x;"=1')
def test_results_of_rns(tmp_path, name, first, second):
    rns.write_csv(tmp_path / "a.csv", {name: [first], "last": [second], "list": [[first]]})
    assert formulas_in((tmp_path / "a.csv").read_bytes().decode()) == []


@settings(max_examples=200)
@given(texts, st.sampled_from(",\t"))
@example("x,=1+1", "\t")
@example("x;'=1+1", ",")
def test_results_of_a_search_are_safe_and_read_back(name, delimiter):
    table = Table(["index", "status", "delta", "name", "initial_values"], 1, "abc", delimiter)
    row = dict(zip(table.columns, [0, "ok", -1.5, name, [[1, -1], [-1, 0]]], strict=True))
    line = table.lines([row])
    assert formulas_in(line.decode()) == [] and b"[[1, -1], [-1, 0]]" in line
    assert table.read_row(line) == row | {"name": re.sub(r"\s", " ", name).strip() or None}


def test_the_study_of_aes(tmp_path):
    aes_study._write_csv([{"design": "x;=1", "threads": None, "rate": 1.5}], tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "design,threads,rate\nx;'=1,,1.5\n"


def test_text_cannot_continue_a_negative_number():
    assert table_writer.lines([[-5, "1+f(x)"], [-5, "word"]]) == "-5,'1+f(x)\n-5,word\n"


def test_harmless_cells_are_written_as_they_are(tmp_path):
    columns = {"a": -3, "b": "PCF(2, -n); x", "c": [[1, -2]], "d": -1e-30}
    rns.write_csv(tmp_path / "a.csv", columns)
    assert (
        tmp_path / "a.csv"
    ).read_bytes() == b'a,b,c,d\r\n-3,"PCF(2, -n); x","[1, -2]",-1e-30\r\n'


def test_a_file_of_release_0_1_is_appended_to(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"x;=y,'-1\r\n1,2\r\n")
    rns.write_csv(tmp_path / "a.csv", {"x;=y": 3, "-1": 4}, append=True)
    assert (tmp_path / "a.csv").read_bytes() == b"x;=y,'-1\r\n1,2\r\n3,4\r\n"


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_a_search_of_release_0_1_resumes(cli, tmp_path, suffix):
    (tmp_path / "formulas.csv").write_text(FORMULAS)
    (tmp_path / "search.toml").write_text('formulas = "formulas.csv"\ndepth = 5\n')
    output = tmp_path / f"out.{suffix}"
    output.write_text(STORED[suffix])
    status, printed, _ = cli("search", tmp_path / "search.toml", "-o", output, "--json")
    assert status == 0 and {row["name"] for row in json.loads(printed)} == {"@x;=2,-y", "second"}
    assert output.read_text().startswith(STORED[suffix]) and output.read_text().count("\n") == 3
