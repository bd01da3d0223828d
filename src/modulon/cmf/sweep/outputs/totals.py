"""What a batch has found, and what a whole sweep has found so far."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

from modulon.cmf.sweep.outputs.rows import Ranking, ResultRow

N_SHOWN = 20  # the length of the ranking when all rows are wanted
_MAX_ERRORS_KEPT = 20


class BatchResult(NamedTuple):
    """What a batch adds to a search."""

    statuses: Counter[str]
    best: list[ResultRow]
    """The rows that may reach the ranking."""
    errors: list[ResultRow]
    """The first few rows whose status is "error"."""
    rows: list[ResultRow]
    """Every row, in a search without `top`."""
    encoded_rows: bytes = b""
    """Those rows for the output. The worker encodes them, so the coordinator only copies bytes."""

    @classmethod
    def of(cls, rows: list[ResultRow], best: list[ResultRow]) -> Self:
        """Count the statuses and pick out the errors of `rows`, which are not kept."""
        errors = [row for row in rows if row["status"] == "error"][:_MAX_ERRORS_KEPT]
        return cls(Counter(row["status"] for row in rows), best, errors, [])

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Join results whose rows are not yet encoded."""
        whole = cls.of([], [])
        for part in parts:
            whole.statuses.update(part.statuses)
            whole.best.extend(part.best)
            whole.errors.extend(part.errors[: _MAX_ERRORS_KEPT - len(whole.errors)])
            whole.rows.extend(part.rows)
        return whole


class Totals:
    """Holds the counts, errors and ranking of exactly the walks whose index is below `n_done`."""

    def __init__(self, top: int | None) -> None:
        self.n_done = 0
        self.statuses: Counter[str] = Counter()
        self.errors: list[ResultRow] = []
        self.ranking = Ranking(top or N_SHOWN)
        self.classes: list[ResultRow] | None = None
        """The first row of each class, once a search that asks for them has grouped its walks."""

    def best(self) -> list[ResultRow]:
        return self.ranking.best() if self.classes is None else self.classes

    def add(self, result: BatchResult) -> None:
        self.n_done += result.statuses.total()
        self.statuses += result.statuses
        self.errors += result.errors[: _MAX_ERRORS_KEPT - len(self.errors)]
        self.ranking.add(result.best)
