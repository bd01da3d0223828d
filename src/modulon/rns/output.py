"""Writing results as JSON Lines or CSV."""

import csv
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from modulon.device import arrays
from modulon.errors import InputError, InputTypeError
from modulon.io import files, table_writer
from modulon.io.files import FilePath

_LINE_END = "\r\n"


def write_jsonl(path: FilePath, columns: Mapping[str, Any], *, append: bool = False) -> None:
    """Write an object for each row. NaN and infinities, which JSON lacks, become null.

    A column is a list or an array, on any device, or one value that stands for every row.
    """
    keys = [json.dumps(name) for name in columns]
    lines = (
        "{" + ", ".join(f"{key}: {_json(x)}" for key, x in zip(keys, row, strict=True)) + "}\n"
        for row in _rows(columns)
    )
    _write(path, lines, append and _has_text(path))


def write_csv(path: FilePath, columns: Mapping[str, Any], *, append: bool = False) -> None:
    """Like `write_jsonl`, with a header. NaN is an empty cell, and an inner array is JSON.

    Text that a spreadsheet would run as a formula gets an apostrophe in front, even within a cell.
    """
    rows: Iterable[Iterable[Any]] = _rows(columns)
    append = append and _has_text(path)
    if append:
        _require_header(path, list(columns))
    else:
        rows = chain([columns], rows)
    _write(path, map(_csv_line, rows), append)


def _require_header(path: FilePath, names: list[str]) -> None:
    """Apostrophes do not count, since they are added to headings and spreadsheets remove them."""
    with Path(path).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            header = next(csv.reader(file), [])
        except csv.Error:
            header = []
    if [x.replace("'", "") for x in header] != [x.replace("'", "") for x in names]:
        raise InputError(
            f"cannot append to {path}: read as UTF-8 with commas, "
            f"it has the columns {str(header)[:200]}, not {names}"
        )


def _rows(columns: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns):
        raise InputTypeError("columns must be a dict from names to values")
    values = {
        name: arrays.to_host(x) if arrays.home_of(x) or _is_tensor(x) else x
        for name, x in columns.items()
    }
    lengths = {name: len(x) for name, x in values.items() if _is_sequence(x)}
    if not values or len(set(lengths.values())) > 1:
        raise InputError(f"there must be columns, all of one length, but they have {lengths}")
    return (
        tuple(x[i] if name in lengths else x for name, x in values.items())
        for i in range(max(lengths.values(), default=1))
    )


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def _is_sequence(value: Any) -> bool:
    return (
        value.ndim > 0 if isinstance(value, np.ndarray) else isinstance(value, list | tuple | range)
    )


def _json(value: Any) -> str:
    if _is_sequence(value):
        return f"[{', '.join(map(_json, value))}]"
    if isinstance(value, np.ndarray):
        value = value[()]
    if isinstance(value, np.generic) and not isinstance(value, np.floating):
        value = value.item()  # which makes a float of a bfloat16
    if isinstance(value, float | np.floating):
        return str(value) if math.isfinite(value) else "null"  # The fewest digits for its type.
    if value is None or isinstance(value, str | bool):
        return json.dumps(value)
    if not hasattr(value, "__index__"):
        raise InputTypeError(
            f"cannot write a {type(value).__name__}: columns hold numbers and text"
        )
    from flint import fmpz  # Unlike int, it prints at any length.

    return str(fmpz(int(value)))


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    text = _json(value)
    if text != "null":
        return text
    return "" if value is None or math.isnan(value) else str(float(value))


def _csv_line(row: Iterable[Any]) -> str:
    return table_writer.lines([map(_cell, row)], end=_LINE_END)


def _has_text(path: FilePath) -> bool:
    return os.fspath(path) != "-" and Path(path).is_file() and Path(path).stat().st_size > 0


def _write(path: FilePath, lines: Iterable[str], append: bool) -> None:
    """All of the lines or, after an error, none."""
    if not append:
        with files.writing_text(path) as text:
            text.writelines(lines)
        return
    added = "".join(lines).encode()
    with Path(path).open("r+b", buffering=0) as file:
        end = file.seek(-1, os.SEEK_END) + 1
        pending = memoryview(added if file.read(1) == b"\n" else b"\n" + added)
        try:
            while pending:
                pending = pending[file.write(pending) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(end)
            raise
