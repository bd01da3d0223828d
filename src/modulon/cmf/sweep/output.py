"""Writing the rows of a sweep."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from modulon import files
from modulon.cmf.sweep.rows import FORMAT, VERSION, Row, position_text
from modulon.files import FilePath

_PLAIN_NUMBER = re.compile(r"-?([0-9]{1,15}|[0-9]+\.[0-9]*(e[-+]?[0-9]+)?)")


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
