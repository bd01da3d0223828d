"""Equivalent formulas get a certificate, and only formulas that differ are called different."""

import csv
import itertools
import json
import pickle

import pytest
import sympy
from equivalence_support import N, inflated, is_proof, transformed
from flint import fmpz_poly
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import shared_data

from modulon.cmf import PCF, pfq
from modulon.cmf.equivalences import certificates, polynomials
from modulon.cmf.equivalences.classes import classes_of
from modulon.cmf.equivalences.decision import equivalence
from modulon.cmf.equivalences.systems import System
from modulon.cmf.expressions.rational import polynomial_text
from modulon.errors import InputError, InputTypeError

APERY = PCF("34n^3 + 51n^2 + 27n + 5", "-n^6")
GAUSS = PCF("2n + 1", "n^2")
KINDS = {
    "factorial": PCF("n", "n"),
    "factorial without singularities": PCF("2n + 1", "-1"),
    "exponential": APERY,
    "a sum": PCF("3n + 2", "-2n^2"),
    "root": PCF("2n + 2", "-n^2"),
    "alternating root": PCF("1", "n"),
    "power": PCF("n^3 + (n + 1)^3", "-n^6"),
    "irrational power": PCF("2n^2 + 2n + 2", "-n^4"),
    "alternating": PCF("6", "(2n - 1)^2"),
    "quadratic limit": PCF("1", "1"),
    "rational limit": PCF("n + 1", "n + 2"),
    "complex rate": PCF("n + 1", "-2n^2"),
    "divergent": PCF("1", "n^3 + 2"),
    "ends": PCF("3n + 1", "n(n - 3)"),
    "rational terms": PCF("(n + 2)/(2n + 1)", "1/(3n)"),
}
SMALL = st.integers(-3, 3)


def polynomials_up_to(degree):
    return st.lists(SMALL, min_size=1, max_size=degree + 1).map(fmpz_poly)


def fraction(a, b):
    assume(b)
    return PCF(polynomial_text(a), polynomial_text(b))


def series(left, right):
    """Euler's fraction of a hypergeometric series."""
    return fraction(left + right(N + 1), -left * right)


FORMULAS = st.one_of(
    st.sampled_from(list(KINDS.values())),
    st.builds(fraction, polynomials_up_to(2), polynomials_up_to(4)),
    st.builds(series, polynomials_up_to(2), polynomials_up_to(2)),
)
ROW = st.tuples(polynomials_up_to(1), polynomials_up_to(1))
CHANGES = st.tuples(st.integers(1, 3), st.integers(-6, 6), st.tuples(ROW, ROW))


def check_equivalent(first, second):
    answer = equivalence(first, second)
    assert answer.status == "equivalent", answer
    assert is_proof(PCF(first), PCF(second), answer)
    return answer


def test_the_public_pairs():
    for pair in json.loads(shared_data("discovery/pairs.json").read_text()):
        if not pair["equivalent"]:
            assert equivalence(pair["first"], pair["second"]).status == "different"
            continue
        answer = check_equivalent(pair["first"], pair["second"])
        assert list(answer.folds) == pair["folds"]
        assert f"degree {pair['degree']} " in answer.reason


def test_sympy_confirms_a_certificate_with_a_fold_and_rational_terms():
    first, second = PCF("2", "n^2"), inflated(transformed(PCF("2", "n^2"), 2, 1), N + 3, 2 * N + 1)
    answer, n = equivalence(first, second), sympy.Symbol("n")
    one, other = (sympy.Matrix([[0, x.b], [1, x.a]]) for x in (first, second))
    u = answer.matrix
    left = one.subs(n, 2 * n - 1) * one.subs(n, 2 * n) * u.subs(n, n + 1)
    scalar = (left * (u * other).adjugate()).applyfunc(sympy.cancel)
    assert answer.folds == (2, 1)
    assert scalar[0, 0] != 0
    assert scalar == scalar[0, 0] * sympy.eye(2)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_under_folds_shifts_and_inflation(kind):
    formula = KINDS[kind]
    assert "degree 0" in check_equivalent(formula, formula).reason
    check_equivalent(formula, transformed(formula, 2))
    check_equivalent(transformed(formula, 3, -4), transformed(formula, 2, 5))
    check_equivalent(formula, transformed(formula, shift=40))
    check_equivalent(inflated(formula, -29 * (N + 3), N * N + 1), formula)
    check_equivalent(formula, transformed(formula, gauge=((10**40 + 1, 3**70), (7, N))))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(FORMULAS, CHANGES, CHANGES)
