"""A team of MPI ranks, in which one rank's error is raised on all.

Ranks meet only in `_exchange`, where each says whether it has failed. A rank that leaves the
``with`` block on an error joins whichever exchange the others come to next, so none waits for it.
"""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from types import TracebackType
from typing import Any, Self

from modulon.device import cgroups, cores
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import EXPECTED_ERRORS, DeviceError, InputError, InputTypeError
from modulon.parallel import forks, messages, placement
from modulon.parallel.executor import Team, Value
from modulon.parallel.pools import Seat, Threads, Worker
from modulon.parallel.schedule import Hint, Results, in_order

_LEAST_BATCH_SECONDS = 0.2
_BATCHES_PER_SECOND = 1000  # among very many ranks, batches grow to keep to this
# A CPU worker on rank 0 holds the GIL for milliseconds between any two calls of MPI. From this
# many ranks on, that costs the others about what the worker adds; among 8 it still gains 13%.
_RANKS_FOR_A_BARE_COORDINATOR = 16


class Ranks(Team):
    """`on_error` is told of this rank's error at once, before the other ranks have been reached."""

    def __init__(
        self, comm: Any, on_error: Callable[[BaseException], object] = lambda error: None
    ) -> None:
        if not (hasattr(comm, "Is_intra") and comm and comm.Is_intra()):
            raise InputTypeError(
                f"comm must be an intracommunicator of mpi4py, not this {type(comm).__name__}"
            )
        self.leads = comm.rank == 0
        self._given, self._on_error = comm, on_error
        self._meeting: Any = None
        self._has_failed = False

    def __enter__(self) -> Self:
        from mpi4py import MPI

        self._comm = self._given.Dup()  # the caller's own messages cannot be mistaken for ours
        self._cleanup = ExitStack()
        self._cleanup.callback(self._comm.Free)
        self._cleanup.enter_context(forks.forbidden())  # many interconnects do not survive a fork
        machine = self._comm.Split_type(MPI.COMM_TYPE_SHARED)
        affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        self._local_rank, self._n_sharing = (
            machine.rank,
            machine.allgather(affinity).count(affinity),
        )
        self._n_local = machine.size
        machine.Free()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        with self._cleanup:
            if self._has_failed:
                return
            if error is None or isinstance(error, messages.RankLeftError):
                self._exchange(None)
            else:
                self._on_error(error)
                self._gather((_told(error, self._comm.rank), None))

    def devices(
        self, wanted: placement.Wanted, *, worth_a_gpu: bool, needs_fp64: bool = False
    ) -> list[Device]:
        """It also holds this rank to its part of the cores, and of the quota, that it shares."""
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

    def from_leader(self, value: Value) -> Value:
        leaders: Value = self._exchange(value if self.leads else None)[0]
        return leaders

    def share(self, workers: Sequence[Worker], items: range, hint: Hint = lambda: None) -> Results:
        with closing(Threads(workers)) as own:
            seats = self._exchange(self._seats(workers))
            if self.leads:
                with closing(messages.Remote(self._comm, own, seats)) as crew, self._watching():
                    yield from in_order(crew, items, hint)
            else:
                with closing(messages.Relay(self._comm, own)) as relay, self._watching():
                    relay.serve()
        self._exchange(None)

    def _seats(self, workers: Sequence[Worker]) -> list[Seat]:
        n_ranks = self._comm.size
        has_a_card = any(isinstance(worker.device, Gpu) for worker in workers)
        if self.leads and n_ranks >= _RANKS_FOR_A_BARE_COORDINATOR and not has_a_card:
            return []
        least = max(_LEAST_BATCH_SECONDS, n_ranks * len(workers) / _BATCHES_PER_SECOND)
        seats = map(Seat.of, workers)
        return [seat._replace(batch_seconds=max(seat.batch_seconds, least)) for seat in seats]

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except (messages.RankLeftError, GeneratorExit):
            raise
        except BaseException as error:
            self._on_error(error)
            raise

    def _exchange(self, value: object) -> list[Any]:
        """Every rank's value, or the error of the first rank that has one."""
        said = self._gather((None, value))
        for error, _ in said:
            if error is not None:
                self._has_failed = True
                raise error from None
        return [value for _, value in said]

    def _gather(self, item: object) -> list[Any]:
        # Waiting at a barrier first lets ranks sleep. After Ctrl-C here, the same one is resumed.
        if self._meeting is None:
            self._meeting = self._comm.Ibarrier()
        messages.wait_for(self._meeting.Test)
        self._meeting = None
        said: list[Any] = self._comm.allgather(item)
        return said


def _told(error: BaseException, rank: int) -> Exception:
    """The error for the other ranks to raise, which is sure to survive pickling.

    An expected error keeps its class, and any other arrives as a RuntimeError.
    """
    for kind in (DeviceError, *EXPECTED_ERRORS):
        if isinstance(error, kind):
            return kind(f"rank {rank}: {error}")
    if not isinstance(error, Exception):
        return InterruptedError(f"rank {rank} was interrupted")
    told = RuntimeError(f"rank {rank}: {type(error).__name__}: {error}")
    told.add_note("".join(traceback.format_tb(error.__traceback__)))
    return told
