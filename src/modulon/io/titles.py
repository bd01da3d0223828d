"""Finding where a table begins, and telling the titles above it from data, even damaged data."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from modulon.errors import InputError
from modulon.io.files import FilePath
from modulon.io.tables import TableRow

IsValue = Callable[[str], object]
"""Whether a cell is written as a value of this kind of table."""

# What programs write for a value that they lack, and numbers with a letter typed for a digit.
_DAMAGED_VALUE = re.compile(
    r"(?i:[-+]?(nan|inf|infinity)|n/?a|<na>|null|none|nil|missing|undefined|true|false"
    r"|err|error|overflow|unknown|tbd)|#[^\s!?]+[!?]|#N/?[AV]|Err:[0-9]+|-|[#?*.\u2026]+"
    r"|(?=.*\d)([\dOoIl]+|[\da-fA-F]{8,}|\w?\d{5,}\w?\d*)"
)
_DATE = re.compile(r"<(date|time) .*>|\d{1,4}([-./])\d\d?\2\d{1,4}([ T][-+\d:.Z]+)?")
_NAME = re.compile(r"\$?[^\W\d][\w.^+{}]*'*( ?\[\w+\]| ?\(\w+\))?\$?|\d(st|nd|rd|th)")
_WORD = re.compile(r"(?<!\w)[^\W\d_]{2}")
_SEPARATORS = re.compile(r"[\s,;|]+")


def find_start(
    rows: Iterator[TableRow], is_start: Callable[[TableRow], object], limit: int | None = None
) -> tuple[list[TableRow], TableRow | None]:
    """Take rows up to the first that `is_start`, looking at no more than `limit`.

    Returns the rows above that one, and the row itself or None if there is none.
    """
    above: list[TableRow] = []
    for row in islice(rows, limit):
        if is_start(row):
            return above, row
        above.append(row)
    return above, None


def refuse_data(suspects: Iterable[TableRow], path: FilePath, objection: str) -> None:
    """Raise for the first of the rows above a table that could be data, so that none is skipped."""
    for row in suspects:
        raise InputError(
            f"{path}, line {row.line}: {', '.join(row.cells)[:60]!r} could be data, "
            f'but {objection}. If it is a title, begin it with "# "'
        )


def could_be_data(
    cells: Sequence[str], is_value: IsValue, width: int | None, *, above_header: bool = False
) -> bool:
    """Whether a row may be one of data, in a table of `width` columns if that is known."""
    filled = [cell for cell in cells if cell]
    if not filled or (len(filled) == 1 and width != 1 and _is_line_of_title(filled[0])):
        return False
    if len(filled) == 1 and width != 1 and above_header:
        return bool(is_value(filled[0]))
    if not any(_is_label(cell, is_value) for cell in filled):
        return True
    values = [bool(is_value(cell)) and not _DATE.fullmatch(cell) for cell in filled]
    if values[0] or 2 * sum(values) > len(values):
        return True
    is_caption = filled[0].endswith(":") or (above_header and _is_capitalised(filled[0], is_value))
    return any(values) and width is not None and len(filled) >= width and not is_caption


def _is_line_of_title(cell: str) -> bool:
    """Whether a cell that is alone on its line is a date, a rule or a setting."""
    return bool(_DATE.fullmatch(cell) or re.fullmatch(r"\W+|[^\W\d]\w* ?[=:].*", cell))


def _is_capitalised(cell: str, is_value: IsValue) -> bool:
    return cell[:3].isalpha() and cell[:3].istitle() and _is_label(cell, is_value)


def _is_label(cell: str, is_value: IsValue) -> bool:
    """Whether a cell is a name or has words, as against a value or the remains of one."""
    parts = [part for part in _SEPARATORS.split(cell) if not _DAMAGED_VALUE.fullmatch(part)]
    if not parts or is_value(cell) or _DATE.fullmatch(cell):
        return False
    if _NAME.fullmatch(cell) or not any(map(str.isdigit, cell)):
        return True
    return any(map(_WORD.search, parts))
