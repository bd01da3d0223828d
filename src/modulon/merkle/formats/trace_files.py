"""Reading a table of field elements from a .npy file, or from a table as people save it."""

import re
from array import array
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from modulon.device.array_types import HostArray
from modulon.errors import InputError
from modulon.field.goldilocks import P
from modulon.io import tables, titles
from modulon.io.files import FilePath
from modulon.io.tables import TableRow
from modulon.io.workbooks import SHEET_DIGITS

_NUMBER = re.compile(r"[-+\u2212]?(0[xX][0-9a-fA-F]+|[0-9][0-9.,_'\s]*([eE][-+]?[0-9]+)?)")
_PLAIN = re.compile(r"[0-9]{1,40}|0[xX][0-9a-fA-F]{1,40}")
_GROUPED = re.compile(
    r"[1-9][0-9]{0,2}(?:([,_'\s])[0-9]{3}(?:\1[0-9]{3}){0,9}|(?:\.[0-9]{3}){2,9})"
)
_DECIMAL = re.compile(r"[0-9]{1,40}([.,][0-9]{0,40})?([eE][-+]?[0-9]{1,3})?")
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}[.,]000")
_KEEP_DIGITS = "Save the table again from its source, as .npy or with the cells as text"


def read(path: FilePath) -> HostArray:
    """The table (rows, columns). The values in a .npy file are the caller's to check."""
    table = _read_npy(path) if _is_npy(path) else _read_table(path)
    return table[:, None] if table.ndim == 1 else table


def _is_npy(path: FilePath) -> bool:
    if not Path(path).is_file():  # a pipe cannot be looked at twice
        return False
    with Path(path).open("rb") as file:
        return file.read(6) == b"\x93NUMPY"


def _read_npy(path: FilePath) -> HostArray:
    try:
        table: HostArray = np.load(path, mmap_mode="r", allow_pickle=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    except Exception as error:  # NumPy's parser lets through whatever a damaged header raises
        raise InputError(f"{path} is not a whole .npy file of integers: {error}") from None
    if table.dtype.kind not in "iu":
        raise InputError(
            f"{path} has type {table.dtype}; field elements must be integers, such as uint64"
        )
    return table


def _read_table(path: FilePath) -> NDArray[np.uint64]:
    header, rows = _skip_headings(map(_trim, tables.read_rows(path, _has_numbers)), path)
    first = next(rows)
    if len(header) > len(first.cells):
        raise InputError(
            f"{path}, line {first.line}: the column {header[-1][:60]!r} of the header has no value"
        )
    # A spreadsheet pads rows with empty cells, and may leave the first columns empty.
    margin = next(place for place, cell in enumerate(first.cells) if cell)
    width, words = len(first.cells) - margin, array("Q")
    for line, cells in chain([first], rows):
        if margin and any(cells[:margin]):
            raise InputError(f"{path}, line {first.line}, column 1: the cell is empty")
        if len(cells) - margin != width:
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, where line {first.line} "
                f"has {len(first.cells)}"
            )
        words.extend(_elements(cells[margin:], f"{path}, line {line}", margin))
    table = np.frombuffer(words, np.uint64).reshape(-1, width)
    if not all("x" in cell.lower() for cell in first.cells[margin:]):  # hex is never rounded
        _refuse_rounded(table, path)
    return _without_labels(table, header[margin:], f"{path}, line {first.line}")


def _without_labels(table: NDArray[np.uint64], names: list[str], where: str) -> NDArray[np.uint64]:
    """Drop the row numbers that pandas and R add. Numbers that only may be labels are refused."""
    count, width = table.shape
    if (
        not names
        and count > 2
        and (count - 1).bit_count() == 1
        and table[0].tolist() == [*range(width)]
    ):
        raise InputError(
            f"{where}: the number of rows is {count}; it must be a power of two. "
            "If this line only numbers the columns, remove it"
        )
    counts_rows = table[0, 0] <= 1 and (np.diff(table[:, 0]) == 1).all()
    unnamed_first = len(names) == width > 1 and not names[0]
    if unnamed_first and counts_rows:
        return table[:, 1:]
    if (unnamed_first and all(names[1:])) or (counts_rows and len(names) == width - 1 > 0):
        raise InputError(
            f"{where}: the first column has no name, so it may be row labels: name it or remove it"
        )
    return table


def _trim(row: TableRow) -> TableRow:
    """Drop empty cells at the end."""
    while not row.cells[-1]:
        row.cells.pop()
    return row


def _split(row: TableRow) -> TableRow:
    """Cut a line that has only spaces between its numbers."""
    return TableRow(row.line, re.split(" +", row.cells[0])) if len(row.cells) == 1 else row


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.lstrip("'=\"").rstrip('"')))


def _has_numbers(rows: Iterator[TableRow]) -> bool:
    return any(titles.could_be_data(row.cells, _is_number, None) for row in rows)