def test_formulas_made_from_one_are_equivalent(formula, one, other):
    first, second = transformed(formula, *one), transformed(formula, *other)
    assume(first and second)
    folds = check_equivalent(first, second).folds
    assert System(first).curvatures(folds[0]) == System(second).curvatures(folds[1])
    assert classes_of([first, second, formula]) == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("first", "second", "folds"),
    [
        (("3", "-2"), ("1", "2"), (2, 2)),  # the rates 2 and -2
        (("1", "-1"), ("2", "-2"), (12, 12)),  # periods of 3 and 4
        (("1", "1"), ("4", "1"), (3, 1)),
        (("3", "-1"), ("1", "1"), (2, 4)),
    ],
)
def test_rates_that_differ_by_a_root_of_unity(first, second, folds):
    answer = check_equivalent(first, second)
    assert folds[0] % answer.folds[0] == 0
    assert answer.folds[0] * folds[1] == answer.folds[1] * folds[0]


@pytest.mark.parametrize(
    ("first", "second", "invariant"),
    [
        (GAUSS, ("n", "n"), "grow like"),
        (GAUSS, ("3n + 1", "n - 2n^2"), "rate"),
        (("n", "n"), ("n + 2", "-n"), "linear system"),
        (("n", "n"), ("n", "2n"), "factorial growth"),
        (("1", "n"), ("1", "-n"), "sqrt n"),
        (("1", "-1"), ("1", "n^2"), "only one"),
        (("3n^2 + 3n + 1", "-2n^4"), ("3n^2 + 3n + 1", "-n^3(2n - 1)"), "exponents"),
        (APERY, ("6n^3 + 9n^2 + 5n + 1", "-n^6"), "singularities, the roots"),
        (("1", "n"), ("4", "n"), "singularities, the roots"),  # it would take a fold of 16
        (APERY, ("34n^3 + 51n^2 + 29n + 6", "-n^6"), "p-curvatures"),
        (("1", "n^2"), ("2", "n^2"), "linear system"),  # log 2 and pi
    ],
)
def test_a_difference_names_its_invariant(first, second, invariant):
    for answer in (equivalence(first, second), equivalence(second, first)):
        assert (answer.status, answer.folds, answer.matrix) == ("different", None, None)
        assert invariant in answer.reason
        assert not answer


def test_no_wider_search_relates_formulas_that_were_called_different(monkeypatch):
    a_terms, b_terms = ("0", "1", "2", "n + 1", "3n + 1"), ("-1", "2", "n", "n^2", "-2n(n + 1)")
    formulas = [PCF(a, b) for a in a_terms for b in b_terms]
    answers = {pair: equivalence(*pair).status for pair in itertools.combinations(formulas, 2)}
    assert set(answers.values()) == {"equivalent", "different"}
    monkeypatch.setattr(certificates, "_MARGIN", 8)
    for pair, status in answers.items():
        systems = [*map(System, pair)]
        if (
            status == "different"
            and systems[0].infinity.convergence == systems[1].infinity.convergence
        ):
            for folds in ((1, 2), (2, 1), (4, 4), (6, 6)):
                assert certificates.solve(*systems, folds).certificate is None


def test_series_with_the_same_invariants_are_told_apart():
    # The sums of 1/n^3 and of (2n + 1)/n^3, for which a singular U exists.
    mixed = PCF("(2n + 1)(n + 1)^3 + (2n + 3)n^3", "-n^6(2n - 1)(2n + 3)")
    assert "linear system" in equivalence(KINDS["power"], mixed).reason


def test_a_matrix_that_is_singular_modulo_the_first_prime():
    formula = KINDS["irrational power"]
    check_equivalent(formula, inflated(formula, polynomials._PRIME * N**0))
    check_equivalent(formula, inflated(formula, (polynomials._PRIME - 30) * N**0))


@pytest.mark.parametrize("shift", [1, 2, 3, 4, 9])
def test_a_factor_that_a_gauge_adds_is_no_singularity(shift):
    factor = 3 * N * N + 1
    formula = transformed(APERY, gauge=((1, 0), (0, factor * factor(N + shift))))
    assert System(formula).singularities == System(APERY).singularities


def test_only_the_distance_between_two_formulas_counts():
    check_equivalent(transformed(APERY, 1, 10**9), transformed(APERY, 2, 10**9 + 3))
    check_equivalent(("10^9", "n^2"), ("10^9 + 2", "n^2"))
    far_roots = PCF("3n + 1", "n(n + 10^6)")
    check_equivalent(far_roots, inflated(far_roots, N + 3))


@pytest.mark.parametrize(
    ("first", "second", "limit"),
    [
        (GAUSS, transformed(GAUSS, shift=10**6), "degree above 2,000"),
        (("1", "n^2"), ("100001", "n^2"), "degree above 2,000"),
        (("1", "1"), transformed(PCF("1", "1"), 25), "fold above 24"),
    ],
)
def test_an_equivalence_out_of_reach_is_not_called_a_difference(first, second, limit):
    answer = equivalence(first, second)
    assert answer.status == "not_found"
    assert limit in answer.reason


