"""The records of a file, whether it is a table, JSON or JSON Lines. The content decides which."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from modulon import tables
from modulon.cmf.expressions import quote
from modulon.errors import InputError
from modulon.files import FilePath

_HEADER_ROWS = 200  # a header is looked for this far down
_SPACE = re.compile(r"\s*")
# It leaves out 1,200, which may be twelve hundred.
_DECIMAL_COMMA = re.compile(r"[-\N{MINUS SIGN}]?(0,[0-9]+|[0-9]+,([0-9]{1,2}|[0-9]{4,}))")
_DECODER = json.JSONDecoder(  # numbers that a float or int(text) would spoil stay text
    parse_float=str,
    parse_int=lambda text: int(text) if len(text) < 100 else text,
    parse_constant=lambda _: None,
)


class Record(NamedTuple):
    line: int
    data: Any
    """A dict or a list, or a ValueError that says why the line could not be read."""
    key: str | None = None
    """What it is filed under in a JSON object."""


class Layout(NamedTuple):
    """What the caller expects a file to hold."""

    description: str
    is_header: Callable[[list[str]], bool]
    """Given the `column_name` of each cell of a row, or of each key of a JSON object."""
    is_data: Callable[[list[str]], bool]
    """Whether a table with no header may begin with this row."""


def column_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def pasted_lines(path: FilePath) -> Iterator[str]:
    """The lines of a file, less what a web page adds: Markdown's fences and no-break spaces."""
    for line in tables.read_lines(path):
        yield "\n" if line.startswith("```") else line.replace("\N{NO-BREAK SPACE}", " ")


def read_records(path: FilePath, layout: Layout) -> Iterator[Record]:
    """Lazily, except that a single JSON document is read whole."""
    lines = pasted_lines(path)
    head: list[str] = []
    content: list[str] = []
    for line in lines:
        head.append(line)
        content += [] if _is_empty(line) else [line]
        if len(content) == 2:
            break
    everything = chain(head, lines)
    if not content or not re.match(r'\s*(\{|\[\s*([-\[\]{"0-9]|$))', content[0]):
        return _table(tables.parse_rows(everything, path), path, layout)
    if len(content) == 2 and _are_json_lines(*content):
        return _json_lines(everything)
    return _document("".join("\n" if _is_empty(x) else x for x in everything), path, layout)


def _is_empty(line: str) -> bool:
    """Whether it is blank, or a comment that a person has put into JSON."""
    return not line.strip() or line.lstrip().startswith(("#", "//"))


def _table(rows: Iterator[tables.Row], path: FilePath, layout: Layout) -> Iterator[Record]:
    head = list(islice(rows, _HEADER_ROWS))
    for position, row in enumerate(head):
        names = [column_name(cell) for cell in row.cells]
        if layout.is_header(names):
            if twice := [name for name in names if name and names.count(name) > 1]:
                raise InputError(
                    f"{path}, line {row.line}: two columns are named {quote(twice[0])}"
                )
            return _named_rows(chain(head[position + 1 :], rows), names)
    is_title = [sum(map(bool, x.cells)) == 1 and not layout.is_data(_cells(x)) for x in head]
    if False in is_title:
        del head[: is_title.index(False)]
    if head and not layout.is_data(_cells(head[0])):
        raise InputError(
            f"{path}, line {head[0].line}: expected {layout.description}, "
            f"not {quote(', '.join(head[0].cells))}"
        )
    return (Record(row.line, _cells(row)) for row in chain(head, rows))


def _named_rows(rows: Iterator[tables.Row], names: list[str]) -> Iterator[Record]:
    for row in rows:
        cells = _cells(row)
        if len(cells) > len(names):
            problem = f"the row has {len(cells)} cells and the header has {len(names)}"
            yield Record(row.line, InputError(problem))
        elif all(re.fullmatch(r"(:?-+:?)?", cell) for cell in cells):
            continue  # the rule under the header of a Markdown table
        elif [column_name(cell) for cell in row.cells] != names:  # files joined end to end
            yield Record(row.line, dict(zip(names, cells, strict=False)))


def _cells(row: tables.Row) -> list[str]:
    """Without empty cells at the end, and a spreadsheet's decimal commas and mark for text."""
    cells = [
        cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell.removeprefix("'")
        for cell in row.cells
    ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _are_json_lines(first: str, second: str) -> bool:
    if not isinstance(_decoded(first), InputError):
        return True
    is_damaged_record = first.startswith('{"') and not first.rstrip().endswith(("[", ","))
    return is_damaged_record and isinstance(_decoded(second), dict)


def _decoded(line: str) -> Any:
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
    start = _skip(text, 0)
    line = text.count("\n", 0, start) + 1
    values = whole.values() if isinstance(whole, dict) else whole
    if isinstance(whole, dict) and layout.is_header([column_name(key) for key in whole]):
        return iter([Record(line, whole)])
    if not any(isinstance(value, dict | list) for value in values):
        return iter([Record(line, whole)] if whole else [])
    if isinstance(whole, dict) and len(whole) == 1 and isinstance(next(iter(values)), list):
        start = text.index("[", _DECODER.raw_decode(text, _skip(text, start + 1))[1])
    return _members(text, start)


def _members(text: str, at: int) -> Iterator[Record]:
    """The members of the valid JSON array or object that opens at `at`, each with its line."""
    is_object, line, counted = text[at] == "{", 1, 0
    while text[at] not in "]}" and text[at := _skip(text, at + 1)] not in "]}":
        line, counted, key = line + text.count("\n", counted, at), at, None
        if is_object:
            key, at = _DECODER.raw_decode(text, at)
            at = _skip(text, _skip(text, at) + 1)
        value, at = _DECODER.raw_decode(text, at)
        yield Record(line, value, key)
        at = _skip(text, at)


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def is_own_header(data: Any) -> bool:
    """Whether this is the first line of a file that modulon wrote."""
    return isinstance(data, dict) and str(data.get("format")).startswith("modulon-")
