"""The interface of a strategy, and what it returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.outputs.totals import MAX_ERRORS_KEPT


class BatchResult(NamedTuple):
    """What a batch adds to a search."""

    statuses: Counter[str]
    best: list[ResultRow]
    """The rows that may reach the ranking."""
    errors: list[ResultRow]
    """The first few rows whose status is "error"."""
    rows: list[ResultRow]
    """Every row, in a search without `top`."""

    @staticmethod
    def of(rows: list[ResultRow], best: list[ResultRow]) -> BatchResult:
        """Count the statuses and pick out the errors of `rows`, which are not kept."""
        errors = [row for row in rows if row["status"] == "error"][:MAX_ERRORS_KEPT]
        return BatchResult(Counter(row["status"] for row in rows), best, errors, [])

    @staticmethod
    def joined(parts: Iterable[BatchResult]) -> BatchResult:
        whole = BatchResult.of([], [])
        for part in parts:
            whole.statuses.update(part.statuses)
            whole.best.extend(part.best)
            whole.errors.extend(part.errors[: MAX_ERRORS_KEPT - len(whole.errors)])
            whole.rows.extend(part.rows)
        return whole


class Strategy(Protocol):
    """Evaluates the walks of one plan on one device. Each worker has its own."""

    batch_sizes: tuple[int, int]
    """The number of walks to begin with, and the most that a batch should grow to."""

    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        """Evaluate the walks with these numbers. No delta below `threshold` can be ranked."""
