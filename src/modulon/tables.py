"""Reading text and tables as people and spreadsheets save them."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from modulon import files
from modulon.errors import InputError
from modulon.files import FilePath

MAX_LINE_CHARACTERS = 1 << 24
_SNIFFED_LINES = 200
_WINDOWS_TEXT = "modulon-cp1252"
_DELIMITERS = ("\t", ";", ",", "|")  # in order of preference, where they fit equally well
_FOREIGN_FORMATS = {b"PK\x03\x04": "a workbook or an archive", b"\xd0\xcf\x11\xe0": "a workbook"}


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS_TEXT, _as_windows_text)


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if len(head) >= 4 and head[0] and head[2] and not (head[1] or head[3]):
        return "utf-16-le"
    return "utf-8-sig"


@contextmanager
def reading_text(path: FilePath, errors: str = _WINDOWS_TEXT) -> Iterator[TextIO]:
    """A text file in UTF-8, UTF-16, UTF-32 or Windows-1252, with any BOM and line ends."""
    with files.reading(path) as file:
        buffered: Any = file if hasattr(file, "peek") else io.BufferedReader(file)
        head = buffered.peek(4)[:4]
        if head in _FOREIGN_FORMATS:
            raise InputError(f"{path} is {_FOREIGN_FORMATS[head]}, not text: save it as CSV")
        text = io.TextIOWrapper(buffered, _encoding(head), errors=errors)
        try:
            yield text
        finally:
            text.detach()


def read_lines(path: FilePath, errors: str = _WINDOWS_TEXT) -> Iterator[str]:
    """The lines of a text file, with their ends. `errors` handles bytes that are not UTF-8."""
    with reading_text(path, errors) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{path}, line {number}: longer than {MAX_LINE_CHARACTERS - 1:,} characters"
                )
            if "\0" in line:
                raise InputError(f"{path} is not a text file: line {number} holds a NUL byte")
            yield line.rstrip("\x1a")  # the end-of-file mark of old Windows programs


class Row(NamedTuple):
    line: int
    """Where the row begins in the file, counting from 1."""
    cells: list[str]


def read_rows(path: FilePath) -> Iterator[Row]:
    """The rows of a table, lazily, without blank rows and ``#`` comments.

    Cells may be parted by commas, semicolons, tabs or bars, and are stripped of white space.
    Title rows and headers are the caller's to recognise.
    """
    return parse_rows(read_lines(path), path)


def parse_rows(lines: Iterator[str], path: FilePath) -> Iterator[Row]:
    """`read_rows` for a caller that has already opened the file and looked at its first lines."""
    head = list(islice(lines, _SNIFFED_LINES))
    declared = re.fullmatch(r'"?sep=(.)"?\n?', head[0], re.IGNORECASE) if head else None
    if declared:
        head[0] = "\n"
    delimiter = declared[1] if declared else max(_DELIMITERS, key=lambda mark: _fit(head, mark))
    reader = _reader(chain(head, lines), delimiter)
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells) and not cells[0].startswith("# ") and cells[0] != "#":
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}") from None


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _fit(lines: list[str], delimiter: str) -> int:
    """How many lines `delimiter` cuts into the same number of cells, more than one."""
    try:
        widths = Counter(len(cells) for cells in _reader(lines, delimiter) if len(cells) > 1)
    except csv.Error:
        return 0
    return max(widths.values(), default=0)
