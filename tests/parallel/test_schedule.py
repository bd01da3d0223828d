import heapq
import os
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from unittest.mock import MagicMock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modulon.device import cores, registry
from modulon.parallel import launcher, placement, schedule
from modulon.parallel.executor import Executor
from modulon.parallel.pools import ThreadPool
from modulon.parallel.workers import BatchLimits, Forking, Result, Task, Worker


class Simulation:
    """A pool on a clock of its own. cost(worker, batch) is in seconds."""

    def __init__(self, limits, cost):
        self.limits, self.cost = limits, cost
        self.now, self.free_at, self.pending, self.given = 0.0, [0.0] * len(limits), [], []

    def submit(self, task):
        seconds = self.cost(task.worker, task.batch)
        self.free_at[task.worker] = max(self.now, self.free_at[task.worker]) + seconds
        result = Result(task.worker, task.batch, task.worker, seconds, None)
        heapq.heappush(self.pending, (self.free_at[task.worker], task.batch.start, result))
        self.given.append(task.batch)

    def collect(self):
        self.now, _, result = heapq.heappop(self.pending)
        return [result]


@given(
    st.lists(st.integers(1, 9), min_size=1), st.integers(0, 9), st.integers(0, 3000), st.randoms()
)
def test_every_item_comes_once_and_in_order(leasts, first, count, random):
    limits = [BatchLimits(least, 50, 1.0) for least in leasts]
    pool = Simulation(limits, lambda worker, batch: random.uniform(0.001, 0.1) * len(batch))
    items = range(first, first + count)
    results = list(schedule.in_order(pool, pool.limits, items, lambda: None))
    assert [item for batch, _ in results for item in batch] == list(items)
    assert all(limits[worker].least <= len(batch) <= 50 for batch, worker in results[:-1])


@pytest.mark.parametrize("speeds", [[500] * 16, [400_000] + [500] * 15, [1] * 16])
def test_workers_of_any_speed_finish_together(speeds):
    limits = [BatchLimits(1, 1 << 20, 0.2)] * len(speeds)
    pool = Simulation(limits, lambda worker, batch: len(batch) / speeds[worker])
    list(schedule.in_order(pool, pool.limits, range(20 * sum(speeds)), lambda: None))
    assert pool.now < 20.3


def test_work_runs_only_so_far_ahead_of_a_slow_batch():
    pool = Simulation(
        [BatchLimits(100, 100, 1.0)] * 4, lambda worker, batch: 1e9 if 0 in batch else 1
    )
    next(schedule.in_order(pool, pool.limits, range(10**12), lambda: None))
    assert 60_000 < pool.given[-1].stop < 70_000


def test_each_device_has_a_thread_that_ends_with_the_job(gpu):
    def work(batch, hint):
        time.sleep(0.002)
        return threading.get_ident(), hint

    worker = Worker(work, registry.get(gpu), (1, 2))
    results = Counter(result for _, result in Executor().map([worker] * 3, range(50), lambda: "h"))
    assert [hint for _, hint in results] == ["h"] * 3
    assert not {ident for ident, _ in results} & {t.ident for t in threading.enumerate()}


@pytest.mark.parametrize(
    ("n_workers", "forking"), [(1, Forking()), (1, Forking(0)), (2, Forking())]
)
def test_a_workers_error_reaches_the_caller(monkeypatch, n_workers, forking):
    monkeypatch.setattr(cores, "threads", lambda: 2)
    worker = Worker(lambda batch, _: 1 / (40 not in batch), registry.host(), forking=forking)
    with pytest.raises(ZeroDivisionError):
        list(Executor().map([worker] * n_workers, range(100)))


@pytest.mark.parametrize("even_for_one", [False, True])
def test_a_lone_item_is_forked_only_if_asked(even_for_one):
    worker = Worker(lambda *_: os.getpid(), registry.host(), forking=Forking(0, even_for_one))
    [(_, pid)] = Executor().map([worker], range(1))
    assert (pid != os.getpid()) == even_for_one


def test_the_shortest_wait_for_a_thread_ends():
    with closing(ThreadPool([Worker(lambda *_: None, registry.host())])) as threads:
        for _ in range(200):
            threads.submit(Task(0, range(1), None))
            time.sleep(1e-4)
            assert threads.collect()
            assert not threads.collect(timeout=1e-9)


def test_lists_of_devices_are_dealt_to_ranks():
    dealt = [placement.one_of("python, cpu", rank, worth_a_gpu=True) for rank in range(3)]
    assert [*map(str, dealt)] == ["python", "cpu", "python"]
    for wanted, cause in [([], "empty"), ("cpu,", "unknown device"), ("gpu:all", "unknown device")]:
        with pytest.raises(ValueError, match=cause):
            placement.all_of(wanted, worth_a_gpu=True)


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"SLURM_NTASKS": "8"},
        {"PMI_SIZE": "1", "SLURM_STEP_NUM_TASKS": "8"},
        {"PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "1"},
        {"PMI_SIZE": "8", "MODULON_MPI": "0"},
    ],
)
def test_mpi_is_not_started_for_a_lone_process(monkeypatch, variables):
    monkeypatch.setattr(os, "environ", variables)
    assert launcher.world() is None


@pytest.mark.parametrize(
    "variables",
    [
        {"PMI_PORT": "host:1", "PMI_ID": "0", "SLURM_STEP_NUM_TASKS": "1"},
        {"PMIX_RANK": "0"},
        {"PMI_RANK": "0"},
        {"PALS_RANKID": "0"},
        {"ALPS_APP_PE": "0"},
        {"JSM_NAMESPACE_SIZE": "2"},
        {"FLUX_JOB_SIZE": "2"},
    ],
)
def test_a_launcher_is_seen_even_if_it_gives_no_count(monkeypatch, variables):
    mpi4py = MagicMock()
    monkeypatch.setitem(sys.modules, "mpi4py", mpi4py)
    monkeypatch.setattr(os, "environ", variables)
    mpi4py.MPI.COMM_WORLD.size = 2
    assert launcher.world() is mpi4py.MPI.COMM_WORLD


def test_mpi_itself_says_whether_an_uncounted_rank_is_alone(monkeypatch):
    mpi4py = MagicMock()
    mpi4py.MPI.COMM_WORLD.size = 1
    monkeypatch.setitem(sys.modules, "mpi4py", mpi4py)
    monkeypatch.setattr(os, "environ", {"PMI_ID": "0", "MPI_LOCALNRANKS": "1"})
    assert launcher.world() is None
    for variables in ({"PMI_ID": "0", "MPI_LOCALNRANKS": "2"}, {"PMIX_RANK": "1"}):
        monkeypatch.setattr(os, "environ", variables)
        with pytest.raises(ValueError, match="MPI does not connect them"):
            launcher.world()
