import math

import numpy as np
import pytest

from modulon import rns, to_device, to_host

SPECIAL = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, -math.nan, 1e-45, 5e-324]


def test_ties_and_dead_entries(device):
    scores, alive = [2.0, math.nan, 1.0, math.inf, 1.0, 0.0], [1, 1, 1, 1, 1, 0]
    assert rns.top_k(scores, 9, alive=alive, device=device).tolist() == [2, 4, 0, 3, 1, 5]
    best = rns.top_k(scores, 6, alive=alive, largest=True, device=device)
    assert best.tolist() == [3, 0, 2, 4, 1, 5]
    assert rns.top_k(scores, 0, device=device).tolist() == []
    assert rns.top_k([], 3, device=device).tolist() == []


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 2, 3, 255, 1025])
def test_against_a_full_sort(fast_device, small_pieces, dtype, count):
    rng = np.random.default_rng(count)
    scores = rng.choice([*SPECIAL, *rng.normal(size=30)], count).astype(dtype)
    alive = rng.random(count) < 0.8
    given, flags = to_device(scores, fast_device), to_device(alive, fast_device)
    for k, largest in (1, True), (7, False), (300, True), (count, False):
        found = to_host(rns.top_k(given, k, alive=flags, largest=largest))
        expected = rns.top_k(scores, k, alive=alive, largest=largest, device="python")
        assert found.tolist() == expected.tolist()


def test_bad_scores():
    with pytest.raises(ValueError, match="vector"):
        rns.top_k([[1.0]], 1)
    with pytest.raises(ValueError, match="at least 0"):
        rns.top_k([1.0], -1)
    with pytest.raises(ValueError, match="alive has shape"):
        rns.top_k([1.0], 1, alive=[True, True])
    for scores in ["a"], [2**60, 2**60 + 1], [1j]:
        with pytest.raises(TypeError, match="float64"):
            rns.top_k(scores, 1)
