"""Running a plan: its batches in order, and the ranking."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from modulon.cmf import products
from modulon.cmf.batches import map_batches
from modulon.cmf.sweep import marks
from modulon.cmf.sweep.evaluator import MAX_ERRORS_KEPT, Evaluator, columns_of
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.rows import Ranking, Row
from modulon.device.base import Device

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


@dataclass
class Sweep:
    plan: Plan
    device: Device

    def __post_init__(self) -> None:
        self.columns = columns_of(self.plan)
        self.statuses: Counter[str] = Counter()
        self.errors: list[Row] = []
        self.ranking = Ranking(self.plan.top or _SHOWN)

    def header(self) -> dict[str, Any]:
        plan = self.plan
        return {"count": plan.space.count, "top": plan.top, **plan.subject}

    def batches(self, advance: Callable[[int], None] = lambda done: None) -> Iterator[list[Row]]:
        """The rows of the output, some at a time. `advance` is told of the walks that are done."""
        plan = self.plan
        work = Evaluator(plan, self.device).outcome
        for outcome in map_batches(work, plan.space.count, plan.depth, self.device):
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
