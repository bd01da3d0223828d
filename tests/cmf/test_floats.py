"""The float pass: right against exact walks, and the same to the bit on every device."""

import json
import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import shared_data

from modulon import cmf, last_kernel
from modulon.cmf import pcf
from modulon.cmf.field import rule_of
from modulon.cmf.floats import engine, recording, reference
from modulon.cmf.floats.tape import AT_A_POLE, UNDECIDED, UNFIT, WALKING
from modulon.cmf.reading import Reading
from modulon.cmf.sweep import screen
from modulon.cmf.sweep.plan import Plan
from modulon.device import registry

FIELDS = {
    "zeta3": lambda: cmf.known("zeta3"),
    "pi": lambda: cmf.known("pi"),
    "explicit 3x3": lambda: cmf.known("hypergeometric_derived_3F2", z=-1),
    "1F2": lambda: cmf.pfq(1, 2, z=2),
    "3F1": lambda: cmf.pfq(3, 1, z="1/3"),
    "2F1": lambda: cmf.pfq(2, 1, z=-1),
    "3F2": lambda: cmf.pfq(3, 2, z=1),
    "6F5": lambda: cmf.pfq(6, 5, z=1),
}
TRANSPOSED = {"inverse_transpose": True, "initial_values": [[3, 1], [-1, 2]], "column": 0}
ZETA3 = {
    "field": "zeta3",
    "start": {"x": [1, -2, "1/2"], "y": [1, "1/3"]},
    "trajectory": {"each": range(-1, 3)},
    "depth": 24,
}
FAMILY = {
    "family": {"a": "a1*n + a0", "b": "b2*n^2/(n + c)"},
    "coefficients": {"a0": [1, "1/2"], "a1": range(3), "b2": [-1, 0, 2], "c": [0, 1, -3]},
    "depth": 24,
}


@cache
def tape_of(name):
    field = FIELDS[name]()
    return recording.field_tape(rule_of(field), Reading.of(field.size, {}))


def walk(tape, pairs, depths, device="cpu"):
    starts = [[*map(Fraction, start)] for start, _ in pairs]
    tops, bottoms = np.vectorize(Fraction.as_integer_ratio, [np.int64] * 2)(starts)
    each = np.array([range(len(pairs))] * 2, np.uint32)
    given = engine.Starts(tops, bottoms, np.array([along for _, along in pairs]), each)
    return engine.begin(tape, given, depths, registry.get(device))()


def near_walls(n_axes, count, seed=0):
    """Small integers and halves: most such walks meet a pole or a singular step on some path."""
    rng = np.random.default_rng(seed)
    starts = rng.choice(["1", "1", "2", "2", "3", "0", "-1", "1/2", "3/2", "1/3"], (count, n_axes))
    return [*zip(starts.tolist(), rng.integers(-1, 3, (count, n_axes)).tolist(), strict=True)]


def assert_as_exact(field, tape, pairs, depth, **reading):
    [values], fates = walk(tape, pairs, [depth])
    n_compared = 0
    for pair, value, fate in zip(pairs, values, fates, strict=True):
        try:
            exact = field.convergent(*pair, depth, **reading)
        except cmf.WalkError:
            continue
        assert fate in (WALKING, UNDECIDED), pair
        if fate == WALKING:
            assert value == pytest.approx(float(exact), rel=1e-7, abs=1e-9), pair
            n_compared += 1
    assert n_compared >= len(pairs) / 5
    return fates


@pytest.mark.parametrize("name", [*FIELDS][:-1])
def test_walks_among_walls_agree_with_exact_ones(name):
    field = FIELDS[name]()
    fates = assert_as_exact(field, tape_of(name), near_walls(len(field.axes), 60), 3)
    assert AT_A_POLE in fates
    assert np.count_nonzero(fates == UNDECIDED) <= 12


