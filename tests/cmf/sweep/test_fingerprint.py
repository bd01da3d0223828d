"""Result files of version 0.1 hold these fingerprints. If one changes, they cannot be resumed."""

import pytest

from modulon.cmf.sweep.fingerprint import fingerprint
from modulon.cmf.sweep.plan import Plan

FIELD = {"field": "zeta3", "start": {"x": [1, "1/2"], "y": 1}, "trajectory": {"each": range(3)}}
FAMILY = {"family": {"a": "2n + c", "b": "n^2"}, "coefficients": {"c": {"from": 0, "to": 9}}}
STORED = {
    "1b087faece8df6e58b80d9c1": FIELD,
    "138f66b921e86a50e64a7df9": FIELD | {"top": 5, "target": "zeta(3)", "column": 0},
    "038ffff98c8c0afd5d03fadd": FIELD | {"filter": {"near": "pi", "tolerance": 1e-9, "depth": 50}},
    "16532e54277b923aee32a19b": {
        "field": {"p": 2, "q": 1, "z": -1},
        "pairs": [[(1, 1, 2), (1, 1, 2)]],
    },
    "aea512bbcd6ea3e46ec05573": FAMILY | {"limit": "4/pi", "constants": ["E"]},
    "aa19b46b3409fa6e579d76c6": FAMILY | {"sample": 4, "seed": 7, "filter": True},
    "d44258ed95ee61c889c4a429": {"formulas": "formulas.csv"},
    "9ccc53d440a3caddb10d5e2c": {"formulas": "formulas.csv", "blind": True, "depth": 20},
}


@pytest.mark.parametrize("stored", STORED)
def test_a_fingerprint_is_the_one_that_earlier_files_hold(stored, tmp_path):
    (tmp_path / "formulas.csv").write_text("name,a,b,limit,depth\npi,2n+1,n^2,4/pi,9\n,1,,,\n")
    assert fingerprint(Plan.of(STORED[stored], tmp_path)) == stored
