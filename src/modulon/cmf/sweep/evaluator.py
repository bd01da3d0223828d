"""One numbered range of a plan on one device: the float pass, the exact pass, identification."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

from flint import fmpz_mat

from modulon.cmf import measure, relations
from modulon.cmf.limits import Limit
from modulon.cmf.results import WalkError
from modulon.cmf.sweep import marks, screen
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.rows import RESULT_COLUMNS, Row
from modulon.cmf.sweep.sources import Candidate
from modulon.cmf.walks import Walk
from modulon.device.base import Device
from modulon.device.gpu import Gpu

MAX_ERRORS_KEPT = 20


def columns_of(plan: Plan) -> tuple[str, ...]:
    return tuple(dict.fromkeys(["index", *plan.source.columns, *RESULT_COLUMNS]))


def repays_a_gpu(plan: Plan) -> bool:
    """Whether a card would finish sooner than the cores, its start included."""
    return False


class Outcome(NamedTuple):
    """What a batch comes to. Under `top` its rows are only those that may reach the ranking."""

    rows: list[Row]
    statuses: Counter[str]
    errors: list[Row]


@dataclass
class Evaluator:
    """Each worker makes one, and gives it batch after batch."""

    plan: Plan
    device: Device

    @property
    def batch_sizes(self) -> tuple[int, int]:
        """The number of walks to begin with, and the most that a batch should grow to."""
        if isinstance(self.device, Gpu):
            return min(max(1, (1 << 18) // self.plan.depth), 4096), 4096
        return 1, 4096

    def outcome(self, batch: range, floor: float = -math.inf) -> Outcome:
        """The same on any device. Under `top`, rows with a delta below `floor` may be left out."""
        candidates = self._screened(batch)
        if self.plan.target:
            self._aim(candidates, self.plan.target)
        rows = self._measured(candidates)
        statuses = Counter(row["status"] for row in rows)
        statuses["filtered"] += len(batch) - len(rows)
        errors = [row for row in rows if row["status"] == "error"][:MAX_ERRORS_KEPT]
        usable = [row for row in rows if row["status"] == "ok"]
        if self.plan.top is not None:
            usable = [row for row in usable if row["delta"] >= floor]
            return Outcome(_contenders(usable, self.plan.top), statuses, errors)
        for row in usable:
            marks.mark(row)
            marks.name(row, self.plan.constants)
        return Outcome(rows, statuses, errors)

    def _screened(self, batch: range) -> dict[int, Candidate]:
        """The candidates by number. Under `top`, those that the float pass drops are absent."""
        source, space, candidates = self.plan.source, self.plan.space, {}
        if self.plan.top is not None:
            kept = screen.kept(self.plan, batch, self.device).tolist()
            return {index: source.candidate(space[index]) for index in kept}
        verdicts = screen.verdicts(self.plan, batch, self.device).tolist()
        for index, verdict in zip(batch, verdicts, strict=True):
            if verdict == screen.KEPT:
                candidates[index] = source.candidate(space[index])
            else:
                candidates[index] = Candidate(source.labels(space[index]), screen.REASONS[verdict])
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
        rows, blank = {}, dict.fromkeys(columns_of(self.plan))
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