@pytest.mark.parametrize("name", ["zeta3", "2F1"])
@pytest.mark.parametrize("reading", [TRANSPOSED, {"projection": [[1, 2], [-3, 5]]}])
def test_other_readings(name, reading):
    field = FIELDS[name]()
    tape = recording.field_tape(rule_of(field), Reading.of(2, reading))
    assert_as_exact(field, tape, near_walls(len(field.axes), 40), 3, **reading)


@pytest.mark.parametrize(
    ("name", "start", "trajectory", "fate"),
    [
        ("2F1", (1, 1, 2), (1, 1, 2), WALKING),  # a pole on some paths only
        ("2F1", (-12, "1/2", "1/3"), (1, 1, 2), AT_A_POLE),
        ("3F2", (1, 1, 1, 2, 2), (0, 1, 1, 1, 1), UNDECIDED),  # a pole on every path
        ("2F1", (2**52, 1, 2), (1, 1, 2), UNFIT),
        ("2F1", (f"1/{2**31 - 1}", f"1/{2**31}", f"1/{2**31 + 1}"), (1, 1, 2), UNFIT),
        ("2F1", (1, 1, 2), (1, 1, 2**62), UNFIT),
    ],
)
def test_each_kind_of_pole_and_of_unfit_walk(name, start, trajectory, fate):
    [[value]], [found] = walk(tape_of(name), [(start, trajectory)], [400])
    assert found == fate
    if fate == WALKING:
        assert value == pytest.approx(FIELDS[name]().convergent(start, trajectory, 400), rel=1e-11)
    else:
        assert math.isnan(value)


def test_a_pole_that_cancels_in_n():
    """The first step is [[2, -2], [8, -10]], though it divides by x0 = 0. The second has a pole."""
    pairs = [((0, 1, 0), (1, 1, 2))]
    assert walk(tape_of("2F1"), pairs, [1]).values[0, 0] == pytest.approx(1 / 5, rel=1e-14)
    assert walk(tape_of("2F1"), pairs, [2]).fates == [AT_A_POLE]


def test_a_converging_6f5_walk_keeps_its_digits():
    field, pair = FIELDS["6F5"](), ([2] * 6 + [4] * 5, [1] * 6 + [2] * 5)
    reading = {"inverse_transpose": True, "column": 0}
    tape = recording.field_tape(rule_of(field), Reading.of(5, reading))
    exact = float(field.convergent(*pair, 100, **reading))
    assert walk(tape, [pair], [100, 5000]).values == pytest.approx(exact, rel=1e-14)


def test_poles_of_high_order_get_longer_series(fast_device, monkeypatch):
    trajectories = [2, 3, 0, 0, -3, 1, 0, -2, 0, 2, 1], [-2, 3, -2, 0, -2, 2, 3, 0, -3, -2, -1]
    pairs = [([1] * 6 + [2] * 5, trajectory) for trajectory in trajectories]
    values, fates = walk(tape_of("6F5"), pairs, [2], fast_device)
    assert fates.tolist() == [WALKING, AT_A_POLE]
    assert values[0, 0] == pytest.approx(float(FIELDS["6F5"]().convergent(*pairs[0], 2)))
    monkeypatch.setattr(engine, "_MANY_TERMS", engine._FEW_TERMS)
    assert (walk(tape_of("6F5"), pairs, [2], fast_device).fates == UNDECIDED).all()


def test_the_published_fields_have_tapes():
    for name, data in json.loads(shared_data("cmf/cmfs.json").read_text()).items():
        field = cmf.CMF(data["axes"], dict.fromkeys(data["parameters"], 3))
        tape = recording.field_tape(rule_of(field), Reading.of(field.size, {}))
        primes = [2, 3, 5, 7, 11, 13, 17][: len(field.axes)]
        pair = [f"{p + 1}/{p}" for p in primes], [(-1) ** p * (1 + p % 3) for p in primes]
        [[value]], _ = walk(tape, [pair], [2])
        assert value == pytest.approx(field.convergent(*pair, 2), rel=1e-7), name


