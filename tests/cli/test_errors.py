"""The user's mistakes and our own bugs are told apart, and a bool is never a number."""

import ast

import numpy as np
import pytest
from support import ROOT

from modulon import hashes, merkle, ntt, rns
from modulon.cli import trees

TRACE = np.ones((8, 3), np.uint64)


@pytest.mark.parametrize("kind", [TypeError, ValueError, KeyError])
def test_a_bug_is_not_blamed_on_the_user(cli, monkeypatch, kind):
    def broken(*_):
        raise kind(17)

    monkeypatch.setattr(trees, "tree_of", broken)
    status, _, errors = cli("commit", "trace.csv")
    assert status == 70 and errors.count("\n") == 1
    assert f"internal error ({kind.__name__}: 17)" in errors and "--traceback" in errors
    status, _, errors = cli("--traceback", "commit", "trace.csv")
    assert status == 70 and "Traceback" in errors and "in broken" in errors


def test_a_mistake_is_one_line_unless_the_traceback_is_wanted(cli):
    status, _, errors = cli("hash", "--hasher", "md5")
    assert status == 1 and errors.count("\n") == 1 and "md5" in errors and "bug" not in errors
    status, _, longer = cli("--traceback", "hash", "--hasher", "md5")
    assert status == 1 and longer.startswith("Traceback") and longer.endswith(errors)


def test_no_refusal_would_be_shown_as_a_bug():
    plain = [
        f"{path.name}:{node.lineno}"
        for path in (ROOT / "src").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", "") in ("ValueError", "TypeError")
    ]
    assert not plain, "raise InputError or InputTypeError"


@pytest.mark.parametrize("true", [True, np.True_], ids=["Python", "NumPy"])
@pytest.mark.parametrize(
    "call",
    [
        lambda true: hashes.get("rpo").merge(np.zeros(8, np.uint64), domain=true),
        lambda true: merkle.commit(TRACE, "rpo", partitions=true),
        lambda true: merkle.commit(TRACE, "rpo", blowup=true),
        lambda true: merkle.commit(TRACE, "rpo").prove(true),
        lambda true: ntt.extend(TRACE, true),
        lambda true: rns.top_k(np.arange(4.0), true),
    ],
    ids=["domain", "partitions", "blowup", "index", "extend", "k"],
)
def test_a_bool_is_not_an_integer(call, true):
    with pytest.raises(TypeError, match="must be an integer, not bool"):
        call(true)
