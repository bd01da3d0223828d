import math
import random
import signal
import threading
import time

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from rns_support import MIXED, skip_on_an_emulated_gpu
from sympy.abc import n, x, y

from modulon import rns, to_device, to_host
from modulon.rns import Basis, Instruction, OpCodes, Program

APERY = rns.compile_matrix([[0, -(n**6)], [1, 34 * n**3 + 51 * n**2 + 27 * n + 5]], [n])
RATIONAL = rns.compile_matrix([[x / y, 1], [sympy.Rational(1, 3) - y**2, 1 / (x + y)]], [x, y])


def apery(start, depth):
    product = np.identity(2, object)
    for k in range(start, start + depth):
        product = product @ np.array(
            [[0, -(k**6)], [1, 34 * k**3 + 51 * k**2 + 27 * k + 5]], object
        )
    return product.tolist()


def assert_same(found, expected):
    assert to_host(found.alive).tolist() == expected.alive.tolist()
    assert (to_host(found.residues) == expected.residues).all()
    np.testing.assert_allclose(to_host(found.log_norms), expected.log_norms, 1e-9, 1e-9)
    np.testing.assert_allclose(to_host(found.ratios), expected.ratios, 1e-9)


def random_program(rng):
    """Registers are overwritten, and outputs may repeat or be inputs."""
    m, lines = rng.randint(1, 3), [Instruction(OpCodes.LOAD_X, r, r % 2) for r in range(4)]
    ops = [*OpCodes, *[OpCodes.ADD, OpCodes.SUB, OpCodes.MUL, OpCodes.LOAD_C] * 2]
    for op in rng.choices(ops, k=rng.randint(0, 12)):
        a = rng.randrange(2 if op == OpCodes.LOAD_X else 4)
        lines.append(Instruction(op, rng.randrange(4), a, rng.randrange(4)))
    return Program(m, 2, lines, rng.choices(range(4), k=m * m), 4, [1, -3, 2**65, 0])


@pytest.mark.parametrize("seed", range(4))
def test_random_programs(fast_device, seed):
    rng = random.Random(seed)
    for _ in range(25):
        basis = rng.choice([MIXED, Basis.standard(2), Basis([1009])])
        shifts = [[rng.randint(-40, 40), rng.choice([5, -(2**40)])] for _ in range(3)]
        route = random_program(rng), shifts, [rng.randint(-2, 2), 1], rng.choice([0, 1, 2, 60])
        found, expected = (
            rns.walk(*route, basis=basis, device=device) for device in (fast_device, "python")
        )
        assert_same(found, expected)


A = 10**9 + 7
CANCELLING = {
    "a nearly nilpotent step": [[A + 1, -A], [A, 1 - A]],
    "an absorbed term": [[n - y, 1], [1, n]],
    "a divisor": [[1 / (n - y), 1], [1, 2]],
}


@pytest.mark.parametrize("matrix", CANCELLING.values(), ids=CANCELLING)
def test_scores_survive_cancellation(fast_device, small_pieces, matrix):
    shifts = [[7, 1], [10**40 + 1, 10**40], [2**62 + 5, 2**62]] * 3
    route = rns.compile_matrix(matrix, [n, y]), shifts, [1, 0], 40
    options = {"basis": Basis.standard(2)}
    expected = rns.walk(*route, **options, device="python")
    assert_same(rns.walk(*route, **options, device=fast_device), expected)


def test_a_spoilt_score_is_corrected_where_the_shifts_live(fast_device):
    program = rns.compile_matrix(CANCELLING["a nearly nilpotent step"], [n])
    walks = rns.walk(program, to_device([[1], [2]], fast_device), [1], 40)
    assert to_host(walks.log_norms)[:, 1] == pytest.approx([math.log(40 * A), math.log(80 * A)])


def test_ordinary_walks_keep_their_float_scores(fast_device, monkeypatch):
    monkeypatch.delattr("modulon.rns.programs.walks.exact_scores")
    for program, shifts in (APERY, [[1], [0], [-7], [4096]]), (RATIONAL, [[1, 2], [50, 30]]):
        route = program, shifts, [1] * program.dim, 2000
        walks = rns.walk(*route, basis=Basis.standard(1), device=fast_device)
        assert np.isfinite(walks.log_norms).all()