@cache
def reference_walks():
    return walk(tape_of("2F1"), near_walls(3, 129), [0, 2, 2, 3], "python")


@pytest.mark.parametrize("count", [1, 15, 17, 129])
def test_every_device_gives_the_references_bits(fast_device, count):
    pairs = near_walls(3, 129)[:count]
    found = walk(tape_of("2F1"), pairs, [0, 2, 2, 3], fast_device)
    assert last_kernel().startswith(f"cmf{'_' if fast_device == 'cpu' else '.'}floats.advance")
    for part, known in zip(found, reference_walks(), strict=True):
        np.testing.assert_array_equal(part, known[..., :count], strict=True)


def test_deep_6f5_walks_are_the_same_however_they_are_cut(fast_device, monkeypatch):
    pairs, depths = near_walls(11, 70), [20, 59, 60]
    expected = walk(tape_of("6F5"), pairs, depths)
    monkeypatch.setattr(engine, "_OPENING_STEPS", 1)
    monkeypatch.setattr(engine, "_LINES_PER_LAUNCH", 50_000)
    found = walk(tape_of("6F5"), pairs[::-1], depths, fast_device)
    assert np.isfinite(expected.values[-1]).sum() > 5
    for part, known in zip(found, expected, strict=True):
        np.testing.assert_array_equal(part[..., ::-1], known, strict=True)


@given(st.floats(-1e150, 1e150).filter(lambda x: abs(x) > 1e-100), st.floats(1, 2))
def test_the_references_product_rounds_once(a, b):
    assert reference.fused(a, b, -(a * b)) == Fraction(a) * Fraction(b) - Fraction(a * b)


@pytest.mark.parametrize(
    "formula", [("2n + 1", "n^2"), ("10^200*(n + 1)", "10^300*n"), ("3(n + 1)^30", "-n^60")]
)
@pytest.mark.parametrize("host", ["cpu", "python"])
def test_a_walk_by_its_own_step(host, formula):
    depths = [0, 5, 5, 100]
    values = screen.estimate(pcf.prepare(formula), depths, registry.get(host)).values[:, 0]
    exact = [float(cmf.PCF(*formula).convergent(depth)) for depth in depths]
    assert values == pytest.approx(exact, rel=1e-11)


def test_overflow_keeps_a_walk_and_a_denominator_of_zero_drops_it(device):
    keys = {"coefficients": {"c": [0, 10**9]}, "depth": 8, "filter": True}
    plan = Plan.of(keys | {"family": {"a": "c^40*n", "b": "c"}})
    assert screen.kept(plan, range(2), registry.get(device)).tolist() == [1]
    [values] = screen.begin(plan, range(2), [8], registry.get(device))().values
    assert np.isinf(values[0]) and np.isnan(values[1])


@pytest.mark.parametrize("keys", [ZETA3, FAMILY], ids=["field", "family"])
def test_verdicts_are_the_same_on_any_device_and_in_any_pieces(device, keys, monkeypatch):
    plan = Plan.of(keys | {"filter": {"tolerance": 1e-4, "near": ["1/zeta(3) - 1", 1]}})
    batch = range(plan.space.count)
    expected = screen.verdicts(plan, batch, registry.get("cpu"))
    assert {screen.KEPT, *screen.REASONS} >= {*expected} and len({*expected}) >= 3
    for name in ("_PIECE_BYTES", "_CARD_PIECE_BYTES"):
        monkeypatch.setattr(screen, name, 2000)
    assert np.array_equal(screen.verdicts(plan, batch[5:], registry.get(device)), expected[5:])
    kept = screen.kept(plan, batch[5:], registry.get(device))
    assert kept.tolist() == [k for k in batch[5:] if expected[k] == screen.KEPT]


