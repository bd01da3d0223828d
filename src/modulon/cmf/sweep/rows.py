"""The rows of a sweep: their columns, their order of merit, and their files."""

from __future__ import annotations

import csv
import heapq
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from modulon import files
from modulon.files import FilePath

Row = dict[str, Any]

FORMAT, VERSION = "modulon-walks", 1
RESULT_COLUMNS = (
    "depth", "status", "delta", "blind_delta", "convergence_rate", "q_bits", "limit", "value",
    "identified", "kind", "initial_values", "step", "line", "message",
)  # fmt: skip

_PLAIN_NUMBER = re.compile(r"-?([0-9]{1,15}|[0-9]+\.[0-9]*(e[-+]?[0-9]+)?)")


def rank(row: Row) -> tuple[bool, float, int]:
    """Sorts the best first. A walk to a rational limit proves nothing, whatever its delta."""
    return row["kind"] == "rational", -row["delta"], row["index"]


class Ranking:
    """The best `size` of the rows that have a delta."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rows: list[Row] = []

    def add(self, rows: Iterable[Row]) -> None:
        self._rows += [row for row in rows if row["status"] == "ok"]
        if len(self._rows) > 2 * self._size:
            self._rows = self.best()

    def best(self) -> list[Row]:
        return heapq.nsmallest(self._size, self._rows, key=rank)


def position_text(position: dict[str, Any]) -> str:
    return " ".join(f"{axis}={value}" for axis, value in position.items())


@contextmanager
def writing_rows(
    path: FilePath, header: dict[str, Any], columns: Sequence[str]
) -> Iterator[Callable[[Sequence[Row]], object]]:
    """A function that writes rows: as CSV or TSV if the name ends so, or else as JSON Lines."""
    delimiter = {".csv": ",", ".tsv": "\t"}.get(Path(path).suffix.lower())
    with files.writing_text(path) as file:
        if delimiter:
            table = csv.writer(file, delimiter=delimiter, lineterminator="\n")
            table.writerow(columns)
            yield lambda rows: table.writerows([*map(_cell, row.values())] for row in rows)
        else:
            file.write(json.dumps({"format": FORMAT, "version": VERSION} | header) + "\n")
            yield lambda rows: file.write("".join([json.dumps(row) + "\n" for row in rows]))


def _cell(value: Any) -> Any:
    """An apostrophe marks text that a spreadsheet would run, round or take for a date."""
    if isinstance(value, dict):
        value = position_text(value)
    if isinstance(value, list):
        return json.dumps(value)
    if not isinstance(value, str) or not value or _PLAIN_NUMBER.fullmatch(value):
        return value
    text = "".join(c if c.isprintable() else " " for c in value).strip()
    text = re.sub(r";(?=\s*[-+=@\"])", ";'", text)  # some spreadsheets split at semicolons too
    is_safe = not text.startswith(("=", "+", "-", "@", "'")) and re.search("[A-Za-z]", text)
    return text if is_safe else f"'{text}"
