"""The strategy of a search that keeps only its hits. Every other walk counts as filtered."""

from collections.abc import Sequence

from modulon.cmf.growth.reduction import has_factorial_reduction
from modulon.cmf.sweep import classes, exact_pass, filters
from modulon.cmf.sweep.inputs.sources import FamilySource, FormulaSource
from modulon.cmf.sweep.outputs.limit_columns import LimitColumns, MeasuredWalk
from modulon.cmf.sweep.outputs.rows import Ranking, ResultRow
from modulon.cmf.sweep.outputs.totals import N_SHOWN, BatchResult
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies import ranking
from modulon.cmf.sweep.strategies.base import Strategy
from modulon.cmf.walks.backends import backend_for
from modulon.cmf.walks.backends.protocol import WalkJob
from modulon.cmf.walks.measure import Prepared
from modulon.cmf.walks.results import WalkError
from modulon.device.base import Device
from modulon.parallel import jobs
from modulon.parallel.lazy_pool import LazyPool

SCREEN_SECONDS = 1e-6
"""What a core takes to screen a formula of Apéry's degrees."""

_FIRST_SCREENED = 32  # the first batch is so many times longer if a screen thins it
_MOST_SCREENED = 1 << 23  # in a batch


def serves(plan: Plan) -> bool:
    """Tell whether the plan's walks are each tested, or are all kept to be grouped."""
    return bool(plan.discovery and (plan.discovery.selects or plan.discovery.top is None))


def is_screened(plan: Plan) -> bool:
    """Tell whether a kernel rules out most of the plan's walks before any is made."""
    needs_reduction = bool(plan.discovery and plan.discovery.needs_reduction)
    source = plan.source
    if not (needs_reduction and isinstance(source, FamilySource)):
        return False
    return source.integer_terms.has_small_factors


class Selection(Strategy):
    """Puts each walk to the cheapest test first: the filter, factorial reduction, then a name."""

    def __init__(self, pool: LazyPool[Plan], device: Device) -> None:
        super().__init__(pool, device)
        size = backend_for(device).job_batch_size(self._plan.depth)
        self.batch_sizes = size, max(size, self.batch_sizes[1])
        self._screen = self._backend.screen(self._plan) if is_screened(self._plan) else None
        if self._screen:
            self.batch_sizes = _FIRST_SCREENED * size, _MOST_SCREENED

    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        kept = filters.kept(self._pool, batch, self._device)
        if self._screen:  # it leaves too few walks for a GPU
            pieces = ranking.host_pieces(kept[self._screen(kept)].tolist())
            found = self._backend.map_on_host(self._pool, _hits_here, pieces)
            rows = [row for some in found for row in some]
        else:
            rows = backend_for(self._device).map_jobs(self._pool, _hits, kept.tolist())
            shown = Ranking(N_SHOWN)
            shown.add(rows)
            self._recheck(shown.best())
        result = BatchResult.of(rows, [row for row in rows if row["status"] == "ok"])
        result.statuses["filtered"] += len(batch) - len(rows)
        return result


def _hits_here(plan: Plan, host: Device, indices: list[int]) -> list[ResultRow]:
    return jobs.run_here(_hits(plan, host, indices), backend_for(host).evaluate)


def _hits(plan: Plan, host: Device, indices: Sequence[int]) -> WalkJob[ResultRow]:
    """Make a job that returns the hits among these walks, and the rows of bad input."""
    wanted = plan.discovery
    assert wanted
    candidates = {index: plan.source.candidate(plan.space[index]) for index in indices}
    if wanted.needs_reduction:
        candidates = {k: x for k, x in candidates.items() if _may_be_a_hit(x.walk)}
    measured = yield from exact_pass.measuring(plan, candidates, host)
    rows = [_named(plan, host, one) for one in measured]
    if not wanted.selects:
        return rows
    hits = (x for x in rows if x["status"] == "ok" and (x["identified"] or not wanted.needs_name))
    return [*hits, *(row for row in rows if row["status"] == "error")]


def _may_be_a_hit(walk: Prepared) -> bool:
    """Bad input is passed on too, for its row to report."""
    if isinstance(walk, WalkError):
        return walk.status == "error"
    return bool(has_factorial_reduction(walk))


def _named(plan: Plan, host: Device, measured: MeasuredWalk) -> ResultRow:
    assert plan.discovery
    row, walk = measured.row, measured.walk
    if walk and row["status"] == "ok":
        LimitColumns(plan, measured, host).with_kind()
        # A file holds few formulas, and one that was published may need hundreds of digits.
        is_file = isinstance(plan.source, FormulaSource)
        classes.name_limit(row, walk, plan.discovery.constants, is_thorough=is_file)
    return row
