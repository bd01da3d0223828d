"""The records of a table, a workbook, JSON or JSON Lines. The content decides which it is."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple, TypeVar

from modulon.cmf.expressions.grammar import BESSEL_FUNCTIONS, FUNCTIONS, quote
from modulon.errors import InputError, InputTypeError
from modulon.io import files, tables, titles, workbooks
from modulon.io.files import FilePath
from modulon.io.tables import TableRow
from modulon.io.text import Json

Item = TypeVar("Item")

_HEADER_ROWS = 200  # a header is looked for this far down
_SPACE = re.compile(r"\s*")
# It leaves out 1,200, which may be twelve hundred.
_DECIMAL_COMMA = re.compile(r"[-\N{MINUS SIGN}]?(0,[0-9]+|[0-9]+,([0-9]{1,2}|[0-9]{4,}))")
_GROUPING_POINT = re.compile(r"[-\N{MINUS SIGN}]?[1-9][0-9]{0,2}\.[0-9]{3}")
# A number, a formula in n or a list, whether or not it is well formed.
_VALUE = re.compile(r"PCF\s*\(.*\d.*|(?=.*[\dn])[\W\d_n\u00b2\u00b3\u00b9\u2070-\u2079]+")
# A sum, product or power in any one-letter variables. It is data whatever stands beside it.
_FORMULA = re.compile(r"(?!.*[^\W\d]{2})(?=.*[\w)] *[+*^]+ *[\w(])[-+*/^().,;\w\s]+")
_CONSTANT = re.compile(rf"(?<![A-Za-z])(pi|\u03c0|{'|'.join(sorted(FUNCTIONS))})(?![A-Za-z])")
_BESSEL_CALL = re.compile(rf"({'|'.join(sorted(BESSEL_FUNCTIONS))})\s*\(")
_OWN_HEADER = b'{"format": "modulon-'
_DECODER = json.JSONDecoder(  # numbers that a float or int(text) would spoil stay text
    parse_float=str,
    parse_int=lambda text: int(text) if len(text) < 100 else text,
    parse_constant=lambda _: None,
)


class Record(NamedTuple):
    line: int
    data: Json
    """A dict or a list, or an InputError that says why the line could not be read."""
    key: str | None = None
    """What it is filed under in a JSON object."""
    points_may_group: bool = False
    """Whether it is from a table with semicolons, as saved where 1.200 is twelve hundred."""

    def ambiguity(self, values: Iterable[object]) -> str:
        """Say why one of its `values` cannot be taken for an exact number, or return no text."""
        for value in values if self.points_may_group else ():
            if isinstance(value, str) and _GROUPING_POINT.fullmatch(value):
                return f"{value} may be in ones or in thousands; write an integer or a fraction"
        return ""


class Layout(NamedTuple):
    """What the caller expects a file to hold."""

    description: str
    is_header: Callable[[list[str]], bool]
    """Whether a header has these names: the `column_name` of each cell, or of each JSON key."""
    parse_row: Callable[[list[str]], object] = lambda cells: None
    """Reads a row of a table that has no header. By default a header is needed."""

    def is_data(self, cells: list[str]) -> bool:
        """Tell whether a table with no header may begin with this row."""
        try:
            return bool(self.parse_row(cells))
        except (InputError, InputTypeError):
            return False


def column_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def pasted_lines(data: bytes, path: FilePath) -> Iterator[str]:
    """Split a file into lines, less what a web page adds: Markdown's fences and no-break spaces."""
    return (line.replace("\N{NO-BREAK SPACE}", " ") for line in tables.text_lines(data, path))


def read_records(path: FilePath, layout: Layout) -> Iterator[Record]:
    """Read the records of a file of any kind.

    The file is held in memory while it is read, unless it is JSON Lines that modulon wrote.
    """
    with files.reading(path) as file:
        data = file.read(len(_OWN_HEADER))
        if data == _OWN_HEADER:  # its format says UTF-8, and it may be larger than the memory
            rest = io.TextIOWrapper(file, "utf-8", "replace")
            try:
                lines = iter(rest.readline, "")
                yield from _json_lines(chain([data.decode() + next(lines, "")], lines))
            finally:
                rest.detach()  # or it would close standard input
            return
        data += file.read()
    if workbooks.is_workbook(data):
        rows = tables.sheet_rows(data, path, lambda rows: _is_table(rows, layout))
        yield from _table(rows, path, layout)
    else:
        yield from _text_records(pasted_lines(data, path), path, layout)


