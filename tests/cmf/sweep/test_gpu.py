"""Ranked searches on a GPU, held to the CPU's rows."""

import itertools
import json
import signal
import sys
import time
import tomllib
from contextlib import closing

import numpy as np
import pytest
from parallel_support import ended, started

import modulon
from modulon import cmf
from modulon.bench import search as bench
from modulon.cmf.sweep import exact_pass, strategies
from modulon.cmf.sweep.backends import gpu_classifier, gpu_groups
from modulon.cmf.sweep.backends.gpu_classifier import GpuClassification, State, classify_all
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies import repays_a_gpu
from modulon.cmf.walks.backends import packing
from modulon.cmf.walks.backends.protocol import Evaluation
from modulon.device import cores, registry
from modulon.parallel.lazy_pool import LazyPool

HALVES = {"each": {"from": -3, "to": 3, "step": "1/2"}}
NEIGHBOURS = {"field": "zeta3", "start": HALVES, "trajectory": {"each": range(-1, 2)}}
QUADRATIC = {"a": "a2*n^2 + a1*n + a0", "b": "b2*n^2 + b1*n + b0"}
LINEAR = {"a": "a1*n + a0", "b": "b2*n^2 + b1*n"}
EVERY_STATUS = {"ok", "pole", "rational", "not_converging"}

# The keys of each search, and statuses that the GPU must give without help.
SEARCHES = {
    "a family": (
        {"family": QUADRATIC, "coefficients": {"each": range(-2, 3)}},
        {"ok", "rational", "not_converging"},
    ),
    "the edge of oscillation": (
        {
            "family": {"a": "4*n + a0", "b": "-4*n^2 + b1*n + b0"},
            "coefficients": {"a0": [0, 2, 4], "b1": [-4, 0, 4], "b0": range(-6, 7)},
        },
        {"ok", "not_converging"},
    ),
    "rational functions": (
        {"family": {"a": "(a1*n + a0)/(n + c)", "b": "(n^2 + b0)/d"}, "coefficients": HALVES},
        EVERY_STATUS,
    ),
    "a limit": (
        {"family": LINEAR, "coefficients": {"b2": [-1, 1], "each": range(4)}, "limit": "4/pi"},
        {"not_converging"},
    ),
    "a field": (NEIGHBOURS, {"ok", "pole", "rational"}),
    "another column": (
        NEIGHBOURS | {"projection": [[2, 2], [3, 3]], "initial_values": [[1, 2], [3, "1/2"]]},
        {"ok", "pole", "rational"},
    ),
    "q is 0 where it freezes": (
        {"field": "pi", "start": {"each": range(-4, 3)}, "trajectory": {"each": range(2)}},
        {"rational", "small_denominator"},
    ),
    "two columns": (
        NEIGHBOURS | {"projection": [[1, 0], [0, 1]], "depth": 64, "sample": 60},
        {"ok", "pole"},
    ),
    "the inverse transpose": (NEIGHBOURS | {"inverse_transpose": True, "column": 0}, {"ok"}),
    "3 x 3 steps": (
        {
            "field": "4F3_z1",
            "start": {"each": [1, "3/2", 4]},
            "trajectory": {"x0": 1, "y0": 1, "each": [0, 1]},
            "sample": 30,
            "depth": 64,
        },
        {"ok", "pole"},
    ),
}


@pytest.fixture
def gpu(gpu, monkeypatch):
    """Compile only two widths on a processor: one unrolls its products, and one does not."""
    if registry.get(gpu).target.on_cpu:
        monkeypatch.setattr(gpu_groups, "LIMB_COUNTS", (4, 32))
    return gpu


def classified(keys, gpu):
    """Classify a search's walks on the GPU, and hold each status to the CPU's row."""
    plan, device = Plan.of({"depth": 24, "sample": 250} | keys), registry.get(gpu)
    indices = np.arange(plan.space.count)
    found = classify_all(device, plan)
    lower, upper = map(device.download, (found.lower_bounds, found.upper_bounds))
    decided = indices[found.states != State.UNDECIDED].tolist()
    rows = [walk.row for walk in exact_pass.measure_walks(plan, decided, registry.host())]
    for index, row in zip(decided, rows, strict=True):
        assert State(found.states[index]).name.lower() == row["status"], row
        if row["status"] == "ok":
            assert lower[index] <= row["delta"] <= upper[index] < lower[index] + 1e-5, row
    return found


