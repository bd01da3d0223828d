"""Runs a plan: it shares the batches among the devices, and collects their rows in order."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from modulon.cmf.sweep import strategies
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.disk_list import DiskList
from modulon.cmf.sweep.fingerprint import fingerprint
from modulon.cmf.sweep.inputs.sources import FieldSource
from modulon.cmf.sweep.outputs.limit_columns import LimitColumns, MeasuredWalk
from modulon.cmf.sweep.outputs.output import Output
from modulon.cmf.sweep.outputs.row_formats import Encoding
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.outputs.totals import BatchResult, Totals
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.batches import forking
from modulon.device import registry
from modulon.device.base import Device
from modulon.parallel.executor import Executor
from modulon.parallel.lazy_pool import LazyPool
from modulon.parallel.mpi_executor import MpiExecutor
from modulon.parallel.placement import DeviceNames, has_auto
from modulon.parallel.workers import Worker

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_NO_OUTPUT = Output()
_SHARED_BATCH_SECONDS = 1.0  # the cores wait for one another at the end of such a batch


def search(
    field: object = None,
    *,
    device: DeviceNames = None,
    comm: Intracomm | None = None,
    **keys: object,
) -> Iterator[ResultRow]:
    """Measure many walks of a field, a family of formulas or a file of formulas.

    The keys are checked at once, and the walks are made as their rows are read.

    Parameters
    ----------
    field : CMF, str, path or dict, optional
        The matrix field: a `CMF`, a known field's name, a JSON file or a table. Leave it out to
        search a ``family`` or ``formulas``.
    device : str or list of str, optional
        Where the walks run. The default is the CPU. Several GPUs are given as a list, or as
        ``"cuda:all"``.
    comm : mpi4py.MPI.Intracomm, optional
        The ranks that share the search. All make the same call, which returns when the search is
        done. Each then has the ``top`` rows. Without ``top``, rank 0 has every row and the others
        have none.
    **keys
        The other keys of a search file, such as ``start``, ``trajectory``, ``depth`` and ``top``.

    Returns
    -------
    iterator of dict
        A row for each walk, in the order of their numbers. With ``top``, there are only that many
        rows, best first.

    Raises
    ------
    ValueError, TypeError
        If a key is unknown or has a value that is not allowed, or a device cannot be used.
    modulon.VerificationError
        If a GPU and the CPU disagree on a walk.

    Examples
    --------
    >>> grid = {"x": range(3), "y": range(2)}
    >>> [best] = search("zeta3", start={"x": 1, "y": 1}, trajectory=grid, depth=200, top=1)
    >>> best["trajectory"], best["identified"]
    ({'x': 1, 'y': 1}, '(1 - zeta(3))/zeta(3)')
    """
    keys["field"] = field
    if comm is None:
        return chain.from_iterable(Sweep(Plan.of(keys), Executor(), device).batches())
    # Ranks must not depend on how far another one reads, so the rows wait on disk.
    with MpiExecutor(comm) as ranks, closing(Sweep(Plan.of(keys), ranks, device).batches()) as some:
        rows = DiskList(chain.from_iterable(some))
    return map(rows.__getitem__, range(rows.count))


class Sweep:
    """One run of a plan. Under MPI, every rank makes one and reads its `batches`."""

    def __init__(self, plan: Plan, executor: Executor, device: DeviceNames) -> None:
        self.plan, self.totals, self._executor = plan, Totals(plan.top), executor
        worth_a_gpu = has_auto(device) and strategies.repays_a_gpu(plan)
        self._devices = executor.devices(device, worth_a_gpu=worth_a_gpu, needs_fp64=True)
        if isinstance(plan.source, FieldSource):
            is_native = any(backend_for(x).has_kernels for x in self._devices)
            self.plan = replace(plan, source=replace(plan.source, is_native=is_native))
        executor.require_same(lambda: self.fingerprint, "searches")

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.plan)

    def batches(
        self,
        output: Output = _NO_OUTPUT,
        begin: Callable[[int], None] = lambda n_done: None,
        advance: Callable[[int], None] = lambda n_more: None,
        *,
        wants_rows: bool = True,
    ) -> Generator[list[ResultRow], None, None]:
        """Yield the rows, some at a time. The root's arguments count, and only it has an `output`.

        `begin` is told of the walks that earlier runs did, and `advance` of each batch. Unless the
        caller `wants_rows`, they may go to the output alone.
        """
        plan, executor, totals = self.plan, self._executor, self.totals
        yield from output.restore(totals)
        begin(totals.n_done)
        first, encoding, wants_rows = executor.broadcast(
            (totals.n_done, output.encoding, wants_rows)
        )
        if rest := range(first, plan.space.count):
            pool = LazyPool(plan)
            share = -(-len(rest) // (executor.n_processes * len(self._devices)))
            workers = [
                _worker(pool, device, encoding, wants_rows, share) for device in self._per_worker()
            ]
            results = executor.map(workers, rest, lambda: totals.ranking.threshold)
            with closing(pool), closing(results):
                for batch, result in results:
                    totals.add(result)
                    output.add(result.encoded_rows, totals)
                    advance(len(batch))
                    yield result.rows
            if plan.top is not None:
                n_unnamed = first if plan.names_at_once else plan.space.count
                self._name_limits([x for x in totals.ranking.best() if x["index"] < n_unnamed])
        output.finish(totals)
        if plan.top is not None:
            yield executor.broadcast(totals.ranking.best())

    def _per_worker(self) -> list[Device]:
        """List each worker's device. All the first workers come first, to spread a short search."""
        counts = [backend_for(device).n_workers for device in self._devices]
        pairs = [*zip(self._devices, counts, strict=True)]
        return [device for k in range(max(counts)) for device, count in pairs if k < count]

    def _name_limits(self, best: list[ResultRow]) -> None:
        """Name the limits of the rows that are reported, on every core."""
        rows, host = self._executor.broadcast(best), registry.host_for(self._devices[0])

        def work(batch: range, _: None) -> list[ResultRow]:
            return [LimitColumns(self.plan, MeasuredWalk(rows[k]), host).with_name() for k in batch]

        worker = Worker(work, host, forking=forking(len(rows), self.plan.depth))
        with closing(self._executor.map([worker], range(len(rows)))) as named:
            for batch, finished in named:
                for index, row in zip(batch, finished, strict=True):
                    best[index].update(row)


def _worker(
    pool: LazyPool[Plan], device: Device, encoding: Encoding | None, wants_rows: bool, share: int
) -> Worker[float | None, BatchResult]:
    """Make a worker for a device, whose fair part of the search is `share` walks."""
    plan, strategy = pool.context, strategies.strategy_for(pool, device)

    def work(batch: range, threshold: float | None) -> BatchResult:
        result = strategies.evaluate(strategy, batch, -math.inf if threshold is None else threshold)
        encoded_rows = encoding.lines(result.rows) if encoding else b""
        return result._replace(rows=result.rows if wants_rows else [], encoded_rows=encoded_rows)

    if strategy.uses_every_core:
        least, most = strategy.batch_sizes
        return Worker(work, device, (min(least, share), most), batch_seconds=_SHARED_BATCH_SECONDS)
    return Worker(work, device, strategy.batch_sizes, forking(plan.space.count, plan.depth))
