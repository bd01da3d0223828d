"""The ways to evaluate a batch of walks. One is chosen for each plan and device.

All give the same rows. `EveryRow` serves a search without `top`. With `top`, `BoundedRanking`
serves a device that can classify walks by itself, and `ExactRanking` serves any other.
"""

from modulon.cmf.sweep import filters
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.outputs.totals import BatchResult
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies import directions
from modulon.cmf.sweep.strategies.base import Strategy
from modulon.cmf.sweep.strategies.every_row import EveryRow
from modulon.cmf.sweep.strategies.ranking import BoundedRanking, ExactRanking
from modulon.device import cores, memory
from modulon.device.base import Device
from modulon.parallel.lazy_pool import LazyPool

_GPU_START_SECONDS = 3
_EXACT_STEP_SECONDS = 3e-6  # on one core
_MAX_GPU_DEPTH = 10_000  # beyond it, most walks are too large for the GPU's kernels


def strategy_for(pool: LazyPool[Plan], device: Device) -> Strategy:
    """Choose the strategy for the pool's plan. A GPU's strategy gives the pool the host's work."""
    plan = pool.context
    if plan.top is None:
        return EveryRow(pool, device)
    if backend_for(device).has_kernels and directions.serves(plan):
        return directions.DirectionRanking(pool, device)
    if _bounds_suffice(plan) and (classifier := backend_for(device).classifier(pool)):
        return BoundedRanking(pool, device, classifier)
    return ExactRanking(pool, device)


def evaluate(strategy: Strategy, batch: range, threshold: float) -> BatchResult:
    """Call the strategy, and halve the batch if memory runs out."""
    whole = [slice(0, len(batch))]
    parts = memory.halving(whole, lambda run: strategy.evaluate(batch[run], threshold))
    return BatchResult.joined(parts)


def repays_a_gpu(plan: Plan) -> bool:
    """Tell whether a GPU would finish sooner than the cores, its start included."""
    if plan.top is None:
        return EveryRow.repays_a_gpu(plan)
    if not _bounds_suffice(plan) or plan.depth > _MAX_GPU_DEPTH:
        return False
    seconds = filters.core_seconds(plan) if plan.filter else _EXACT_STEP_SECONDS * plan.depth
    return seconds * plan.space.count / cores.threads() > _GPU_START_SECONDS


def _bounds_suffice(plan: Plan) -> bool:
    """Tell whether most walks need only a status and bounds on delta."""
    return plan.top is not None and plan.target is None
