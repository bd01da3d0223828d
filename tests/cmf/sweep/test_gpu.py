"""Ranked searches on a GPU, held to the CPU's rows."""

import functools
import itertools
import json
import signal
import sys
import threading
import time
import tomllib
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from parallel_support import ended, started

import modulon
from modulon import cmf
from modulon.bench import search as bench
from modulon.cmf.classifier.jobs import State
from modulon.cmf.sweep import exact_pass, field_walks, strategies
from modulon.cmf.sweep.backends import gpu as gpu_backend
from modulon.cmf.sweep.backends import gpu_classifier, gpu_groups
from modulon.cmf.sweep.backends.gpu_classifier import GpuClassification, classify_all
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies import repays_a_gpu
from modulon.cmf.sweep.strategies.ranking import ExactRanking
from modulon.cmf.walks.backends import gpu as walks_on_gpu
from modulon.cmf.walks.backends import packing
from modulon.cmf.walks.backends.protocol import Evaluation
from modulon.device import compiling, cores, registry
from modulon.parallel.lazy_pool import LazyPool
from modulon.rns import recurrences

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
        NEIGHBOURS | {"column": 0, "initial_values": [[1, -(2**130)], [3, "1/2"]]},
        {"ok", "pole", "rational"},
    ),
    "q is 0 where it freezes": (
        {"field": "pi", "start": {"each": range(-4, 3)}, "trajectory": {"each": range(2)}},
        {"rational", "small_denominator"},
    ),
    "the inverse transpose": (NEIGHBOURS | {"inverse_transpose": True, "column": 0}, {"ok"}),
}
# The GPU classifies no walk of these by itself. It only takes their products to the depth.
PRODUCTS = {
    "a projection": NEIGHBOURS | {"projection": [[2, 2], [3, 3]]},
    "two columns": NEIGHBOURS | {"projection": [[1, 0], [0, 1]]},
    "a limit": NEIGHBOURS | {"limit": "1/zeta(3) - 1"},
    "a target": NEIGHBOURS | {"target": "zeta(3)", "start": {"each": [1, 2, 3]}},
    "long steps": {"field": "zeta3", "start": {"each": [1, 2]}, "trajectory": [(9, 8), (12, 5)]},
    "3 x 3 steps": {
        "field": "4F3_z1",
        "start": {"each": [1, "3/2", 4]},
        "trajectory": {"x0": 1, "y0": 1, "each": [0, 1]},
    },
}
APERY = {"field": "zeta3", "start": (1, 1), "trajectory": {"each": [1, 2]}, "depth": 40}


@pytest.fixture
def gpu(gpu, monkeypatch):
    """Give the GPU even a few walks. A processor compiles one width that unrolls, and one other."""
    monkeypatch.setattr(field_walks, "LEAST_SMALL_WALKS", 1)
    for least in ("_LEAST_WALK_SECONDS", "_LEAST_RUN_SECONDS"):
        monkeypatch.setattr(f"modulon.cmf.classifier.backends.gpu.{least}", 0)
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
    assert found.statuses().total() >= 0.85 * len(found.states)


def exactly(keys):
    plan = Plan.of({"depth": 24} | keys)
    with closing(LazyPool(plan)) as pool:
        result = ExactRanking(pool, registry.host()).evaluate(range(plan.space.count), -np.inf)
    return result.best, +result.statuses, result.errors


@pytest.fixture
def multiplied(monkeypatch):
    """List the number of columns in each of the GPU's products. It is 1 for small walks."""
    widths, products = [], recurrences.products

    def noted(walks, depth):
        widths.append(walks.arrays[-1].shape[2])
        return products(walks, depth)

    monkeypatch.setattr(recurrences, "products", noted)
    return widths


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_field_is_ranked_from_the_products_of_the_gpu(gpu, multiplied, name):
    keys = PRODUCTS[name] | {"top": 1, "sample": 30}
    assert evaluated(keys, gpu) == exactly(keys)
    assert name == "two columns" or min(multiplied) > 1


def test_small_and_long_walks_share_a_batch(gpu, multiplied):
    keys = {"field": "zeta3", "start": {"each": [-2, 1, 2, 3]}, "top": 2}
    keys["trajectory"] = [(1, 1), (9, 8), (1, 0), (3, 2)]
    assert evaluated(keys, gpu) == exactly(keys)
    assert {*multiplied} == {1, 2}


