"""Reading the kernels' own constants, so that Python need not repeat them."""

import re
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent.parent
_COMMENT = re.compile(r"//.*")
_ENUM = re.compile(r"^enum\b[^{;]*\{([^}]*)\}", re.MULTILINE)
_NUMBER = re.compile(r"^(?:#define (\w+) +|constexpr \w+ (\w+) = )(\d+);? *$", re.MULTILINE)


@cache
def read_source(path: str) -> str:
    """The text of a kernel source. `path` is relative to the package."""
    return (PACKAGE / path).read_text(encoding="utf-8")


@cache
def constants(path: str) -> dict[str, int]:
    """The members of a source's enums, and its macros and constants that are decimal numbers.

    Only definitions that begin a line count. A member's own value must be a plain number.
    """
    text = _COMMENT.sub("", read_source(path))
    found = {macro or name: int(number) for macro, name, number in _NUMBER.findall(text)}
    for members in _ENUM.findall(text):
        value = -1
        for member in filter(str.strip, members.split(",")):
            name, _, number = member.partition("=")
            found[name.strip()] = value = int(number, 0) if number else value + 1
    return found
