import pytest
from flint import fmpq
from shard_support import of_potential, with_hyperplanes, written_out

from modulon import cmf
from modulon.cmf.fields.field import rule_of
from modulon.cmf.shards import factors, symmetries
from modulon.cmf.shards.hyperplanes import crosses_every_factor, hyperplanes_of
from modulon.cmf.shards.symmetries import symmetries_of

PFQ = [(1, 0, 2), (0, 1, 2), (0, 2, 1), (2, 0, 1), (1, 1, 1), (2, 1, 1), (2, 1, -1), (2, 1, "z")]
PFQ += [(1, 2, 1), (3, 1, 1), (3, 2, 1), (3, 2, "1/2"), (4, 3, 1)]


def texts(field, *shift):
    return [*map(str, hyperplanes_of(rule_of(field), shift or [fmpq()] * len(field.axes)))]


@pytest.mark.parametrize("order", PFQ, ids=str)
def test_what_is_written_down_for_pfq_is_what_its_matrices_give(order):
    field = cmf.pfq(*order)
    explicit = written_out(field)
    assert texts(field) == texts(explicit)
    assert symmetries_of(rule_of(field)) == symmetries_of(rule_of(explicit))


def test_only_hyperplanes_that_meet_the_lattice_count():
    field = cmf.known("hypergeometric_derived_2F1")
    assert texts(field) == ["a + c + 1", "b + c + 1"]
    assert texts(field, fmpq(-1, 2), fmpq(0), fmpq(0)) == ["2*a + 1", "b + c + 1"]
    assert texts(field, fmpq(1, 4), fmpq(1, 3), fmpq(0)) == []


def test_coefficients_are_coprime_integers():
    field = of_potential("xy", "(-x/2 + 11y/3 - 21/6)")
    assert texts(field) == ["3*x - 22*y - 1", "3*x - 22*y + 21", "3*x - 22*y + 24"]


def test_a_parameter_without_a_value_is_generic():
    field = cmf.CMF({"x": [["x*(x - c)"]]})
    assert texts(field) == ["x"]
    assert texts(field.subs(c=3)) == ["x - 3", "x"]


def test_a_singular_matrix_has_only_its_poles():
    field = cmf.CMF({"x": [["1/x", "1/x"], ["x + 1", "x + 1"]]})
    assert texts(field) == ["x"]
    assert not crosses_every_factor(rule_of(field), [1])


def test_a_factor_that_is_not_linear_can_hold_a_line():
    rule = rule_of(of_potential("xyz", "(x*y + z)"))
    assert crosses_every_factor(rule, (1, 1, 0))
    assert not crosses_every_factor(rule, (1, 0, 1))


def test_a_field_that_is_too_large_to_factor_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="too large to find its hyperplanes"):
        texts(cmf.CMF({"x": [["x^900 + x + 1"]]}))
    monkeypatch.setattr(factors, "MAX_TERM_PRODUCTS", 3)
    with pytest.raises(ValueError, match="too large to find its hyperplanes"):
        texts(cmf.known("zeta3"))


def test_symmetries_that_are_no_swaps():
    cyclic = with_hyperplanes("xyz", ((2, 1, 0), 0), ((0, 2, 1), 0), ((1, 0, 2), 0))
    found = symmetries_of(rule_of(cyclic))
    assert found == (((0,), (1,), (2,)), ((0, 1, 2), (1, 2, 0), (2, 0, 1)))
    assert found.canonical((3, 1, 2)) == (1, 2, 3) != found.canonical((3, 2, 1))
    assert len(symmetries_of(rule_of(cyclic), [fmpq(1), fmpq(1), fmpq(2)]).exchanges) == 1

    pairs = with_hyperplanes("wxyz", ((1, 1, 0, 0), 0), ((0, 0, 1, 1), 0))
    assert symmetries_of(rule_of(pairs)) == (((0, 1), (2, 3)), ((0, 1, 2, 3), (2, 3, 0, 1)))


def test_a_symmetry_keeps_the_matrices_and_not_only_the_hyperplanes():
    assert symmetries_of(rule_of(cmf.CMF({"x": [["x"]], "y": [["2y"]]}))).blocks == ((0,), (1,))
    assert symmetries_of(rule_of(cmf.known("symmetric_pi"))).blocks == ((0, 1),)
    assert symmetries_of(rule_of(of_potential("xy", "(x - y)"))).blocks == ((0, 1),)


def test_the_search_for_symmetries_has_a_limit(monkeypatch):
    monkeypatch.setattr(symmetries, "MAX_TRIALS", 3)
    with pytest.raises(ValueError, match="not found in 3 trials"):
        symmetries_of(rule_of(written_out(cmf.pfq(3, 2, 1))))
