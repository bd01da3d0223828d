"""The rows of a sweep: their columns and their order of merit."""

import heapq
import math
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from modulon.io.text import Json

ResultRow: TypeAlias = dict[str, Json]
"""The result of one walk, as a line of a result file holds it."""

FORMAT, VERSIONS = "modulon-walks", (1, 2, 3)
"""Version 2 adds the `READING_COLUMNS`. In version 3 the rows are a search's hits, or its classes.

A file has the lowest version that serves it.
"""
RESULT_COLUMNS = (
    "depth", "status", "delta", "blind_delta", "convergence_rate", "q_bits", "limit", "value",
    "identified", "kind", "initial_values", "step", "line", "message",
)  # fmt: skip
READING_COLUMNS = ("column", "inverse_transpose")
"""They end the rows of a search with a target."""
CLASS_COLUMNS = (
    "class_size", "members", "convergence", "factorial_reduction", "limiting_delta",
    "limiting_delta_error", "catalogue",
)  # fmt: skip
"""They follow those in a search that reports a row for each class."""


def rank(row: ResultRow) -> tuple[bool, float, int]:
    """Sort the best first. A walk to a rational limit proves nothing, whatever its delta."""
    return row["kind"] == "rational", -row["delta"], row["index"]


class Ranking:
    """Keeps the best `size` of the rows that have a delta."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rows: list[ResultRow] = []
        self.threshold = -math.inf
        """No row with a smaller delta can still enter."""

    def add(self, rows: Iterable[ResultRow]) -> None:
        self._rows += [row for row in rows if row["status"] == "ok"]
        if len(self._rows) > 2 * self._size:
            self._rows = self.best()
            if self._rows[-1]["kind"] != "rational":
                self.threshold = self._rows[-1]["delta"]

    def best(self) -> list[ResultRow]:
        return heapq.nsmallest(self._size, self._rows, key=rank)


def reading_text(row: ResultRow) -> str:
    """Say what a row's initial values are multiplied with, if the row tells."""
    if row.get("inverse_transpose") is None:
        return ""
    part = "the projection" if row["column"] is None else f"column {row['column']}"
    return f"{part} of the {'inverse transpose' if row['inverse_transpose'] else 'product'}"


def position_text(position: Mapping[str, object]) -> str:
    return " ".join(f"{axis}={value}" for axis, value in position.items())
