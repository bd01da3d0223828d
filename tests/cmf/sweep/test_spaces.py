"""Members of a space, had many at a time, are those had one at a time."""

from pathlib import Path

import numpy as np
import pytest
from flint import fmpq

from modulon.cmf.sweep.inputs.spaces import Progression, Sample, coordinates
from modulon.cmf.sweep.plan import Plan

THIRDS = {"from": "-7/2", "to": 9, "step": "1/3"}
FAMILY = {"a": "a1*n + a0", "b": "b2*n^2 + b1*n + b0"}
SEARCHES = [
    {"field": "zeta3", "start": {"x": THIRDS, "y": [1, "5/2"]}, "trajectory": {"each": range(3)}},
    {"field": "zeta3", "start": [[1, 2], ["1/2", 3]], "trajectory": [[1, 1], [-2, 0]]},
    {"field": "zeta3", "pairs": [[[1, "2/7"], [1, 1]], [[3, 4], [0, -1]]]},
    {"family": FAMILY, "coefficients": {"each": THIRDS}, "sample": 300, "seed": 4},
    {"family": FAMILY, "coefficients": {"each": range(10**6)}, "sample": 50},
    {"family": FAMILY, "coefficients": {"each": range(10**15)}, "sample": 50},
]


@pytest.mark.parametrize("keys", SEARCHES)
def test_coordinates_are_the_members(keys):
    space, width = Plan.of(keys).space, 4 if "field" in keys else 5
    for indices in (np.arange(space.count), np.array([space.count - 1])):
        tops, bottoms = coordinates(space, indices, width)
        members = np.array([space[k] for k in indices.tolist()]).reshape(-1, width)
        assert tops.tolist() == [[x.p for x in member] for member in members]
        assert bottoms.tolist() == [[x.q for x in member] for member in members]


def test_bad_rows_and_huge_numbers_are_marked(tmp_path: Path):
    (tmp_path / "starts.csv").write_text(f"x,y\n1,2\n1,oops\n{2**62},1\n")
    keys = {"field": "zeta3", "start": "starts.csv", "trajectory": [1, 1]}
    bottoms = coordinates(Plan.of(keys, tmp_path).space, np.arange(3), 4).denominators
    assert bottoms.all(axis=1).tolist() == [True, False, False]


@pytest.mark.parametrize("count", [1, 2, 17, 1000])
def test_a_full_sample_is_a_permutation(count):
    sample = Sample(Progression(fmpq(0), fmpq(1), count), count, seed=9)
    assert sorted(sample.places(np.arange(count)).tolist()) == [*range(count)]
