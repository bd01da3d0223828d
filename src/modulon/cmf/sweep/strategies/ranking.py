"""Strategies of a search with `top`, which return only the rows that may be ranked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from modulon.cmf.sweep import exact_pass, filters
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.outputs.limit_columns import LimitColumns, MeasuredWalk
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.outputs.totals import BatchResult
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies.base import DeltaBounds, Strategy
from modulon.cmf.walks.backends import backend_for
from modulon.cmf.walks.backends.protocol import WalkJob
from modulon.device import compiling, cores
from modulon.device.base import Device
from modulon.parallel.lazy_pool import Item, LazyPool

if TYPE_CHECKING:
    from modulon.cmf.sweep.backends.gpu_classifier import GpuClassification, GpuClassifier

_HOST_PIECES = 512
# A GPU needs thousands of exact walks to be busy. If the filter keeps under 1% of a batch, and
# fewer walks than this for each core, the host takes them all.
_FEW_WALKS_PER_CORE = 64


class ExactRanking(Strategy):
    """Measures every walk that the filter keeps."""

    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        kept = filters.kept(self._pool, batch, self._device).tolist()
        work = partial(_ranking, self._top, threshold)
        parts = backend_for(self._device).map_jobs(self._pool, work, kept)
        result = joined(parts, len(batch) - len(kept), self._top, threshold)
        self._recheck(result.best)
        return result


class BoundedRanking(Strategy):
    """Has the device bound every delta, and the host measure the few best walks.

    So each row that is reported comes from the host, as does each status that the device cannot
    give.
    """

    def __init__(self, pool: LazyPool[Plan], device: Device, classifier: GpuClassifier) -> None:
        super().__init__(pool, device)
        self._classifier, self.batch_sizes = classifier, classifier.batch_sizes

    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        kept = filters.kept(self._pool, batch, self._device)

        def on_host(run: slice) -> list[BatchResult]:
            return self._on_host(kept[run].tolist(), threshold)

        def on_gpu(run: slice) -> list[BatchResult]:
            found = self._classifier.classify(walks := kept[run])
            decided = BatchResult(found.statuses(), self._best(found, walks, threshold), [], [])
            return [decided, *self._on_host(walks[found.undecided()].tolist(), threshold)]

        if len(kept) >= min(len(batch) // 100, _FEW_WALKS_PER_CORE * cores.threads()):
            parts = compiling.on_gpu_when_ready(len(kept), on_gpu, on_host, cores.threads())
        else:
            parts = [on_host(slice(None))]
        whole = [part for some in parts for part in some]
        return joined(whole, len(batch) - len(kept), self._top, threshold)

    def _best(self, found: GpuClassification, walks: Indices, threshold: float) -> list[ResultRow]:
        """Have the host measure each walk whose bounds leave it a chance of being ranked."""
        rows: list[ResultRow] = []
        top, count, n_seen = self._top, self._top, 0
        while True:
            positions, lower, upper = found.best(count)
            bounds = [*map(DeltaBounds, walks[positions].tolist(), lower.tolist(), upper.tolist())]
            rows += self._rows_from_host([x for x in bounds[n_seen:] if x.upper >= threshold])
            deltas = sorted(row["delta"] for row in rows if row["kind"] != "rational")
            threshold = max(threshold, deltas[-top]) if len(deltas) >= top else threshold
            if len(bounds) < count or upper[-1] < threshold:
                return rows
            count, n_seen = 2 * count, count

    def _on_host(self, indices: list[int], threshold: float) -> list[BatchResult]:
        rank = partial(_rank_exactly, self._top, threshold)
        return self._backend.map_on_host(self._pool, rank, host_pieces(indices))


def cut(items: list[Item], size: int) -> list[list[Item]]:
    return [items[k : k + size] for k in range(0, len(items), size)]


def host_pieces(items: list[Item]) -> list[list[Item]]:
    """Cut the work that is left to the host into pieces, each of which returns only its best."""
    return cut(items, 1 + len(items) // _HOST_PIECES)


def joined(parts: list[BatchResult], n_filtered: int, top: int, threshold: float) -> BatchResult:
    """Join the parts of a batch, and keep only the rows that may be ranked."""
    result = BatchResult.joined(parts)
    result.statuses["filtered"] += n_filtered
    usable = [row for row in result.best if row["delta"] >= threshold]
    usable.sort(key=lambda row: (-row["delta"], row["index"]))
    return result._replace(best=_leading_rows(usable, top))


def _ranking(
    top: int, threshold: float, plan: Plan, host: Device, indices: Sequence[int]
) -> WalkJob[BatchResult]:
    """Make a job that does the work of `_rank_exactly`, and leaves the products to any device."""
    candidates = {index: plan.source.candidate(plan.space[index]) for index in indices}
    measured = yield from exact_pass.measuring(plan, candidates, host)
    return [ranked(top, threshold, plan, host, measured)]


def _rank_exactly(
    top: int, threshold: float, plan: Plan, host: Device, indices: list[int]
) -> BatchResult:
    return ranked(top, threshold, plan, host, exact_pass.measure_walks(plan, indices, host))


def ranked(
    top: int, threshold: float, plan: Plan, host: Device, measured: list[MeasuredWalk]
) -> BatchResult:
    """Count these walks, and find the `kind` of only those that may reach the ranking."""
    usable = [x for x in measured if x.row["status"] == "ok" and x.row["delta"] >= threshold]
    usable.sort(key=lambda x: (-x.row["delta"], x.row["index"]))
    best = _leading_rows((LimitColumns(plan, x, host).for_the_ranking() for x in usable), top)
    return BatchResult.of([x.row for x in measured], best)


def _leading_rows(rows: Iterable[ResultRow], top: int) -> list[ResultRow]:
    """Take rows in order until `top` of them have a limit that is not rational."""
    taken = []
    for row in rows:
        taken.append(row)
        top -= row["kind"] != "rational"
        if not top:
            break
    return taken
