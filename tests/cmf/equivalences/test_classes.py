"""Classes hold exactly the formulas that certificates join."""

import itertools
import json

from equivalence_support import transformed
from support import shared_data

from modulon.cmf import PCF
from modulon.cmf.equivalences import certificates, index
from modulon.cmf.equivalences.classes import Classes, classes_of
from modulon.cmf.equivalences.decision import equivalence
from modulon.cmf.equivalences.systems import System

GAUSS, EULER = PCF("2n + 1", "n^2"), PCF("n", "n")


def test_published_lists():
    rows = json.loads(shared_data("discovery/formulas.json").read_text())

    def sizes(source):
        return sorted(map(len, classes_of(PCF(row) for row in rows if source in row["source"])))

    assert sizes("Catalan list") == [1, 14]
    assert sizes("pi^2 list") == [1, 1, 1, 6]


def test_inflations_by_a_number_are_one_class():
    formulas = [PCF(f"{u}(2n + 1)", f"{u * u}n^2") for u in range(1, 45)]
    assert classes_of(formulas) == [list(range(44))]


def test_classes_agree_with_every_pair():
    a_terms = "0", "1", "2", "n + 1", "2n + 1", "3n + 2"
    b_terms = "1", "-1", "n", "n^2", "-n(n + 1)", "-2n^2", "n(n - 2)"  # many diverge or end
    formulas = [PCF(a, b) for a in a_terms for b in b_terms]
    classes = classes_of(formulas)
    assert sorted(itertools.chain(*classes)) == list(range(len(formulas)))
    assert classes == sorted(map(sorted, classes))
    class_of = {k: members[0] for members in classes for k in members}
    for i, j in itertools.combinations(range(len(formulas)), 2):
        assert bool(equivalence(formulas[i], formulas[j])) == (class_of[i] == class_of[j])


def test_formulas_with_one_rate_and_one_b_are_not_compared_in_pairs(monkeypatch):
    calls = []
    monkeypatch.setattr(index, "solve", lambda *x: calls.append(x) or certificates.solve(*x))
    formulas = [PCF(f"17(n^3 + (n + 1)^3) + {v}(2n + 1)", "-n^6") for v in range(100)]
    folded = [transformed(formula, 2, 1) for formula in formulas[::10]]
    classes = classes_of(formulas + folded)
    assert [members for members in classes if members[1:]] == [[10 * k, 100 + k] for k in range(10)]
    assert len(classes) == 100
    assert len(calls) < 30


def test_formulas_with_their_own_rates_are_not_factored(monkeypatch):
    monkeypatch.delattr(System, "_factors")
    assert len(classes_of(PCF(f"{u}n + 1", "3n^2") for u in range(4, 9))) == 5


def test_it_stops_reading_at_one_class_too_many():
    formulas = iter([GAUSS, EULER, transformed(GAUSS, 2), PCF(1, 1), EULER])
    assert classes_of(formulas, most=2) == [[0, 2], [1]]
    assert list(formulas) == [EULER]
    assert classes_of([GAUSS], most=0) == classes_of([]) == []


def test_a_formula_may_be_near_a_later_member_or_join_two_classes(monkeypatch):
    monkeypatch.setattr(certificates, "MAX_DEGREE", 50)

    def at(*shifts):
        return [transformed(GAUSS, shift=shift) for shift in shifts]

    assert classes_of(at(0, 80)) == [[0], [1]]
    assert classes_of(at(0, 1, 2, 3, 4, 40, 80, 120)) == [list(range(8))]
    classes = Classes()
    assert [classes.add(formula) for formula in at(0, 80, 81, 40, 120)] == [0, 1, 1, 0, 0]
    assert (len(classes), classes.positions()) == (1, [[0, 1, 2, 3, 4]])
