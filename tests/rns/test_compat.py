"""RNS-ROCm's interface, and a test for each of its faults."""

import math

import numpy as np
import pytest
import sympy
from sympy.abc import x

from modulon import rns, to_device, to_host
from modulon.rns import Instruction, OpCodes, Program

PRIMES = np.array(rns.generate_primes(32), np.uint32)
ONE = np.ones(1, np.int32)


def run(rows, start, depth, device, primes=PRIMES):
    program = rns.compile_matrix(sympy.Matrix(rows), [x], K=len(primes))
    shifts = np.array([[start]], np.int32)
    return rns.run_walk(program, shifts, ONE, primes, depth, 1, depth, device=device)


@pytest.mark.parametrize("resident", [False, True])
def test_the_walk_and_ranking_of_its_readme(fast_device, resident):
    lines = [(OpCodes.LOAD_X, 0, 0), (OpCodes.LOAD_C, 1, 0), (OpCodes.ADD, 2, 0, 1)]
    program = Program(
        m=2,
        dim=1,
        instructions=[Instruction(*line) for line in lines],
        out_reg=[2, 0, 0, 2],
        n_reg=3,
        const_values=np.ones((32, 1), np.uint32),
    )
    starts = np.random.default_rng(0).integers(-1000, 1000, (100, 1), np.int32)
    shifts = to_device(starts, fast_device) if resident else starts
    result = rns.run_walk(program, shifts, ONE, PRIMES, depth=200, depth1=50, depth2=200)
    best = rns.select_topk(result["delta2"], result["est2"], k=10, ascending=True)
    result, best = ({key: to_host(v) for key, v in found.items()} for found in (result, best))

    scores = dict.fromkeys(["est1", "est2", "delta1", "delta2"], ((100,), np.float32))
    assert {key: (value.shape, value.dtype) for key, value in result.items()} == {
        "P_final": ((100, 4), np.uint32),
        "alive": ((100,), np.uint8),
        "residues": ((32, 100, 4), np.uint32),
        **scores,
    }
    # The eigenvalues of a step are 1 and 2 x + 1.
    large = [math.prod(2 * (s + t) + 1 for t in range(200)) for s in starts[:, 0].tolist()]
    assert result["P_final"][:, 0].tolist() == [(v + 1) // 2 % int(PRIMES[0]) for v in large]
    assert result["est2"] == pytest.approx([math.log(abs(v)) for v in large])
    assert result["delta2"] == pytest.approx(1)
    assert best["indices"].tolist() == list(range(10))
    assert (best["est"] == result["est2"][:10]).all()
    assert (best["scores"] == result["delta2"][:10]).all()


def test_all_primes_and_all_opcodes_are_used(device):
    result = run([[0, x**2], [1, 2]], 1, 3, device)
    assert rns.Basis(PRIMES).decode(result["residues"]).tolist() == [[2, 13, 8, 34]]
    assert result["delta2"].tolist() == [6.5]


def test_live_walks_have_finite_scores(device):
    result = run([[0, -(x**6)], [1, 34 * x**3 + 51 * x**2 + 27 * x + 5]], 1, 60, device)
    assert result["delta1"][0] == np.float32(1e30)
    assert result["est2"][0] == pytest.approx(783.9775)
    assert run([[x]], -1, 3, device)["est2"][0] == np.float32(-1e30)


def test_sums_do_not_overflow(device):
    p = 2**31 - 1
    assert all(2**30 < q < 2**31 for q in PRIMES.tolist())
    assert rns.add_mod(np.uint32(p - 1), np.uint32(p - 1), np.uint32(p)) == p - 2
    assert run([[p - 1] * 6] * 6, 0, 2, device, [p])["P_final"].tolist() == [[6] * 36]


def test_constants_are_reduced(device):
    assert run([[x + 4294967295]], 1, 1, device, [2**31 - 1])["P_final"].tolist() == [[2]]


def test_dead_walks_rank_last(device):
    program = rns.compile_matrix([[1, 1 / x], [0, 1]], [x])
    result = rns.run_walk(program, [[-2], [1], [5]], [1], PRIMES, 4, 2, 4, device=device)
    assert result["alive"].tolist() == [0, 1, 1]
    assert result["delta1"][0] == 1.5
    for ascending, order in (True, [2, 1, 0]), (False, [1, 2, 0]):
        best = rns.select_topk(result["delta2"], result["est2"], 3, ascending, device=device)
        assert best["indices"].tolist() == order


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int64, np.complex128])
def test_estimates_of_any_type_follow_their_scores(fast_device, dtype):
    scores, est = (
        to_device(x, fast_device) for x in (np.array([3.0, 1, 2]), np.arange(3, dtype=dtype))
    )
    for k in 0, 2:
        found = to_host(rns.select_topk(scores, est, k)["est"])
        assert (found.dtype, found.tolist()) == (dtype, [1, 2][:k])
    with pytest.raises(ValueError, match=r"est has shape \(2,\); it must be \(3,\)"):
        rns.select_topk(scores, est[:2], 1)


def test_scalars():
    assert rns.HAS_NATIVE is True
    found = rns.sub_mod(2, 5, 7), rns.mul_mod(3, 5, 7), rns.inv_mod(3, 7), rns.pow_mod(3, 10**9, 7)
    assert found == (4, 1, 5, 4)
    with pytest.raises(ValueError, match="no inverse"):
        rns.inv_mod(0, 7)
    with pytest.raises(ValueError, match="10 is composite"):
        rns.inv_mod(3, 10)
    with pytest.raises(ValueError, match="unreduced"):
        rns.add_mod(7, 0, 7)
