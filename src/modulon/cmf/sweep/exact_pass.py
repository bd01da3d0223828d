"""The exact pass, which gives each walk its row."""

from collections import defaultdict

from modulon.cmf.fields import carrying, targets
from modulon.cmf.fields.positions import whole
from modulon.cmf.shards import starts
from modulon.cmf.sweep.inputs.sources import Candidate, FieldSource
from modulon.cmf.sweep.inputs.spaces import Space
from modulon.cmf.sweep.outputs.limit_columns import MeasuredWalk
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks import measure
from modulon.cmf.walks.backends import backend_for
from modulon.cmf.walks.backends.protocol import WalkJob
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk
from modulon.device.base import Device
from modulon.parallel import jobs


def measure_walks(plan: Plan, indices: list[int], host: Device) -> list[MeasuredWalk]:
    """Measure the walks that have these numbers. The rows have no `kind` or `identified` yet."""
    candidates = {index: plan.source.candidate(plan.space[index]) for index in indices}
    return _measure_here(plan, candidates, host)


def measure_twins(plan: Plan, indices: list[int], host: Device) -> list[MeasuredWalk]:
    """Do what `measure_walks` does, for walks of a field that are likely to be one and the same."""
    candidates = {index: plan.source.candidate(plan.space[index]) for index in indices}
    if len(indices) == 1:
        return _measure_here(plan, candidates, host)
    first, start = candidates[indices[0]], plan.space[indices[0]][0]
    # Rows that are carried from a nearer start depend on the trajectory too.
    is_carried = plan.target and carrying.nearer_starts(tuple(start))
    twins = {
        index
        for index in indices[1:]
        if not is_carried and plan.space[index][0] == start and _are_same(candidates[index], first)
    }
    others = {index: x for index, x in candidates.items() if index not in twins}
    measured = dict(zip(others, _measure_here(plan, others, host), strict=True))
    model = measured[indices[0]]
    for index in twins:
        row = model.row | candidates[index].labels | {"index": index}
        measured[index] = MeasuredWalk(row, model.enclosure, model.walk)
    return [measured[index] for index in indices]


def _are_same(first: Candidate, second: Candidate) -> bool:
    x, y = first.walk, second.walk
    return isinstance(x, Walk) and isinstance(y, Walk) and x.step.is_like(y.step)


def _measure_here(plan: Plan, candidates: dict[int, Candidate], host: Device) -> list[MeasuredWalk]:
    return jobs.run_here(measuring(plan, candidates, host), backend_for(host).evaluate)


def measuring(plan: Plan, candidates: dict[int, Candidate], host: Device) -> WalkJob[MeasuredWalk]:
    """Make a job that measures candidates, which are keyed by their numbers, in their order."""
    if plan.finder:
        _lead_to(plan.finder, plan.space, candidates, host)
    measured: dict[int, MeasuredWalk] = {}
    for depth, some in _by_depth(plan, candidates).items():
        results = yield from measure.measuring([x.walk for x in some.values()], depth, host)
        measured |= _with_rows(plan, some, depth, results)
    return [measured[index] for index in candidates]


def _by_depth(plan: Plan, candidates: dict[int, Candidate]) -> dict[int, dict[int, Candidate]]:
    groups: dict[int, dict[int, Candidate]] = defaultdict(dict)
    for index, candidate in candidates.items():
        groups[candidate.depth or plan.depth][index] = candidate
    return groups


def _with_rows(
    plan: Plan, candidates: dict[int, Candidate], depth: int, results: list[measure.Measurement]
) -> dict[int, MeasuredWalk]:
    measured, blank, source = {}, dict.fromkeys(plan.columns), plan.source
    # Only a search that writes every row shows the message of a walk that failed.
    is_shown = plan.top is None
    advised = source if is_shown and isinstance(source, FieldSource) and source.advises else None
    for (index, candidate), (result, enclosure) in zip(candidates.items(), results, strict=True):
        row = blank | candidate.labels | vars(result)
        row.update(index=index, depth=depth, message=result.message or None)
        if advised and result.status in starts.CAUSED_STATUSES:
            advice = advised.advice(plan.space[index])
            row["message"] = f"{result.message}; {advice}" if advice else result.message
        made = candidate.walk if isinstance(candidate.walk, Walk) else None
        if made and made.limit:
            row["limit"] = made.limit.text
        measured[index] = MeasuredWalk(row, enclosure, made)
    return measured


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
