"""The classifier's verdicts, held to the exact pass on the reference's symbolic steps."""

import functools
import math
import signal
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from flint import fmpz_mat
from hypothesis import given, settings
from hypothesis import strategies as st

import modulon
from modulon import cmf
from modulon.cmf.classifier import batch as batches
from modulon.cmf.classifier.backends.cpu import NO_KEY, Kernels, column_key
from modulon.cmf.classifier.backends.cpu_steps import first_twins
from modulon.cmf.classifier.batch import Batch
from modulon.cmf.classifier.jobs import Jobs, State, Verdicts
from modulon.cmf.fields.column_keys import key_of
from modulon.cmf.fields.reading import readings_to_try
from modulon.cmf.sweep import field_walks
from modulon.cmf.sweep.exact_pass import measure_walks
from modulon.cmf.sweep.outputs.rows import rank
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies import directions
from modulon.device import registry
from modulon.parallel.lazy_pool import LazyPool


def pfq(p, z, start, trajectories, **keys):
    field = {"p": p, "q": p - 1, "z": z}
    return {"field": field, "start": [start], "trajectory": trajectories, **keys}


LOG_2 = pfq(2, -1, (1, 1, 2), {"each": range(6)}, sample=40, depth=100)
SHARD = pfq(4, 1, (2, 2, 2, 2, 4, 4, 4), [(1, 1, 1, 1, 2, 2, 2), (1, 2, 1, 1, 3, 4, 4)], depth=130)
ZETA_3 = {"field": "zeta3", "start": {"each": [1, 7, 30]}, "trajectory": [(1, 1), (2, 1)]}
HALVES = ("1/2", "1/2", 1, "3/2", 2)
TRIALS = [(1, 0, 1, 0, 0, 1, 0), (-1, -1, 0, 0, 1, -1, 0), (-1, -1, 0, 0, 1, 1, 1)]

# The keys of each search, and the states that the classifier must give to its walks.
SEARCHES = {
    "a box": (LOG_2, {"ok", "rational"}),
    "long steps": (pfq(2, -1, (1, 1, 2), [(9, 14, 31), (1, 20, 40)], depth=200), {"ok"}),
    "a projection": (LOG_2 | {"projection": [[2, 2], [-3, -3]], "sample": 20}, {"ok", "rational"}),
    "signed steps": (
        pfq(3, 1, HALVES, {"each": range(-2, 3)}, sample=30, seed=2, depth=60),
        {"ok", "pole", "rational", "small_denominator", "undecided"},
    ),
    "growth, q = 1 and slow convergence": (
        pfq(3, 1, (1, 1, 1, 2, 2), [(5, 3, 3, 5, 5), (1, 2, 2, 3, 2), (2, 1, 2, 2, 2)], depth=200),
        {"not_converging", "small_denominator", "ok"},
    ),
    "oscillation": (
        {"field": {"x": [[0, "-x - 1"], [1, 1]]}, "start": [[1], [2]], "trajectory": [[1]]},
        {"not_converging"},
    ),
    "late ends": (
        {"field": "zeta3", "start": [(-500, 1), (1, -500)], "trajectory": [(1, 0), (-1, 0)]},
        {"pole", "rational", "ok"},
    ),
    "3 x 3 steps": (SHARD | {"inverse_transpose": True}, {"ok"}),
    "3 x 3 steps that oscillate": (SHARD, {"not_converging"}),
    "trial walks": (pfq(4, 1, ("1/2", "1/3", 1, 2, 4, "7/2", 4), TRIALS, depth=130), {"ok"}),
    "a trial walk that never settles": (
        {"field": {"x": [[0, 0, 1], [1, 0, 0], [0, 1, "1/x"]]}, "start": [[1]], "trajectory": [[1]]}
        | {"depth": 130, "initial_values": [[1, 2, 3], [5, 1, 1]]},
        {"unsettled"},
    ),
    "a limit": (ZETA_3 | {"limit": "1/zeta(3) - 1", "depth": 120}, {"ok", "not_converging"}),
    "a limit of many bits": (
        ZETA_3 | {"start": (1, 1), "limit": "1/zeta(3) - 1", "depth": 1700},
        {"ok"},
    ),
    "rows that are carried": (ZETA_3 | {"target": "zeta(3)", "depth": 200}, {"ok"}),
    "another reading": (SHARD | {"target": "zeta(3)"}, {"ok"}),
    "a missed target": (SHARD | {"target": "pi", "inverse_transpose": True}, {"not_converging"}),
    "a missed target and oscillation": (SHARD | {"target": "pi"}, {"not_converging"}),
}


