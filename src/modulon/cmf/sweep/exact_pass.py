"""The exact pass, which gives each walk its row, and the host's check of another device's rows."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.fields import targets
from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.inputs.sources import Candidate
from modulon.cmf.sweep.outputs.limit_columns import LimitColumns, MeasuredWalk
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks import measure
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk
from modulon.device import registry
from modulon.device.base import Device
from modulon.errors import VerificationError
from modulon.parallel.lazy_pool import LazyPool

_ROUNDING = 1e-12  # two roundings of one delta may differ in the last place


class DeltaBounds(NamedTuple):
    """The interval in which a device has put the delta of a walk."""

    walk: int
    lower: float
    upper: float


def measure_walks(plan: Plan, indices: list[int], device: Device) -> list[MeasuredWalk]:
    """Measure the walks that have these numbers. The rows have no `kind` or `identified` yet."""
    candidates = {index: plan.source.candidate(plan.space[index]) for index in indices}
    return measure_candidates(plan, candidates, device)


def measure_candidates(
    plan: Plan, candidates: dict[int, Candidate], device: Device
) -> list[MeasuredWalk]:
    """Measure candidates, which are keyed by their numbers, and keep their order."""
    if plan.target:
        _aim(candidates, plan.depth, plan.target, device)
    by_depth = defaultdict(list)
    for index, candidate in candidates.items():
        by_depth[candidate.depth or plan.depth].append(index)
    measured, blank = {}, dict.fromkeys(plan.columns)
    for depth, indices in by_depth.items():
        walks = [candidates[index].walk for index in indices]
        results = measure.measurements(walks, depth, device)
        for index, walk, (result, enclosure) in zip(indices, walks, results, strict=True):
            row = blank | candidates[index].labels | vars(result)
            row.update(index=index, depth=depth, message=result.message or None)
            made = walk if isinstance(walk, Walk) else None
            if made and made.limit:
                row["limit"] = made.limit.text
            measured[index] = MeasuredWalk(row, enclosure, made)
    return [measured[index] for index in candidates]


def _aim(candidates: dict[int, Candidate], depth: int, target: Limit, device: Device) -> None:
    """Give each walk the initial values that lead to the target."""
    walks = {}
    for index, candidate in candidates.items():
        if isinstance(walk := candidate.walk, Walk) and walk.is_endless:
            try:
                walk.check(depth)
                walks[index] = walk
            except WalkError as error:
                candidates[index] = candidate._replace(walk=error)
    found = targets.with_rows_for([*walks.values()], depth, target, device)
    for index, aimed in zip(walks, found, strict=True):
        labels = candidates[index].labels | {"initial_values": targets.integer_rows(aimed)}
        candidates[index] = Candidate(labels, aimed)


def recheck(pool: LazyPool[Plan], device: Device, rows: list[ResultRow]) -> None:
    """Repeat these walks on the host, if the device's back end asks for that."""
    if backend_for(device).wants_recheck:
        bounds = [
            DeltaBounds(row["index"], row["delta"] - _ROUNDING, row["delta"] + _ROUNDING)
            for row in rows
        ]
        rows_from_host(pool, device, bounds)


def rows_from_host(
    pool: LazyPool[Plan], device: Device, bounds: list[DeltaBounds]
) -> list[ResultRow]:
    """Return the host's row for each walk, or a VerificationError if its delta is out of bounds."""
    return backend_for(device).map_on_host(pool, partial(_row_within, str(device)), bounds)


def _row_within(device_name: str, plan: Plan, bounds: DeltaBounds) -> ResultRow:
    index, lower, upper = bounds
    [measured] = measure_walks(plan, [index], registry.host())
    row = measured.row
    if row["status"] != "ok" or not lower <= row["delta"] <= upper:
        raise VerificationError(
            f"{device_name} and the CPU disagree on walk {index}: the delta is "
            f"{(lower + upper) / 2!r} there, and {row['delta'] or row['status']} here"
        )
    return LimitColumns(plan, measured, registry.host()).with_kind()
