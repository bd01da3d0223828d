"""Turning the bytes of a user's file into text."""

import io
from typing import Any, TextIO, TypeAlias

from modulon.errors import InputError

Json: TypeAlias = Any
"""A value parsed from JSON or TOML, whose type is known only once it has been checked."""

END_MARK = "\x1a"
"""What old Windows programs put at the end of a file."""

# What editors, shells and spreadsheets save. A short list keeps a file of a few digits from
# being taken for a rare code page.
_UNICODE = (
    "utf-32", "utf-32-le", "utf-32-be", "utf-16", "utf-16-le", "utf-16-be",
    "ascii", "utf-8-sig", "utf-8",
)  # fmt: skip
_ENCODINGS = (*_UNICODE, "cp1252")


def decode(data: bytes, name: object = "the file") -> str:
    """The text of a whole file, without its byte order mark. Errors call the file `name`.

    A byte that stands for no character becomes U+FFFD, which no number, formula or key holds.
    """
    return data.decode(encoding_of(data, name), "replace")


def reader(data: bytes, name: object) -> TextIO:
    """Decode a file a line at a time, with any line ends, so that no second copy is held."""
    return io.TextIOWrapper(io.BytesIO(data), encoding_of(data, name), "replace")


def reader_of_names(data: bytes) -> TextIO:
    """Decode a list of file names. A name may hold any bytes, and these are kept."""
    encoding = _detect(data, _UNICODE) or "utf-8"
    return io.TextIOWrapper(io.BytesIO(data), encoding, "surrogateescape")


def encoding_of(data: bytes, name: object) -> str:
    """The encoding in which `decode` reads these bytes."""
    encoding = _detect(data, _ENCODINGS)
    if encoding is None:
        raise InputError(f"{name} is not a text file")
    return encoding


def _detect(data: bytes, encodings: tuple[str, ...]) -> str | None:
    """Choose among `encodings`, or the last if none fits. Bytes that are not text give None."""
    import chardet

    return chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=encodings, no_match_encoding=encodings[-1]
    )["encoding"]
