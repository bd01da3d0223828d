"""The executor of a job that has several MPI ranks. One rank's error is raised on all.

Ranks meet only in `_exchange`, where each says whether it has failed. A rank that leaves the
``with`` block on an error joins whichever exchange the others come to next, so none waits for it.
"""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Self

from modulon.device import cgroups, cores
from modulon.device.base import Device
from modulon.errors import EXPECTED_ERRORS, DeviceError, InputError, InputTypeError
from modulon.parallel import forks, mpi_pool, placement
from modulon.parallel.executor import Executor
from modulon.parallel.pools import ThreadPool
from modulon.parallel.schedule import in_order
from modulon.parallel.workers import BatchLimits, Hint, Value, Worker

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm, Request

_LEAST_BATCH_SECONDS = 0.2
_BATCHES_PER_SECOND = 1000  # among very many ranks, batches grow to keep to this
# A CPU worker on rank 0 holds the GIL for milliseconds between any two calls of MPI. From this
# many ranks on, that costs the others about what the worker adds; among 8 it still gains 13%.
_RANKS_FOR_A_DEDICATED_ROOT = 16


class MpiExecutor(Executor):
    """Runs a job on all the ranks of a communicator, with rank 0 as the coordinator.

    `on_error` is told of this rank's error at once, before the other ranks have been reached.
    """

    def __init__(
        self, comm: Intracomm, on_error: Callable[[BaseException], object] = lambda error: None
    ) -> None:
        if not (hasattr(comm, "Is_intra") and comm and comm.Is_intra()):
            raise InputTypeError(
                f"comm must be an intracommunicator of mpi4py, not this {type(comm).__name__}"
            )
        self.is_root = comm.rank == 0
        self.n_processes = comm.size
        self._given, self._on_error = comm, on_error
        self._barrier: Request | None = None
        self._has_failed = False

    def __enter__(self) -> Self:
        from mpi4py import MPI

        self._comm = self._given.Dup()  # the caller's own messages cannot be mistaken for ours
        self._cleanup = ExitStack()
        self._cleanup.callback(self._comm.Free)
        self._cleanup.enter_context(forks.forbidden())  # many interconnects do not survive a fork
        machine = self._comm.Split_type(MPI.COMM_TYPE_SHARED)
        affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        self._local_rank, self._n_local = machine.rank, machine.size
        self._n_sharing = machine.allgather(affinity).count(affinity)
        machine.Free()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._cleanup:
            if self._has_failed:
                return
            if error is None or isinstance(error, mpi_pool.RankLeftError):
                self._exchange(None)
            else:
                self._on_error(error)
                self._gather((_for_other_ranks(error, self._comm.rank), None))

    def devices(
        self, wanted: placement.DeviceNames, *, worth_a_gpu: bool, needs_fp64: bool = False
    ) -> list[Device]:
        """Pick this rank's device, and hold the rank to its share of the cores and the quota."""
        n_threads = cores.threads() // self._n_sharing
        if quota := cgroups.cpu_quota():
            n_threads = min(n_threads, quota // self._n_local)
        self._cleanup.enter_context(cores.limits(threads=max(1, n_threads)))
        needs = {"worth_a_gpu": worth_a_gpu, "needs_fp64": needs_fp64}
        return [placement.one_of(wanted, self._local_rank, **needs)]

    def require_same(self, fingerprint: Callable[[], object], what: str) -> None:
        found = self._exchange(fingerprint())
        for rank, theirs in enumerate(found):
            if theirs != found[0]:
                self._has_failed = True
                raise InputError(f"ranks 0 and {rank} were given different {what}")

    def broadcast(self, value: Value) -> Value:
        return self._exchange([value] if self.is_root else [])[0][0]

    def map(
        self,
        workers: Sequence[Worker[Hint | None, Value]],
        items: range,
        hint: Callable[[], Hint | None] = lambda: None,
    ) -> Generator[tuple[range, Value], None, None]:
        with closing(ThreadPool(workers)) as own:
            limits = self._exchange(self._limits(workers))
            if self.is_root:
                pool = mpi_pool.RankPool(self._comm, own, limits)
                with closing(pool), self._reporting_errors():
                    yield from in_order(pool, pool.limits, items, hint)
            else:
                with closing(mpi_pool.Relay(self._comm, own)) as relay, self._reporting_errors():
                    relay.serve()
        self._exchange(None)

    def _limits(self, workers: Sequence[Worker[Hint, Value]]) -> list[BatchLimits]:
        """List the limits of the workers that this rank offers to the pool."""
        n_ranks, all_hold_gil = self._comm.size, all(worker.holds_gil for worker in workers)
        if self.is_root and n_ranks >= _RANKS_FOR_A_DEDICATED_ROOT and all_hold_gil:
            return []
        least = max(_LEAST_BATCH_SECONDS, n_ranks * len(workers) / _BATCHES_PER_SECOND)
        limits = [worker.limits for worker in workers]
        return [its._replace(seconds=max(its.seconds, least)) for its in limits]

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (mpi_pool.RankLeftError, GeneratorExit):
            raise
        except BaseException as error:
            self._on_error(error)
            raise

    def _exchange(self, value: Value) -> list[Value]:
        """Return every rank's value, or raise the error of the first rank that has one."""
        gathered: list[tuple[Exception | None, Value]] = self._gather((None, value))
        for error, _ in gathered:
            if error is not None:
                self._has_failed = True
                raise error from None
        return [value for _, value in gathered]

    def _gather(self, item: Value) -> list[Value]:
        # Waiting at a barrier first lets ranks sleep. After Ctrl-C here, the same one is resumed.
        if self._barrier is None:
            self._barrier = self._comm.Ibarrier()
        mpi_pool.wait_for(self._barrier.Test)
        self._barrier = None
        gathered: list[Value] = self._comm.allgather(item)
        return gathered


def _for_other_ranks(error: BaseException, rank: int) -> Exception:
    """Make the error for the other ranks to raise, which is sure to survive pickling.

    An expected error keeps its class, and any other arrives as a RuntimeError.
    """
    for kind in (DeviceError, *EXPECTED_ERRORS):
        if isinstance(error, kind):
            return kind(f"rank {rank}: {error}")
    if not isinstance(error, Exception):
        return InterruptedError(f"rank {rank} was interrupted")
    wrapped = RuntimeError(f"rank {rank}: {type(error).__name__}: {error}")
    wrapped.add_note("".join(traceback.format_tb(error.__traceback__)))
    return wrapped
