"""Running a plan: the float pass, the exact pass, identification and the ranking."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from flint import fmpz_mat

from modulon.cmf import measure, products, relations
from modulon.cmf.batches import map_batches
from modulon.cmf.limits import Limit
from modulon.cmf.results import WalkError
from modulon.cmf.sweep import marks
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.rows import RESULT_COLUMNS, Ranking, Row
from modulon.cmf.sweep.sources import Candidate, FamilySource
from modulon.cmf.walks import Walk
from modulon.device.base import Device

MAX_ERRORS_KEPT = 20
_SHOWN = 20  # the length of the ranking when all rows are wanted


def search(field: Any = None, *, device: str | None = None, **keys: Any) -> Iterator[Row]:
    """Sweep a field, a family or a file of formulas, and yield a dict for each walk, in order.

    The keywords are the keys of a search file (docs/search.md). With `top`, only the best rows
    are yielded, best first. The keys are checked at once; walks are made as they are needed.

    >>> grid = {"x": range(3), "y": range(2)}
    >>> [best] = search("zeta3", start={"x": 1, "y": 1}, trajectory=grid, depth=200, top=1)
    >>> best["trajectory"], best["identified"]
    ({'x': 1, 'y': 1}, '(1 - zeta(3))/zeta(3)')
    """
    sweep = Sweep(Plan.of({"field": field, **keys}), products.resolve(device))
    return chain.from_iterable(sweep.batches())


class Outcome(NamedTuple):
    """What a batch comes to. Under `top` its rows are only those that may reach the ranking."""

    rows: list[Row]
    statuses: Counter[str]
    errors: list[Row]


@dataclass
class Sweep:
    plan: Plan
    device: Device

    def __post_init__(self) -> None:
        self.columns = tuple(dict.fromkeys(["index", *self.plan.source.columns, *RESULT_COLUMNS]))
        self.statuses: Counter[str] = Counter()
        self.errors: list[Row] = []
        self.ranking = Ranking(self.plan.top or _SHOWN)

    def header(self) -> dict[str, Any]:
        plan = self.plan
        return {"count": plan.space.count, "top": plan.top, **plan.subject}

    def batches(self, advance: Callable[[int], None] = lambda done: None) -> Iterator[list[Row]]:
        """The rows of the output, some at a time. `advance` is told of the walks that are done."""
        plan = self.plan
        for outcome in map_batches(self.outcome, plan.space.count, plan.depth, self.device):
            self.statuses += outcome.statuses
            self.errors += outcome.errors[: MAX_ERRORS_KEPT - len(self.errors)]
            self.ranking.add(outcome.rows)
            advance(outcome.statuses.total())
            if plan.top is None:
                yield outcome.rows
        if plan.top is not None:
            best = self.ranking.best()
            for row in best:
                marks.name(row, plan.constants)
            yield best

    def outcome(self, batch: range) -> Outcome:
        """Depends on nothing but the plan and the batch."""
        candidates = self._screened(batch)
        if self.plan.target:
            self._aim(candidates, self.plan.target)
        rows = self._measured(candidates)
        statuses = Counter(row["status"] for row in rows)
        statuses["filtered"] += len(batch) - len(rows)
        errors = [row for row in rows if row["status"] == "error"][:MAX_ERRORS_KEPT]
        usable = [row for row in rows if row["status"] == "ok"]
        if self.plan.top is not None:
            return Outcome(_contenders(usable, self.plan.top), statuses, errors)
        for row in usable:
            marks.mark(row)
            marks.name(row, self.plan.constants)
        return Outcome(rows, statuses, errors)

    def _screened(self, batch: range) -> dict[int, Candidate]:
        """The candidates by number. Under `top`, those that the float pass drops may be absent."""
        source, screen = self.plan.source, self.plan.screen
        members = [self.plan.space[index] for index in batch]
        candidates = {}
        if screen and isinstance(source, FamilySource) and (walks := source.float_walks(members)):
            verdicts = screen.verdicts(walks, self.device)
            for index, member, verdict in zip(batch, members, verdicts, strict=True):
                if verdict is None:
                    candidates[index] = source.candidate(member)
                elif self.plan.top is None:
                    candidates[index] = Candidate(source.labelled(member)[0], verdict)
            return candidates
        for index, member in zip(batch, members, strict=True):
            candidate = source.candidate(member)
            if screen and isinstance(walk := candidate.walk, Walk):
                candidate = candidate._replace(walk=screen.verdict(walk, self.device) or walk)
            candidates[index] = candidate
        return candidates

    def _aim(self, candidates: dict[int, Candidate], target: Limit) -> None:
        """Gives each walk the initial values that lead to the target."""
        depth, walks = self.plan.depth, {}
        for index, candidate in candidates.items():
            if isinstance(walk := candidate.walk, Walk) and walk.freezing_depth > 2 * depth:
                try:
                    walk.check(depth)
                    walks[index] = walk
                except WalkError as error:
                    candidates[index] = candidate._replace(walk=error)
        missed = WalkError(
            "not_converging", f"no integer rows were found that lead to {target.text}"
        )
        found = relations.initial_values([*walks.values()], depth, target, self.device)
        for (index, walk), rows in zip(walks.items(), found, strict=True):
            aimed = replace(walk, rows=fmpz_mat(rows), limit=target) if rows else missed
            candidates[index] = Candidate(
                candidates[index].labels | {"initial_values": rows}, aimed
            )

    def _measured(self, candidates: dict[int, Candidate]) -> list[Row]:
        by_depth = defaultdict(list)
        for index, candidate in candidates.items():
            by_depth[candidate.depth or self.plan.depth].append(index)
        rows, blank = {}, dict.fromkeys(self.columns)
        for depth, indices in by_depth.items():
            walks = [candidates[index].walk for index in indices]
            results = measure.deltas(walks, depth, self.device)
            for index, walk, result in zip(indices, walks, results, strict=True):
                row = rows[index] = blank | candidates[index].labels | vars(result)
                row.update(index=index, depth=depth, message=result.message or None)
                if isinstance(walk, Walk) and walk.limit:
                    row["limit"] = walk.limit.text
        return [rows[index] for index in candidates]


def _contenders(rows: list[Row], top: int) -> list[Row]:
    """The best rows, marked, down to the one that makes `top` whose limit is not rational."""
    contenders, n_wanted = [], top
    for row in sorted(rows, key=lambda row: -row["delta"]):
        marks.mark(row)
        contenders.append(row)
        n_wanted -= row["kind"] != "rational"
        if not n_wanted:
            break
    return contenders
