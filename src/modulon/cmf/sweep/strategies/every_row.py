"""The strategy of a search without `top`: it measures every walk, and names every limit."""

from functools import partial

from modulon.cmf.sweep import exact_pass, filters
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.inputs.sources import Candidate
from modulon.cmf.sweep.outputs.limit_columns import LimitColumns, MeasuredWalk
from modulon.cmf.sweep.outputs.rows import Ranking, ResultRow
from modulon.cmf.sweep.outputs.totals import N_SHOWN
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies.protocol import BatchResult
from modulon.device import registry
from modulon.device.base import Device
from modulon.parallel.lazy_pool import LazyPool


class EveryRow:
    def __init__(self, pool: LazyPool[Plan], device: Device) -> None:
        self._pool, self._device = pool, device
        self.batch_sizes = backend_for(device).exact_batch_sizes(pool.context.depth)

    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        pool, device = self._pool, self._device
        measured = exact_pass.measure_candidates(pool.context, self._candidates(batch), device)
        name_limit = partial(_named, str(registry.host_for(device)))
        rows = backend_for(device).map_on_host(pool, name_limit, measured)
        shown = Ranking(N_SHOWN)
        shown.add(row for row in rows if row["status"] == "ok" and row["delta"] >= threshold)
        exact_pass.recheck(pool, device, best := shown.best())
        return BatchResult.of(rows, best)._replace(rows=rows)

    def _candidates(self, batch: range) -> dict[int, Candidate]:
        """A walk that the filter drops stays in the batch as the reason why."""
        plan, candidates = self._pool.context, {}
        decisions = filters.decisions(plan, batch, self._device, self._pool).tolist()
        for index, decision in zip(batch, decisions, strict=True):
            member = plan.space[index]
            if decision == filters.KEPT:
                candidates[index] = plan.source.candidate(member)
            else:
                candidates[index] = Candidate(plan.source.labels(member), filters.REASONS[decision])
        return candidates


def _named(host_name: str, plan: Plan, measured: MeasuredWalk) -> ResultRow:
    if measured.row["status"] == "ok":
        columns = LimitColumns(plan, measured, registry.get(host_name))
        columns.with_kind()
        columns.with_name()
    return measured.row
