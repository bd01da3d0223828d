"""The fraction and the recurrence of a trajectory, against the walk itself."""

import json
import pickle
from fractions import Fraction

import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import optional_module, shared_data

from modulon import cmf
from modulon.cmf.expressions import grammar
from modulon.cmf.fields.continued_fractions import simplest_formula, simplest_fraction
from modulon.cmf.formulas.pcf import walk_of
from modulon.cmf.recurrences import factored, scalar

n = sympy.Symbol("n")
ZETA3, LOG2 = cmf.known("zeta3"), cmf.pfq(2, 1, -1)
APERY = cmf.PCF("34n^3 + 51n^2 + 27n + 5", "-n^6")
SMALL = [ZETA3, LOG2, cmf.known("e"), cmf.known("pi"), cmf.pfq(3, 2, 1), cmf.pfq(1, 1, "1/2")]
LARGE = [cmf.pfq(3, 2, -1), cmf.pfq(1, 2, 3), cmf.pfq(2, 3, 1)]
READINGS = [{}, {"column": 0}, {"column": 1}, {"inverse_transpose": True}]


@st.composite
def lines(draw, fields):
    field = draw(st.sampled_from(fields))
    start = [draw(st.sampled_from([1, 2, 3, 5, "1/2", "2/3", "-1/5"])) for _ in field.axes]
    return field, start, [draw(st.sampled_from([1, 0, 2, -1])) for _ in field.axes]


def one_axis(rows):
    return cmf.CMF({"x": rows})


def check_fraction(field, start, trajectory, **reading):
    formula, ((p, q), (r, s)) = found = field.pcf(start, trajectory, **reading)
    assert {type(x) for x in (p, q, r, s)} == {int} and p * s != q * r
    if "projection" not in reading:
        reading["column"] = found.column
    for depth in range(5):
        x = cmf.convergents([formula], depth)[0].value
        top, bottom = (p, r) if x is None else (p * x + q, r * x + s)
        if bottom:
            assert field.convergent(start, trajectory, depth + 1, **reading) * bottom == top
        else:
            with pytest.raises(cmf.WalkError, match="q is 0"):
                field.convergent(start, trajectory, depth + 1, **reading)
    return found


def check_recurrence(field, start, trajectory, **reading):
    terms = field.recurrence(start, trajectory, **reading)
    products = [sympy.Matrix(field.walk(start, trajectory, k)) for k in range(len(terms) + 2)]
    if reading.get("inverse_transpose"):
        products = [x.inv().T for x in products]
    w = [x[:, reading.get("column", -1)] for x in products]
    for k in range(3):
        total = sum((c.subs(n, k) * w[k + j] for j, c in enumerate(terms)), 0 * w[0])
        assert total.is_zero_matrix
    assert sympy.gcd_list(terms) == 1 and sympy.LC(terms[-1], n) > 0
    return terms


@settings(max_examples=150, deadline=None, derandomize=True)
@given(lines(SMALL), st.sampled_from([*READINGS, {"projection": [[2, 2], [-3, -3]]}]))
def test_the_walk_is_the_mobius_image_of_its_fraction(line, reading):
    field, start, trajectory = line
    assume(any(trajectory) and field._walk(start, trajectory, None, reading).is_endless)
    try:
        check_fraction(*line, initial_values=[[1, 2], [3, "1/5"]], **reading)
    except cmf.WalkError as error:
        assert any(x in error.message for x in ("repeats a value", "in turn", "the same at every"))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(lines(SMALL + LARGE), st.sampled_from(READINGS))
def test_a_column_obeys_its_recurrence(line, reading):
    field, start, trajectory = line
    assume(field._walk(start, trajectory, None, reading).is_endless)
    assert len(check_recurrence(*line, **reading)) <= field.size + 1


@pytest.mark.parametrize("reading", READINGS)
def test_a_long_trajectory_has_its_step_built_natively(reading):
    check_fraction(LOG2, (1, "1/2", 3), (5, 4, 11), **reading)


def test_a_long_step_is_the_product_of_its_parts():
    whole, first, second = (
        sympy.Matrix(ZETA3.walk(start, trajectory, 1))
        for start, trajectory in [((1, 2), (19, 16)), ((1, 2), (9, 9)), ((10, 11), (10, 7))]
    )
    assert whole == first * second