def plan_of(keys):
    return Plan.of({"depth": 40, "top": 3} | keys)


def exact_rows(plan):
    symbolic = replace(plan, source=replace(plan.source, is_native=False))
    return [x.row for x in measure_walks(symbolic, [*range(plan.space.count)], registry.host())]


@functools.cache
def known_rows(name):
    return exact_rows(plan_of(SEARCHES[name][0]))


def verdicts(plan, device="cpu", threshold=-math.inf):
    count, kernels = plan.space.count, Kernels(plan.depth, plan.target or plan.source.limit)
    found = Batch(kernels, registry.get(device), count, plan.top, threshold)
    with closing(LazyPool(plan)) as pool:
        directions.classify(pool, found, np.arange(count))
    return found


def check(found, rows):
    """Hold every verdict to its row, and return the statuses that were given."""
    for row, state, bound, is_tight in zip(rows, *found.verdicts, strict=True):
        assert State(state).name.lower() in (row["status"], "undecided"), row
        if state == State.OK:
            assert row["delta"] <= bound, row
            assert not is_tight or bound < max(row["delta"], -1) + 1e-6, row
    return {State(state).name.lower() for state in found.verdicts.states}


@pytest.fixture
def device_name(fast_device, monkeypatch):
    """Give a GPU even a few short products. PoCL has its part in tests/cmf/sweep/test_gpu.py."""
    if fast_device != "cpu" and registry.get(fast_device).target.on_cpu:
        pytest.skip("too slow where a processor stands in for the GPU")
    for least in ("_LEAST_WALK_SECONDS", "_LEAST_RUN_SECONDS"):
        monkeypatch.setattr(f"modulon.cmf.classifier.backends.gpu.{least}", 0)
    return fast_device


@pytest.mark.parametrize("name", SEARCHES)
def test_verdicts_are_those_of_the_exact_pass(device_name, name):
    keys, statuses = SEARCHES[name]
    assert check(verdicts(plan_of(keys), device_name), known_rows(name)) == statuses


def line(matrix, depth, **keys):
    return {"field": {"x": matrix}, "start": [[1]], "trajectory": [[1]], "depth": depth, **keys}


def coth(square):
    """The step of a walk that tends to y coth(y), for y^2 = `square`."""
    return [[0, square], [1, "2*x + 1"]]


