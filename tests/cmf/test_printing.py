"""Results and messages print at any size, though Python refuses integers of 4,300 digits."""

import json
import pickle
import sys
from fractions import Fraction

import numpy as np
import pytest
import sympy
from flint import fmpq

from modulon import cmf, errors

HUGE = 10**5000
APERY = cmf.PCF("34*n**3 + 51*n**2 + 27*n + 5", "-n**6")
ZETA3 = cmf.known("zeta3")
SMALL = {"start": (1, 1), "trajectory": (1, 1), "depth": 5}


def test_long_fractions_print_all_their_digits():
    limit = sys.get_int_max_str_digits()
    [result] = cmf.convergents([APERY], 3000)
    [[entry, _], _] = ZETA3.walk((1, 1), (1, 1), 4000)
    copied = pickle.loads(pickle.dumps(result)).value
    for value in result.value, copied, entry, ZETA3.convergent((1, 1), (1, 1), 3000):
        exact = fmpq(*value.as_integer_ratio())
        assert isinstance(value, Fraction)
        assert str(value) == f"{value}" == str(exact)
        assert repr(value) == f"Fraction({exact.p}, {exact.q})"
        assert len(str(exact.p)) > 4300
    assert repr(result.value) in repr([result])
    assert sys.get_int_max_str_digits() == limit


def test_formulas_with_long_coefficients():
    n = sympy.Symbol("n")
    formula = cmf.PCF(HUGE * n + 1, n / HUGE)
    assert formula == cmf.PCF("10^5000 n + 1", "n/10^5000")
    assert len(repr(formula)) > 10_000
    for b, status in ("1/(n - 10^5000)", "pole"), ("n - 10^5000", "rational"):
        assert f"status='{status}'" in repr(cmf.PCF("n", b).measure(5))


def test_rows_with_long_numbers_are_json(cli, tmp_path):
    rows = [*cmf.search(family={"a": HUGE, "b": "c*n"}, coefficients={"c": [HUGE]}, depth=3)]
    rows += cmf.search("zeta3", **SMALL | {"trajectory": (HUGE, 1)})
    assert [row["status"] for row in json.loads(json.dumps(rows))] == ["ok", "error"]
    (tmp_path / "s.toml").write_text('field = "pi"\nstart = [1, 1]\ntrajectory = ["10^5000", 1]')
    for output in ["--json"], ["-o", tmp_path / "o.csv"], ["-o", tmp_path / "o.jsonl"]:
        status, _, printed = cli("search", tmp_path / "s.toml", *output)
        assert (status, "unit steps" in printed) == (1, True)


def test_a_search_file_with_a_long_integer_is_refused(cli, tmp_path):
    (tmp_path / "s.toml").write_text("depth = " + "1" * 5000)
    status, _, printed = cli("search", tmp_path / "s.toml")
    assert (status, "not a TOML file" in printed) == (1, True)


@pytest.mark.parametrize("bad", [HUGE, -HUGE, Fraction(HUGE, 3), True, np.True_], ids=range(5))
@pytest.mark.parametrize(
    "call",
    [
        lambda bad: APERY.delta(bad),
        lambda bad: cmf.PCF(bad),
        lambda bad: cmf.PCF([bad], 1),
        lambda bad: cmf.deltas(bad, 5),
        lambda bad: cmf.CMF(bad),
        lambda bad: cmf.CMF({"x": bad}),
        lambda bad: cmf.known(bad),
        lambda bad: cmf.pfq(bad, 1),
        lambda bad: cmf.identify("1.5", bad),
        lambda bad: ZETA3.matrix(bad),
        lambda bad: ZETA3.walk(bad, (1, 1), 1),
        lambda bad: ZETA3.walk((1, 1), (bad, 1), 1),
        lambda bad: ZETA3.delta((1, 1), (1, 1), 5, column=bad),
        lambda bad: cmf.search("zeta3", **SMALL, top=bad),
    ],
)
def test_long_numbers_and_bools_are_refused_by_name(call, bad):
    with pytest.raises((errors.InputError, errors.InputTypeError)):
        call(bad)
