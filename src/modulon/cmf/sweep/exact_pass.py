"""The exact pass, which gives each walk its row."""

from collections import defaultdict

from modulon.cmf.fields import targets
from modulon.cmf.fields.field import whole
from modulon.cmf.sweep.inputs.sources import Candidate
from modulon.cmf.sweep.inputs.spaces import Space
from modulon.cmf.sweep.outputs.limit_columns import MeasuredWalk
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks import measure
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk
from modulon.device.base import Device


def measure_walks(plan: Plan, indices: list[int], device: Device) -> list[MeasuredWalk]:
    """Measure the walks that have these numbers. The rows have no `kind` or `identified` yet."""
    candidates = {index: plan.source.candidate(plan.space[index]) for index in indices}
    return measure_candidates(plan, candidates, device)


def measure_candidates(
    plan: Plan, candidates: dict[int, Candidate], device: Device
) -> list[MeasuredWalk]:
    """Measure candidates, which are keyed by their numbers, and keep their order."""
    if plan.finder:
        _lead_to(plan.finder, plan.space, candidates, device)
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


def _lead_to(
    finder: targets.TargetFinder, space: Space, candidates: dict[int, Candidate], device: Device
) -> None:
    """Give each walk the reading that leads to the target."""
    lines = {}
    for index, candidate in candidates.items():
        if isinstance(walk := candidate.walk, Walk) and walk.is_endless:
            try:
                walk.check(finder.depth)
                start, trajectory = space[index]
                lines[index] = targets.Line(tuple(start), tuple(map(whole, trajectory)), walk)
            except WalkError as error:
                candidates[index] = candidate._replace(walk=error)
    for index, found in zip(lines, finder.find([*lines.values()], device), strict=True):
        labels = candidates[index].labels
        if isinstance(found, WalkError):
            candidates[index] = Candidate(labels, found)
        else:
            candidates[index] = Candidate(labels | found.reading.row_columns(), found.walk)
