import math
from dataclasses import replace

import pytest
from flint import fmpz_mat, fmpz_poly
from hypothesis import given, settings
from hypothesis import strategies as st

from modulon.cmf import reference
from modulon.cmf.walks import matrices, measure, product_tree, products
from modulon.cmf.walks.backends.protocol import ProductRequest
from modulon.cmf.walks.limits import roots
from modulon.cmf.walks.steps import Step, first_root
from modulon.cmf.walks.walk import Walk
from modulon.device import registry

ONE, N = fmpz_poly([1]), fmpz_poly([0, 1])
THIRD_ORDER = [[[0], [0], [1, 1]], [[2, 1], [0], [3]], [[0], [1, 1], [5, 4]]]
small_polynomials = st.lists(st.integers(-3, 3), max_size=3).map(fmpz_poly)
square_matrices = st.integers(1, 5).flatmap(
    lambda k: st.lists(st.lists(small_polynomials, min_size=k, max_size=k), min_size=k, max_size=k)
)
root_lists = st.lists(st.integers(-12, 12) | st.integers(-300, 300), max_size=40)


def step_of(matrix):
    return Step(matrices.entrywise(fmpz_poly, matrix), ONE, ONE)


def with_roots(numbers, scale=1):
    return math.prod((scale * N - root for root in numbers), start=ONE)


@settings(max_examples=40)
@given(square_matrices, st.integers(-5, 5))
def test_characteristic_and_adjugate_match_flint_at_a_point(matrix, n):
    at_n = Step(matrix, ONE, ONE).at(n)
    assert [term(n) for term in matrices.characteristic(matrix)] == at_n.charpoly().coeffs()[::-1]
    adjugate, determinant = matrices.adjugate(matrix)
    assert determinant(n) == at_n.det()
    assert matrices.multiply(adjugate, matrix) == matrices.identity(len(matrix), determinant)


@given(root_lists, st.lists(st.integers(-30, 30).map(lambda k: 2 * k + 1), max_size=3))
def test_the_first_root_is_the_least_whole_one(whole, halves):
    expected = min((root for root in whole if root >= 0), default=math.inf)
    assert first_root(with_roots(whole) * with_roots(halves, 2)) == expected


@given(root_lists, st.integers(1, 40), st.integers(1, 400))
def test_a_floor_under_the_size_of_the_roots_changes_nothing_above_it(numbers, scale, least):
    polynomial = with_roots(numbers, scale)
    terms = with_roots([root**4 for root in numbers], scale**4).coeffs()[::-1]
    logs = {k: math.log(abs(int(x))) for k, x in enumerate(terms) if x}
    sizes = [math.exp((log - logs[0]) / (4 * k)) for k, log in logs.items() if k]
    assert roots.largest_size(polynomial, least) == pytest.approx(max([least, *sizes]))


@given(st.lists(st.integers(-50, 50), max_size=6).map(fmpz_poly), st.integers(0, 60))
def test_staying_positive_is_descartes_rule(polynomial, start):
    terms = polynomial(N + start).coeffs()
    expected = bool(terms) and terms[0] > 0 and min(terms) >= 0
    assert roots.stays_positive(polynomial, start) == expected


@pytest.mark.parametrize("ends", [(0, 64), (64, 128), (0, 63), (0, 129), (64, 200), (1, 400)])
def test_segments_after_an_evaluation_match_the_reference(ends):
    step, other, host = step_of(THIRD_ORDER), step_of(THIRD_ORDER[::-1]), registry.get("cpu")
    expected = fmpz_mat(reference.product(THIRD_ORDER, *ends))
    for evaluated in (step, other):
        [[head, _]] = products.factor_lists([ProductRequest(evaluated, [0, 150, 200])], host)
        found = products.multiplier(step, host)(*ends)
        assert found[2, 2] and found * expected[2, 2] == expected * found[2, 2]
    found, expected = product_tree.multiply(head), reference.product(THIRD_ORDER[::-1], 0, 150)
    assert found[0, 2] and found * expected[0][2] == fmpz_mat(expected) * found[0, 2]


@pytest.mark.parametrize("matrix", [THIRD_ORDER, [[[0], [1, 4, 4]], [[1], [2]]]])
def test_walks_that_share_a_step_are_measured_as_if_alone(matrix):
    unit, host = matrices.identity(len(matrix), 1), registry.get("cpu")
    first = Walk(step_of(matrix), fmpz_mat(unit[:2]), fmpz_mat([[x, x] for x in unit[-1]]))
    constant = replace(first, rows=fmpz_mat([unit[0], unit[0]]))
    other_column = replace(first, columns=fmpz_mat([[x, x] for x in unit[0]]))
    for walk, depth in (first, 70), (constant, 70), (other_column, 70), (first, 5), (first, 70):
        alone = replace(walk, step=step_of(matrix))
        assert measure.deltas([walk], depth, host) == measure.deltas([alone], depth, host)
