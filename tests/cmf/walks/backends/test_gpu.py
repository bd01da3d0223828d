import multiprocessing
import random
import threading

import numpy as np
import pytest
from flint import ctx, fmpz

import modulon
from modulon import bench, cmf
from modulon.bench.measure import Settings
from modulon.bigint import limbs
from modulon.cmf.walks.backends import gpu_values, packing
from modulon.device import compiling, registry

LIMBS_PER_PAIR = "modulon.cmf.walks.backends.gpu_values._LIMBS_PER_PAIR"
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


def test_workers_give_the_deltas_of_the_cpu(gpu):
    """Packs of one shape differ in degree and in width, and some have negative coefficients."""
    formulas = [(f"{(-3) ** (k // 3)}*n + {k}", f"-n^{k // 25}") for k in range(70)] + FORMULAS
    limits = [None, None, "6/zeta(3)"] * 30
    found = cmf.deltas(formulas, 41, limits, device=gpu)
    assert gpu in modulon.last_kernel()
    assert found == cmf.deltas(formulas, 41, limits)
    assert not multiprocessing.active_children()


def test_the_workers_multiply_while_the_gpu_compiles(gpu, monkeypatch):
    def refuse(*_, **__):
        raise compiling.StillCompiling(threading.Event())

    monkeypatch.setattr(gpu_values, "answers", refuse)
    assert cmf.deltas(FORMULAS * 4, 20, device=gpu) == cmf.deltas(FORMULAS, 20) * 4


@pytest.mark.parametrize(("n_words", "later_words"), [(1, 1), (2, 23), (22, 22), (40, 25)])
def test_cross_products_are_enclosed_closely_whatever_cancels(gpu, n_words, later_words):
    device, draw = registry.get(gpu), random.Random(n_words)

    def edge(width):
        top = 1 << draw.choice([32 * width - 1, draw.randrange(32 * width)])
        return draw.choice([-top, top - 1, 0, -1, draw.randrange(-top, top)])

    def uploaded(pairs, width):
        words = limbs.from_ints([x for pair in pairs for x in pair], 32 * width - 1).words
        return device.upload(words.reshape(len(pairs), 2, width))

    fractions = [(edge(min(n_words, later_words)), edge(n_words)) for _ in range(50)]
    later = [(edge(later_words), edge(later_words)) for _ in range(200)]
    owners = np.array([draw.randrange(50) for _ in later])
    if n_words <= later_words:
        later[:50] = [(p ^ k % 2, q) for k, (p, q) in enumerate(fractions[i] for i in owners[:50])]
    found = gpu_values._cross_products(
        uploaded(fractions, n_words + 3), n_words, owners, uploaded(later, later_words)
    )
    for owner, (later_p, later_q), leading in zip(owners, later, found, strict=True):
        p, q = fractions[owner]
        with ctx.workprec(1000):
            ball = packing._ball(leading.tobytes())
        assert ball.contains(fmpz(q * later_p - p * later_q))
        assert ball.is_exact() or ball.rel_accuracy_bits() > 640


def test_the_benchmarks_agree_with_flint(gpu):
    rows = list(bench.run(["convergents"], [registry.get(gpu)], Settings(quick=True)))
    assert [row.unit for row in rows] == ["walks/s"] * 4
