"""The strategy of a field's search with `top`, in which `cmf.classifier` decides most walks."""

import math
from collections import Counter
from functools import partial

import numpy as np

from modulon.cmf.classifier import jobs, targets
from modulon.cmf.classifier.backends.cpu import Kernels
from modulon.cmf.classifier.batch import Batch
from modulon.cmf.classifier.jobs import Eigenvalues, State
from modulon.cmf.fields import column_keys
from modulon.cmf.fields.column_keys import ColumnKey, Rows
from modulon.cmf.sweep import field_walks, filters
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.inputs.sources import FieldSource
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.outputs.totals import BatchResult
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies.base import DeltaBounds
from modulon.cmf.sweep.strategies.ranking import HostRanking
from modulon.cmf.walks.walk import Walk, reads_one_column
from modulon.device.base import Device
from modulon.parallel.lazy_pool import LazyPool

_MAX_SHARED_DEPTH = 5000
_LOWERING = 0.8  # of 1 + delta, when the threshold was guessed too high
_TIE = 1e-6  # bounds this close may belong to equal deltas, as those of mirror images do


def serves(plan: Plan) -> bool:
    """Tell whether the classifier can take the walks of a plan."""
    source = plan.source
    if not isinstance(source, FieldSource):
        return False
    is_allowed = not plan.target or reads_one_column(source.reading.columns)
    return is_allowed and jobs.fits(source.field.size, plan.depth, source.reading)


def classify(pool: LazyPool[Plan], batch: Batch, walks: Indices) -> None:
    """Give a batch its verdicts on the walks of the pool's plan that have these numbers."""
    plan, source = pool.context, pool.context.source
    assert isinstance(source, FieldSource)
    endless = field_walks.endless(plan, batch, walks)
    if plan.target:
        targets.find_readings(batch, endless, source.reading, partial(pool.map, _rows_for))
    else:
        rest = backend_for(batch.device).take_small_walks(plan, batch, endless)
        batch.classify(
            rest.numbers[:, 0], rest, lambda some: pool.map(_eigenvalues, walks[some].tolist())
        )


def _eigenvalues(plan: Plan, index: int) -> Eigenvalues:
    walk = plan.source.candidate(plan.space[index]).walk
    assert isinstance(walk, Walk)
    return Eigenvalues.of(walk.step)


def _rows_for(plan: Plan, key: ColumnKey) -> Rows | None:
    assert plan.target
    return column_keys.rows_for(plan.target, key)


class DirectionRanking(HostRanking):
    """Has the classifier bound every delta, and the exact pass measure the few best walks."""

    def __init__(self, pool: LazyPool[Plan], device: Device) -> None:
        super().__init__(pool, device)
        plan = self._plan
        self._kernels = Kernels(plan.depth, plan.target or plan.source.limit)
        self._deltas: list[float] = []  # the best that this worker has returned
        # The kernels use every core. But only processes can share a filter's work in NumPy, and the
        # deep walks that go to the exact pass, where Ctrl-C could not stop FLINT.
        self.uses_every_core = plan.filter is None and plan.depth <= _MAX_SHARED_DEPTH
        self.batch_sizes = self._backend.direction_batch_sizes(plan, self.uses_every_core)

    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        threshold = self._raised(threshold, [])
        kept = filters.kept(self._pool, batch, self._device)
        found = Batch(self._kernels, self._device, len(kept), self._top, threshold)
        if len(kept):
            classify(self._pool, found, kept)
        best = self._best(found, kept, threshold)
        states = found.verdicts.states
        counts = enumerate(np.bincount(states).tolist())
        statuses = Counter({State(k).name.lower(): n for k, n in counts if n and k})
        rest = self._on_host(
            kept[states == State.UNDECIDED].tolist(), self._raised(threshold, best)
        )
        parts = [BatchResult(statuses, best, [], []), *rest]
        result = self._joined(parts, len(batch) - len(kept), threshold)
        self._deltas = self._with(result.best)
        return result

    def _with(self, rows: list[ResultRow]) -> list[float]:
        deltas = [row["delta"] for row in rows if row["kind"] != "rational"]
        return sorted(self._deltas + deltas, reverse=True)[: self._top]

    def _raised(self, threshold: float, rows: list[ResultRow]) -> float:
        """Return the delta that a walk must reach, given this worker's earlier rows and these."""
        deltas = self._with(rows)
        return max(threshold, deltas[-1]) if len(deltas) == self._top else threshold

    def _best(self, found: Batch, walks: Indices, threshold: float) -> list[ResultRow]:
        """Have the exact pass measure each walk whose bound leaves it a chance of being ranked."""
        states, bounds, is_tight = found.verdicts
        is_open = np.ones(len(walks), bool)
        rows: list[ResultRow] = []
        while len(left := np.flatnonzero(is_open & (states == State.OK) & (bounds >= threshold))):
            # The bar is the threshold that would follow if no limit were rational.
            count = max(self._top, len(rows))
            hoped = np.sort(np.concatenate([bounds[left], self._with(rows)]))[::-1][:count]
            bar = min(hoped[-1], bounds[left].max()) - _TIE
            chosen = left[bounds[left] >= bar]
            if not is_tight[chosen].all():
                lower = max(threshold, _LOWERING * (1 + bar) - 1)
                found.tighten(left[~is_tight[left] & (bounds[left] >= lower)], lower)
                continue
            upper = zip(walks[chosen].tolist(), bounds[chosen].tolist(), strict=True)
            rows += self._rows_from_host([DeltaBounds(k, -math.inf, x) for k, x in upper])
            is_open[chosen], threshold = False, self._raised(threshold, rows)
        return rows