APERY = {"field": "zeta3", "start": (1, 1), "trajectory": (1, 1), "depth": 100}
NEAR_MISSES = {
    "a target": (line(coth(80_000), 300, target="sqrt(2)"), "not_converging"),
    "infinity": (line(coth(10_000), 60, initial_values=[[0, 1], [1, -99]]), "unsettled"),
    "a limit": (APERY | {"limit": "1/zeta(3) - 2 + zeta(1060)"}, "not_converging"),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_walk_that_only_comes_very_near_to_a_number_does_not_tend_to_it(name):
    keys, status = NEAR_MISSES[name]
    rows = exact_rows(plan := plan_of(keys))
    assert [row["status"] for row in rows] == [status]
    check(verdicts(plan), rows)
    assert not [*cmf.search(top=1, **keys)]


@pytest.mark.parametrize(("corner", "status"), [("-x^2", "not_converging"), ("x", "unsettled")])
def test_a_complex_pair_at_a_small_angle_is_no_double_root(corner, status):
    large = f"{10**9} * x"
    plan = plan_of(line([[large, corner, 0], [1, large, 1], [1, 0, 1]], 40, target="pi"))
    assert check(verdicts(plan), exact_rows(plan)) == {status}


def test_a_walk_whose_working_memory_runs_out_is_undecided():
    matrix = [[f"{(i * j) % 7 + 1}*x + {(i + j * j) % 5 + 1}" for j in range(8)] for i in range(8)]
    matrix[-1][-1] = "10^300*x + 1"
    assert verdicts(plan_of(line(matrix, 200))).verdicts.states.tolist() == [State.UNDECIDED]


def test_ctrl_c_stops_a_walk_before_its_end(monkeypatch):
    large = "10^600*x"  # the walk takes most of a second, and then is found to oscillate
    plan = plan_of(line([[f"{large} + 1", f"-{large} - 2"], [f"{large} + 3", large]], 30_000))
    found = Batch(Kernels(plan.depth, None), registry.host(), 1, 1, -math.inf)
    jobs = field_walks.endless(plan, found, np.arange(1))
    monkeypatch.setattr(Verdicts, "undecided", lambda _: found.verdicts)
    earlier = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    with pytest.raises(KeyboardInterrupt):
        found.kernels.classify(jobs, math.inf)
    signal.signal(signal.SIGVTALRM, earlier)
    assert found.verdicts.states.tolist() == [State.UNDECIDED]


def test_p_may_be_0_beside_a_q_that_is_longer_than_the_working_memory():
    plan = plan_of(line([[0, "10^400*x + 1"], ["10^400*x + 3", 0]], 20_000))
    assert verdicts(plan).verdicts.states.tolist() == [State.SMALL_DENOMINATOR]


def test_aperys_walk_has_its_known_delta():
    """The manual gives the same value for `CMF.delta`."""
    plan = plan_of(APERY | {"depth": 1000, "limit": "1/zeta(3) - 1"})
    assert round(verdicts(plan).verdicts.bounds[0], 6) == 0.085199


@pytest.mark.parametrize("threshold", [-0.9, -0.1, 0.25, 5])
def test_a_bound_is_tight_unless_it_is_below_the_threshold(threshold):
    found, rows = verdicts(plan_of(LOG_2), threshold=threshold), known_rows("a box")
    check(found, rows)
    states, bounds, is_tight = found.verdicts
    loose = np.flatnonzero((states == State.OK) & ~is_tight)
    assert threshold < 0 or len(loose)
    found.tighten(loose, threshold)
    assert (bounds[~is_tight & (states == State.OK)] < threshold).all()
    found.tighten(loose, -math.inf)
    assert is_tight[loose].all()
    check(found, rows)


ENTRIES = st.lists(st.sampled_from([0, 0, 1, -1, 2, -3, 7, 40, -900]), min_size=1, max_size=3).map(
    lambda terms: " + ".join(f"({c})*x^{k}" for k, c in enumerate(terms))
)


@settings(max_examples=30)
@given(st.data(), st.sampled_from([2, 2, 3]), st.sampled_from([1, 2, 9, 40, 70]))
def test_any_matrix_of_polynomials_gets_the_verdict_of_the_exact_pass(data, size, depth):
    row = st.lists(ENTRIES, min_size=size, max_size=size)
    matrix = data.draw(st.lists(row, min_size=size, max_size=size))
    keys = {"field": {"x": matrix}, "start": [[1], ["-7/2"]], "trajectory": [[1], [2]]}
    plan = plan_of(keys | {"depth": depth, "column": data.draw(st.integers(0, size - 1))})
    assert check(verdicts(plan), exact_rows(plan))


@pytest.mark.parametrize("keys", [LOG_2, SHARD, SHARD | {"depth": 9}], ids=["2", "3", "shallow"])
def test_the_keys_of_columns_are_the_reference_s(device_name, keys):
    plan, host = plan_of(keys), registry.host()
    size, count = plan.source.field.size, plan.space.count
    found = Batch(Kernels(plan.depth, None), host, count, 1, -math.inf)
    endless = field_walks.endless(plan, found, np.arange(count))
    readings = [x for x in readings_to_try(plan.source.reading, size) if not x.inverse_transpose]
    positions = endless.numbers[:4, 0]
    all_keys = found.kernels.keys(Jobs.of(endless.steps, positions, readings))
    assert len(all_keys) > 1
    for position, own in zip(positions.tolist(), all_keys.tolist(), strict=True):
        step = plan.source.candidate(plan.space[position]).walk.step
        early = math.prod(map(step.at, range(1, 3 * plan.depth // 4)), start=step.at(0))
        whole = math.prod(map(step.at, range(3 * plan.depth // 4, plan.depth)), start=early)
        for reading, key in zip(readings, own, strict=True):
            column = fmpz_mat([row[:1] for row in reading.columns.tolist()])
            expected = key_of((early * column).entries(), (whole * column).entries())
            assert (None if key[0] == NO_KEY else column_key(key, size)) == expected


def test_twins_are_the_walks_with_one_step_whatever_their_hashes(monkeypatch):
    plan = plan_of(pfq(2, -1, (1, 1, 2), [(1, 2, 3), (1, 1, 3), (2, 1, 3), (1, 2, 4), (1, 2, 3)]))
    found = Batch(Kernels(plan.depth, None), registry.host(), 5, 1, -math.inf)
    jobs = field_walks.endless(plan, found, np.arange(5))
    assert first_twins(jobs).tolist() == [0, 1, 0, 3, 0]
    unique = np.unique
    monkeypatch.setattr(np, "unique", lambda hashes, **options: unique(0 * hashes, **options))
    assert first_twins(jobs).tolist() == [0, 1, 0, 3, 0]


RATIONAL_LIMITS = {"field": "e", "start": {"each": range(-3, 3)}, "trajectory": {"each": range(3)}}


@pytest.mark.parametrize("top", [1, 7, 1000])
@pytest.mark.parametrize(
    "keys",
    [LOG_2 | {"sample": None, "depth": 30}, RATIONAL_LIMITS | {"sample": 120, "depth": 30}],
    ids=["twins", "rational limits"],
)
def test_the_ranking_is_that_of_every_row(keys, top):
    rows = [row for row in cmf.search(**keys) if row["status"] == "ok"]
    assert [*cmf.search(top=top, **keys)] == sorted(rows, key=rank)[:top]


def test_a_threshold_that_was_guessed_too_high_loses_no_walk(monkeypatch):
    expected = [*cmf.search(top=9, **LOG_2)]
    monkeypatch.setattr(batches, "_MARGIN", 3)
    assert [*cmf.search(top=9, **LOG_2)] == expected


def test_twins_with_a_target_get_their_own_labels():
    keys = SHARD | {"trajectory": [(1, 2, 1, 1, 3, 4, 4), (2, 1, 1, 1, 4, 3, 4)], "depth": 40}
    rows = [*cmf.search(target="zeta(3)", **keys)]
    assert [*cmf.search(target="zeta(3)", top=2, **keys)] == rows
    assert Counter(row["delta"] for row in rows).most_common()[0][1] == 2


def test_a_bound_that_the_exact_pass_refutes_stops_the_search(monkeypatch):
    classify = Kernels.classify

    def spoiled(*arguments):
        found = classify(*arguments)
        return found._replace(bounds=found.bounds - 1e-6)

    monkeypatch.setattr(Kernels, "classify", spoiled)
    with pytest.raises(modulon.VerificationError, match="disagree on walk"):
        list(cmf.search(top=2, **LOG_2))


@pytest.mark.parametrize(
    "keys",
    [
        {"projection": [[1, 0], [0, 1]]},
        {"initial_values": [[2**15000, 1], [1, 1]]},
        {"limit": "-0.168092627419"},
        {"start": (2**70, 1)},
        {"trajectory": (1, 1001)},
    ],
    ids=["two columns", "long rows", "a short decimal", "a far start", "a long trajectory"],
)
def test_what_the_kernels_cannot_take_is_left_to_the_exact_pass(keys):
    assert verdicts(plan_of(APERY | keys)).verdicts.states.tolist() == [State.UNDECIDED]
