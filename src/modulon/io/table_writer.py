"""Writing tables that no spreadsheet runs, whether it splits them at commas, semicolons or tabs."""

import csv
import io
import re
from collections.abc import Iterable

_MARK = "[-+=@\uff0d\uff0b\uff1d\uff20]"  # a formula begins with one of these, of either width
_NUMBER = r"-?(?:[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?|inf)"
_FORMULA = re.compile(rf'(?!{_NUMBER}\Z)(?:[\t\r]|[\s"]*{_MARK})')
_FORMULA_AHEAD = rf"""(?='*\s*(?:"|{_MARK}))"""
# Quotes keep a cell whole for a spreadsheet that splits at the table's own delimiter. One that
# splits at another does not see them, and ends a cell at a line's end too. A list of numbers holds
# nothing to run, and stays as JSON has it.
_CELL_ENDS = {",": r"([;\t\r\n])", "\t": rf"([;\r\n]|,(?! {_NUMBER}[,\]]))"}


def lines(rows: Iterable[Iterable[object]], delimiter: str = ",", end: str = "\n") -> str:
    """Rows as CSV or TSV. None is an empty cell, and any other value is written as its `str`.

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
    """A cell of `lines` without the apostrophes that were put within it."""
    return re.sub(f"{_CELL_ENDS[delimiter]}'{_FORMULA_AHEAD}", r"\1", cell)


def _marked(cell: str, inner: re.Pattern[str]) -> str:
    cell = inner.sub(r"\1'", cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _continues_a_formula(first: str, second: str) -> bool:
    """Where a comma is the decimal mark, the line ``-5,1+f(x)`` is one cell, and a formula."""
    return first.startswith("-") and bool(re.match(rf"(?!{_NUMBER}\Z)[0-9 &*/^<>%]", second))