def test_a_long_fraction_is_not_read_by_the_grammar(monkeypatch):
    formula = check_fraction(ZETA3, (1, 1), (9, 8)).formula
    assert len(formula.b) > 20_000 and formula == cmf.PCF(formula.a, f"({formula.b})")
    monkeypatch.delattr(grammar, "parse")
    assert cmf.PCF(formula.a, formula.b) == formula


def test_a_large_polynomial_is_not_factored(monkeypatch):
    monkeypatch.setattr(factored, "MAX_FACTORED_BITS", 8)
    assert cmf.known("pi").recurrence((1, 1), (1, 0)) == [2 * n**2 + 7 * n + 6, -3 * n - 8, 1]
    assert factored.factored_term("-2n^2 - 6n") == "-2*n**2 - 6*n"


def test_published_trajectories():
    for case in json.loads(shared_data("discovery/trajectories.json").read_text()):
        name = case["field"]
        field = cmf.known(name) if isinstance(name, str) else cmf.pfq(**name)
        line = case["start"], case["trajectory"]
        if "recurrence" in case:
            terms = zip(field.recurrence(*line), case["recurrence"], strict=True)
            assert all(sympy.Poly(ours, n) == sympy.Poly(theirs, n) for ours, theirs in terms)
            continue
        for column, expected in enumerate(case["columns"]):
            if expected is None:
                with pytest.raises(cmf.WalkError):
                    field.pcf(*line, column=column)
            else:
                found = check_fraction(field, *line, column=column)
                assert found.formula == cmf.PCF(expected["a"], expected["b"])
        degrees = [x and x["degrees"] for x in case["columns"]]
        assert degrees[field.pcf(*line).column] == min(filter(None, degrees))


def test_the_simpler_column_is_taken_and_the_last_on_a_tie():
    found = check_fraction(ZETA3, (1, 1), (1, 1))
    assert (found.formula, found.column) == (APERY, 0)
    assert check_fraction(ZETA3, (1, 1), (1, 0)).column == 1
    assert ZETA3.pcf((1, 1), (1, 1), column=-1).column == 1
    assert ZETA3.pcf((1, 1), (1, 1), projection=[[1, 1], [1, 1]]).column is None
    copy = pickle.loads(pickle.dumps(found))
    assert (copy, copy.column) == (found, 0)


@pytest.mark.parametrize("corner", ["x + 1", "(x + 1)^3"])
def test_rational_terms_follow_a_walk_whose_b_would_vanish_at_1(corner):
    field = one_axis([["x + 3", corner], [1, "2x + 7"]])
    assert check_fraction(field, [0], [1], column=1).formula.b.endswith(("n)", "n**3)"))
    assert check_fraction(field, [0], [1]).formula.first is None


def test_a_walk_that_repeats_a_value_is_given_a_later_start():
    field = one_axis([[1, "x - 4"], [0, "x + 2"]])
    with pytest.raises(cmf.WalkError, match=r"start \+ 6 \* trajectory"):
        field.pcf([0], [1])
    check_fraction(field, [6], [1])


def test_a_sum_has_eulers_fraction():
    assert check_fraction(one_axis([[1, 1], [0, "x + 1"]]), [0], [1]).formula.b == "-n"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: LARGE[0].pcf((1, 1, 1, 3, 3), (1, 1, 1, 2, 2)), "not 3 x 3"),
        (lambda: ZETA3.pcf((1, 1), (1, 1), projection=[[1, 0], [0, 1]]), "one column"),
        (lambda: ZETA3.recurrence((1, 1), (1, 1), projection=[[1, 0], [0, 1]]), "one column"),
        (lambda: ZETA3.pcf((1, 1), (0, 0)), "the same at every depth"),
        (lambda: LOG2.recurrence((-3, 1, 5), (1, 1, 2)), "pole"),
        (lambda: LOG2.pcf((1, 1, 2), (300, 350, 700)), "at most 1000 unit steps"),
        (lambda: one_axis([[1, "x^400 + 2"], [1, 1]]).pcf([0], [1], column=1), "for a PCF"),
        (lambda: one_axis([["(x^50 + 2^9999)^9", 1], [1, 3]]).pcf([0], [1]), "a polynomial of"),
        (lambda: ZETA3.shards((0,)), "a shift needs a value for each"),
    ],
)
def test_what_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_the_order_of_a_recurrence_is_the_least():
    field = one_axis([[1, 1, 0], [1, "x + 2", 0], [0, 0, "(x + 1)/(2x + 1)"]])
    assert check_recurrence(field, [0], [1]) == [-n - 1, 2 * n + 1]
    assert len(check_recurrence(field, [0], [1], column=0)) == 3
    assert check_recurrence(field, [0], [0]) == [-1, 1]


