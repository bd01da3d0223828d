"""Writing rows as JSON Lines, or as tables in which no spreadsheet finds a formula to run."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Mapping

from modulon.errors import InputTypeError

# A formula begins with one of these, in ASCII or in its full-width form.
_FORMULA_SIGN = "[-+=@\uff0d\uff0b\uff1d\uff20]"
_NUMBER = r"-?(?:[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?|inf)"
_FORMULA = re.compile(rf'(?!{_NUMBER}\Z)(?:[\t\r]|[\s"]*{_FORMULA_SIGN})')
_FORMULA_AHEAD = rf"""(?='*\s*(?:"|{_FORMULA_SIGN}))"""
# Quotes keep a cell whole for a spreadsheet that splits at the table's own delimiter. One that
# splits at another does not see them, and ends a cell at a line's end too. A list of numbers holds
# nothing to run, and stays as JSON has it.
_CELL_ENDS = {",": r"([;\t\r\n])", "\t": rf"([;\r\n]|,(?! {_NUMBER}[,\]]))"}
_PLAIN_JSON = json.JSONEncoder(allow_nan=False)


def json_lines(rows: Iterable[Mapping[str, object]]) -> str:
    """Write each row as a JSON object on a line of its own."""
    return "".join([json_text(row) + "\n" for row in rows])


def json_text(value: object) -> str:
    """Write a value as JSON. Integers may have any length, and NaN and infinities become null."""
    try:
        return _PLAIN_JSON.encode(value)
    except (TypeError, ValueError):  # some part of it is one of the cases below
        pass
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{json.dumps(key)}: {json_text(x)}' for key, x in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(json_text, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    if not hasattr(value, "__index__"):
        raise InputTypeError(
            f"cannot write a {type(value).__name__}: columns hold numbers and text"
        )
    from flint import fmpz  # unlike int, it prints at any length

    return str(fmpz(value.__index__()))


def lines(rows: Iterable[Iterable[object]], delimiter: str = ",", end: str = "\n") -> str:
    """Write rows as CSV or TSV. None is an empty cell, and any other value is written as its `str`.

    An apostrophe goes before all that could begin a formula, at the start of a cell or within it.
    """
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end)
    inner = re.compile(_CELL_ENDS[delimiter] + _FORMULA_AHEAD)
    for row in rows:
        cells = [_marked(x, inner) if isinstance(x, str) else x for x in row]
        if len(cells) > 1 and _continues_a_formula(str(cells[0]), str(cells[1])):
            cells[1] = f"'{cells[1]}"
        writer.writerow(cells)
    return text.getvalue()


def unmarked(cell: str, delimiter: str) -> str:
    """Remove the apostrophes that `lines` put within a cell."""
    return re.sub(f"{_CELL_ENDS[delimiter]}'{_FORMULA_AHEAD}", r"\1", cell)


def _marked(cell: str, inner: re.Pattern[str]) -> str:
    cell = inner.sub(r"\1'", cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _continues_a_formula(first: str, second: str) -> bool:
    """Whether a line's first two cells would read as one formula.

    Where a comma is the decimal mark, the line ``-5,1+f(x)`` does.
    """
    return first.startswith("-") and bool(re.match(rf"(?!{_NUMBER}\Z)[0-9 &*/^<>%]", second))
