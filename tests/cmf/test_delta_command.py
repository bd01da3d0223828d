import csv
import io
import json
import sys

import pytest
from support import ROOT, shared_data

from modulon import cmf

FORMULAS = [("2*n + 1", "n**2"), ("6*n + 3", "-n**2")]
DELTAS = [cmf.PCF(*formula).delta(30) for formula in FORMULAS]


@pytest.fixture
def delta(cli, tmp_path):
    def run(content, *options):
        path = tmp_path / "formulas.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        status, out, err = cli("delta", path, "--depth", 30, "--json", *options)
        return status, json.loads(out) if out else None, err

    return run


def test_the_classical_example(cli, fast_device):
    status, out, err = cli("delta", ROOT / "examples/classical.csv", "-v", "--device", fast_device)
    assert status == 0
    assert "0.086101" in out
    assert "8 walks: 8 ok" in out
    assert f" on {fast_device}" in err


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n2*n + 1,n**2\n6*n + 3,-n**2",
        "\ufeffMy formulas;;\r\n;;\r\nB(n);Notes;A(n)\r\nn^2;x;2n+1\r\n;;\r\n\u2212n^2;;6n+3\r\n",
        "a_n\tb_n\tLimit\n2n+1\tn^2\tN/A\n6n+3\t'-n^2\t\n".encode("utf-16"),
        "A title\n2n+1,n^2\n6n+3,-n^2\n",
        "a,b\n2n+1,n^2\na,b\n6n+3,-n^2\n",
        'formula,name\n"PCF(2*n + 1, n**2)",x\n"PCF(6*n + 3 , -n**2)",y\n',
        '{"a": "2n+1", "b": "n^2", "limit": null}\n\n{"ab": ["6n+3", "-n^2"], "limit": NaN}\n',
        '[["2n+1", "n^2"], ["6n+3", "-n^2"]]',
        '```json\n// from the paper\n[["2n+1", "n^2"],\n# Gauss\n["6n+3",\u00a0"-n^2"]]\n```\n',
        '# two formulas\n{"a": "2n+1", "b": "n^2"}\n{"a": "\uff16n\uff0b3", "b": "-n^2"}\n',
        "| a | b |\n| --- | :-: |\n| 2n+1 | n^2 |\n| 6n+3 | -n^2 |\n",
        '{"0": {"A": "2n+1", "B": "n^2"},\n "1": {"a": "6n+3", "b": "-n^2"}}',
        '{"formulas": [\n{"a": "2n+1", "b": "n^2"},\n{"a": "6n+3", "b": "-n^2"}\n]}',
    ],
)
def test_files_as_people_save_them(delta, content):
    status, rows, err = delta(content)
    assert (status, [row["delta"] for row in rows], err) == (0, DELTAS, "")


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("a,b\n1,1\n\n9**9**9,1\n1\n1,2,3\n2,1\n", [4, 5, 6]),
        ('{"a": "1", "b": \n{"a": 1, "b": 1}\n{"a": [], "b": 1}\n7\n{"a": 2, "b": 1}\n', [1, 3, 4]),
        ('[\n{"a": 1, "b": 1},\n\n{"a": 1},\n[2, 1]]', [4]),
        ("a,b,limit\n1,1,1.618\n1,1,\n2,1,\n2,1,pie\n", [2, 5]),
    ],
)
def test_a_bad_row_gets_its_line_and_the_others_run(delta, content, lines):
    status, rows, err = delta(content)
    assert [row["line"] for row in rows if row["status"] == "error"] == lines
    assert (status, sum(row["status"] == "ok" for row in rows)) == (0, 2)
    assert all(f"formulas.csv, line {line}: " in err for line in lines)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no formulas"),
        ("a,b\n", "holds no formulas"),
        ("id,num,den\n1,2,3\n", "line 1: expected a header with the columns a and b"),
        ("a,b,A\n1,2,3\n", "two columns are named 'a'"),
        ('[\n{"a": 1, "b": 1},\n{"a"', "line 3: it is not JSON"),
        ("[" * 100_000, "nested too deeply"),
        (b"PK\x03\x04", "save it as CSV"),
        ("a,b,limit\n2n+1,n^2,1.2732\n", "has 5 digits and this depth needs"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_with_nothing_usable_fails_in_one_line(delta, content, cause):
    status, _, err = delta(content)
    assert (status, err.count("\n")) == (1, 1)
    assert cause in err


def test_a_decimal_comma_is_read_unless_it_may_mark_thousands(delta):
    _, rows, _ = delta("a;b\n1,5;0,125\n3/2;1/8\n1,200;1\n")
    assert [row["status"] for row in rows] == ["ok", "ok", "error"]
    assert rows[0]["delta"] == rows[1]["delta"]


def test_limits_and_depths_of_rows(cli, tmp_path):
    path = tmp_path / "slow.csv"
    path.write_text("a,b,limit,depth\n2,n^2,2/(4 - pi),40\n")
    slow = cmf.PCF(2, "n^2")
    for options, known in [
        ((), slow.delta(40, "2/(4 - pi)")),
        (("--blind",), slow.delta(40)),
        (("--blind", "--depth", 9), slow.delta(9)),
    ]:
        assert json.loads(cli("delta", path, "--json", *options)[1])[0]["delta"] == known


def test_standard_streams(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n2n+1,n^2\n")))
    _, out, _ = cli("delta", "-", "--depth", 30, "-o", "-")
    assert json.loads(out.splitlines()[1])["delta"] == DELTAS[0]


def test_text_stays_text_in_a_spreadsheet_and_reads_back(cli, delta, tmp_path):
    content = "name,a,b\n=1+1,2*n + 1,n**2\n@x;=2,6*n + 3,-n**2\nhalf,1/2,-1\n"
    delta(content, "-o", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        rows = [(row["name"], row["a"], row["b"]) for row in csv.DictReader(file)]
    assert rows == [
        ("'=1+1", "2*n + 1", "n**2"),
        ("'@x;'=2", "6*n + 3", "'-n**2"),
        ("half", "'1/2", "-1"),
    ]
    again = json.loads(cli("delta", tmp_path / "out.csv", "--json")[1])
    assert [row["delta"] for row in again[:2]] == DELTAS


def test_the_input_is_never_overwritten(delta, tmp_path):
    status, _, err = delta("a,b\n1,1\n", "-o", tmp_path / "formulas.csv")
    assert (status, (tmp_path / "formulas.csv").read_text()) == (1, "a,b\n1,1\n")
    assert "is an input" in err


@pytest.mark.parametrize(("name", "count"), [("euler2ai_pcfs.json", 10), ("cmf_pcfs.json", 20)])
def test_the_tables_of_euler2ai(cli, name, count):
    status, out, err = cli("delta", shared_data(f"cmf/samples/{name}"), "--json")
    rows = json.loads(out)
    assert (status, len(rows), err) == (0, count, "")
    assert all(row["status"] == "ok" for row in rows if row["limit"])
