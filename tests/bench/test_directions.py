from dataclasses import replace

import pytest
from support import optional_module

from modulon import cmf
from modulon.bench import directions, directions_peer
from modulon.bench.directions import WORKLOADS
from modulon.bench.measure import Settings, samples_of
from modulon.bench.memory import python_cost
from modulon.cmf.sweep.outputs.totals import Totals
from modulon.cmf.sweep.plan import Plan
from modulon.device import cores, registry
from modulon.errors import VerificationError

QUICK = Settings(quick=True)
APERY = {"field": "zeta3", "start": [[1, 1]], "trajectory": [[1, 1], [0, 0]], "depth": 40}


@pytest.fixture(autouse=True)
def one_thread():
    with cores.limits(threads=1):
        yield


def test_the_workloads_have_their_published_sizes():
    counts = [Plan.of(workload.keys).space.count for workload in WORKLOADS.values()]
    assert counts[:7] == [3000, 3000, 16_384, 5000, 32_768, 100_000, 59_049]
    assert counts[7:] == [8000, 21_600, 10_125, 78_125, 500]


def test_a_short_search_is_the_median_of_three_and_its_target_scales_with_the_threads():
    workload = replace(WORKLOADS["2F1 box"], keys=APERY)
    row = directions.measure(workload, registry.host(), Settings(), peer=False)
    assert row.value == sorted(samples_of(row.value))[1] and len(samples_of(row.value)) == 3
    assert row.target == 1450 * 18 / 16
    assert directions.measure(workload, registry.host(), QUICK, peer=False).target is None


@pytest.mark.parametrize("part", ["statuses", "best"])
def test_a_search_that_loses_a_status_or_a_row_is_not_timed(monkeypatch, part):
    def add(totals, result, original=Totals.add):
        original(totals, result._replace(**{part: type(getattr(result, part))()}))

    monkeypatch.setattr(Totals, "add", add)
    with pytest.raises(VerificationError, match="not timed"):
        directions.measure(WORKLOADS["2F1 box"], registry.host(), QUICK, peer=False)


def test_a_gpu_is_held_to_the_cores_on_the_whole_search(monkeypatch, gpu):
    def search(keys, top, device, original=directions._search):
        rows, statuses = original(keys, top, "cpu")
        is_timed_on_the_gpu = "sample" not in keys and device != "cpu"
        return rows[is_timed_on_the_gpu:], statuses

    monkeypatch.setattr(directions, "_search", search)
    monkeypatch.setattr(Settings, "small", lambda *_: False)
    with pytest.raises(VerificationError, match="not timed"):
        directions.measure(replace(WORKLOADS["2F1 box"], keys=APERY), registry.get(gpu), QUICK)


def test_a_timed_command_waits_for_the_compiler(monkeypatch):
    monkeypatch.setenv("MODULON_COMPILE", "background")
    assert python_cost("-c", "import os; print(os.environ['MODULON_COMPILE'])")[0] == "wait"


def test_walks_that_end_in_errors_are_not_timed():
    workload = replace(WORKLOADS["2F1 box"], keys=APERY | {"limit": "-0.1680926274192925"})
    with pytest.raises(VerificationError, match="not timed"):
        directions.measure(workload, registry.host(), Settings(), peer=False)


@pytest.mark.parametrize("keys", [APERY, APERY | {"target": "zeta(3)"}], ids=["blind", "target"])
def test_the_peer_confirms_a_delta_and_notices_a_wrong_one(keys):
    optional_module("ramanujantools")
    good, still = cmf.search(**keys)
    rows = [good, still, good | {"delta": good["delta"] + 0.01}]
    assert [x.agrees for x in directions_peer.outcomes(keys, rows, 60)] == [True, None, False]


def test_the_peer_is_stopped_when_its_time_is_up():
    optional_module("ramanujantools")
    rows = [next(cmf.search(**APERY))] * 10_000
    assert len(directions_peer.outcomes(APERY, rows, 0.05)) < len(rows)


def test_memory_is_measured_at_two_sizes():
    few, many = directions.memory(registry.host(), QUICK)
    assert "10 walks" in few.work and "100 walks" in many.work
    assert 10 < few.value < 1000 and 10 < many.value < 1000
