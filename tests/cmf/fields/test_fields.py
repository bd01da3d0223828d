import json
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from support import optional_module, shared_data

from modulon import cmf
from modulon.cmf.walks import batches

ZETA3 = cmf.known("zeta3")
START_4F3, ALONG_4F3 = [2] * 4 + [4] * 3, [1] * 4 + [2] * 3


def published(name):
    return json.loads(shared_data(f"cmf/{name}.json").read_text())


def written_out(field):
    return cmf.CMF({axis: field.matrix(axis) for axis in field.axes})


def test_no_scalar_is_divided_out(device):
    assert ZETA3.walk((1, 1), (1, 1), 1, device=device) == [[-8, -21], [48, 125]]
    assert ZETA3.walk((1, 1), (1, 1), 0, device=device) == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("name", "start", "trajectory", "p", "q"),
    [
        ("zeta3", ("1/2", "1/3"), (1, -1), -521076748798215, 4949801046134159),
        ("pi", (1, "1/2"), (2, 1), -796054, 1921845),
    ],
)
def test_convergents_that_ramanujantools_gave(device, name, start, trajectory, p, q):
    """The values are those of its version 0.0.8."""
    assert cmf.known(name).convergent(start, trajectory, 3, device=device) == Fraction(p, q)


def test_a_start_may_be_a_vector_of_sympy_or_numpy():
    known = ZETA3.walk((1, 2), (1, 1), 3)
    assert ZETA3.walk(sympy.Matrix([1, 2]), np.array([1, 1]), 3) == known


def test_a_deep_walk_comes_back_from_its_worker(monkeypatch):
    walk = (1, 1), (1, 1), 300
    calls = ZETA3.walk, ZETA3.convergent, ZETA3.measure
    known = [call(*walk) for call in calls]
    monkeypatch.setattr(batches, "_WORTH_FORKING_STEPS", 0)
    monkeypatch.setattr(batches, "_LONG_GCD_DEPTH", 0)
    assert [call(*walk) for call in calls] == known


def test_steps_back_from_a_rational_start(device):
    product = cmf.known("e").walk({"x": "1/2", "y": 0.5}, {"x": -1, "y": -1}, 4, device=device)
    assert [[str(x) for x in row] for row in product] == [["-48/5", "-64/15"], ["256/15", "112/15"]]


@pytest.mark.parametrize("form", [cmf.CMF, written_out])
def test_the_three_kinds_of_pole(form):
    gauss, clausen = form(cmf.pfq(2, 1, z=-1)), form(cmf.pfq(3, 2, z=1))
    assert gauss.walk((1, 1, 2), (1, 1, 2), 4) == [[-78120, 609630], [-280350, 2187780]]
    assert clausen.walk((1, 1, 1, 2, 2), (0, 1, 1, 1, 1), 2) == [[9, -18], [0, 9]]
    assert gauss.walk((0, 1, 0), (1, 1, 2), 1) == [[2, -2], [8, -10]]
    assert len(gauss.walk((-3, 1, "1/2"), (1, 0, 0), 3)) == 2
    with pytest.raises(cmf.WalkError) as raised:
        gauss.walk((-3, 1, "1/2"), (1, 0, 0), 4)
    assert (raised.value.status, raised.value.step) == ("pole", 3)


@given(
    st.data(), st.sampled_from([(2, 1), (1, 1), (0, 2), (3, 1), (4, 3)]), st.sampled_from([1, -2])
)
def test_a_walk_depends_only_on_its_ends(data, orders, z):
    field = cmf.pfq(*orders, z=z)
    start = [Fraction(1, prime) for prime in (3, 5, 7, 11, 13, 17, 19)[: len(field.axes)]]
    first, second = (data.draw(st.tuples(*[st.integers(-2, 2)] * len(start))) for _ in range(2))
    middle = [s + t for s, t in zip(start, first, strict=True)]
    legs = [sympy.Matrix(field.walk(*leg, 1)) for leg in ((start, first), (middle, second))]
    whole = field.walk(start, [s + t for s, t in zip(first, second, strict=True)], 1)
    assert legs[0] * legs[1] == sympy.Matrix(whole)


def test_degenerate_walks():
    assert ZETA3.measure((1, 1), (0, 0), 50).status == "rational"
    assert ZETA3.measure((0, 0), (1, 1), 50).status == "small_denominator"
    assert ZETA3.measure((-20, 1), (1, 0), 50).status in ("rational", "small_denominator")


def test_a_frozen_walk_is_rational_even_if_q_is_0_where_it_freezes(device):
    gauss, walk = cmf.pfq(2, 1, z=-1), ((3, 3, "-3/2"), (-1, 0, 0), 20)
    assert gauss.convergent(*walk).denominator > 1
    assert gauss.measure(*walk, device=device).status == "rational"


def test_a_larger_walk_that_oscillates_is_never_passed_off_as_converged():
    oscillating = cmf.CMF(
        {"x": [[0, 0, -5], [1, 0, -2], [0, 1, 0]]}
    )  # its largest roots are complex
    results = [oscillating.measure([0], [1], depth) for depth in range(100, 110)]
    assert {result.status for result in results} == {"not_converging"}
    assert all(result.message and result.value is None for result in results)


def test_readings(device):
    field = cmf.pfq(4, 3, z=1)
    product = sympy.Matrix(field.walk(START_4F3, ALONG_4F3, 5))
    rows, columns = sympy.Matrix([[1, 2, 3], ["1/2", 0, 1]]), sympy.Matrix([[1, 0], [2, 1], [0, 5]])
    for inverse_transpose in (False, True):
        corner = rows * (product.inv().T if inverse_transpose else product) * columns
        reading = {"initial_values": rows, "projection": columns, "device": device}
        found = field.convergent(
            START_4F3, ALONG_4F3, 5, inverse_transpose=inverse_transpose, **reading
        )
        assert found == corner[0, 0] / corner[1, 1]


