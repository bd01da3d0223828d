"""The processes that take the host's work off a GPU's threads."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from modulon.parallel import forks, lazy_pool
from modulon.parallel.cached import cached_property
from modulon.parallel.lazy_pool import LazyPool


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(lazy_pool, "_INLINE_SECONDS", 0)
    monkeypatch.setenv("MODULON_THREADS", "2")
    if forks.n_possible() < 2:
        pytest.skip("there is one core")


def quotient(divide, item):
    return divide(item), os.getpid()


def test_jobs_come_back_in_order_from_the_same_processes():
    with closing(LazyPool(lambda x: 720 // x)) as processes:
        first, second = (processes.map(quotient, range(1, count)) for count in (100, 7))
    assert [value for value, _ in first] == [720 // x for x in range(1, 100)]
    assert os.getpid() not in {pid for _, pid in first} >= {pid for _, pid in second}
    assert not multiprocessing.active_children()


def asking(n_questions, divide):
    """Its answers are longer than a pipe holds, and some fill more than a block of the file."""
    total = divide(n_questions + 1)
    for k in range(n_questions):
        answer = yield n_questions + k
        assert answer == repeated([n_questions + k])[0]
        total += len(answer)
    return total, os.getpid()


def repeated(questions):
    return [bytes([k]) * 300_000 * k for k in questions]


def test_jobs_that_ask_get_their_own_answers_and_share_calls():
    counts, calls = [k % 4 for k in range(70)], []

    def serve(questions):
        calls.append(len(questions))
        return repeated(questions)

    with closing(LazyPool(lambda x: 720 // x)) as processes:
        found = processes.map_jobs([partial(asking, count) for count in counts], serve)
        [(_, later_pid)] = processes.map(quotient, [1])
    expected = [720 // (n + 1) + 300_000 * sum(range(n, 2 * n)) for n in counts]
    assert [value for value, _ in found] == expected
    assert os.getpid() != later_pid in {pid for _, pid in found}
    assert len(calls) < sum(calls) == sum(counts)


@pytest.mark.parametrize(("count", "serve"), [(-1, repeated), (1, lambda _: 1 // 0)])
def test_a_failure_on_either_side_leaves_no_job_waiting(count, serve):
    with closing(LazyPool(lambda x: 720 // x)) as processes:
        with pytest.raises(ZeroDivisionError):
            processes.map_jobs([partial(asking, 2), partial(asking, count)], serve)
        assert not multiprocessing.active_children()
        assert processes.map_jobs([partial(asking, 1)], repeated)[0][0] == 300_360


def test_a_job_that_fails_leaves_nothing_for_the_next():
    with closing(LazyPool(lambda x: 720 // x)) as processes:
        with pytest.raises(ZeroDivisionError):
            processes.map(quotient, range(20))
        assert [value for value, _ in processes.map(quotient, [2, 3])] == [360, 240]
    with pytest.raises(InterruptedError):
        processes.map(quotient, [1])
    assert not multiprocessing.active_children()


def test_closing_kills_the_workers_of_another_threads_job():
    has_begun = multiprocessing.get_context("fork").Semaphore(0)
    processes = LazyPool(lambda _: has_begun.release() or time.sleep(10) or os._exit(0))
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(processes.map, quotient, [1])
        has_begun.acquire()
        [worker] = multiprocessing.active_children()
        processes.close()
        assert isinstance(job.exception(), InterruptedError)
    assert worker.exitcode == -signal.SIGKILL


def test_nothing_is_forked_where_that_is_forbidden():
    with forks.forbidden(), closing(LazyPool(lambda x: -x)) as processes:
        assert processes.map(quotient, [1, 2]) == [(-1, os.getpid()), (-2, os.getpid())]


class Delayed:
    def __init__(self, wait):
        self.wait = wait

    @cached_property
    def value(self):
        self.wait()
        return 7


def delayed_value(context, item):
    signal.alarm(5)
    return Delayed(int).value


def test_a_worker_does_not_wait_for_a_thread_that_was_left_behind():
    inside, may_leave = threading.Event(), threading.Event()
    slow = Delayed(lambda: inside.set() or may_leave.wait(10))
    thread = threading.Thread(target=lambda: slow.value)
    thread.start()
    inside.wait()
    with closing(LazyPool(None)) as processes:
        assert processes.map(delayed_value, [0]) == [7]
    may_leave.set()
    thread.join()


def die(context, item):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_death_is_seen_though_two_threads_fork_at_once(monkeypatch):
    """As a GPU's two threads do. The second pool's workers outlive the first's."""
    make_pipe, failures = multiprocessing.Pipe, []
    is_half_started, has_forked = threading.Event(), threading.Event()

    def slow_pipe():
        ends = make_pipe()
        if not is_half_started.is_set():
            is_half_started.set()
            has_forked.wait(0.3)
        return ends

    def doomed():
        with closing(LazyPool(None)) as first, pytest.raises(ChildProcessError) as caught:
            first.map(die, [0])
        failures.append(caught.value)

    monkeypatch.setattr(multiprocessing, "Pipe", slow_pipe)
    thread = threading.Thread(target=doomed)
    thread.start()
    is_half_started.wait()
    with closing(LazyPool(abs)) as second:
        second.map(quotient, [1])
        has_forked.set()
        thread.join(5)
        assert len(failures) == 1
