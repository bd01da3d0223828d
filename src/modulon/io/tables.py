"""Reading text and tables as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from modulon.errors import InputError
from modulon.io import files, text, workbooks
from modulon.io.files import FilePath

MAX_LINE_CHARACTERS = 1 << 24
_SNIFFED_LINES = 200
_DELIMITERS = ("\t", ";", ",", "|")  # in order of preference, where they fit equally well
_FENCE = re.compile(r"```\s*([A-Za-z][\w+-]*)?\s*")


class TableRow(NamedTuple):
    line: int
    """Where the row begins in the file, or its number in the sheet, counting from 1."""
    cells: list[str]


IsTable = Callable[[Iterator[TableRow]], bool]
"""Whether the rows of a sheet hold a table of the kind that is wanted, and not only notes."""


def read_rows(path: FilePath, is_table: IsTable = any) -> Iterator[TableRow]:
    """The rows of a table in text or in a workbook, without blank rows and ``#`` comments.

    Cells are stripped of white space. Title rows and headers are the caller's to recognise.
    """
    with files.reading(path) as file:
        data = file.read()
    if workbooks.is_workbook(data):
        return sheet_rows(data, path, is_table)
    return parse_rows(*find_delimiter(text_lines(data, path)), path)


def sheet_rows(data: bytes, path: FilePath, is_table: IsTable) -> Iterator[TableRow]:
    """The rows of the one sheet that holds a table. To choose among several would lose rows."""

    def rows(sheet: workbooks.Sheet) -> Iterator[TableRow]:
        return (TableRow(line, cells) for line, cells in sheet() if not _is_blank(cells))

    sheets = workbooks.read_sheets(data, path)
    names = [name for name, sheet in sheets.items() if is_table(rows(sheet))]
    if len(names) > 1:
        raise InputError(
            f"{path} has a table in each of the sheets {', '.join(map(repr, names))}: "
            "save the one that you mean as a file of its own"
        )
    return rows(sheets[(names or [*sheets])[0]]) if sheets else iter(())


def text_lines(data: bytes, path: FilePath) -> Iterator[str]:
    """The lines of a whole file, with their ends. Markdown's fences become blank lines."""
    if workbooks.is_workbook(data):
        raise InputError(f"{path} is a workbook or an archive, not text")
    reader = text.reader(data.rstrip(text.END_MARK.encode()), path)
    for number, line in enumerate(iter(lambda: reader.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path}, line {number}: longer than {MAX_LINE_CHARACTERS - 1:,} characters"
            )
        if "\0" in line:
            raise InputError(f"{path} is not a text file: line {number} holds a NUL byte")
        yield "\n" if line[0] == "`" and _FENCE.fullmatch(line) else line.rstrip(text.END_MARK)


def find_delimiter(lines: Iterator[str]) -> tuple[Iterator[str], str]:
    """The lines again, and whether commas, semicolons, tabs or bars separate their cells."""
    head = list(islice(lines, _SNIFFED_LINES))
    if declared := head and re.fullmatch(r'"?sep=([^"\n])"?\n?', head[0], re.IGNORECASE):
        return chain(["\n"], head[1:], lines), declared[1]
    plain = [line for line in head if not _is_comment(line)]
    return chain(head, lines), max(_DELIMITERS, key=lambda mark: _fit(plain, mark))


def parse_rows(lines: Iterator[str], delimiter: str, path: FilePath) -> Iterator[TableRow]:
    """Cut lines of text into rows, without blank rows and comments."""
    taken: list[str] = []  # the lines of the current row

    def feed() -> Iterator[str]:
        for line in lines:
            # A quotation mark in a comment must not open a cell.
            taken.append("\n" if "#" in line and not taken and _is_comment(line) else line)
            yield taken[-1]

    number = 1
    try:
        for record in _reader(feed(), delimiter):
            if len(taken) > 1 and not _quotes_pair_up(taken, delimiter):
                raise InputError(f"{path}, line {number}: a quotation mark is not closed")
            cells = list(map(str.strip, record))
            if not _is_blank(cells):
                yield TableRow(number, cells)
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: {error}") from None


def _is_comment(line: str) -> bool:
    return line.lstrip(" ").startswith("# ")


def _is_blank(cells: list[str]) -> bool:
    """Whether a row is empty, or holds only a comment, which a spreadsheet may have quoted."""
    return not any(cells) or (cells[0][:2] in ("#", "# ") and not any(cells[1:]))


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict)


def _quotes_pair_up(lines: list[str], delimiter: str) -> bool:
    """Whether every quotation mark is closed.

    A stray one makes one cell of all the rows up to the next, or to the end.
    """
    try:
        list(_reader(lines, delimiter, strict=True))
    except csv.Error:
        return False
    return True


def _fit(lines: list[str], delimiter: str) -> int:
    """How many lines `delimiter` cuts into the same number of cells, more than one."""
    try:
        widths = Counter(len(cells) for cells in _reader(lines, delimiter) if len(cells) > 1)
    except csv.Error:
        return 0
    return max(widths.values(), default=0)
