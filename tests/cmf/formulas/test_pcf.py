import csv
import json
import pickle
import re
from fractions import Fraction
from functools import partial

import pytest
import sympy
from flint import arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st
from support import optional_module, shared_data

import modulon
from modulon import cmf
from modulon.cmf import reference

APERY = cmf.PCF("34*n**3 + 51*n**2 + 27*n + 5", "-n**6")
polynomials = st.lists(st.integers(-5, 5), min_size=1, max_size=4)


def text_of(coefficients):
    return "+".join(f"({c})*n^{k}" for k, c in enumerate(coefficients))


def function_of(coefficients):
    return lambda n: sum(c * n**k for k, c in enumerate(coefficients))


def expected(key):
    return json.loads(shared_data("cmf/expected.json").read_text())[key]


def test_apery(device):
    values = [APERY.convergent(depth, device=device) for depth in range(3)]
    assert values == [5, Fraction(584, 117), Fraction(312120, 62531)]
    result = APERY.measure(1000, "6/zeta(3)", device=device)
    assert result.delta == pytest.approx(0.086101, abs=1e-6)
    assert result.blind_delta == pytest.approx(result.delta, abs=1e-12)
    assert result.convergence_rate == pytest.approx(7.055, abs=1e-3)
    assert result.q_bits == 9372
    assert f" on {device}" in modulon.last_kernel()


@pytest.mark.parametrize(
    ("a", "b", "depth", "p", "q"),
    [
        ("1", "n**2 + n", 10, 160083, 102061),
        ("3*n + 4", "-2*n**2 - 3*n + 2", 10, 89367133, 25979167),
        ("11*n**2 + 11*n + 3", "n**4", 5, 377852400, 124308457),
    ],
)
def test_convergents_that_ramanujantools_gave(device, a, b, depth, p, q):
    """The values here and in the next test are those of its version 0.0.8."""
    assert cmf.PCF(a, b).convergent(depth, device=device).as_integer_ratio() == (p, q)


def test_deltas_that_ramanujantools_gave(device):
    result = cmf.PCF("2", "n**2").measure(1000, "2/(4 - pi)", device=device)
    known = -0.9900586616381404, -0.989850375498607
    assert (result.delta, result.blind_delta) == pytest.approx(known, abs=1e-8)


def test_every_device_gives_the_same_results(device):
    formulas = [APERY, ("2", "n^2"), ("1/(n+1)", "n/2"), ("n+1", "n-3"), ("1", "1/(n-7)"), (1, -1)]
    assert cmf.convergents(formulas, 150, device=device) == cmf.convergents(formulas, 150)
    found, known = cmf.deltas(formulas, 150, device=device), cmf.deltas(formulas, 150)
    assert [(r.status, r.q_bits, r.step) for r in found] == [
        (r.status, r.q_bits, r.step) for r in known
    ]
    assert [r.delta for r in found] == pytest.approx([r.delta for r in known], abs=1e-14)


@settings(max_examples=100)
@given(a=polynomials, b=polynomials.filter(any), depth=st.sampled_from([1, 2, 7, 40, 131]))
def test_random_formulas_match_the_definition(a, b, depth):
    formula, terms = (text_of(a), text_of(b)), (function_of(a), function_of(b))
    [convergent], [result] = cmf.convergents([formula], depth), cmf.deltas([formula], depth)
    last = next((n - 1 for n in range(1, depth + 1) if not terms[1](n)), depth)
    if convergent.status == "ok":
        assert convergent.value == reference.convergent(*terms, last)
    else:
        with pytest.raises(ZeroDivisionError):
            reference.convergent(*terms, last)
    if result.status == "ok":
        assert result.delta == pytest.approx(reference.blind_delta(*terms, depth), abs=1e-10)
    else:
        assert result.delta is None


def test_rational_terms():
    known = reference.convergent(
        lambda n: Fraction(n + 3, 2 * n + 1), lambda n: Fraction(1, n), 200
    )
    assert cmf.PCF("(n + 3)/(2n + 1)", "1/n").convergent(200) == known


@pytest.mark.parametrize(
    ("a", "b", "depth", "status", "step"),
    [
        ("1/n", "1", 5, "pole", 0),
        ("1", "1/(n - 4)", 5, "pole", 4),
        ("1", "1/(n - 8)", 5, "pole", 8),  # the blind limit lies beyond it
        ("n + 1", "n - 3", 5, "rational", None),
        ("1", "-1", 2, "small_denominator", None),
        ("1", "n^2 + n", 1, "small_denominator", None),
        ("1", "-2", 100, "not_converging", None),
        ("1", "n^3", 100, "not_converging", None),
        ("-3n - 1", "-2n^2 - n", 100, "not_converging", None),
    ],
)
def test_walks_without_a_delta(a, b, depth, status, step):
    with pytest.raises(ValueError, match=status) as raised:
        cmf.PCF(a, b).delta(depth)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.status, error.step) == (status, step)


def test_a_walk_goes_on_past_a_zero_denominator():
    results = [cmf.convergents([(1, -1)], depth)[0] for depth in (2, 3)]
    assert [(r.status, r.value) for r in results] == [("small_denominator", None), ("ok", 1)]


def test_the_rate_keeps_its_sign():
    assert cmf.PCF("-3n - 1", "-2n^2 - n").measure(100).convergence_rate < 0


def test_a_short_decimal_limit_says_how_many_digits_are_needed():
    with ctx.workprec(2000):
        limit = 6 / arb(3).zeta()
    with pytest.raises(ValueError, match="has 15 digits") as raised:
        APERY.delta(100, limit.str(15, radius=False))
    needed = int(re.search(r"needs (\d+)", str(raised.value))[1])
    assert 307 < needed < 325
    assert APERY.delta(100, limit.str(needed, radius=False)) == pytest.approx(0.121799, abs=1e-6)