def test_deep_walks_are_exact_and_their_scores_finite(fast_device):
    walks = rns.walk(APERY, [[1], [4096]], [1], 1000, device=fast_device)
    products = [apery(1, 1000), apery(4096, 1000)]
    assert walks.integers(device=fast_device).tolist() == products
    assert walks.basis.modulus.bit_length() < 1.01 * products[1][1][1].bit_length()
    for b, ((top_left, top_right), row) in enumerate(products):
        norm = math.log(top_left**2 + top_right**2 + row[0] ** 2 + row[1] ** 2) / 2
        assert walks.log_norms[1, b] == pytest.approx(norm, rel=1e-12)
        assert walks.ratios[1, b] == pytest.approx(abs(top_right / top_left), rel=1e-9)


@given(st.lists(st.integers(-(2**70), 2**70), min_size=1, max_size=3), st.integers(0, 12))
def test_the_basis_is_sized_for_every_shift(device, starts, depth):
    walks = rns.walk(APERY, [[s] for s in starts], [1], depth, device=device)
    assert walks.integers().tolist() == [apery(s, depth) for s in starts]


def test_aperys_numbers(device):
    """The denominators of Apery's fraction for zeta(3) are n!**3 times OEIS A005259."""
    for depth, number in enumerate([1, 5, 73, 1445, 33001, 819005, 21460825]):
        product = rns.walk(APERY, [[0]], [1], depth, device=device).integers(device=device)
        assert product[0, 1, 1] == math.factorial(depth) ** 3 * number


def test_a_short_basis_does_not_wrap_silently():
    walks = rns.walk(APERY, [[1]], [1], 100, basis=Basis.standard(32))
    with pytest.raises(ValueError, match=r"Basis.for_bits\(2\d\d\d\)"):
        walks.integers()
    with pytest.raises(ValueError, match="divides"):
        rns.walk(RATIONAL, [[1, 1]], [1, 1], 5)


@pytest.mark.parametrize("snapshots", [(3, 30), (20, 4)])
def test_walks_die_at_poles(fast_device, snapshots):
    route = RATIONAL, [[1, 2], [50, -3], [50, -4], [70, -29], [70, -30], [-9, 1]], [1, 1], 30
    options = {"basis": Basis.standard(3), "snapshots": snapshots}
    walks = rns.walk(*route, **options, device=fast_device)
    assert walks.alive.tolist() == [True, False, False, False, True, False]
    assert_same(walks, rns.walk(*route, **options, device="python"))


@pytest.mark.parametrize("divides", [False, True])
def test_compiled_kernels(gpu, compiled, divides):
    if divides:  # The self-test compiles a program that divides.
        skip_on_an_emulated_gpu(gpu)
    program, shifts = (RATIONAL, [[1, 2], [50, -30]]) if divides else (APERY, [[1], [-7]])
    route, basis = (program, shifts, [1] * program.dim, 77), Basis.standard(5)
    expected = rns.walk(*route, basis=basis, device="python")
    assert_same(rns.walk(*route, basis=basis, device=gpu), expected)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("resident", [False, True])
def test_shifts_of_each_type_cut_up(fast_device, small_pieces, dtype, resident):
    extremes = np.iinfo(dtype)
    shifts = np.array([extremes.min, extremes.max, *range(1, 60)], dtype)[:, None]
    given = to_device(shifts, fast_device) if resident else shifts
    walks = rns.walk(APERY, given, [3], 4, basis=MIXED, device=fast_device)
    assert type(walks.residues) is type(given)
    assert_same(walks, rns.walk(APERY, shifts, [3], 4, basis=MIXED, device="python"))


def test_no_walks(device):
    assert rns.walk(APERY, [], [1], 5, device=device).integers().shape == (0, 2, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shifts": [1, 2]}, r"must be \(B, 1\)"),
        ({"shifts": [[0.5]]}, "not an integer"),
        ({"direction": [1, 1]}, r"must be \(1,\)"),
        ({"depth": -1}, "at least 0"),
        ({"depth": 2**32}, "at most"),
        ({"snapshots": (1, 6)}, "past the walk's end"),
        ({"snapshots": 3}, "two depths"),
        ({"basis": [9]}, "composite"),
        ({"program": "n"}, "must be an rns.Program"),
    ],
)
def test_bad_walks(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rns.walk(**{"program": APERY, "shifts": [[1]], "direction": [1], "depth": 5, **changes})


@pytest.mark.parametrize("threads", ["1", "2"])
def test_an_interrupt_stops_a_deep_walk(monkeypatch, threads):
    monkeypatch.setenv("MODULON_THREADS", threads)
    basis, started = Basis.standard(32), time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        rns.walk(APERY, [[1]], [1], 2**32 - 1, basis=basis)
    assert time.monotonic() - started < 20  # Its first grain alone takes minutes.
