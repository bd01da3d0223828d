"""Writing results as JSON Lines or CSV."""

import csv
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from modulon.device import arrays
from modulon.errors import InputError, InputTypeError
from modulon.io import atomic, files, table_writer
from modulon.io.files import FilePath


def write_jsonl(path: FilePath, columns: Mapping[str, object], *, append: bool = False) -> None:
    """Write a table as JSON Lines, with an object for each row.

    NaN and infinities, which JSON lacks, become null. After an error the file is as it was.

    Parameters
    ----------
    path
        The file to write, or ``"-"`` for standard output.
    columns
        Each column by its name: a list, an array on any device, or one value for every row.
    append
        Add the rows to the file, if there is one.

    Raises
    ------
    ValueError
        If there are no columns, or they differ in length.
    TypeError
        If a value is neither a number nor text.

    Examples
    --------
    >>> write_jsonl("hits.jsonl", {"field": "zeta3", "score": [0.5, 2.0]})
    >>> print(Path("hits.jsonl").read_text(), end="")
    {"field": "zeta3", "score": 0.5}
    {"field": "zeta3", "score": 2.0}
    """
    rows, keys = _rows(columns), [f"{_json(name)}: " for name in columns]
    lines = ("{" + ", ".join(map(str.__add__, keys, map(_json, row))) + "}\n" for row in rows)
    _write(path, lines, append and _has_text(path))


def write_csv(path: FilePath, columns: Mapping[str, object], *, append: bool = False) -> None:
    """Write a table as CSV, with a header.

    NaN is an empty cell, and an inner array is JSON. Text that a spreadsheet would run as a formula
    gets an apostrophe in front, even within a cell. After an error the file is as it was.

    Parameters
    ----------
    path, columns, append
        As for `write_jsonl`.

    Raises
    ------
    ValueError
        If the columns differ in length, or are not those of the file that is appended to.
    TypeError
        If a value is neither a number nor text.

    Examples
    --------
    >>> write_csv("hits.csv", {"field": "zeta3", "score": [0.5, 2.0]})
    >>> Path("hits.csv").read_text().split()
    ['field,score', 'zeta3,0.5', 'zeta3,2.0']
    """
    rows: Iterable[Iterable[object]] = _rows(columns)
    append = append and _has_text(path)
    if append:
        _require_header(path, list(columns))
    else:
        rows = chain([columns], rows)
    _write(path, (table_writer.lines([map(_cell, row)], end="\r\n") for row in rows), append)


def _require_header(path: FilePath, names: list[str]) -> None:
    """Refuse a file with other columns. Apostrophes do not count: spreadsheets remove them."""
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


def _rows(columns: Mapping[str, object]) -> Iterator[list[object]]:
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns):
        raise InputTypeError("columns must be a dict from names to values")
    values = {name: arrays.to_host(x) if arrays.is_foreign(x) else x for name, x in columns.items()}
    varying = {
        name: x
        for name, x in values.items()
        if isinstance(x, list | tuple | range) or (isinstance(x, np.ndarray) and x.ndim)
    }
    lengths = {name: len(x) for name, x in varying.items()}
    if not values or len(set(lengths.values())) > 1:
        raise InputError(f"there must be columns, all of one length, but they have {lengths}")
    return (
        [_plain(varying[name][i] if name in varying else x) for name, x in values.items()]
        for i in range(max(lengths.values(), default=1))
    )


def _plain(value: object) -> object:
    """Turn a NumPy scalar into Python's. A NumPy float stays, as it prints by its own precision."""
    value = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(value, np.generic) and not isinstance(value, np.floating):
        return value.item()
    return value


def _json(value: object) -> str:
    if isinstance(value, float | np.floating):
        return str(value) if math.isfinite(value) else "null"
    if isinstance(value, np.ndarray | list | tuple | range):
        return f"[{', '.join(_json(_plain(item)) for item in value)}]"
    if isinstance(value, Mapping):
        raise InputTypeError("cannot write a dict: columns hold numbers and text")
    return table_writer.json_text(value)


def _cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value)
    return _json(value)


def _has_text(path: FilePath) -> bool:
    return os.fspath(path) != "-" and Path(path).is_file() and Path(path).stat().st_size > 0


def _write(path: FilePath, lines: Iterable[str], append: bool) -> None:
    """Write all of the lines or, after an error, none."""
    if not append:
        with files.writing_text(path) as text:
            text.writelines(lines)
        return
    added = "".join(lines).encode()
    with Path(path).open("r+b", buffering=0) as file:
        file.seek(-1, os.SEEK_END)
        atomic.append(file.fileno(), added if file.read(1) == b"\n" else b"\n" + added, sync=True)
