"""The strategy of a field's search with `top`, in which `cmf.classifier` decides most walks."""

import math
from collections import defaultdict
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.classifier import jobs, targets
from modulon.cmf.classifier.backends.cpu import Kernels
from modulon.cmf.classifier.batch import Batch
from modulon.cmf.classifier.jobs import Eigenvalues, State
from modulon.cmf.fields import column_keys
from modulon.cmf.fields.column_keys import ColumnKey, Rows
from modulon.cmf.sweep import exact_pass, field_walks, filters
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.inputs.sources import FieldSource
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.outputs.totals import BatchResult
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies import ranking
from modulon.cmf.sweep.strategies.base import DeltaBounds, Strategy, check_delta
from modulon.cmf.walks.walk import Walk, reads_one_column
from modulon.device.base import Device
from modulon.parallel.lazy_pool import LazyPool

_Twins: TypeAlias = list[tuple[int, float | None]]
"""The numbers of some walks, each with the bound on its delta unless it is undecided."""

_MAX_TWINS = 8  # in one piece of the exact pass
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

    def spectra(positions: Indices) -> list[Eigenvalues]:
        return pool.map(_eigenvalues, walks[positions].tolist())

    if plan.target:
        targets.find_readings(batch, endless, source.reading, partial(pool.map, _rows_for), spectra)
    else:
        rest = backend_for(batch.device).take_small_walks(plan, batch, endless)
        batch.classify(rest.numbers[:, 0], rest, spectra)


def _eigenvalues(plan: Plan, index: int) -> Eigenvalues:
    walk = plan.source.candidate(plan.space[index]).walk
    assert isinstance(walk, Walk)
    return Eigenvalues.of(walk.step, plan.depth)


def _rows_for(plan: Plan, key: ColumnKey) -> Rows | None:
    assert plan.target
    return column_keys.rows_for(plan.target, key)


class DirectionRanking(Strategy):
    """Has the classifier bound every delta, and the exact pass measure the few best walks."""

    def __init__(self, pool: LazyPool[Plan], device: Device) -> None:
        super().__init__(pool, device)
        plan = self._plan
        self._kernels = Kernels(plan.depth, plan.target or plan.source.limit)
        self._deltas: list[float] = []  # the best that this worker has returned
        # The kernels use every core. But NumPy decides a filter, and only processes can share that.
        self.uses_every_core = plan.filter is None
        self.batch_sizes = self._backend.direction_batch_sizes(plan, self.uses_every_core)

    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        threshold = self._raised(threshold, [])
        kept = filters.kept(self._pool, batch, self._device)
        found = Batch(self._kernels, self._device, len(kept), self._top, threshold)
        if len(kept):
            classify(self._pool, found, kept)
        parts: list[BatchResult] = []
        rows: list[ResultRow] = []
        states, is_open, raised = found.verdicts.states, np.ones(len(kept), bool), threshold
        while len(chosen := self._next_to_measure(found, is_open, rows, raised)):
            parts += self._measure(found, kept, chosen, raised)
            rows = [row for part in parts for row in part.best]
            is_open[chosen], raised = False, self._raised(threshold, rows)
        parts.append(BatchResult(jobs.count_statuses(states[is_open]), [], [], []))
        result = ranking.joined(parts, len(batch) - len(kept), self._top, threshold)
        self._deltas = self._with(result.best)
        return result

    def _with(self, rows: list[ResultRow]) -> list[float]:
        deltas = [row["delta"] for row in rows if row["kind"] != "rational"]
        return sorted(self._deltas + deltas, reverse=True)[: self._top]

    def _raised(self, threshold: float, rows: list[ResultRow]) -> float:
        """Return the delta that a walk must reach, given this worker's earlier rows and these."""
        deltas = self._with(rows)
        return max(threshold, deltas[-1]) if len(deltas) == self._top else threshold

    def _next_to_measure(
        self, found: Batch, is_open: NDArray[np.bool_], rows: list[ResultRow], threshold: float
    ) -> Indices:
        """List the open walks that are undecided, and then those with the best chance of a rank."""
        states, bounds, is_tight = found.verdicts
        best = np.empty(0, np.int64)
        while len(left := np.flatnonzero(is_open & (states == State.OK) & (bounds >= threshold))):
            # The bar is the threshold that would follow if no more limits were rational. It falls
            # faster as the rows that are, pile up.
            n_rational = sum(row["kind"] == "rational" for row in rows)
            hoped = np.sort(np.concatenate([bounds[left], self._with(rows)]))
            bar = min(hoped[-(self._top + n_rational) :][0], bounds[left].max()) - _TIE
            if is_tight[best := left[bounds[left] >= bar]].all():
                break
            lower = max(threshold, min(bar, _LOWERING * (1 + bar) - 1))
            found.tighten(left[~is_tight[left] & (bounds[left] >= lower)], lower)
            best = best[:0]
        return np.concatenate([np.flatnonzero(is_open & (states == State.UNDECIDED)), best])

    def _measure(
        self, found: Batch, walks: Indices, chosen: Indices, threshold: float
    ) -> list[BatchResult]:
        """Take the walks at the chosen positions through the exact pass, twins together."""
        states, bounds, _ = found.verdicts
        by_twin = defaultdict(list)
        for k in chosen.tolist():
            upper = float(bounds[k]) if states[k] == State.OK else None
            by_twin[int(found.twins[k])].append((int(walks[k]), upper))
        groups = [group for same in by_twin.values() for group in ranking.cut(same, _MAX_TWINS)]
        measure = partial(_measure, str(self._device), self._top, threshold)
        return self._backend.map_on_host(self._pool, measure, ranking.host_pieces(groups))


def _measure(
    device_name: str, top: int, threshold: float, plan: Plan, host: Device, groups: list[_Twins]
) -> BatchResult:
    measured = []
    for group in groups:
        own = exact_pass.measure_twins(plan, [index for index, _ in group], host)
        for walk, (index, upper) in zip(own, group, strict=True):
            if upper is not None:
                check_delta(device_name, walk, DeltaBounds(index, -math.inf, upper))
        measured += own
    return ranking.ranked(top, threshold, plan, host, measured)
