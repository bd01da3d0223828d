"""Lists of roots and file names, in the form that sha256sum writes and reads."""

import re
from collections.abc import Iterator

from modulon.io import files, text
from modulon.io.files import FilePath

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
_LINE = re.compile(r"\s*(\\?)(?:0[xX])?([0-9a-fA-F]{64})(?: [ *]?|\t)([^\0\n]+)")


def escape(name: str) -> tuple[str, str]:
    """Return the backslash that begins a line if its name needs escapes, and the escaped name."""
    escaped = name.translate(str.maketrans(_ESCAPES))
    return "\\" * (escaped != name), escaped


def write_line(root: str, name: str) -> str:
    mark, escaped = escape(name)
    return f"{mark}{root}  {escaped}"


def read_list(path: FilePath) -> Iterator[tuple[int, tuple[str, str] | None]]:
    """Give the number and the `read_line` of each line that is not empty or a comment."""
    with files.reading(path) as file:
        lines = enumerate(text.reader_of_names(file.read()), 1)
    return ((number, read_line(line)) for number, line in lines if not line.startswith(("#", "\n")))


def read_line(line: str) -> tuple[str, str] | None:
    """Return the root in lower-case hex and the name, or None if the line is not of this form."""
    parts = _LINE.fullmatch(line.removesuffix("\n"))
    if parts is None:
        return None
    mark, root, name = parts.groups()
    if mark:
        plain = {escaped: character for character, escaped in _ESCAPES.items()}
        name = re.sub(r"\\[\\nr]", lambda found: plain[found[0]], name)
    return root.lower(), name
