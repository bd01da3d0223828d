"""``modulon commit``, ``prove`` and ``verify``, and the tables that they read."""

import errno
import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from goldilocks_data import edge_elements, same

from modulon import hashes, merkle
from modulon.field.goldilocks import P
from modulon.merkle.formats import trace_files

TRACE = [[1, P - 1], [2, 1234567]]
WIDE_TRACE = edge_elements((4, 20))
WIDE_TREE = merkle.commit(WIDE_TRACE, "rpo", 2, partitions=2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trace.csv").write_text(f"a,b\n1,{P - 1}\n2,1234567\n")
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        "1,{p}\n2,1234567",
        "\ufeffMy trace;;\r\n;;\r\nx;y;\r\n1;{p};\r\n\r\n2;1.234.567;\r\n",
        '"1","{p}"\n2.0,"1,234,567"\n',
        "1 {p}\n2   1234567\n",
        "A title of five words\n1,{p}\n2,1234567\n",
        "Title\n1,{p}\n2,1234567\n",
        "```csv\n1,{p}\n2,1234567\n```\n",
        ",0,1\n0,1,{p}\n1,2,1234567\n",
        ",x,y\n,1,'{p}\n,2,1234567\n",
        "0x1\t0xFFFFFFFF00000000\n2.000000000000000000e+00\t+1234567\n",
    ],
)
def test_tables_as_people_save_them(folder, text):
    (folder / "saved.csv").write_text(text.format(p=P - 1), newline="", encoding="utf-8")
    assert same(trace_files.read("saved.csv"), TRACE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "1,1.84467E+19\n2,3\n",
            "line 1, column 2: '1.84467E+19' is a rounded number, which has lost",
        ),
        ("1;2\n1,23457E+11;3\n", "lost digits"),
        ("1,18446744069414500000\n2,3\n", "lost digits"),
        (f"1,2\n3,{P}\n", "line 2, column 2"),
        ("1,2\n-3,4\n", "negative"),
        ("1,2\n3.5,4\n", "not a whole number"),
        ("1,x\n3,4\n5,6\n", "line 1, column 2"),
        ("1;2\n1.000;4\n", "thousands"),
        ("1,2,3\n3,,4\n", "empty"),
        ("a,b\n,2\n3,4\n", "line 2, column 1: the cell is empty"),
        ("1,2\n3\n", "line 2: 1 cells"),
        ("1\n2\n3\n", "power of two"),
        ("a,b\n", "no rows"),
        ("0,1\n5,6\n7,8\n", "only numbers the columns"),
        (",a,b\n0,1,2\n2,3,4\n", "may be row labels"),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', "may be row labels"),
        ("a,b\n1,\n2,\n", "line 2: the column 'b' of the header has no value"),
    ],
)
def test_bad_tables_are_refused(cli, folder, text, cause):
    (folder / "bad.csv").write_text(text)
    status, output, errors = cli("commit", "bad.csv")
    assert (status, output) == (1, "") and cause in errors


def test_a_round_number_in_hex_has_lost_nothing(folder):
    (folder / "hex.csv").write_text(f"{1234567890123450000:#x},0x1\n")
    assert same(trace_files.read("hex.csv"), [[1234567890123450000, 1]])


def test_npy_files(cli, folder):
    root = hashes.to_hex(merkle.commit(TRACE, "rp64", 4).root)
    for array in (np.array(TRACE, np.uint64), np.asfortranarray(np.array(TRACE, ">u8"))):
        np.save("trace.npy", array)
        assert cli("commit", "trace.npy", "--blowup", 4, "--hasher", "rp64")[1] == root + "\n"
    (folder / "cut.npy").write_bytes((folder / "trace.npy").read_bytes()[:-3])
    np.save("floats.npy", np.ones((2, 2)))
    np.save("objects.npy", np.array(TRACE, object))
    for name, cause in (("cut", "not a whole"), ("floats", "float64"), ("objects", "integers")):
        assert cause in cli("commit", f"{name}.npy")[2]


