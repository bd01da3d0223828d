"""Running a plan on a team: its batches in order, and the ranking."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from modulon.cmf.sweep.evaluator import Evaluator, repays_a_gpu
from modulon.cmf.sweep.fingerprint import fingerprint
from modulon.cmf.sweep.outputs.limit_columns import Marker
from modulon.cmf.sweep.outputs.output import Output
from modulon.cmf.sweep.outputs.row_formats import Encoding
from modulon.cmf.sweep.outputs.rows import Ranking, Row
from modulon.cmf.sweep.outputs.spool import Spool
from modulon.cmf.sweep.outputs.tally import N_SHOWN, Tally
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.batches import forking
from modulon.device import registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.parallel.executor import Team
from modulon.parallel.placement import Wanted
from modulon.parallel.pool import Pool
from modulon.parallel.pools import Worker
from modulon.parallel.ranks import Ranks

# While one evaluator's kernels run, the other prepares its batch or reads its results.
_EVALUATORS_PER_CARD = 2


def search(
    field: Any = None, *, device: Wanted = None, comm: Any = None, **keys: Any
) -> Iterator[Row]:
    """Sweep a field, a family or a file of formulas, and yield a dict for each walk, in order.

    The keywords are the keys of a search file (docs/search.md). With `top`, only the best rows
    are yielded, best first. The keys are checked at once; walks are made as they are needed.

    `device` may be a list, or ``"cuda:all"``. With `comm`, an mpi4py communicator, all its ranks
    make the same call, which returns when the search is done. Each then has the `top` rows;
    without `top`, rank 0 has every row and the others none (docs/clusters.md).

    >>> grid = {"x": range(3), "y": range(2)}
    >>> [best] = search("zeta3", start={"x": 1, "y": 1}, trajectory=grid, depth=200, top=1)
    >>> best["trajectory"], best["identified"]
    ({'x': 1, 'y': 1}, '(1 - zeta(3))/zeta(3)')
    """
    keys["field"] = field
    if comm is None:
        return chain.from_iterable(Sweep(Plan.of(keys), Team(), device).batches())
    # Ranks must not depend on how far another one reads, so the rows wait on disk.
    with Ranks(comm) as team, closing(Sweep(Plan.of(keys), team, device).batches()) as batches:
        rows = Spool(chain.from_iterable(batches))
    return map(rows.__getitem__, range(rows.count))


class Report(NamedTuple):
    """What a worker sends back. It encodes the rows, so that the coordinator only copies bytes."""

    statuses: Counter[str]
    contenders: list[Row]
    errors: list[Row]
    rows: list[Row]
    lines: bytes


class Sweep:
    def __init__(self, plan: Plan, team: Team, device: Wanted) -> None:
        self.plan, self.team = plan, team
        self.devices = team.devices(device, worth_a_gpu=repays_a_gpu(plan), needs_fp64=True)
        self.tally = Tally(plan.top)
        team.require_same(lambda: self.fingerprint, "searches")

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.plan)

    def batches(
        self,
        output: Output | None = None,
        begin: Callable[[int], None] = lambda n_done: None,
        advance: Callable[[int], None] = lambda n_more: None,
        *,
        wants_rows: bool = True,
    ) -> Generator[list[Row], None, None]:
        """The rows, some at a time. The leader's arguments count; only it has an `output`.

        `begin` is told of the walks that earlier runs did, and `advance` of each batch. Unless the
        caller `wants_rows`, they may go to the output alone.
        """
        plan, team, tally = self.plan, self.team, self.tally
        if output:
            yield from output.restore(tally)
        begin(tally.n_done)
        encoding = output.encoding if output else None
        first, encoding, wants_rows = team.from_leader((tally.n_done, encoding, wants_rows))
        if rest := range(first, plan.space.count):
            pool = Pool(plan)
            workers = [
                _worker(pool, device, encoding, wants_rows)
                for n_made in range(_EVALUATORS_PER_CARD)
                for device in self.devices
                if isinstance(device, Gpu) or not n_made
            ]
            reports = team.share(workers, rest, lambda: tally.ranking.floor)
            with closing(pool), closing(reports):
                for batch, report in reports:
                    tally.add(report.statuses, report.contenders, report.errors)
                    if output:
                        output.add(report.lines, tally)
                    advance(len(batch))
                    yield report.rows
            if plan.top is not None:
                self._conclude(tally.ranking.best())
        if output:
            output.finish(tally)
        if plan.top is not None:
            yield team.from_leader(tally.ranking.best())

    def _conclude(self, best: list[Row]) -> None:
        """Names the limits of the rows that are reported, on every core."""
        rows, host = self.team.from_leader(best), registry.host_for(self.devices[0])

        def work(batch: range, _: None) -> list[Row]:
            for index in batch:
                Marker(self.plan, rows[index], host).named()
            return rows[batch.start : batch.stop]

        worker = Worker(work, host, forking=forking(len(rows), self.plan.depth))
        with closing(self.team.share([worker], range(len(rows)))) as named:
            for batch, finished in named:
                for index, row in zip(batch, finished, strict=True):
                    best[index].update(row)


def _worker(
    pool: Pool[Plan], device: Device, encoding: Encoding | None, wants_rows: bool
) -> Worker:
    plan = pool.context
    evaluator = Evaluator(plan, device, pool)

    def work(batch: range, floor: float) -> Report:
        rows, statuses, errors = evaluator.outcome(batch, floor)
        if plan.top is not None:
            evaluator.confirm(rows)
            return Report(statuses, rows, errors, [], b"")
        shown = Ranking(N_SHOWN)
        shown.add(row for row in rows if row["status"] == "ok" and row["delta"] >= floor)
        evaluator.confirm(shown.best())
        lines = encoding.lines(rows) if encoding else b""
        return Report(statuses, shown.best(), errors, rows if wants_rows else [], lines)

    return Worker(work, device, evaluator.batch_sizes, forking(plan.space.count, plan.depth))
