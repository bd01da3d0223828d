"""Run by test_ranks.py on three ranks. Each asserts what it should see."""

import os

import numpy as np
import pytest
from mpi4py import MPI

from modulon import cmf, rns
from modulon.cmf.sweep import strategies
from modulon.parallel import forks, mpi_executor
from modulon.parallel.workers import Worker
from modulon.rns import Instruction, OpCodes

world = MPI.COMM_WORLD
KEYS = {"field": "zeta3", "start": {"x": [1, 2], "y": 1}, "trajectory": {"each": range(3)}}
KEYS["depth"] = 60
X, ONE = Instruction(OpCodes.LOAD_X, 0, 0), Instruction(OpCodes.LOAD_C, 1, 0)
PROGRAM = rns.Program(2, 1, [X, ONE], [1, 1, 1, 0], 2, [1])
SHIFTS = np.arange(2000).reshape(-1, 1) * 37 % 101


def search(**keys):
    return list(cmf.search(**KEYS | keys))


def rows_do_not_depend_on_the_ranks():
    rows, best = search(), search(top=3)
    pair = world.Split(world.rank // 2)  # two ranks, and one alone
    for comm in (world, pair):
        assert search(comm=comm) == ([] if comm.rank else rows)
        assert search(comm=comm, top=3) == best


def the_callers_messages_are_left_alone():
    note = world.isend("mine", (world.rank + 1) % world.size)
    cmf.search(**KEYS, comm=world)  # nobody has to read the rows
    assert world.recv() == "mine"
    note.wait()


def the_top_k_is_global():
    expected = rns.top_k(rns.walk(PROGRAM, SHIFTS, [1], 9).log_norms[1], 30)
    indices, _ = rns.walk_top_k(PROGRAM, SHIFTS, [1], 9, 30, comm=world)
    assert indices.tolist() == expected.tolist()


def every_rank_works_but_a_dedicated_root():
    def ranks_that_work():
        with mpi_executor.MpiExecutor(world) as executor:
            worker = Worker(lambda *_: world.rank, *executor.devices("cpu", worth_a_gpu=False))
            return executor.broadcast({rank for _, rank in executor.map([worker], range(9))})

    assert ranks_that_work() == {0, 1, 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mpi_executor, "_RANKS_FOR_A_DEDICATED_ROOT", 3)
        assert ranks_that_work() == {1, 2}


def ranks_do_not_fork():
    with mpi_executor.MpiExecutor(world):
        assert forks.n_possible() == 0
    assert forks.n_possible() == 1


def different_jobs_are_refused():
    with pytest.raises(ValueError, match="ranks 0 and 2 were given different searches"):
        search(comm=world, depth=60 + world.rank // 2)
    with pytest.raises(ValueError, match="different walks"):
        rns.walk_top_k(PROGRAM, SHIFTS + world.rank, [1], 9, 3, comm=world)


def one_ranks_error_is_raised_on_all():
    class LocalError(Exception):
        """It cannot be pickled."""

    for culprit in range(world.size):
        is_guilty = world.rank == culprit
        prefix = "" if is_guilty else f"rank {culprit}: "
        with pytest.raises(ValueError, match=f"^{prefix}unknown device"):
            search(comm=world, device="abacus" if is_guilty else "cpu")
        for error, told, text in [
            (MemoryError("full"), MemoryError, "full"),
            (LocalError("odd"), RuntimeError, "odd"),
            (KeyboardInterrupt("interrupted"), InterruptedError, "interrupted"),
        ]:

            def fail(*_, error=error):
                raise error

            with pytest.MonkeyPatch.context() as patch:
                if is_guilty:
                    patch.setattr(strategies, "evaluate", fail)
                with pytest.raises(type(error) if is_guilty else told, match=text):
                    search(comm=world, top=1, start={"each": range(1, 10**6)})


os.environ["MODULON_THREADS"] = "1"
rows_do_not_depend_on_the_ranks()
the_callers_messages_are_left_alone()
ranks_do_not_fork()
different_jobs_are_refused()
one_ranks_error_is_raised_on_all()
the_top_k_is_global()
every_rank_works_but_a_dedicated_root()
print("passed", flush=True)
