"""The strategy of a search without `top`: it measures every walk, and names every limit."""

from collections.abc import Sequence

from modulon.cmf.sweep import exact_pass, filters
from modulon.cmf.sweep.inputs.sources import Candidate, FieldSource
from modulon.cmf.sweep.outputs.limit_columns import LimitColumns, MeasuredWalk
from modulon.cmf.sweep.outputs.rows import Ranking, ResultRow
from modulon.cmf.sweep.outputs.totals import BatchResult
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies.base import Strategy
from modulon.cmf.walks import batches
from modulon.cmf.walks.backends import backend_for
from modulon.cmf.walks.backends.protocol import WalkJob
from modulon.device.base import Device
from modulon.parallel.lazy_pool import LazyPool

_FIELD_SLOWDOWN = 2  # a field's walks may be slow, so its batches begin this many times smaller
_LIVE_FIELD_WALKS = 0.1  # in a box of trajectories the rest end early, and need no GPU


class EveryRow(Strategy):
    """The device multiplies and reduces. All else for a row is one job, which a worker can run."""

    def __init__(self, pool: LazyPool[Plan], device: Device) -> None:
        super().__init__(pool, device)
        size = backend_for(device).job_batch_size(self._plan.depth)
        least = -(-size // _FIELD_SLOWDOWN) if isinstance(self._plan.source, FieldSource) else size
        self.batch_sizes = least, max(size, self.batch_sizes[1])

    @staticmethod
    def repays_a_gpu(plan: Plan) -> bool:
        """The host looks for a target, and writes the row of each walk that a filter drops."""
        if plan.target or plan.filter:
            return False
        share = _LIVE_FIELD_WALKS if isinstance(plan.source, FieldSource) else 1
        return batches.repays_a_gpu(int(share * plan.space.count), plan.depth)

    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        decisions = filters.decisions(self._pool, batch, self._device).tolist()
        walks = [*zip(batch, decisions, strict=True)]
        rows = backend_for(self._device).map_jobs(self._pool, _rows, walks)
        shown = Ranking(self._top)
        shown.add(row for row in rows if row["status"] == "ok" and row["delta"] >= threshold)
        self._recheck(best := shown.best())
        return BatchResult.of(rows, best)._replace(rows=rows)


def _rows(plan: Plan, host: Device, walks: Sequence[tuple[int, int]]) -> WalkJob[ResultRow]:
    """Make the job of some walks, each given as its number and the filter's decision."""
    candidates = {index: _candidate(plan, index, decision) for index, decision in walks}
    measured = yield from exact_pass.measuring(plan, candidates, host)
    return [_named(plan, host, one) for one in measured]


def _candidate(plan: Plan, index: int, decision: int) -> Candidate:
    """A candidate that the filter drops holds the reason, and no walk."""
    member = plan.space[index]
    if decision in filters.REASONS:
        return Candidate(plan.source.labels(member), filters.REASONS[decision])
    return plan.source.candidate(member)


def _named(plan: Plan, host: Device, measured: MeasuredWalk) -> ResultRow:
    if measured.row["status"] == "ok":
        columns = LimitColumns(plan, measured, host)
        columns.with_kind()
        columns.with_name()
    return measured.row
