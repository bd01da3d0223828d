"""The sheets of an .xlsx or .ods file, with each cell as the text that a CSV file would hold."""

import datetime
import io
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING

from modulon.errors import InputError
from modulon.io.files import FilePath

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

SHEET_DIGITS = 15
"""A spreadsheet keeps this many digits of a number."""
MAX_UNPACKED_BYTES = 1 << 31

_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# A fraction that was cut to 15 digits shows fewer than this once in a thousand times.
_ROUNDED_DIGITS = 13
# python-calamine gives an error, and a formula that was never calculated, as an empty cell, so a
# row of them would pass for a blank one. These turn such cells into text before it sees them.
_AS_TEXT = (
    (rb"""(<(?:\w+:)?c\s[^<>]*?\bt=["'])e(?=["'])""", rb"\1str"),
    (
        rb"""<((?:\w+:)?)c((?:\s+r=["']\w+["'])?)(?:\s(?![^<>]*\bt=["']str)[^<>]*)?>\s*"""
        rb"<\1f\b[^<>]*(?:/>|>[^<>]*</\1f>)\s*(?:<\1v\s*/>|<\1v></\1v>)?\s*</\1c>",
        rb'<\1c\2 t="str"><\1v>#UNCALCULATED!</\1v></\1c>',
    ),
    (rb' office:string-value=""(?=[^<>]*calcext:value-type="error")', b""),
    (rb' calcext:value-type="error"(?=[^<>]*>)', b""),
    (  # LibreOffice saves a formula that gave "" with no type, but with an empty paragraph
        rb"<table:table-cell(?=[^<>]* table:formula=)(?![^<>]*(?: office:value-type=|><text:p/>))",
        rb'\g<0> office:value-type="string" office:string-value="#UNCALCULATED!"',
    ),
)

Sheet = Callable[[], Iterator[tuple[int, list[str]]]]
"""Gives the rows of a sheet afresh, each with its number."""


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLE))


def read_sheets(data: bytes, path: FilePath) -> dict[str, Sheet]:
    """The sheets that are not empty, hidden ones too, by name."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        with CalamineWorkbook.from_filelike(_with_errors_as_text(data, path)) as book:
            names = [x.name for x in book.sheets_metadata if x.typ == SheetTypeEnum.WorkSheet]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise _unreadable(path, error) from None
    return {sheet.name: partial(_rows, sheet, path) for sheet in sheets if sheet.start}


def _unreadable(path: FilePath, cause: object) -> InputError:
    return InputError(f"{path} cannot be read as a workbook ({cause}): save it as CSV or .xlsx")


def _with_errors_as_text(data: bytes, path: FilePath) -> io.BytesIO:
    if data.startswith(_OLE):
        raise _unreadable(path, "it is an .xls file, or has a password")
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for name, part in _parts(data, path).items():
            if name == "xl/workbook.bin":
                raise _unreadable(path, "it is an .xlsb file")
            for pattern, replacement in _AS_TEXT:
                part = re.sub(pattern, replacement, part)
            target.writestr(name, part)
    copy.seek(0)
    return copy


def _parts(data: bytes, path: FilePath) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) <= MAX_UNPACKED_BYTES:
                return {name: archive.read(name) for name in archive.namelist() if name}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise _unreadable(path, error) from None
    raise InputError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB: save it as CSV")


def _rows(sheet: "CalamineSheet", path: FilePath) -> Iterator[tuple[int, list[str]]]:
    # iter_rows begins at row 1, but at the first column in use.
    margin = [""] * (sheet.start or (0, 0))[1]
    number = 0
    try:
        for number, values in enumerate(sheet.iter_rows(), 1):
            yield number, [*margin, *map(_text, values)]
    except OverflowError:
        raise InputError(
            f"{path}, line {number + 1}: a number is too large for the format of its cell, a time"
        ) from None


def _text(value: object) -> str:
    """Write a value as a CSV file would hold it.

    A date is put in angle brackets, or a formula's reader would take 2020-01-02 for 2017.
    """
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value)
    if isinstance(value, datetime.date):
        return f"<date {value}>"
    if isinstance(value, datetime.time | datetime.timedelta):
        return f"<time {value}>"
    return str(value).replace("\N{NO-BREAK SPACE}", " ").strip()


def _number(value: float) -> str:
    """A number that may have been rounded gets an exponent, which readers of exact ones refuse."""
    if not math.isfinite(value):
        return str(value)
    number = Decimal(str(value or 0)).normalize()
    if value == int(value):
        is_exact = abs(value) < 10**SHEET_DIGITS
    else:
        is_exact = len(number.as_tuple().digits) < _ROUNDED_DIGITS
    return format(number, "f" if is_exact else "E")
