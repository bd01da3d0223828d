"""The ways to evaluate a batch of walks. One is chosen for each plan and device.

All give the same rows. `EveryRow` serves a search without `top`. With `top`, `DirectionRanking`
serves a field, and `BoundedRanking` serves fractions on a GPU. `ExactRanking` serves the rest, such
as a field's deep walks. `Selection` takes their place in a search that keeps only its hits.
"""

from modulon.cmf.sweep import field_walks, filters
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.inputs.sources import FieldSource
from modulon.cmf.sweep.outputs.totals import BatchResult
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies import directions, selection
from modulon.cmf.sweep.strategies.base import Strategy
from modulon.cmf.sweep.strategies.every_row import EveryRow
from modulon.cmf.sweep.strategies.ranking import BoundedRanking, ExactRanking
from modulon.cmf.walks.batches import GPU_START_SECONDS, GPU_STEP_SECONDS, MAX_GPU_DEPTH
from modulon.device import cores, memory
from modulon.device.base import Device
from modulon.parallel.lazy_pool import LazyPool


def strategy_for(pool: LazyPool[Plan], device: Device) -> Strategy:
    """Choose the strategy for the pool's plan. A GPU's strategy gives the pool the host's work."""
    plan = pool.context
    if selection.serves(plan):
        return selection.Selection(pool, device)
    if plan.top is None:
        return EveryRow(pool, device)
    if backend_for(device).has_kernels and directions.serves(plan):
        return directions.DirectionRanking(pool, device)
    is_field = isinstance(plan.source, FieldSource)
    if not is_field and (classifier := backend_for(device).classifier(pool)):
        return BoundedRanking(pool, device, classifier)
    return ExactRanking(pool, device)


def evaluate(strategy: Strategy, batch: range, threshold: float) -> BatchResult:
    """Call the strategy, and halve the batch if memory runs out."""
    whole = [slice(0, len(batch))]
    parts = memory.halving(whole, lambda run: strategy.evaluate(batch[run], threshold))
    return BatchResult.joined(parts)


def repays_a_gpu(plan: Plan) -> bool:
    """Tell whether a GPU would finish sooner than the cores, its start included."""
    if selection.serves(plan) and not plan.filter:  # names are looked for on the host
        saved = selection.SCREEN_SECONDS * selection.is_screened(plan)
        return saved * plan.space.count / cores.threads() > GPU_START_SECONDS
    if plan.top is None:
        return EveryRow.repays_a_gpu(plan)
    if plan.depth > MAX_GPU_DEPTH:
        return False
    if plan.filter:
        seconds = filters.core_seconds(plan)
    elif not isinstance(plan.source, FieldSource):
        seconds = GPU_STEP_SECONDS * plan.depth
    elif directions.serves(plan):
        seconds = field_walks.costs(plan).saved_seconds
    else:
        return EveryRow.repays_a_gpu(plan)  # which also takes every walk through the exact pass
    return seconds * plan.space.count / cores.threads() > GPU_START_SECONDS
