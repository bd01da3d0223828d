"""The executor of a job that has one process, with its cores and its GPUs."""

import math
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Self

from modulon.device.base import Device
from modulon.parallel import forks, placement
from modulon.parallel.pools import InlinePool, ThreadPool
from modulon.parallel.schedule import in_order
from modulon.parallel.workers import Hint, Value, Worker


class Executor:
    """Runs a job's workers over its items, inside a ``with`` block.

    Under `MpiExecutor`, every rank makes the same calls in the same order.
    """

    is_root = True
    """Whether this is the process that receives the results."""
    n_processes = 1
    """How many processes make the same calls."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        pass

    def devices(
        self, wanted: placement.DeviceNames, *, worth_a_gpu: bool, needs_fp64: bool = False
    ) -> list[Device]:
        """List the devices that this process should drive."""
        return placement.all_of(wanted, worth_a_gpu=worth_a_gpu, needs_fp64=needs_fp64)

    def require_same(self, fingerprint: Callable[[], object], what: str) -> None:
        """Refuse to go on unless every process has the same job."""

    def broadcast(self, value: Value) -> Value:
        """Return the root's value in every process."""
        return value

    def map(
        self,
        workers: Sequence[Worker[Hint | None, Value]],
        items: range,
        hint: Callable[[], Hint | None] = lambda: None,
    ) -> Generator[tuple[range, Value], None, None]:
        """Yield each batch with its value, in order. Only the root gets them.

        `hint` is called for each batch. Close the generator if it is not read to the end.
        """
        if len(workers) > 1 or not workers[0].holds_gil:
            with closing(ThreadPool(workers)) as threads:
                yield from in_order(threads, [worker.limits for worker in workers], items, hint)
            return
        [worker] = workers
        n_forks = min(forks.n_possible(), len(items))
        will_fork = n_forks > (0 if worker.forking.even_for_one else 1)
        deadline = time.monotonic() + (worker.forking.after_seconds if will_fork else math.inf)
        here = in_order(InlinePool(worker), [worker.limits], items, hint)
        while time.monotonic() < deadline and (done := next(here, None)):
            items = range(done[0].stop, items.stop)
            yield done
        if items:
            with closing(forks.ProcessPool(worker.work)) as processes:
                yield from in_order(processes, [worker.limits] * n_forks, items, hint)
