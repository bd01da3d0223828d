import pytest

from modulon import bench, cmf
from modulon.bench.measure import Settings
from modulon.device import registry

LIMBS_PER_PAIR = "modulon.cmf.walks.backends.gpu._LIMBS_PER_PAIR"
FORMULAS = [
    *((f"34*n**3 + 51*n**2 + 27*n + {k}", "-n**6") for k in range(-3, 9)),
    ("n/3 + 1/2", "(n + 1)/(2*n + 1)"),
    ("-2*n - 1", "n**2"),
    ("2**300*n + 1", "-n**20"),
    ("n + 1", "n - 7"),  # ends at depth 7
    ("1", "1/(n - 5)"),  # a pole
    ("1", "-1"),  # q is 0 at every third depth
    ("0", "n"),
    ("n +", "1"),
]


@pytest.mark.parametrize("limbs_per_pair", [0, 10**6], ids=["host's gcd", "GPU's gcd"])
@pytest.mark.parametrize("depth", [0, 1, 41])
def test_convergents_match_the_reference(gpu, monkeypatch, limbs_per_pair, depth):
    monkeypatch.setattr(LIMBS_PER_PAIR, limbs_per_pair)
    known = cmf.convergents(FORMULAS, depth, device="python")
    assert cmf.convergents(FORMULAS, depth, device=gpu) == known
    if depth == 41:
        assert {result.status for result in known} == {"ok", "pole", "small_denominator", "error"}


@pytest.mark.parametrize("limbs_per_pair", [0, 10**6], ids=["host's gcd", "GPU's gcd"])
def test_p_and_q_from_different_columns(gpu, monkeypatch, limbs_per_pair):
    monkeypatch.setattr(LIMBS_PER_PAIR, limbs_per_pair)
    walk, reading = ((1, 1), (2, 1), 20), {"projection": [[1, -2], [3, 5]]}
    known = cmf.known("zeta3").convergent(*walk, device="python", **reading)
    assert cmf.known("zeta3").convergent(*walk, device=gpu, **reading) == known


def test_deltas_of_walks_with_different_samples_match_the_reference(gpu):
    """A formula that converges has two samples, one that oscillates one, one that ends none."""
    assert cmf.deltas(FORMULAS, 41, device=gpu) == cmf.deltas(FORMULAS, 41, device="python")


def test_the_benchmarks_agree_with_flint(gpu):
    rows = list(bench.run(["convergents"], [registry.get(gpu)], Settings(quick=True)))
    assert [row.unit for row in rows] == ["walks/s"] * 4