def test_the_cores_take_small_walks_while_the_gpu_compiles(gpu, monkeypatch):
    add_steps, ended, counts = GpuClassification.add_steps, threading.Event(), []

    def compiling_at_first(self, small, step_bits):
        counts.append(len(small))
        if len(counts) == 1:
            raise compiling.StillCompiling(ended)
        add_steps(self, small, step_bits)

    monkeypatch.setattr(GpuClassification, "add_steps", compiling_at_first)
    answers = iter([True, True, False])
    monkeypatch.setattr(compiling.StillCompiling, "is_under_way", lambda _: next(answers))
    monkeypatch.setattr(cores, "threads", lambda: 2)
    keys = APERY | {"start": {"each": [1, 2, 3]}, "top": 4}
    assert evaluated(keys, gpu) == exactly(keys)
    assert counts[0] > counts[1] > 0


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


def test_wrong_integers_from_the_gpu_stop_the_search(gpu, monkeypatch):
    assert [*cmf.search(device=gpu, **APERY)] == [*cmf.search(**APERY)]
    exact = packing.evaluation

    def spoiled(found):
        p, q, differences = exact(found)
        return Evaluation(3 * p, 3 * q, differences)

    monkeypatch.setattr(packing, "evaluation", spoiled)
    with pytest.raises(modulon.VerificationError, match="the CPU disagree on walk"):
        list(cmf.search(device=gpu, **APERY))


@pytest.mark.parametrize("keys", [{}, {"projection": [[0, 0], [2, 2]]}], ids=["small", "products"])
def test_a_wrong_product_from_the_gpu_stops_a_ranked_search(gpu, monkeypatch, keys):
    keys, products = APERY | {"start": {"each": [1, 2]}, "top": 1} | keys, recurrences.products
    assert [*cmf.search(device=gpu, **keys)] == [*cmf.search(**keys)]

    def spoiled(walks, depth):
        for members, product in products(walks, depth):
            words = registry.get(gpu).download(product)
            words[..., 0] += 1
            yield members, registry.get(gpu).upload(words)

    monkeypatch.setattr(recurrences, "products", spoiled)
    with pytest.raises(modulon.VerificationError, match="the CPU disagree on a walk"):
        list(cmf.search(device=gpu, **keys))


def test_a_delta_below_minus_one_is_no_disagreement(gpu):
    keys = NEIGHBOURS | {"depth": 1, "sample": 400}
    row = min((x for x in cmf.search(**keys) if x["status"] == "ok"), key=lambda x: x["delta"])
    assert row["delta"] < -1.01
    keys = {"field": "zeta3", "pairs": [(row["start"], row["trajectory"])], "depth": 1, "top": 1}
    assert evaluated(keys, gpu) == exactly(keys)


def test_a_wrong_bound_on_a_small_walk_stops_the_search(gpu, monkeypatch):
    verdicts = GpuClassification.verdicts

    def spoiled(self, positions):
        found = verdicts(self, positions)
        return found._replace(bounds=found.bounds - 1e-5)

    monkeypatch.setattr(GpuClassification, "verdicts", spoiled)
    with pytest.raises(modulon.VerificationError, match="the CPU disagree on walk"):
        list(cmf.search(top=2, device=gpu, **APERY))


def test_a_wrong_delta_from_the_gpu_stops_the_search(gpu, monkeypatch):
    best = GpuClassification.best

    def spoiled(self, count):
        positions, lower, upper = best(self, count)
        return positions, lower + 1e-9, upper + 1e-9

    monkeypatch.setattr(GpuClassification, "best", spoiled)
    keys = {"family": LINEAR, "coefficients": {"each": [1, 2]}, "depth": 24}
    with pytest.raises(modulon.VerificationError, match="the CPU disagree on walk"):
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
        (NEIGHBOURS, "EveryRow", "EveryRow"),
        (SEARCHES["a family"][0] | {"top": 3}, "ExactRanking", "BoundedRanking"),
        (NEIGHBOURS | {"top": 3}, "DirectionRanking", "DirectionRanking"),
        (PRODUCTS["a target"] | {"top": 3}, "DirectionRanking", "DirectionRanking"),
        (NEIGHBOURS | {"top": 3, "depth": 10_000}, "ExactRanking", "ExactRanking"),
    ],
)
def test_the_strategy_follows_the_plan_and_the_device(gpu, keys, on_the_cpu, on_a_gpu):
    pool = LazyPool(Plan.of(keys))
    chosen = [strategies.strategy_for(pool, registry.get(name)) for name in ("cpu", gpu)]
    assert [type(strategy).__name__ for strategy in chosen] == [on_the_cpu, on_a_gpu]