def read_each(
    path: FilePath, layout: Layout, read: Callable[[Record], Item], bad: Callable[[int, str], Item]
) -> Iterator[Item]:
    """Yield ``read(record)`` for each record, or ``bad(line, problem)`` if it cannot be read."""
    for record in read_records(path, layout):
        try:
            if isinstance(record.data, InputError):
                raise record.data
            if not is_own_header(record.data):
                yield read(record)
        except (InputError, InputTypeError) as error:
            yield bad(record.line, str(error))


def _text_records(lines: Iterator[str], path: FilePath, layout: Layout) -> Iterator[Record]:
    head: list[str] = []
    content: list[str] = []
    for line in lines:
        head.append(line)
        content += [] if _is_empty(line) else [line]
        if len(content) == 2:
            break
    everything = chain(head, lines)
    if not content or not re.match(r'\s*(\{|\[\s*([-\[\]{"0-9]|$))', content[0]):
        table, delimiter = tables.find_delimiter(everything)
        records = _table(tables.parse_rows(table, delimiter, path), path, layout)
        return (x._replace(points_may_group=True) for x in records) if delimiter == ";" else records
    if len(content) == 2 and _are_json_lines(*content):
        return _json_lines(everything)
    return _document("".join("\n" if _is_empty(x) else x for x in everything), path, layout)


def _is_empty(line: str) -> bool:
    """Whether it is blank, or a comment that a person has put into JSON."""
    return not line.strip() or line.lstrip().startswith(("#", "//"))


def _is_table(rows: Iterator[TableRow], layout: Layout) -> bool:
    return any(layout.is_header(_names(row)) or _could_be_data(_cells(row), None) for row in rows)


def _could_be_data(cells: list[str], width: int | None, *, above_header: bool = False) -> bool:
    """Whether a row may be data.

    A constant such as zeta(3) is a value, except alone on a line above a wider table.
    """
    if any(map(_FORMULA.fullmatch, cells)):
        return True
    if width == 1 or sum(map(bool, cells)) > 1:
        cells = [_CONSTANT.sub("1", cell) for cell in cells]
    return titles.could_be_data(cells, _VALUE.fullmatch, width, above_header=above_header)


def _names(row: TableRow) -> list[str]:
    return [column_name(cell) for cell in row.cells]


def _table(rows: Iterator[TableRow], path: FilePath, layout: Layout) -> Iterator[Record]:
    head, header = titles.find_start(rows, lambda row: layout.is_header(_names(row)), _HEADER_ROWS)
    if header:
        names = _names(header)
        if twice := [name for name in names if name and names.count(name) > 1]:
            raise InputError(f"{path}, line {header.line}: two columns are named {quote(twice[0])}")
        objection = f"is above the header on line {header.line}: move it below"
        titles.refuse_data(_misplaced_rows(head, names, layout), path, objection)
        return _named_rows(rows, names)
    first = next((row for row in head if layout.is_data(_cells(row))), None)
    width = sum(map(bool, first.cells)) if first else None
    for position, row in enumerate(head):
        if row is first:
            return (Record(row.line, _cells(row)) for row in chain(head[position:], rows))
        is_alone = sum(map(bool, row.cells)) == 1
        if not is_alone or _could_be_data(_cells(row), width):
            raise _no_header(row, path, layout)
    if head:
        raise _no_header(head[0], path, layout)
    return iter(())


def _no_header(row: TableRow, path: FilePath, layout: Layout) -> InputError:
    return InputError(
        f"{path}, line {row.line}: expected {layout.description}, not {quote(', '.join(row.cells))}"
    )