def test_a_limit_may_lose_thousands_of_bits_by_cancellation():
    gauss = cmf.PCF("2n + 1", "n^2")
    assert gauss.delta(10, "(10^3000 + 4/pi) - 10^3000") == pytest.approx(gauss.delta(10, "4/pi"))
    with pytest.raises(ValueError, match="bits cancel"):
        gauss.delta(10, "sin(10^9999)")


def test_a_wrong_limit_is_noticed():
    with pytest.raises(ValueError, match=r"tends to 4\.99144"):
        APERY.delta(100, "pi")


def test_batches_do_not_raise_and_keep_their_order():
    formulas = [{"a": 1, "b": 1}, ("n +", "1"), ("1", "0"), None, APERY]
    results = cmf.deltas(formulas, 50, limit=[None, None, None, None, "6/zeta(3)"])
    assert [r.status for r in results] == ["ok", "error", "error", "error", "ok"]
    assert cmf.deltas([], 5) == []


def test_workers_give_what_one_process_gives(monkeypatch):
    formulas = [(f"{k}*n + 1", "n^2") for k in range(40)]
    shared = cmf.convergents(formulas, 1000), cmf.deltas(formulas, 1000)
    monkeypatch.setenv("MODULON_THREADS", "1")
    assert shared == (cmf.convergents(formulas, 1000), cmf.deltas(formulas, 1000))


@pytest.mark.parametrize("depth", [0, -1, 10**7 + 1, 2.0, "5", True])
def test_bad_depths(depth):
    with pytest.raises((TypeError, ValueError), match=r"^depth .*must be"):
        APERY.delta(depth)


def test_a_product_too_large_to_hold_is_refused():
    with pytest.raises(ValueError, match="MiB"):
        cmf.PCF("n^500", "n^1000").delta(10**6)


def test_sympy_and_latex():
    n = sympy.Symbol("n")
    formula = cmf.PCF(2 * n + 1, n**2 / 2)
    assert formula == cmf.PCF("2n + 1", "n^2/2") == pickle.loads(pickle.dumps(formula))
    assert r"b_n =  - {n }^{6}" in APERY._repr_latex_()


def test_published_convergents():
    for row in expected("pcf"):
        value = cmf.PCF(row["a"], row["b"]).convergent(row["depth"])
        assert value.as_integer_ratio() == (int(row["p"]), int(row["q"]))


def test_published_deltas():
    for row in expected("pcf_delta"):
        result = cmf.PCF(row["a"], row["b"]).measure(row["depth"], row["limit"])
        blind = row.get("blind_delta_exact", row["blind_delta"])
        known = row["delta"], blind, row["convergence_rate"], row["q_bits"]
        found = result.delta, result.blind_delta, result.convergence_rate, result.q_bits
        assert found == pytest.approx(known, abs=1e-8)


def published_table():
    with shared_data("cmf/pcfs.csv").open() as file:
        return list(csv.DictReader(file))


def test_all_300_published_formulas(cli):
    status, out, _ = cli("delta", shared_data("cmf/pcfs.csv"), "--json")
    assert status == 0
    for found, row in zip(json.loads(out), published_table(), strict=True):
        assert (found["status"], found["limit"]) == ("ok", row["limit"])
        assert found["blind_delta"] == pytest.approx(float(row["delta_recomputed"]), abs=6e-8)


def test_published_formulas_on_a_gpu(gpu):
    formulas = published_table()[::60]
    assert cmf.convergents(formulas, 200, device=gpu) == cmf.convergents(formulas, 200)


def test_a_pcf_of_ramanujantools_whose_relation_begins_with_plus_one():
    """It is PCF(T), for the step of 2F1 at z = -1 from (1, 1, 2) along (1, 1, 2)."""
    optional_module("ramanujantools")
    from ramanujantools import Matrix
    from ramanujantools.cmf import pFq
    from ramanujantools.pcf import PCF

    field = pFq(2, 1, -1)
    point = dict(zip(sorted(field.matrices, key=str), (1, 1, 2), strict=True))
    theirs = PCF(Matrix(field.trajectory_matrix(point, point)))
    assert theirs.recurrence.relation[0] == 1
    assert cmf.deltas([theirs], 100)[0].value.startswith("92.7475164878526")
    for formula in theirs, theirs.deflate_all():
        ours = cmf.PCF(formula)
        assert ours == cmf.PCF(ours) == pickle.loads(pickle.dumps(ours))
        for depth in (1, 2, 30):
            assert ours.convergent(depth) == formula.limit(depth).as_rational()


def test_a_first_term_of_its_own():
    formula = cmf.PCF("2n + 1", "n^2", first="1/2")
    assert formula.convergent(9) == cmf.PCF("2n + 1", "n^2").convergent(9) - Fraction(1, 2)
    assert repr(formula) == "PCF('2*n + 1', 'n**2', first='1/2')"
    assert formula != cmf.PCF("2n + 1", "n^2", first=1) == cmf.PCF("2n + 1", "n^2")
    assert cmf.PCF("1/n", "1", first=0).convergent(1) == 1


def test_every_entry_point_takes_the_device_auto():
    field, walk = cmf.known("zeta3"), ((1, 1), (1, 1), 30)
    calls = [partial(call, [APERY], 30) for call in (cmf.deltas, cmf.convergents)]
    calls += [partial(call, 30) for call in (APERY.convergent, APERY.delta, APERY.measure)]
    calls += [partial(x, *walk) for x in (field.walk, field.convergent, field.delta, field.measure)]
    calls.append(partial(field.initial_values, *walk, "zeta(3)"))
    for call in calls:
        assert call(device="auto") == call()