@pytest.mark.parametrize("keys", [{}, {"target": "zeta(3)"}, {"filter": {"near": "pi"}}], ids=str)
def test_deep_walks_are_ranked_in_the_searchs_own_pool(monkeypatch, gpu, keys):
    """Ctrl-C closes that pool, and could not reach one that a batch had made for itself."""
    keys = keys | NEIGHBOURS | {"sample": 70, "depth": 30, "top": 3}
    expected = [*cmf.search(**keys)]
    monkeypatch.setattr("modulon.cmf.classifier.jobs.MAX_DEPTH", 0)
    pools, map_jobs = [], walks_on_gpu.GpuBackend.map_jobs

    def recorded(backend, pool, *others):
        pools.append(pool)
        return map_jobs(backend, pool, *others)

    monkeypatch.setattr(walks_on_gpu.GpuBackend, "map_jobs", recorded)
    assert [*cmf.search(device=gpu, **keys)] == expected
    assert {type(pool.context) for pool in pools} == {Plan}


def test_auto_takes_a_gpu_only_for_a_long_search(monkeypatch):
    monkeypatch.setattr(cores, "threads", lambda: 16)
    keys = {"family": LINEAR, "coefficients": {"each": range(100)}}
    assert repays_a_gpu(Plan.of(keys | {"top": 10}))
    assert repays_a_gpu(Plan.of(keys))
    assert not repays_a_gpu(Plan.of(keys | {"sample": 1000}))
    assert not repays_a_gpu(Plan.of(keys | {"depth": 100}))  # one thread drives the GPU
    assert not repays_a_gpu(Plan.of(keys | {"top": 10, "sample": 100}))


MILLION = tomllib.loads(bench._FIELD) | {"depth": 500, "top": 10}
LONG = MILLION | {"trajectory": {"each": range(8, 12)}}


@pytest.mark.parametrize(
    ("keys", "repays"),
    [
        (MILLION, True),
        (MILLION | {"sample": 20_000}, False),
        (MILLION | {"depth": 10, "start": {"each": range(1, 2500)}}, False),
        (MILLION | {"projection": [[1, 0], [0, 1]]}, False),
        (MILLION | {"start": {"each": range(1, 900)}, "trajectory": [(-1, -1), (-2, -1)]}, False),
        (LONG, True),
        (LONG | {"target": "zeta(3)"}, True),
        (LONG | {"sample": 500}, False),
        (MILLION | {"depth": 8000}, True),
    ],
    ids=["small", "few", "shallow", "two columns", "poles", "long", "target", "few long", "deep"],
)
def test_auto_takes_a_gpu_only_for_a_field_with_many_endless_walks(monkeypatch, keys, repays):
    monkeypatch.setattr(cores, "threads", lambda: 16)
    assert repays_a_gpu(Plan.of(keys)) == repays


def test_many_small_walks_come_in_full_batches_at_once(monkeypatch):
    monkeypatch.setattr(cores, "threads", lambda: 16)
    card = SimpleNamespace(target=SimpleNamespace(on_cpu=False))
    sizes = functools.partial(gpu_backend.GpuBackend(card).direction_batch_sizes, is_shared=True)
    assert sizes(Plan.of(MILLION)) == (2**18, 2**18)
    assert sizes(Plan.of(LONG))[0] < 2**14
    assert sizes(Plan.of(LONG | {"filter": True})) == (2**18, 2**18)  # for the float pass


@pytest.mark.parametrize(
    ("keys", "sizes"),
    [
        ({"trajectory": {"each": [1, 2]}}, range(4096, 2**18 + 1)),
        ({"trajectory": {"each": [40, 41]}}, range(20, 1000)),
        ({"trajectory": {"each": [1, 2]}, "projection": [[1, 0], [0, 1]]}, range(20, 2000)),
    ],
    ids=["short steps", "long steps", "the exact pass"],
)
def test_slow_walks_come_in_small_batches_so_that_progress_is_saved(monkeypatch, gpu, keys, sizes):
    monkeypatch.setattr(cores, "threads", lambda: 2)
    keys = keys | {"field": "zeta3", "start": {"each": range(1, 9)}, "depth": 200, "top": 100}
    for name in ("cpu", gpu):
        strategy = strategies.strategy_for(LazyPool(Plan.of(keys)), registry.get(name))
        assert all(size in sizes for size in strategy.batch_sizes)


@pytest.mark.parametrize("top", [None, 2])
def test_a_missing_kernel_stops_a_search(monkeypatch, top):
    def stale(*given):
        raise modulon.DeviceError("the compiled extension has no kernel cmf_field_steps.build")

    monkeypatch.setattr("modulon.cmf.field_steps.backends.cpu.fill", stale)
    with pytest.raises(modulon.DeviceError, match="has no kernel"):
        list(cmf.search(top=top, **APERY))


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
