import numpy as np
import pytest
import sympy

import modulon
from modulon import rns
from modulon.rns.programs import best_walks

N = sympy.Symbol("n")
GROWING = rns.compile_matrix(sympy.Matrix([[1, 1], [1, N]]), [N])
SHIFTS = (np.arange(60) * 7 % 23 - 5).reshape(-1, 1)  # with repeats, so that there are ties


@pytest.mark.parametrize("largest", [False, True])
def test_batches_on_two_devices_give_the_top_k_of_one_walk(device, monkeypatch, largest):
    monkeypatch.setattr(best_walks, "_BATCH_BYTES", 800)
    program = rns.compile_matrix(sympy.Matrix([[1, 1 / N], [1, N]]), [N])
    basis = rns.Basis.for_bits(40)
    walks = rns.walk(program, SHIFTS, [1], 3, basis=basis, device=device)
    scores = walks.ratios[1]
    assert not walks.alive.all()
    for k in (0, 7, 100):
        indices, found = rns.walk_top_k(
            program, SHIFTS, [1], 3, k, basis=basis, largest=largest, device=[device, device],
            score=lambda walks: modulon.to_host(walks.ratios)[1],
        )  # fmt: skip
        expected = rns.top_k(scores, k, alive=walks.alive, largest=largest)
        assert indices.tolist() == expected.tolist()
        np.testing.assert_array_equal(found, scores[expected])


def test_every_batch_has_a_basis_that_holds_its_integers():
    shifts = [[3], [10**30], [-(10**20)], [5]]

    def score(walks):
        return np.array([float(product[1, 1]) for product in walks.integers()])

    indices, scores = rns.walk_top_k(GROWING, shifts, [1], 2, 3, score=score, largest=True)
    assert (indices.tolist(), scores.tolist()) == ([1, 2, 3], [1e60, 1e40, 31])
    assert rns.walk_top_k(GROWING, [], [1], 2, 3)[0].tolist() == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shifts": [1, 2]}, "shifts has shape"),
        ({"shifts": np.ones((9, 2), int)}, r"shifts has shape \(9, 2\)"),
        ({"direction": [1, 1]}, "direction has shape"),
        ({"k": -1}, "k is -1; it must"),
        ({"score": lambda walks: walks.log_norms}, "score must give a number for each"),
    ],
)
def test_mistakes_are_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        rns.walk_top_k(GROWING, **{"shifts": SHIFTS, "direction": [1], "depth": 3, "k": 2} | change)