def evaluated(keys, device, threshold=-np.inf):
    plan = Plan.of({"depth": 24} | keys)
    with closing(LazyPool(plan)) as pool:
        strategy = strategies.strategy_for(pool, registry.get(device))
        result = strategies.evaluate(strategy, range(plan.space.count), threshold)
    return result.best, +result.statuses, result.errors


@pytest.mark.parametrize("name", SEARCHES)
def test_statuses_and_deltas_are_those_of_the_cpu(gpu, name):
    keys, statuses = SEARCHES[name]
    found = classified(keys, gpu)
    assert statuses <= found.statuses().keys()
    # The host confirms the poles of an inverse transpose, and takes unsteady walks of higher order.
    least = 0.5 if name in ("the inverse transpose", "two columns", "3 x 3 steps") else 0.85
    assert found.statuses().total() >= least * len(found.states)


def test_a_tail_that_floats_cannot_follow_is_left_to_the_host(gpu):
    """q is the solution of the recurrence that shrinks, so rounding errors outgrow it."""
    keys = {"field": {"x": [[0, -100], [1, 101]]}, "start": {"x": range(4)}, "trajectory": [[1]]}
    assert classified(keys | {"initial_values": [[1, 0], [1, 1]]}, gpu).statuses() == {}
    assert classified(keys, gpu).statuses() == {"ok": 4}


@pytest.mark.parametrize("limit", [None, "1"])
def test_walks_that_turn_or_end_late_are_classified_as_on_the_cpu(gpu, limit):
    family = {"a": "(a1*n + a0)/(d*n - 99)", "b": "b2*n^2 + b1*n + b0"}
    coefficients = {"a0": [-9900, -2970, 7], "b0": [-5000, -70, 3], "d": [0, 1], "a1": [0, 99, 200]}
    keys = {"family": family, "coefficients": coefficients | {"each": [-1, 0, 1]}, "limit": limit}
    assert 0 < classified(keys, gpu).statuses().total() < 250
    keys |= {"top": 5, "sample": 100}
    assert "unsettled" in evaluated(keys | {"limit": None}, "cpu")[1]
    assert evaluated(keys, gpu) == evaluated(keys, "cpu")


def test_a_thread_may_take_several_walks_through_one_scratch_area(gpu, monkeypatch):
    keys = SEARCHES["the edge of oscillation"][0]
    expected = classified(keys, gpu).states
    monkeypatch.setattr(gpu_classifier, "_MAX_SCRATCH_BYTES", 20_000)
    assert (classified(keys, gpu).states == expected).all()


@pytest.mark.parametrize("search", [bench._FAMILY, bench._FIELD], ids=["family", "field"])
def test_the_gpu_decides_the_benchmarks_by_itself(gpu, search):
    keys = tomllib.loads(search) | {"sample": 40}
    if "start" in keys:  # the depth is twice the largest start, as in the benchmark
        keys["start"] = {"each": range(1, 13)}
    assert classified(keys, gpu).statuses().total() == 40


def test_entries_of_many_limbs(gpu):
    coefficients = {"c": [1, -7, 2**31 - 2, 2**31, -(10**40), "1/2147483648", 10**400]}
    keys = {"family": {"a": "(c^2 + 1)*n^3 + 1", "b": "n^6 + c^4"}, "coefficients": coefficients}
    found = classified(keys | {"depth": 6, "sample": None}, gpu)
    assert (found.states != State.UNDECIDED).tolist() == [True] * 6 + [False]