def test_a_recurrence_that_is_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(scalar, "MAX_WORK", 1000)
    with pytest.raises(cmf.WalkError, match="the limit for 3 x 3"):
        LARGE[0].recurrence((1, 1, 1, 3, 3), (1, 1, 1, 2, 2))


def test_the_simplest_fraction_keeps_the_limit():
    walk = ZETA3._walk((1, 1), (1, 1), None, {})
    assert simplest_formula(walk) == simplest_formula(walk_of(APERY)) == APERY
    # This product converges, so its columns have different limits. The first is the simpler.
    field = one_axis([[1, "(x^2 + 3)/(x + 1)^4"], ["1/(x + 2)^4", 1]])
    first, last = (field.convergent([0], [1], 400, column=k) for k in (0, 1))
    found = simplest_fraction(field._walk([0], [1], None, {}))
    x = simplest_formula(field._walk([0], [1], None, {})).convergent(400 - found.lag)
    p, q, r, s = map(int, found.mobius.entries())
    assert field.pcf([0], [1]).column == 0 and abs(first - last) > 1
    assert (p * x + q) / (r * x + s) == last


@pytest.mark.parametrize("method", ["convergent", "delta", "asymptotics", "pcf"])
def test_a_start_on_a_hyperplane_is_explained(method):
    field, line = cmf.pfq(3, 2, 1), ((1, 1, 1, 2, 2), (1, 1, 1, 2, 2))
    depth = [100] if method in ("convergent", "delta") else []
    with pytest.raises(cmf.WalkError, match="interior point") as caught:
        getattr(field, method)(*line, *depth)
    assert caught.value.message.count("interior point") == 1
    assert "interior point" in field.measure(*line, 100).message


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("walk", [5]),
        ("initial_values", [5, "log(2)"]),
        ("limit", []),
        ("identify", []),
        ("recurrence", []),
    ],
)
def test_a_pole_on_a_hyperplane_is_explained(method, arguments):
    with pytest.raises(cmf.WalkError, match="hyperplane x0 = 0") as caught:
        getattr(LOG2, method)((0, 1, 5), (1, 1, 2), *arguments)
    assert (caught.value.status, caught.value.step) == ("pole", 0)


def test_a_fraction_of_ramanujantools_whose_relation_begins_with_plus_1():
    fields, formulas = map(optional_module, ["ramanujantools.cmf", "ramanujantools.pcf"])
    field = fields.pFq(2, 1, -1)
    point = dict(zip(sorted(field.matrices, key=str), (1, 1, 2), strict=True))
    theirs = formulas.PCF(field.trajectory_matrix(point, point))
    assert theirs.recurrence.relation[0] == 1
    assert cmf.PCF(theirs).limit(digits=14) == "92.747516487852"


def test_the_commands(cli):
    line = "--start", "1/2,1,3/2", "--trajectory", "1,1,2", "--set", "z=-1"
    where = (Fraction(1, 2), 1, Fraction(3, 2)), (1, 1, 2)
    status, out, _ = cli("pcf", "2F1", *line, "--column", "0", "--json")
    row, found = json.loads(out), LOG2.pcf(*where, column=0)
    assert (status, row["column"], row["mobius"]) == (0, 0, found.mobius)
    assert cmf.PCF(row["a"], row["b"], row["first"]) == found.formula

    status, out, _ = cli("recurrence", "2F1", *line, "--inverse-transpose", "--json")
    terms = [sympy.Poly(x, n) for x in LOG2.recurrence(*where, inverse_transpose=True)]
    assert (status, [sympy.Poly(x, n) for x in json.loads(out)["recurrence"]]) == (0, terms)

    status, out, err = cli("pcf", "zeta3", "--start", "1", "--trajectory", "1,1")
    assert (status, out) == (1, "") and "a start needs a value for each of x, y" in err


def test_the_command_prints_rational_terms(cli, tmp_path):
    rows = [["x + 3", "x + 1"], ["1", "2*x + 7"]]
    (path := tmp_path / "field.json").write_text(json.dumps({"matrices": {"x": rows}}))
    arguments = "pcf", path, "--start", "0", "--trajectory", "1", "--column", "1"
    row = json.loads(cli(*arguments, "--json")[1])
    assert cmf.PCF(row["a"], row["b"], row["first"]) == one_axis(rows).pcf([0], [1], column=1)[0]
    assert "in place of a(0): 0" in cli(*arguments)[1]
