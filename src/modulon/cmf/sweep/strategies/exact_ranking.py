"""A strategy for `top`: it measures every walk that the filter keeps, and returns the best."""

from collections.abc import Iterable

from modulon.cmf.sweep import exact_pass, filters
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.outputs.limit_columns import LimitColumns
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies.protocol import BatchResult
from modulon.device import registry
from modulon.device.base import Device
from modulon.parallel.lazy_pool import LazyPool


class ExactRanking:
    def __init__(self, pool: LazyPool[Plan], device: Device, top: int) -> None:
        self._pool, self._device, self._top = pool, device, top
        self.batch_sizes = backend_for(device).exact_batch_sizes(pool.context.depth)

    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        plan = self._pool.context
        kept = filters.kept(plan, batch, self._device, self._pool).tolist()
        result = rank_exactly(plan, kept, self._device, self._top, threshold)
        result.statuses["filtered"] += len(batch) - len(kept)
        exact_pass.recheck(self._pool, self._device, result.best)
        return result


def rank_exactly(
    plan: Plan, indices: list[int], device: Device, top: int, threshold: float
) -> BatchResult:
    """Measure these walks, and find the `kind` of only those that may reach the ranking."""
    measured, host = exact_pass.measure_walks(plan, indices, device), registry.host_for(device)
    usable = [x for x in measured if x.row["status"] == "ok" and x.row["delta"] >= threshold]
    usable.sort(key=lambda x: -x.row["delta"])
    best = leading_rows((LimitColumns(plan, x, host).with_kind() for x in usable), top)
    return BatchResult.of([x.row for x in measured], best)


def leading_rows(rows: Iterable[ResultRow], top: int) -> list[ResultRow]:
    """Take rows in order until `top` of them have a limit that is not rational."""
    taken = []
    for row in rows:
        taken.append(row)
        top -= row["kind"] != "rational"
        if not top:
            break
    return taken