def test_integer_rows_that_lead_to_a_target():
    field, reading = cmf.pfq(4, 3, z=1), {"inverse_transpose": True, "column": 0}
    rows = field.initial_values(START_4F3, ALONG_4F3, 1000, "zeta(3)", **reading)
    assert rows == [[115, 88, 17], [96, 73, 14]]
    delta = field.delta(START_4F3, ALONG_4F3, 1000, "zeta(3)", initial_values=rows, **reading)
    assert delta == pytest.approx(-0.0372, abs=1e-4)
    assert field.initial_values(START_4F3, ALONG_4F3, 300, "Catalan", **reading) is None
    assert ZETA3.initial_values((1, 1), (1, 1), 1000, "zeta(3)") == [[0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: cmf.CMF({"x": [["x", 1], [0, 1]], "y": [["y", 0], [1, 1]]}), "not conservative"),
        (lambda: cmf.CMF({"x": [["y"]], "y": [["1"]]}), "steps along x and y"),
        (lambda: cmf.CMF({"x": [[1, 2]]}), "1 rows of 1 entries"),
        (lambda: cmf.known("zeta4"), "unknown field 'zeta4'"),
        (lambda: cmf.known("zeta3", z=1), "unknown parameter 'z'"),
        (lambda: cmf.pfq(2, 1).walk((1, 1, 2), (1, 1, 2), 1), "parameter z needs a value"),
        (lambda: cmf.pfq(20, 19).matrix("y0"), "written out only up to"),
        (lambda: cmf.pfq(100, 1), "p is 100; it must be at most 64"),
        (lambda: ZETA3.walk((1, 1), ("1/2", 1), 1), "1/2 is a fraction"),
        (lambda: ZETA3.walk({"x": 1, "w": 1}, (1, 1), 1), "unknown axis 'w'"),
        (lambda: ZETA3.walk({"x": 1}, (1, 1), 1), "no value for the axis y"),
        (lambda: ZETA3.walk((1, 1), (10**9, 1), 1), "unit steps"),
        (lambda: ZETA3.delta((1, 1), (1, 1), 9, column=2), "column is 2; it must be at most 1"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(ValueError, match=cause):
        mistake()


def test_parameters_pickling_and_latex():
    field = pickle.loads(pickle.dumps(cmf.known("cmf1", c0=0, c1=1))).subs(c2=0, c3=1)
    assert field.convergent((1, 1), (1, 1), 4) == Fraction(6269, 14161)
    assert (cmf.pfq(3, 2).size, cmf.pfq(3, 2).subs(z=1).size) == (3, 2)
    assert ZETA3._repr_latex_().count(r"\begin{pmatrix}") == 2
    assert "F_{19}" in cmf.pfq(20, 19, z=1)._repr_latex_()


def test_known_fields_are_the_published_ones():
    for name, entry in published("cmfs").items():
        given_field = cmf.CMF(entry["axes"])
        field = cmf.known(name)
        assert (field.axes, field.parameters) == (given_field.axes, given_field.parameters)
        assert all(field.matrix(axis) == given_field.matrix(axis) for axis in field.axes)


def test_published_walks():
    fields = published("cmfs")
    for row in published("expected")["cmf"]:
        name, walk = row["name"], (row["start"], row["trajectory"], row["depth"])
        for field in cmf.known(name), cmf.CMF(fields[name]["axes"]):
            product = field.subs(**row["parameters"]).walk(*walk)
            assert [[str(x) for x in line] for line in product] == row["matrix"]
            if "q" in row:
                value = field.subs(**row["parameters"]).convergent(*walk)
                assert value == Fraction(int(row["p"]), int(row["q"]))


def test_published_deltas():
    for row in published("expected")["cmf_delta"]:
        reading = {k: row[k] for k in ("inverse_transpose", "column", "initial_values") if k in row}
        field = cmf.known(row["name"], **row["parameters"])
        walk = row["start"], row["trajectory"], row["depth"], row.get("limit")
        result = vars(field.measure(*walk, **reading))
        known = {key: row[key] for key in ("delta", "blind_delta", "q_bits") if key in row}
        assert {key: result[key] for key in known} == pytest.approx(known, abs=1e-8)
        delta = known["delta" if "limit" in row else "blind_delta"]
        assert field.delta(*walk, **reading) == pytest.approx(delta, abs=1e-8)


def test_objects_of_ramanujantools_give_its_results():
    optional_module("ramanujantools")
    from ramanujantools.cmf import known_cmfs, pFq
    from ramanujantools.pcf import PCF

    n = sympy.Symbol("n")
    formula = PCF(2 * n + 1, n**2)
    assert cmf.PCF(formula).convergent(30) == formula.limit(30).as_rational()
    assert cmf.deltas([formula], 100)[0].delta == pytest.approx(formula.delta(100), abs=1e-8)

    draw = random.Random(1)
    for theirs in known_cmfs.zeta3(), known_cmfs.pi(), pFq(2, 1, -1), pFq(3, 2, 1):
        whole, from_matrices = cmf.CMF(theirs), cmf.CMF(theirs.matrices)
        coordinates = (sympy.S(2) / k for k in (3, 5, 7, 11, 13))
        start = dict(zip(theirs.matrices, coordinates, strict=False))
        for _ in range(3):
            along = {axis: draw.choice([-1, 1, 2]) for axis in start}
            known = theirs.walk(along, 3, start).tolist()
            assert whole.walk(start, along, 3) == known
            assert from_matrices.walk(start, along, 3) == known
        [row] = cmf.search(theirs, start=start, trajectory=along, depth=5)
        assert row["status"] != "error"
