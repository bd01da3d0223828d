"""The test by primes: against the growth of q itself, and the same on every device."""

import json
import random
from functools import cache
from itertools import product
from math import inf, prod

import numpy as np
import pytest
from flint import fmpz_poly
from support import shared_data

from modulon import cmf, last_kernel
from modulon.cmf.formulas.pcf import walk_of
from modulon.cmf.growth import denominators, reduction, reference
from modulon.cmf.growth.backends import cpu
from modulon.cmf.growth.reduction import has_factorial_reduction, reduces
from modulon.cmf.growth.screen import may_reduce
from modulon.cmf.recurrences.fractions import Deflated, fraction_of
from modulon.cmf.walks.steps import first_root
from modulon.device import pipeline, registry

n = fmpz_poly([0, 1])
ZAGIER = [(7, 2, 8), (9, 3, -27), (10, 3, -9), (11, 3, 1), (12, 4, -32), (17, 6, -72)]
ALMKVIST_ZUDILIN = [(7, 3, 81), (11, 5, 125), (10, 4, 64), (12, 4, 16), (9, 3, -27), (17, 5, 1)]
SPORADIC = [
    *((u * n * (n + 1) + v, w * n**4) for u, v, w in ZAGIER),
    *(((2 * n + 1) * (u * n * (n + 1) + v), -w * n**6) for u, v, w in ALMKVIST_ZUDILIN),
]
CONVERGENT = [(a, b) for a, b in SPORADIC if a[a.degree()] ** 2 + 4 * b[b.degree()] > 0]


def rows(polynomials, spare=0):
    width = max(x.length() for x in polynomials) + spare
    return np.array([[int(x[k]) for k in range(width)] for x in polynomials], np.int64)


def screened(formulas, device="cpu"):
    a, b = zip(*formulas, strict=True)
    return may_reduce(rows(a), rows(b, spare=2), device).tolist()


def inflated(a, b, factor):
    return a * factor, b * factor * factor(n - 1)


def euler(h1, h2, f=n**0):
    """Euler's fraction of the sum of h1(1) ... h1(k) / (h2(2) ... h2(k + 1) f(k) f(k + 1))."""
    return f(n - 1) * h1 + f(n + 1) * h2(n + 1), -h1 * h2 * f * f(n - 1)


def measured(a, b):
    walk = Deflated(a, b, None, 0).walk()
    return denominators.factorial_power(walk.step, walk.rows, 250, registry.host())


@cache
def mixed():
    """Formulas of many degrees and sizes in no order, and the reference's answers."""
    draw = random.Random(5)

    def polynomial(degree, bits):
        return fmpz_poly([draw.randrange(-(2**bits), 2**bits) for _ in range(degree + 1)])

    formulas = [
        (polynomial(degree, bits), polynomial(2 * degree + excess, bits))
        for degree, excess, bits in product((0, 1, 3), (-1, 0, 1, 2, 3), (2, 22, 23, 63))
    ]
    formulas += [(polynomial(32, 62), polynomial(64, 62)), (0 * n, n), (n, 0 * n)]
    formulas += [((2 * n + 1) * (2 * n * (n + 1) + v), -4 * n**6) for v in range(18)]
    formulas += [CONVERGENT[0], inflated(6 * n + 3, -(n**2), 11 * 13 * 17 * 19 * (n**2 + 1))]
    for half, change, is_odd in product((2**31, 3037000499, 2**32), (-1, 0, 1), (0, 1)):
        lead = -min(half * (half + is_odd) + change, 2**63)  # A^2 + 4B is next to 0
        formulas.append(((2 * half + is_odd) * n**0, lead * n**0))
    formulas.append((n**65 + 1, n**130 + 1))  # more terms than the kernels hold
    draw.shuffle(formulas)
    return formulas, screened(formulas, "python")


def test_every_device_screens_as_the_reference_does(fast_device):
    formulas, expected = mixed()
    assert 10 < sum(expected) < len(expected) / 2
    assert screened(formulas, fast_device) == expected
    assert "growth" in str(last_kernel())


@pytest.mark.parametrize("count", [0, 1, 15, 17, 511, 513, 1100])
def test_batches_of_any_size(fast_device, count, monkeypatch):
    monkeypatch.setattr(pipeline, "CHUNK_BYTES", 500 * 40)
    constants = np.arange(count) % 37 - 33
    a = np.stack([constants, np.full(count, 11), np.full(count, 11)], axis=1)[::-1]
    b = np.broadcast_to(np.array([0, 0, 0, 0, 1]), (count, 5))
    assert may_reduce(a, b, fast_device).tolist() == (constants[::-1] == 3).tolist()


def test_bad_arrays_are_refused():
    good = np.ones((2, 3), np.int64)
    assert not may_reduce(good[:, :0], good).any()
    with pytest.raises(TypeError, match="b must be"):
        may_reduce(good, good.astype(float))
    for bad in good[:1], good[:, 0]:
        with pytest.raises(ValueError, match="a row for each"):
            may_reduce(good, bad)


