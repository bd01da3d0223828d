"""Runs a plan: it shares the batches among the devices, and collects their rows in order."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from modulon.cmf.sweep import classes, strategies
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.discovery import ALL, WIDENING
from modulon.cmf.sweep.disk_list import DiskList
from modulon.cmf.sweep.fingerprint import fingerprint
from modulon.cmf.sweep.inputs.sources import FieldSource
from modulon.cmf.sweep.outputs.limit_columns import LimitColumns, MeasuredWalk
from modulon.cmf.sweep.outputs.output import Output, reported
from modulon.cmf.sweep.outputs.row_formats import Encoding
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.outputs.totals import BatchResult, Totals
from modulon.cmf.sweep.plan import Plan, read_search
from modulon.cmf.walks.batches import forking
from modulon.cmf.walks.walk import Walk
from modulon.device import registry
from modulon.device.base import Device
from modulon.parallel.executor import Executor
from modulon.parallel.lazy_pool import LazyPool
from modulon.parallel.mpi_executor import MpiExecutor
from modulon.parallel.placement import DeviceNames, has_auto
from modulon.parallel.workers import Worker

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

Completion: TypeAlias = Callable[[Plan, Device, ResultRow], ResultRow]
"""It fills in some columns of a row, on the host."""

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
        search a ``family`` or ``formulas``. A name that ends in ``.toml`` is a whole search file.
    device : str or list of str, optional
        Where the walks run. The default is the CPU. Several GPUs are given as a list, or as
        ``"cuda:all"``.
    comm : mpi4py.MPI.Intracomm, optional
        The ranks that share the search. All make the same call, which returns when the search is
        done. Each then has the ``top`` rows, the hits or the classes. Otherwise rank 0 has every
        row and the others have none.
    **keys
        The other keys of a search file, such as ``start``, ``trajectory``, ``depth``, ``top``,
        ``select`` and ``distinct``. They take the place of a file's own, so a file that one names
        is looked for beside the search file.

    Returns
    -------
    iterator of dict
        A row for each walk, in the order of their numbers. With ``select``, only the hits have
        one. With ``distinct``, only the best walk of each class has. With that or ``top``, the
        best rows come first.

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

    def plan() -> Plan:
        if isinstance(field, str | Path) and Path(field).suffix.lower() == ".toml":
            return Plan.of_file(Path(field), read_search(field) | keys)
        return Plan.of(keys | {"field": field})

    if comm is None:
        return chain.from_iterable(Sweep(plan(), Executor(), device).batches())
    # Ranks must not depend on how far another one reads, so the rows wait on disk.
    with MpiExecutor(comm) as ranks, closing(Sweep(plan(), ranks, device).batches()) as some:
        rows = DiskList(chain.from_iterable(some))
    return map(rows.__getitem__, range(rows.count))


class Sweep:
    """One run of a plan. Under MPI, every rank makes one and reads its `batches`."""

    def __init__(self, plan: Plan, executor: Executor, device: DeviceNames) -> None:
        self.plan, self.totals, self._executor = plan, Totals(plan.top), executor
        self._device = device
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
            if plan.top is not None and not plan.discovery:
                n_unnamed = first if plan.names_at_once else plan.space.count
                self._complete([x for x in totals.best() if x["index"] < n_unnamed], _with_name)
        if executor.broadcast(plan.is_distinct and totals.classes is None):
            totals.classes = self._classes()
        output.finish(totals)
        if plan.top is not None:
            yield executor.broadcast(reported(plan, totals))

    def _per_worker(self) -> list[Device]:
        """List each worker's device. All the first workers come first, to spread a short search."""
        counts = [backend_for(device).n_workers for device in self._devices]
        pairs = [*zip(self._devices, counts, strict=True)]
        return [device for k in range(max(counts)) for device, count in pairs if k < count]

    def _classes(self) -> list[ResultRow]:
        """Group the walks that were kept. If they hold too few classes, search again for more."""
        plan, executor = self.plan, self._executor
        assert plan.discovery and plan.top
        field = plan.source.field if isinstance(plan.source, FieldSource) else None
        most = plan.discovery.top
        walks = [row for row in self.totals.best() if row["kind"] != "rational"]
        has_more = len(walks) == plan.top < self.totals.statuses["ok"]
        while True:
            # If every hit was kept, all are grouped, so that the classes are whole.
            rows = classes.first_rows(walks, field, None if plan.top == ALL else most)[:most]
            if executor.broadcast(has_more and len(rows) != most):
                wider = replace(plan, top=min(WIDENING * plan.top, ALL))
                return [*chain.from_iterable(Sweep(wider, executor, self._device).batches())]
            self._complete([row for row in rows if not row["catalogue"]], _with_class_columns)
            # A slow walk's limit may prove rational only now. Another class then takes its place.
            rational = {k for row in rows if row["kind"] == "rational" for k in row["members"]}
            if not executor.broadcast(bool(rational)):
                return rows
            completed = {row["index"]: row for row in rows}
            walks = [completed.get(x["index"], x) for x in walks if x["index"] not in rational]

    def _complete(self, best: list[ResultRow], complete: Completion) -> None:
        """Fill in the columns that only the reported rows have, on every core."""
        rows, host = self._executor.broadcast(best), registry.host_for(self._devices[0])

        def work(batch: range, _: None) -> list[ResultRow]:
            return [complete(self.plan, host, rows[k]) for k in batch]

        worker = Worker(work, host, forking=forking(len(rows), self.plan.depth))
        with closing(self._executor.map([worker], range(len(rows)))) as completed:
            for batch, finished in completed:
                for index, row in zip(batch, finished, strict=True):
                    best[index].update(row)


def _with_name(plan: Plan, host: Device, row: ResultRow) -> ResultRow:
    return LimitColumns(plan, MeasuredWalk(row), host).with_name()


def _with_class_columns(plan: Plan, host: Device, row: ResultRow) -> ResultRow:
    walk, source, wanted = plan.walk_of(row), plan.source, plan.discovery
    assert wanted and isinstance(walk, Walk)
    if isinstance(source, FieldSource):
        walk = classes.unfolded(row, source.field, source.reading) or walk
    classes.name_limit(row, walk, wanted.constants, is_thorough=True)
    return row | classes.class_columns(walk, wanted.catalogue)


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
