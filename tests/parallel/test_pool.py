"""The processes that stand beside a card."""

import multiprocessing
import os
from contextlib import closing

import pytest

from modulon.parallel import forks, pool
from modulon.parallel.pool import Pool


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(pool, "_PATIENCE_SECONDS", 0)
    monkeypatch.setenv("MODULON_THREADS", "2")
    if forks.n_possible() < 2:
        pytest.skip("there is one core")


def quotient(divide, item):
    return divide(item), os.getpid()


def test_jobs_come_back_in_order_from_the_same_processes():
    with closing(Pool(lambda x: 720 // x)) as processes:
        first, second = (processes.map(quotient, range(1, count)) for count in (100, 7))
    assert [value for value, _ in first] == [720 // x for x in range(1, 100)]
    assert os.getpid() not in {pid for _, pid in first} >= {pid for _, pid in second}
    assert not multiprocessing.active_children()


def test_a_job_that_fails_leaves_nothing_for_the_next():
    with closing(Pool(lambda x: 720 // x)) as processes:
        with pytest.raises(ZeroDivisionError):
            processes.map(quotient, range(20))
        assert [value for value, _ in processes.map(quotient, [2, 3])] == [360, 240]
    with pytest.raises(InterruptedError):
        processes.map(quotient, [1])
    assert not multiprocessing.active_children()


def test_nothing_is_forked_where_that_is_forbidden():
    with forks.forbidden(), closing(Pool(lambda x: -x)) as processes:
        assert processes.map(quotient, [1, 2]) == [(-1, os.getpid()), (-2, os.getpid())]
