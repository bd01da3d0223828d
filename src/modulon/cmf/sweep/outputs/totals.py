"""What a sweep has found so far."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from modulon.cmf.sweep.outputs.rows import Ranking, ResultRow

MAX_ERRORS_KEPT = 20
N_SHOWN = 20  # the length of the ranking when all rows are wanted


class Totals:
    """Holds the counts, errors and ranking of exactly the walks whose index is below `n_done`."""

    def __init__(self, top: int | None) -> None:
        self.n_done = 0
        self.statuses: Counter[str] = Counter()
        self.errors: list[ResultRow] = []
        self.ranking = Ranking(top or N_SHOWN)

    def add(
        self, statuses: Mapping[str, int], best: Iterable[ResultRow], errors: list[ResultRow]
    ) -> None:
        self.n_done += sum(statuses.values())
        self.statuses += Counter(statuses)
        self.errors += errors[: MAX_ERRORS_KEPT - len(self.errors)]
        self.ranking.add(best)

    def add_rows(self, rows: list[ResultRow]) -> None:
        errors = [row for row in rows if row["status"] == "error"]
        self.add(Counter(row["status"] for row in rows), rows, errors)