def _misplaced_rows(rows: list[TableRow], names: list[str], layout: Layout) -> Iterator[TableRow]:
    """The rows above a header that may be data. Their columns are unknown, so none can be read."""
    needed = [k for k in range(len(names)) if not layout.is_header(names[:k] + names[k + 1 :])]
    for row in rows:
        cells = _cells(row)
        placed = [cells[k] for k in needed if k < len(cells) and cells[k]]
        width = None if placed[1:] else 1
        fills_them = len(placed) == len(needed) and _could_be_data(placed, width)
        if fills_them or _could_be_data(cells, sum(map(bool, names)), above_header=True):
            yield TableRow(row.line, cells)


def _named_rows(rows: Iterator[TableRow], names: list[str]) -> Iterator[Record]:
    for row in rows:
        cells = _cells(row)
        if len(cells) > len(names):
            problem = f"the row has {len(cells)} cells and the header has {len(names)}"
            yield Record(row.line, InputError(problem))
        elif all(re.fullmatch(r"(:?-+:?)?", cell) for cell in cells):
            continue  # the rule under the header of a Markdown table
        elif sorted(again := _names(row)) == sorted(names):
            names = again  # files joined end to end, perhaps with their columns in another order
        else:
            yield Record(row.line, dict(zip(names, cells, strict=False)))


def _cells(row: TableRow) -> list[str]:
    """A row's cells, less empty ones at the end and a spreadsheet's commas and apostrophes."""
    cells = [
        cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell.removeprefix("'")
        for cell in row.cells
    ]
    while cells and not cells[-1]:
        cells.pop()
    return _with_whole_calls(cells) if "bessel" in "".join(cells) else cells


def _with_whole_calls(cells: list[str]) -> list[str]:
    """Join the cells into which a comma has cut a call without quotation marks: besselj(0, 2)."""
    joined: list[str] = []
    n_open = 0
    for cell in cells:
        if n_open > 0:
            joined[-1] += f", {cell}"
        else:
            joined.append(cell)
        if n_open > 0 or _BESSEL_CALL.search(cell):
            n_open = max(0, n_open + cell.count("(") - cell.count(")"))
    return cells if n_open else joined


def _are_json_lines(first: str, second: str) -> bool:
    if not isinstance(_decoded(first), InputError):
        return True
    is_damaged_record = first.startswith('{"') and not first.rstrip().endswith(("[", ","))
    return is_damaged_record and isinstance(_decoded(second), dict)


def _decoded(line: str) -> Json:
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        return InputError(f"it is not JSON: {error.msg} at column {error.colno}")
    except RecursionError:
        return InputError("its JSON is nested too deeply")


def _json_lines(lines: Iterator[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if not _is_empty(line):
            yield Record(number, _decoded(line))


def _document(text: str, path: FilePath, layout: Layout) -> Iterator[Record]:
    try:
        whole = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: it is not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: its JSON is nested too deeply") from None
    start = _after_space(text, 0)
    line = text.count("\n", 0, start) + 1
    values = whole.values() if isinstance(whole, dict) else whole
    if isinstance(whole, dict) and layout.is_header([column_name(key) for key in whole]):
        return iter([Record(line, whole)])
    if not any(isinstance(value, dict | list) for value in values):
        return iter([Record(line, whole)] if whole else [])
    has_one_key = isinstance(whole, dict) and len(whole) == 1 == len([*_members(text, start)])
    if has_one_key and isinstance(next(iter(values)), list):
        start = text.index("[", _DECODER.raw_decode(text, _after_space(text, start + 1))[1])
    return _members(text, start)


def _members(text: str, at: int) -> Iterator[Record]:
    """The members of the valid JSON array or object that opens at `at`, each with its line."""
    is_object, line, counted = text[at] == "{", 1, 0
    while text[at] not in "]}" and text[at := _after_space(text, at + 1)] not in "]}":
        line, counted, key = line + text.count("\n", counted, at), at, None
        if is_object:
            key, at = _DECODER.raw_decode(text, at)
            at = _after_space(text, _after_space(text, at) + 1)
        value, at = _DECODER.raw_decode(text, at)
        yield Record(line, value, key)
        at = _after_space(text, at)


def _after_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def is_own_header(data: object) -> bool:
    """Whether this is the first line of a file that modulon wrote."""
    return isinstance(data, dict) and str(data.get("format")).startswith("modulon-")