@pytest.mark.parametrize(
    "keys",
    [
        {"family": LINEAR, "coefficients": {"each": range(-1, 3)}, "depth": 60},
        {"family": LINEAR, "coefficients": {"each": range(-1, 3)}, "filter": True},
        {"family": LINEAR, "coefficients": {"each": [1, 2]}, "limit": "1.273239544735"},
        {"family": LINEAR, "coefficients": {"each": [1]}, "filter": {"near": "E"}},
        {"family": {"a": "2*n + 1 + 0*c", "b": "n^2"}, "coefficients": {"c": range(30)}},
        {"field": "zeta3", "start": {"each": range(5)}, "trajectory": [(1, 1), (0, 0), (2000, 0)]},
    ],
    ids=["rational limits", "filtered", "too few digits", "none kept", "ties", "errors"],
)
def test_the_best_rows_are_those_of_the_cpu(gpu, keys):
    expected = evaluated(keys | {"top": 7}, "cpu")
    assert evaluated(keys | {"top": 7}, gpu) == expected
    for row in expected[0][2:3]:
        above = evaluated(keys | {"top": 7}, "cpu", row["delta"])
        assert evaluated(keys | {"top": 7}, gpu, row["delta"]) == above


def test_the_command_prints_the_same_on_a_gpu(gpu, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_groups, "MAX_UNSHARED", 2)
    formulas = (
        "a,b,limit,depth\n2*n+1,n^2,,\n2*n+1,n^2,4/pi,\n2,n^2,,\nn+1,n,,9\n1,1/(n-3),,\n(,1,,"
    )
    (tmp_path / "formulas.csv").write_text(formulas)
    (tmp_path / "search.toml").write_text('formulas = "formulas.csv"\ndepth = 24')
    command = "search", tmp_path / "search.toml", "--top", 3, "--device"
    assert cli(*command, gpu) == cli(*command, "cpu")
    status, out, errors = cli(*command, gpu, "--json", "--verbose")
    assert (status, len(json.loads(out))) == (0, 3)
    assert f"on {registry.get(gpu)}" in errors


@pytest.mark.parametrize("count", [40, 150], ids=["in this process", "in workers"])
def test_every_row_is_that_of_the_cpu(gpu, count):
    keys = NEIGHBOURS | {"sample": count, "depth": 24}
    assert [*cmf.search(device=gpu, **keys)] == [*cmf.search(device="cpu", **keys)]


@pytest.mark.parametrize("depth", [1, 2, 40])
def test_the_digits_of_a_limit_do_not_depend_on_the_device(gpu, depth):
    formulas = [(f"{k}*n^3 + 7", f"{k - 5}*n + 1") for k in range(1, 9)] + [("-1", "2")]
    found = cmf.deltas(formulas, depth, device=gpu)
    assert found == cmf.deltas(formulas, depth, device="cpu")
    assert any(result.value for result in found)


def test_a_delta_near_zero_does_not_depend_on_the_device(gpu):
    """The limit is 3/2, and the true delta is 7.5e-57."""
    walk = cmf.pfq(2, 1, z=-1).measure
    found = [walk((3, 6, 6), (1, 2, 2), 60, column=0, device=where) for where in ("cpu", gpu)]
    assert found[0] == found[1]
    assert repr(found[0].delta) == "0.0"


@pytest.mark.parametrize("keys", [{}, {"top": 2, "target": "zeta(3)"}])
def test_wrong_integers_from_the_gpu_stop_the_search(gpu, monkeypatch, keys):
    keys = keys | {"start": (1, 1), "trajectory": {"each": [1, 2]}, "depth": 40}
    assert [*cmf.search("zeta3", device=gpu, **keys)] == [*cmf.search("zeta3", **keys)]
    exact = packing.evaluation

    def spoiled(found):
        p, q, differences = exact(found)
        return Evaluation(3 * p, 3 * q, differences)

    monkeypatch.setattr(packing, "evaluation", spoiled)
    with pytest.raises(modulon.VerificationError, match="and the CPU disagree on walk"):
        list(cmf.search("zeta3", device=gpu, **keys))