def _is_data(row: TableRow) -> bool:
    has_number = any(map(_is_number, _split(row).cells))
    return has_number and titles.could_be_data(row.cells, _is_number, None)


def _skip_headings(
    rows: Iterator[TableRow], path: FilePath
) -> tuple[list[str], Iterator[TableRow]]:
    """The names of the columns, if there are any, and the rows from the first that is data."""
    above, first = titles.find_start(rows, _is_data)
    if first is None:
        raise InputError(f"{path} holds no rows of numbers")
    titles.refuse_data(_damaged_rows(above, first), path, "is not a row of whole numbers")
    header, second = _names(above[-1]) if above else [], list(islice(rows, 1))
    # pandas heads unnamed columns with their numbers, and then numbers the rows from 0.
    is_numbered = first.cells == ["", *map(str, range(len(first.cells) - 1))]
    if is_numbered and not header and second and second[0].cells[0] == "0":
        return first.cells, chain(second, rows)
    return header, map(_split, chain([first], second, rows))


def _names(row: TableRow) -> list[str]:
    """The names in a header.

    Words with only spaces between them are a title, unless they are quoted as R quotes names.
    """
    return _split(row).cells if len(row.cells) > 1 or row.cells[0].endswith('"') else []


def _damaged_rows(above: list[TableRow], first: TableRow) -> Iterator[TableRow]:
    """Give those of the rows above the table's `first` row that may be data.

    If spaces separate the cells of the first row, these rows are cut at spaces too.
    """
    width, is_spaced = sum(map(bool, _split(first).cells)), len(first.cells) == 1
    has_header = bool(above) and len(_split(above[-1]).cells) == len(_split(first).cells)
    for row in above:
        cells = _split(row).cells if is_spaced and len(_split(row).cells) == width else row.cells
        above_header = has_header and row is not above[-1]
        if titles.could_be_data(cells, _is_number, width, above_header=above_header):
            yield TableRow(row.line, cells)
        if len(row.cells) == width > 2:  # below what may be the header, a short row is data too
            width = 2


def _elements(cells: list[str], where: str, margin: int) -> list[int]:
    digits = "".join(cells).encode()  # the test of bytes is faster, and knows only ASCII's digits
    if digits.isdigit() and all(cells) and max(map(len, cells)) <= 20:
        values = list(map(int, cells))
        if max(values) < P:
            return values
    values = []
    for column, cell in enumerate(cells, margin + 1):
        try:
            values.append(_element(cell))
        except InputError as error:
            raise InputError(f"{where}, column {column}: {cell[:60]!r} {error}") from None
    return values


def _element(cell: str) -> int:
    """Read one cell. An error's text is the end of a sentence that begins with the cell."""
    text = re.sub(r"""^'|^="(.*)"$""", r"\1", cell).removeprefix("+")  # these mark a cell as text
    if not text:
        raise InputError("is empty")
    if text[0] in "-\u2212":
        raise InputError("is negative; write p minus its size")
    if _AMBIGUOUS.fullmatch(text):
        raise InputError("may be in ones or in thousands; write it with digits alone")
    if _PLAIN.fullmatch(text):
        value = int(text, 16 if text[:2].lower() == "0x" else 10)
    elif _GROUPED.fullmatch(text):
        value = int(re.sub(r"\D", "", text))
    elif _DECIMAL.fullmatch(text):
        value = _from_float(Decimal(text.replace(",", ".")))
    else:
        raise InputError("is not a whole number")
    if value >= P:
        raise InputError(f"is not below p = {P}")
    return value


def _from_float(number: Decimal) -> int:
    """Accept 5.0, but nothing whose last digits a double or a narrow column may have rounded."""
    if number >= 10**SHEET_DIGITS or (number and int(number.as_tuple().exponent) > 0):
        raise InputError(f"is a rounded number, which has lost digits. {_KEEP_DIGITS}")
    if number != int(number):
        raise InputError("is not a whole number")
    return int(number)


def _refuse_rounded(table: NDArray[np.uint64], path: FilePath) -> None:
    """Refuse a table whose large numbers a spreadsheet has cut to 15 digits and padded with zeros.

    Only one in 10^4 of the field's large elements ends in so many zeros by chance.
    """
    example = None
    for start in range(0, table.size, 1 << 16):
        words = table.reshape(-1)[start : start + (1 << 16)]
        large = words[words >= 10**18]
        if (large % np.where(large >= 10**19, 10**5, 10**4).astype(np.uint64)).any():
            return
        example = next(iter(large[large % 10**8 > 0]), example)
    if example is not None:
        raise InputError(
            f"{path} has lost digits: every large number, such as {example}, ends in zeros after "
            f"{SHEET_DIGITS} digits, as from a spreadsheet. {_KEEP_DIGITS}, or in hex"
        )