@pytest.mark.parametrize("form", ["json", "winterfell", "miden", "winterfell-path", "miden-path"])
def test_prove_then_verify(cli, form):
    shared = "--index", "9" if form.endswith("path") else "9,2", "--format", form
    made = json.loads(cli("prove", "trace.csv", *shared, "-o", "proof", "--json")[1])
    assert made["root"] == cli("commit", "trace.csv")[1].strip()
    leaves = [] if form in ("json", "miden") else [f"--leaf={leaf}" for leaf in made["leaves"]]
    leaves += ["--columns=2"] * (form == "json")
    verify = "verify", "proof", *shared, *leaves, "--root", "0x" + made["root"]
    status, output, _ = cli(*verify, "--depth", made["depth"])
    assert status == 0 and f"leaf 9 {made['leaves'][0]}" in output
    assert ("row 9 " in output) == (form == "json")
    for wrong in (("--depth", 5), ("--depth", 4, "--hasher", "rpx")):
        assert cli(*verify, *wrong)[:2] == (1, "")


def test_the_verifier_names_the_columns_of_partitioned_rows(cli):
    shared = "--index", 3, "--partitions", 2
    made = json.loads(cli("prove", "trace.csv", *shared, "-o", "proof", "--json")[1])
    verify = "verify", "proof", *shared, "--root", made["root"], "--depth", made["depth"]
    assert [cli(*verify, *more)[0] for more in ([], ["--columns=3"], ["--columns=2"])] == [1, 1, 0]


def test_prove_does_not_replace_its_trace(cli):
    assert "is the input" in cli("prove", "trace.csv", "-i", 0, "-o", "trace.csv")[2]
    assert same(trace_files.read("trace.csv"), TRACE)


@pytest.mark.parametrize("option", ["blowup", "convention", "device", "hasher"])
def test_a_wrong_option_is_named_before_the_trace_is_read(cli, option):
    assert option in cli("commit", "absent.csv", f"--{option}=3")[2]


def test_a_closed_standard_input_is_named(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert cli("hash") == (1, "", "modulon: standard input is closed\n")


def test_a_npy_file_that_cannot_be_mapped_is_not_called_damaged(cli, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    np.save("trace.npy", np.array(TRACE, np.uint64))
    monkeypatch.setattr(np, "load", refuse)
    assert cli("commit", "trace.npy")[2] == "modulon: trace.npy: Cannot allocate memory\n"


@pytest.mark.parametrize(
    "flags",
    [[], ["--json"], ["--columns=20"], ["--partitions=2"], ["--columns=20", "--partitions=2"]],
)
def test_the_command_prints_no_forged_row(cli, tmp_path, flags):
    proof = WIDE_TREE.prove([3], rows=True)
    digests = WIDE_TREE.hasher.hash_elements(proof.rows.reshape(2, 10))
    forged = replace(proof, rows=digests.reshape(8))
    (tmp_path / "proof").write_text(forged.to_json())
    known = "--root", hashes.to_hex(WIDE_TREE.root), "--depth", 3, "--index", 3
    assert cli("verify", tmp_path / "proof", *known, *flags)[:2] == (1, "")


@pytest.mark.parametrize("form", ["json", "winterfell"])
def test_prove_prints_all_that_verify_needs(cli, tmp_path, form):
    np.save(tmp_path / "trace.npy", WIDE_TRACE)
    prove = "prove", tmp_path / "trace.npy", "-i", "7,3", "--blowup=2", "--partitions=2"
    prove += "--format", form, "-o", tmp_path / "proof"
    flags = []
    for key, *values in map(str.split, cli(*prove)[1].splitlines()):
        flags += [f"--{key}={values[-1]}", *(f"--index={index}" for index in values[:-1])]
    status, output, _ = cli("verify", tmp_path / "proof", *flags)
    assert status == 0
    if form == "json":
        assert f"row 3 {','.join(map(str, WIDE_TREE.rows(3)))}\n" in output
        made = json.loads(cli(*prove, "--json")[1])
        needed = {"hasher": "rpo", "depth": 3, "columns": 20, "partitions": 2, "indices": [7, 3]}
        assert needed.items() <= made.items()
