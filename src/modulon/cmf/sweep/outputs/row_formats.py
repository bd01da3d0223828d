"""A sweep's rows as lines of JSON or of a table, and back. docs/reference/formats.md has both."""

from __future__ import annotations

import csv
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import get_args

from modulon.cmf.sweep.outputs.rows import FORMAT, ResultRow, position_text
from modulon.cmf.walks.results import Status
from modulon.errors import InputError
from modulon.io import table_writer
from modulon.io.text import Json

STATUSES = get_args(Status)

_PLAIN_NUMBER = re.compile(r"-?([0-9]{1,15}|[0-9]+\.[0-9]*(e[-+]?[0-9]+)?)")
_TYPES: dict[str, type] = {  # the other columns hold text
    **dict.fromkeys(("index", "depth", "q_bits", "step", "line", "column", "class_size"), int),
    **dict.fromkeys(("delta", "blind_delta", "convergence_rate"), float),
    **dict.fromkeys(("limiting_delta", "limiting_delta_error"), float),
    **dict.fromkeys(("start", "trajectory", "coefficients"), dict),
    **dict.fromkeys(("initial_values", "members"), list),
    **dict.fromkeys(("inverse_transpose", "factorial_reduction"), bool),
}
_STAMP = re.compile(
    rb"format\W+%b\W+version\W+([0-9]{1,9})(?:\W+search\W+(\w+))?" % FORMAT.encode()
)


def read_stamp(first_line: bytes) -> tuple[int, str | None] | None:
    """Read the stamp in a header of either encoding: the format's version, and the fingerprint."""
    found = _STAMP.search(first_line)
    return found and (int(found[1]), found[2].decode() if found[2] else None)


class Encoding(ABC):
    """How rows are written as lines, and read back.

    `search` is the search's fingerprint, if the file can be resumed. The reading methods raise
    InputError for anything that the writing ones would not write.
    """

    def __init__(self, columns: Sequence[str], version: int, search: str | None) -> None:
        self.columns, self.version, self.search = tuple(columns), version, search
        self._types = [_TYPES.get(column, str) for column in columns]
        self._stamp: ResultRow = {"format": FORMAT, "version": self.version}
        if search:
            self._stamp["search"] = search

    @abstractmethod
    def header(self, counts: Mapping[str, int]) -> bytes:
        """Write the first line, with the `counts` of the statuses at its end."""

    @abstractmethod
    def lines(self, rows: Sequence[ResultRow]) -> bytes: ...

    @abstractmethod
    def _counts(self, header: str) -> Json: ...

    @abstractmethod
    def _row(self, line: str) -> Json: ...

    def could_begin(self, line: bytes) -> bool:
        """Tell whether a first line, which may be torn, starts as this search's headers do."""
        opening = self.header({}).removesuffix(b"\n").removesuffix(b"}")
        return line.startswith(opening) or opening.startswith(line)

    def read_counts(self, header: bytes) -> dict[str, int]:
        counts = self._counts(_decoded(header))
        if not isinstance(counts, dict) or any(type(n) is not int for n in counts.values()):
            raise InputError("its counts are not whole numbers")
        return counts

    def read_row(self, line: bytes) -> ResultRow:
        row = self._row(_decoded(line))
        if not isinstance(row, dict) or tuple(row) != self.columns:
            raise InputError("it does not have the columns of this search")
        for (column, value), kind in zip(row.items(), self._types, strict=True):
            if value is not None and type(value) is not kind:
                raise InputError(f"its {column} is of the wrong type")
        status, steps = row["status"], row.get("trajectory") or {}
        if status not in STATUSES or (status == "ok") == (row["delta"] is None):
            raise InputError("its status is unknown, or does not go with its delta")
        if row["index"] is None or any(type(step) is not int for step in steps.values()):
            raise InputError("it does not say which walk it is")
        return row


class JsonLines(Encoding):
    def __init__(
        self,
        columns: Sequence[str],
        version: int,
        search: str | None,
        subject: Mapping[str, object],
    ) -> None:
        super().__init__(columns, version, search)
        self._subject = dict(subject)

    def header(self, counts: Mapping[str, int]) -> bytes:
        return self.lines([self._stamp | self._subject | ({"counts": counts} if counts else {})])

    def lines(self, rows: Sequence[ResultRow]) -> bytes:
        return table_writer.json_lines(rows).encode()

    def _counts(self, header: str) -> Json:
        return _parsed(header).get("counts", {})

    def _row(self, line: str) -> Json:
        return _parsed(line)


class Table(Encoding):
    """CSV or TSV. An empty last column has the format, version and fingerprint as its heading."""

    def __init__(
        self, columns: Sequence[str], version: int, search: str | None, delimiter: str
    ) -> None:
        super().__init__(columns, version, search)
        self._delimiter = delimiter
        self._last_cell = [None] if search else []

    def header(self, counts: Mapping[str, int]) -> bytes:
        stamp = [position_text(self._stamp | dict(counts))] if self.search else []
        return self._written([[*self.columns, *stamp]])

    def lines(self, rows: Sequence[ResultRow]) -> bytes:
        return self._written([[*map(_cell, row.values()), *self._last_cell] for row in rows])

    def _written(self, table: list[list[object]]) -> bytes:
        return table_writer.lines(table, self._delimiter).encode()

    def _counts(self, header: str) -> Json:
        pairs = _pairs(header.rpartition(self._delimiter)[2])
        return {key: _number(int, x) for key, x in pairs.items() if key not in self._stamp}

    def _row(self, line: str) -> Json:
        csv.field_size_limit(max(csv.field_size_limit(), len(line)))
        try:
            cells = next(csv.reader([line], delimiter=self._delimiter, strict=True))[:-1]
        except csv.Error as error:
            raise InputError(str(error)) from None
        if len(cells) != len(self.columns):
            return None
        cells = [table_writer.unmarked(cell, self._delimiter) for cell in cells]
        return dict(zip(self.columns, map(_value, self.columns, cells), strict=True))


def _decoded(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8") from None


def _number(kind: type, text: str) -> Json:
    try:
        return kind(text)
    except ValueError:
        raise InputError(f"{text[:40]!r} is not a number") from None


def _parsed(text: str) -> Json:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError("it is not JSON") from None


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in text.split())


def _cell(value: object) -> object:
    """Make a cell, with an apostrophe before text that a spreadsheet would round or misread."""
    if isinstance(value, dict):
        value = position_text(value)
    if isinstance(value, list | bool):
        return table_writer.json_text(value)
    if not isinstance(value, str):
        return value
    text = value if value.isprintable() else "".join(c if c.isprintable() else " " for c in value)
    text = text.strip()
    if not text or _PLAIN_NUMBER.fullmatch(text):
        return text
    is_safe = not text.startswith("'") and re.search("[A-Za-z]", text)
    return text if is_safe else f"'{text}"


def _value(column: str, cell: str) -> Json:
    """Return a value for which `_cell` gives this cell again."""
    kind, text = _TYPES.get(column, str), cell.removeprefix("'")
    if not text:
        return None
    if kind is dict:
        pairs = _pairs(text)
        return {x: _number(int, pairs[x]) for x in pairs} if column == "trajectory" else pairs
    if kind is str:
        return text
    return _parsed(text) if kind in (list, bool) else _number(kind, text)
