"""Everyone who works on a job. Without MPI that is this process, with its cores and its cards."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from types import TracebackType
from typing import Self, TypeVar

from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.parallel import forks, placement
from modulon.parallel.pools import Inline, Threads, Worker
from modulon.parallel.schedule import Hint, Results, in_order

Value = TypeVar("Value")


class Team:
    """Every member makes the same calls in the same order, inside a ``with`` block."""

    leads = True
    """Whether this is the process that receives the results."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        pass

    def devices(
        self, wanted: placement.Wanted, *, worth_a_gpu: bool, needs_fp64: bool = False
    ) -> list[Device]:
        """The devices that this process should drive."""
        return placement.all_of(wanted, worth_a_gpu=worth_a_gpu, needs_fp64=needs_fp64)

    def require_same(self, fingerprint: Callable[[], object], what: str) -> None:
        """Refuses to go on unless every member has the same job."""

    def from_leader(self, value: Value) -> Value:
        return value

    def share(self, workers: Sequence[Worker], items: range, hint: Hint = lambda: None) -> Results:
        """The leader gets each batch with its result, in order; the others get nothing.

        Close it if it is not read to the end.
        """
        if len(workers) > 1 or isinstance(workers[0].device, Gpu):
            with closing(Threads(workers)) as threads:
                yield from in_order(threads, items, hint)
            return
        [worker] = workers
        n_forks = min(forks.n_possible(), len(items))
        will_fork = n_forks > (0 if worker.forking.even_for_one else 1)
        deadline = time.monotonic() + (worker.forking.after_seconds if will_fork else math.inf)
        here = in_order(Inline(worker), items, hint)
        while time.monotonic() < deadline and (done := next(here, None)):
            items = range(done[0].stop, items.stop)
            yield done
        if items:
            with closing(forks.Forks(worker, n_forks)) as processes:
                yield from in_order(processes, items, hint)
