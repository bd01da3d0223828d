"""The strategy of a search without `top`: it measures every walk, and names every limit."""

from modulon.cmf.sweep import exact_pass, filters
from modulon.cmf.sweep.inputs.sources import Candidate
from modulon.cmf.sweep.outputs.limit_columns import LimitColumns, MeasuredWalk
from modulon.cmf.sweep.outputs.rows import Ranking, ResultRow
from modulon.cmf.sweep.outputs.totals import BatchResult
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies.base import Strategy
from modulon.device.base import Device


class EveryRow(Strategy):
    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        measured = exact_pass.measure_candidates(self._plan, self._candidates(batch), self._device)
        rows = self._backend.map_on_host(self._pool, _named, measured)
        shown = Ranking(self._top)
        shown.add(row for row in rows if row["status"] == "ok" and row["delta"] >= threshold)
        self._recheck(best := shown.best())
        return BatchResult.of(rows, best)._replace(rows=rows)

    def _candidates(self, batch: range) -> dict[int, Candidate]:
        """Make the batch's candidates. One that the filter drops holds the reason, and no walk."""
        plan, candidates = self._plan, {}
        decisions = filters.decisions(self._pool, batch, self._device).tolist()
        for index, decision in zip(batch, decisions, strict=True):
            member = plan.space[index]
            if decision in filters.REASONS:
                candidates[index] = Candidate(plan.source.labels(member), filters.REASONS[decision])
            else:
                candidates[index] = plan.source.candidate(member)
        return candidates


def _named(plan: Plan, host: Device, measured: MeasuredWalk) -> ResultRow:
    if measured.row["status"] == "ok":
        columns = LimitColumns(plan, measured, host)
        columns.with_kind()
        columns.with_name()
    return measured.row
