"""Damaged files are read, or refused with a message. MODULON_FUZZ_ROUNDS lengthens the run."""

import json
import os
import random
import re
from contextlib import suppress
from itertools import islice

import pytest

from modulon import cmf
from modulon.cmf.equivalences.catalogue import Catalogue
from modulon.cmf.report.page import render
from modulon.cmf.report.summary import read_summary
from modulon.cmf.sweep.plan import read_search

ROUNDS = int(os.environ.get("MODULON_FUZZ_ROUNDS", "120"))
PIECES = [
    *"\n\r\t ,;:|\"'[]{}()=#-/^.\\\ufeff\u2212\u0663",
    *("0", "-1", "3", "0.5", "1e400", "9" * 30, "nan", "inf", "true", "null", "[]", "{}", '""'),
    *('"x"', '"1/0"', "[[1]]", "[1, 2]", "{ x = 1 }", '{"x": 1}', "2020-01-01", "n", "each"),
]
FIELD = {"x": [[0, -1], ["(x+1)/x", 3]]}
READING = {"initial_values": [["1", "0"], ["0", "1"]], "inverse_transpose": False}
HEADER = {"format": "modulon-walks", "version": 1, "top": 2, "count": 9, "name": "a field"}
WALK = {"start": {"x": "1"}, "trajectory": {"x": 1}, "status": "ok", "delta": 0.5, "depth": 3}
WALK |= {"convergence_rate": 1.5, "limit": "pi", "initial_values": [[1, 0], [0, 1]], "value": "3.1"}


def searching(path):
    return cmf.search(**read_search(path) | {"depth": 5})


def report(path):
    return [render(read_summary(path, 5), path, Catalogue())]


SAMPLES = {
    "table": (
        'name;a;b;limit\n"Gauss";2n + 1;n^2;4/pi\n;1;1;\n',
        lambda path: cmf.search(formulas=path, depth=5),
    ),
    "formulas in JSON": (
        '{"0": {"a": "2n + 1", "b": 1, "limit": null},\n "1": {"ab": ["2", "n"]}}',
        lambda path: cmf.search(formulas=path, depth=5),
    ),
    "points": (
        '{"nums": [1, 2], "dens": [3, 1]}\n[1, 1]\n{"x": 1, "y": "1/2"}\n',
        lambda path: cmf.search("zeta3", start=path, trajectory=[1, 1], depth=5),
    ),
    "pairs": (
        '{"sources": [[[1, 1], ["1_2", 1]]]}\n{"start": {"x": 1, "y": 2}, "trajectory": [0, 1]}\n',
        lambda path: cmf.search("zeta3", pairs=path, depth=5),
    ),
    "field": (
        '{"p": 1, "q": 0, "z": "2", "axes": ["x"], "matrices": {"x": {"0,1": "1", "1,0": "x"}}}',
        lambda path: cmf.search(path, start=[1], trajectory=[1], depth=5),
    ),
    "search of a field": (
        'field = { p = 2, q = 1, z = "z" }\nparameters = { z = -1 }\ncolumn = 0\ntarget = "pi"\n'
        'start = [[1, 1, 2]]\nconstants = ["pi"]\ninverse_transpose = true\n'
        "trajectory = { x0 = 1, each = { from = 0, to = 1, step = 1 }, sample = 2, seed = 1 }\n",
        searching,
    ),
    "search of a family": (
        'family = { a = "c*n + 1", b = "n^2" }\ncoefficients = { c = [1, 2] }\nlimit = "4/pi"\n'
        'filter = { near = ["4/pi"], tolerance = 0.1 }\n',
        searching,
    ),
    "results": (
        f"{json.dumps(HEADER | {'field': FIELD, 'reading': READING})}\n{json.dumps(WALK)}\n",
        report,
    ),
    "results in a table": (
        "a,b,trajectory,status,delta,depth,kind,line\n1,1,x=1 y=2,ok,0.5,3,quadratic,2\n",
        report,
    ),
}


def with_other_tokens(text, draw):
    """Replacing whole tokens, and not bytes, gets past the syntax to the checks of the values."""
    tokens = re.findall(r'"[^"\n]*"|\[[^\[\]\n]*\]|\{[^{}\n]*\}|\w+|\W', text)
    tokens = re.findall(r'"[^"\n]*"|\w+|\W', text) if draw.random() < 0.6 else tokens
    for _ in range(draw.choice([1, 1, 1, 2, 3])):
        place = draw.choice([k for k, token in enumerate(tokens) if token != " "])
        tokens[place] = draw.choice(["", draw.choice(tokens), *draw.choices(PIECES, k=6)])
    return "".join(tokens)


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_damaged_file_is_read_or_refused(kind, tmp_path):
    (text, read), path, draw = SAMPLES[kind], tmp_path / "file.txt", random.Random(kind)
    path.write_text(text)
    assert list(read(path))
    for _ in range(ROUNDS):
        path.write_text(with_other_tokens(text, draw), "utf-8")
        with suppress(OSError, TypeError, ValueError):  # what the command line prints as one line
            for row in islice(read(path), 4):
                assert isinstance(row, str) or (row["status"] == "ok") == (row["delta"] is not None)