@pytest.mark.parametrize("n_starts", [3, 10**10])
def test_grids_samples_and_lists_of_pairs_walk_alike(n_starts):
    keys = ZETA3 | {"start": {"each": range(1, n_starts)}, "filter": True}
    cpu = registry.get("cpu")
    for change in {"sample": 40}, {"start": keys["start"] | {"sample": 3}}:
        plan = Plan.of(keys | change)
        pairs = [[[*map(str, point)] for point in plan.space[k]] for k in range(5, 40)]
        listed = Plan.of({"field": "zeta3", "pairs": pairs})
        found = screen.begin(plan, range(5, 40), [9], cpu)().values
        assert np.isfinite(found).sum() > 10
        np.testing.assert_array_equal(found, screen.begin(listed, range(35), [9], cpu)().values)


def test_bad_rows_pass_the_filter_to_be_named(tmp_path):
    (tmp_path / "points.csv").write_text("x,y\n1,1\n1,oops\n")
    keys = dict.fromkeys(["start", "trajectory"], tmp_path / "points.csv")
    rows = cmf.search("zeta3", **keys, depth=20, filter={"near": 100})
    assert [row["status"] for row in rows] == ["filtered", "error", "error", "error"]


@pytest.mark.parametrize("keys", [ZETA3, FAMILY], ids=["field", "family"])
def test_no_walk_that_settles_is_dropped(keys):
    exact, screened = cmf.search(**keys), cmf.search(**keys, filter={"tolerance": 1e-3})
    n_settled = 0
    for known, row in zip(exact, screened, strict=True):
        if known["status"] == "ok" and known["convergence_rate"] > 0.7:
            assert row == known
            n_settled += 1
        elif row != known:
            assert row["status"] == "filtered"
            assert "pole" not in row["message"] or known["status"] == "pole"
    assert n_settled > 5


@pytest.mark.parametrize(
    "change",
    [
        {"start": [[1, 1 + Fraction(1, 10**30)]]},
        {"field": {"x": [[0, "-x^6"], [1, "34x^3 + 51x^2 + 27x + 5"]], "y": [[0, 0], [0, 0]]}},
    ],
    ids=["long fractions", "a matrix with no inverse"],
)
def test_walks_that_no_tape_takes_are_screened_one_by_one(fast_device, change):
    keys = {"field": "zeta3", "start": [1, 1], "trajectory": [1, 0], "depth": 40} | change
    for near, verdict in ([], "ok"), ([100], "filtered"):
        [row] = cmf.search(**keys, filter={"near": near, "tolerance": 1e-2}, device=fast_device)
        assert row["status"] == verdict


def test_a_tape_too_long_to_compile_stays_on_the_host(gpu, monkeypatch):
    plan = Plan.of(ZETA3 | {"filter": True})
    expected = screen.verdicts(plan, range(20), registry.get(gpu))
    assert f" on {gpu}" in last_kernel()
    monkeypatch.setattr(screen.gpu, "MAX_LINES", 10)
    assert np.array_equal(screen.verdicts(plan, range(20), registry.get(gpu)), expected)
    assert " on cpu" in last_kernel()


def test_the_cores_take_the_few_walks_that_a_card_keeps(gpu):
    keys = ZETA3 | {"start": {"each": range(1, 21)}, "trajectory": [1, 1], "top": 3}
    keys["filter"] = {"near": "1/zeta(3) - 1", "tolerance": 1e-12}
    [row] = cmf.search(**keys, device=gpu)
    assert row["start"] == {"x": "1", "y": "1"}
    assert [row] == list(cmf.search(**keys, device="cpu"))


def test_polynomials_too_long_for_a_tape(monkeypatch):
    rule = rule_of(FIELDS["explicit 3x3"]())
    for limit in ("_MAX_ENTRIES", "_MAX_TERMS", "_MAX_TERM_PAIRS"):
        with monkeypatch.context() as patch:
            patch.setattr(recording, limit, 10)
            assert recording.field_tape(rule, Reading.of(3, {})) is None