def test_a_wrong_delta_from_the_gpu_stops_the_search(gpu, monkeypatch):
    best = GpuClassification.best

    def spoiled(self, count):
        positions, lower, upper = best(self, count)
        return positions, lower + 1e-9, upper + 1e-9

    monkeypatch.setattr(GpuClassification, "best", spoiled)
    keys = {"family": LINEAR, "coefficients": {"each": [1, 2]}, "depth": 24}
    with pytest.raises(modulon.VerificationError, match="and the CPU disagree on walk"):
        list(cmf.search(top=2, device=gpu, **keys))


def test_a_batch_shrinks_when_memory_runs_out(gpu, monkeypatch):
    device, refused = registry.get(gpu), []
    allocate = device._allocate

    def scarce(nbytes):
        if nbytes > 100_000:
            refused.append(nbytes)
            raise MemoryError
        return allocate(nbytes)

    keys = SEARCHES["a family"][0]
    expected = classified(keys, gpu).states
    monkeypatch.setattr(device, "_allocate", scarce)
    assert (classified(keys, gpu).states == expected).all()
    assert refused


@pytest.mark.parametrize("keys", [{"top": 5}, {"top": 5, "filter": True}, {"filter": True}])
def test_a_search_outlasts_a_failed_allocation_at_any_stage(gpu, monkeypatch, keys):
    """Only an allocation that one walk needs may end it."""
    keys = keys | {"family": LINEAR, "coefficients": {"each": range(-1, 3)}, "depth": 24}
    device, expected = registry.get(gpu), [*cmf.search(device="cpu", **keys)]
    allocate, calls = device._allocate, itertools.count()

    def failing_at_first(nbytes):
        if next(calls) < 3:
            raise MemoryError
        return allocate(nbytes)

    monkeypatch.setattr(device, "_allocate", failing_at_first)
    assert [*cmf.search(device=gpu, **keys)] == expected


@pytest.mark.parametrize(
    ("keys", "on_the_cpu", "on_a_gpu"),
    [
        ({}, "EveryRow", "EveryRow"),
        ({"top": 3}, "ExactRanking", "BoundedRanking"),
        ({"top": 3, "target": "zeta(3)"}, "ExactRanking", "ExactRanking"),
    ],
)
def test_the_strategy_follows_the_plan_and_the_device(gpu, keys, on_the_cpu, on_a_gpu):
    pool = LazyPool(Plan.of(NEIGHBOURS | keys))
    chosen = [strategies.strategy_for(pool, registry.get(name)) for name in ("cpu", gpu)]
    assert [type(strategy).__name__ for strategy in chosen] == [on_the_cpu, on_a_gpu]


def test_auto_takes_a_gpu_only_for_a_long_search(monkeypatch):
    monkeypatch.setattr(cores, "threads", lambda: 16)
    keys = {"family": LINEAR, "coefficients": {"each": range(100)}}
    assert repays_a_gpu(Plan.of(keys | {"top": 10}))
    assert repays_a_gpu(Plan.of(keys))
    assert not repays_a_gpu(Plan.of(keys | {"sample": 1000}))
    assert not repays_a_gpu(Plan.of(keys | {"depth": 100}))  # one thread drives the GPU
    assert not repays_a_gpu(Plan.of(keys | {"top": 10, "sample": 100}))


def test_ctrl_c_ends_a_search_in_the_middle_of_a_batch(gpu, tmp_path):
    search, results = tmp_path / "search.toml", tmp_path / "out.jsonl"
    search.write_text(
        'family = { a = "a1*n + a0", b = "b2*n^2 + b1*n" }\n'
        "coefficients = { each = { from = 1, to = 1000 } }\ndepth = 24\ntop = 3"
    )
    command = sys.executable, "-m", "modulon", "search", search, "--device", gpu, "-o", results
    with started(*command) as process:
        while process.poll() is None and not (
            results.exists() and b"delta" in results.read_bytes()
        ):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        status, _, errors = ended(process)
    errors = errors.removeprefix("1 error generated.\n")  # PoCL's compiler, if it was interrupted
    assert (status, errors.count("\n")) == (130, 1)
