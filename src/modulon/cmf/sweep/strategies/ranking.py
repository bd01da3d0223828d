"""A strategy for `top`: the device bounds every delta, and the host measures the few best walks.

So each row that is reported comes from the host, as does each status that the device cannot give.
"""

from functools import partial

from modulon.cmf.sweep import exact_pass, filters
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.backends.protocol import Classification, Classifier
from modulon.cmf.sweep.exact_pass import DeltaBounds
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies.exact_ranking import leading_rows, rank_exactly
from modulon.cmf.sweep.strategies.protocol import BatchResult
from modulon.device import cores, registry
from modulon.device.base import Device
from modulon.parallel.lazy_pool import LazyPool

# The walks that are left to the host are cut into this many pieces. Each returns only its best.
_HOST_PIECES = 512
# A GPU needs thousands of exact walks to be busy, and the filter may keep only a few long ones.
_FEW_WALKS_PER_CORE = 64


class BoundedRanking:
    def __init__(
        self, pool: LazyPool[Plan], device: Device, top: int, classifier: Classifier
    ) -> None:
        self._pool, self._device, self._top, self._classifier = pool, device, top, classifier
        self.batch_sizes = classifier.batch_sizes

    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        kept = filters.kept(self._pool.context, batch, self._device, self._pool)
        parts, for_the_host = [], kept
        if len(kept) >= min(len(batch) // 100, _FEW_WALKS_PER_CORE * cores.threads()):
            found = self._classifier.classify(kept)
            parts.append(BatchResult(found.statuses(), self._best(found, kept, threshold), [], []))
            for_the_host = kept[found.undecided()]
        result = BatchResult.joined([*parts, *self._on_host(for_the_host.tolist(), threshold)])
        result.statuses["filtered"] += len(batch) - len(kept)
        usable = [row for row in result.best if row["delta"] >= threshold]
        usable.sort(key=lambda row: (-row["delta"], row["index"]))
        return result._replace(best=leading_rows(usable, self._top))

    def _best(self, found: Classification, indices: Indices, threshold: float) -> list[ResultRow]:
        """Have the host measure each walk whose bounds leave it a chance of being ranked."""
        rows: list[ResultRow] = []
        top = count = self._top
        n_seen = 0
        while True:
            positions, lower, upper = found.best(count)
            bounds = [
                *map(DeltaBounds, indices[positions].tolist(), lower.tolist(), upper.tolist())
            ]
            fresh = [each for each in bounds[n_seen:] if each.upper >= threshold]
            rows += exact_pass.rows_from_host(self._pool, self._device, fresh)
            deltas = sorted(row["delta"] for row in rows if row["kind"] != "rational")
            threshold = max(threshold, deltas[-top]) if len(deltas) >= top else threshold
            if len(bounds) < count or upper[-1] < threshold:
                return rows
            count, n_seen = 2 * count, count

    def _on_host(self, indices: list[int], threshold: float) -> list[BatchResult]:
        size = 1 + len(indices) // _HOST_PIECES
        pieces = [indices[k : k + size] for k in range(0, len(indices), size)]
        rank = partial(_rank_on_host, self._top, threshold)
        return backend_for(self._device).map_on_host(self._pool, rank, pieces)


def _rank_on_host(top: int, threshold: float, plan: Plan, indices: list[int]) -> BatchResult:
    return rank_exactly(plan, indices, registry.host(), top, threshold)