def test_walks_of_a_field_from_other_starts_and_at_twice_the_stride():
    field = pfq(2, 1, -1)
    formula = field.pcf((1, 1, 2), (6, 7, 14))[0]
    assert check_equivalent(formula, field.pcf((2, 1, 3), (6, 7, 14))[0]).folds == (1, 1)
    assert check_equivalent(formula, field.pcf((2, 1, 3), (12, 14, 28))[0]).folds == (2, 1)
    assert equivalence(formula, field.pcf(("1/2", 1, 2), (6, 7, 14))[0]).status == "different"


def test_different_and_equivalent_agree_with_the_classes_of_published_formulas():
    with shared_data("cmf/pcfs.csv").open() as file:
        formulas = [PCF(row) for row in csv.DictReader(file)][:100:3]
    class_of = {k: members[0] for members in classes_of(formulas) for k in members}
    for i, j in itertools.combinations(range(len(formulas)), 2):
        expected = "equivalent" if class_of[i] == class_of[j] else "different"
        assert equivalence(formulas[i], formulas[j]).status == expected


def test_a_wrong_matrix_is_no_certificate():
    left, right = System(PCF("2", "n^2")).step, System(PCF("1", "n^2 + n")).step
    assert certificates.is_certificate(left, right, [[N, -N * N], [-(N**0), N - 1]])
    assert not certificates.is_certificate(left, right, [[N, -N * N], [-(N**0), N + 1]])
    assert not certificates.is_certificate(left, right, [[0 * N] * 2] * 2)


def test_an_answer_survives_pickling():
    answer = equivalence(GAUSS, {"a": "2n + 3", "b": "n(n + 2)"})
    assert pickle.loads(pickle.dumps(answer)).as_dict() == answer.as_dict()


def test_bad_formulas():
    with pytest.raises(InputError, match="b must not be zero"):
        equivalence(GAUSS, ("n", "0"))
    with pytest.raises(InputTypeError, match="both a and b"):
        equivalence("2n + 1", "n^2")


def test_the_command(cli):
    status, output, _ = cli("equivalent", "2", "n^2", "1", "n^2 + n")
    assert (status, output.splitlines()[::2]) == (
        0,
        ["equivalent", "U = [[n, -n**2], [-1, n - 1]]"],
    )
    status, output, _ = cli("equivalent", "n", "n", "n + 2", "-n", "--json")
    assert (status, json.loads(output)["status"]) == (0, "different")
    status, _, errors = cli("equivalent", "n", "x", "n", "n")
    assert status == 1
    assert "unknown name" in errors


def test_a_matrix_that_exchanges_the_solutions_joins_nothing():
    # Their limits hold pi/sqrt(3) - log(2), pi/sqrt(3) + log(2), and the first again.
    first, second, third = (PCF(a, "9n^2") for a in (1, 5, 7))
    for pair in ((first, second), (transformed(first, 2), second)):
        answer = equivalence(*pair)
        assert answer.status == "different"
        assert "only by matrices U that exchange the two solutions" in answer.reason
    assert classes_of([first, second, third]) == [[0, 2], [1]]


def test_a_difference_needs_no_search_among_the_matrices_that_exchange_the_solutions():
    # These would have a degree near 10^9.
    answer = equivalence(("6 * 10^9 + 1", "9n^2"), ("6 * 10^9 + 5", "9n^2"))
    assert answer.status == "different"
    assert answer.reason.endswith("that takes one limit to the other")


@pytest.mark.parametrize(
    ("formula", "note"),
    [
        (transformed(GAUSS, shift=-4), "n = 4"),
        (inflated(GAUSS, N - 5), "n = 6"),
        (inflated(GAUSS, N**0, N - 5), "n = 6"),
    ],
)
def test_the_reason_says_where_a_formula_ends_or_has_a_pole(formula, note):
    reason = check_equivalent(formula, GAUSS).reason
    assert f"first formula ends or has a pole, so U relates only its tail beyond {note}," in reason
    assert "second formula ends" in check_equivalent(GAUSS, formula).reason
    assert "ends" not in check_equivalent(GAUSS, inflated(GAUSS, 2 * N - 5)).reason


def test_u_takes_one_limit_to_the_other_where_the_convergence_is_a_power():
    formulas = [PCF(a, b) for a in range(1, 6) for b in ("n^2", "n(n + 1)", "9n^2", "(3n - 1)^2")]
    formulas += [PCF(f"2n^2 + 2n + {c}", b) for c in (1, 3, 7) for b in ("-n^4", "-n^2(n^2 - 1/4)")]
    formulas += [transformed(formula, 2, 1) for formula in formulas[:12]]
    n_checked = 0
    for members in classes_of(formulas):
        for first, second in itertools.pairwise(formulas[k] for k in members):
            u = check_equivalent(first, second).matrix.subs("n", 1)
            one, other = (
                sympy.Float(x.limit(30), 30) - sympy.Rational(x.convergent(0))
                for x in (first, second)
            )
            assert abs(one - (u[0, 0] * other + u[0, 1]) / (u[1, 0] * other + u[1, 1])) < 1e-20
            n_checked += 1
    assert n_checked > 20
