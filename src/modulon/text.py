"""Turning the bytes of a user's file into text."""

from modulon.errors import InputError

# What editors, shells and spreadsheets save. A short list keeps a file of a few digits from
# being taken for a rare code page.
_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be",
    "utf-32", "utf-32-le", "utf-32-be", "cp1252",
)  # fmt: skip


def decode(data: bytes, name: object = "the file") -> str:
    """The text of a whole file, without its byte order mark. Errors call the file `name`.

    A byte that stands for no character becomes U+FFFD, which no number, formula or key holds.
    """
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise InputError(f"{name} is not a text file")
    return data.decode(found["encoding"], "replace")