def test_sporadic_cases_reduce_however_they_are_written():
    factors = n**0, -(n**0), 11 * 13 * 17 * 19 * n**0, 23 * n + 29, n**2 + 3, n**3 + n + 1
    formulas = [
        inflated(a(n + k), b(n + k), f) for (a, b), f, k in product(CONVERGENT, factors, (0, 9))
    ]
    assert len(CONVERGENT) == 9 and all(screened(formulas))
    assert all(reduces(a, b) for a, b in formulas)
    assert not any(screened([(a + 1, b) for a, b in SPORADIC]))


def test_the_primes_agree_with_the_growth_of_q():
    """Where g tends to 1/2, its value at depth 250 falls on either side of 0.4."""
    linear = [n, n + 2, 2 * n + 1, 3 * n + 1]
    formulas = [
        *(((2 * n + 1) * (2 * n * (n + 1) + v), -4 * n**6) for v in range(2, 22)),
        *((u * n + v, f * g) for u, v, f, g in product((0, 1, 4), (1, 2, 3), linear, linear[:2])),
        *((3 * n**2 + 7 * n + v, -2 * n**2 * (n + 2) ** 2) for v in range(8)),
        *(euler(f, 2 * g, h) for f, g, h in product(linear, linear[:2], (n**0, n**2 + 2))),
        *(euler(n**2 + k, 2 * (n + j) ** 2 + 2) for k, j in product((1, 2), (-2, -1, 0, 1))),
    ]
    assert all(first_root(b(n + 1)) == inf for _, b in formulas)
    answers = [reduces(a, b) for a, b in formulas]
    assert 30 < sum(answers) < len(answers) - 30
    for (a, b), answer, passed in zip(formulas, answers, screened(formulas), strict=True):
        assert (passed and measured(a, b) < 0.2) if answer else measured(a, b) > 0.3, (a, b)


def test_large_primes_count_although_the_screen_cannot_see_them():
    """The denominators of the sum of 1/(n^2 + 1) grow as N!, and all their small primes fit."""
    formula = euler(n**2 + 1, n**2 + 1)
    assert screened([formula]) == [True] and measured(*formula) > 0.9
    assert reduces(*formula) is False
    assert reduces(*euler(n**2 + 1, 2 * (n + 50) ** 2 + 2)) is False
    assert reduces(*euler((n + 50) ** 2 + 1, 2 * n**2 + 2)) is True  # a polynomial over 2^k


def test_an_alternating_fraction_needs_paired_factors():
    """Its trace is 0 modulo every prime, whatever the constant term of b."""
    formulas = [(3 * n**0, n**2 + n + k) for k in (1, 0, 5, 0, 1)]
    assert all(reference.may_reduce([3], [int(x) for x in b]) for _, b in formulas)
    assert screened(formulas) == [reduces(*x) for x in formulas] == [0, 1, 0, 1, 0]
    assert measured(*formulas[0]) > 0.4


def test_factors_that_are_too_far_apart_are_refused():
    with pytest.raises(cmf.WalkError, match="steps apart"):
        reduces(*euler((n + reduction.MAX_SPAN + 1) ** 2 + 1, 2 * n**2 + 2))


def test_a_late_root_does_not_hide_the_factorial():
    a, b = 6 * (n + 10**6) + 4, -((n + 10**6) ** 2)
    assert measured(a, b) < 0.4 and reduces(a, b) is False and reduces(a - 1, b) is True


def test_primes_beyond_the_kernel_go_to_the_reference():
    small = prod(k for k in range(2, 1024) if all(k % j for j in range(2, k)))
    terms = [[small, 2 * small], [0, 0, -1]], [[small + 1, 2 * small], [0, 0, -1]]
    for primes in [1013, 1019, 1021], [1031, 1033, 1039, 1049]:
        for a, b in [*terms, ([3, 11, 11], [0, 0, 0, 0, 1]), ([4, 11, 11], [0, 0, 0, 0, 1])]:
            assert cpu.passes(a, b, primes) == reference.passes(a, b, primes)
    assert reduces(n + 1 + n**2, small * n**4) is False


@pytest.mark.parametrize(
    ("a", "b"), [("n", "n"), ("1", "n"), ("2n + 2", "-n^2"), ("1", "-1"), ("n", "n (n - 3)")]
)
def test_the_test_does_not_apply(a, b):
    assert has_factorial_reduction(walk_of(cmf.PCF(a, b))) is None


def test_published_answers():
    cases = json.loads(shared_data("discovery/factorial_reduction.json").read_text())
    for case in cases:
        walk = walk_of(cmf.PCF(case["a"], case["b"]))
        assert has_factorial_reduction(walk) is case["reduces"], case
        assert measured(*fraction_of(walk)[:2]) == pytest.approx(case["growth"], abs=0.011)
    for case in json.loads(shared_data("discovery/formulas.json").read_text()):
        expected = None if case["convergence"] in ("factorial", "root") else True
        assert has_factorial_reduction(walk_of(cmf.PCF(case["a"], case["b"]))) is expected, case
