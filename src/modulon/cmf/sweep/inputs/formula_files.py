"""Reads files of continued fractions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from modulon.cmf.expressions import grammar, rational
from modulon.cmf.expressions.grammar import quote
from modulon.cmf.formulas.pcf import PCF
from modulon.cmf.sweep.inputs.records import Layout, Record, column_name, read_each
from modulon.cmf.walks.walk import checked_depth
from modulon.errors import InputError
from modulon.io.files import FilePath

_HEADINGS = {
    "a": ("a", "a_n", "an", "a(n)", "a[n]", "a_(n)"),
    "b": ("b", "b_n", "bn", "b(n)", "b[n]", "b_(n)"),
    "both": ("ab", "pcf", "formula"),
    "limit": ("limit", "lim", "l"),
    "depth": ("depth", "delta_depth"),
    "name": ("name", "title", "id", "source"),
    "source": ("source", "reference"),
}
_BLANKS = ("", "-", "?", "none", "null", "nan", "na", "n/a", "#n/a", "unknown")


class Formula(NamedTuple):
    """A row as it was written. Its expressions are not read until it is walked."""

    line: int
    a: str | None = None
    b: str | None = None
    limit: str | None = None
    depth: str | None = None
    name: str | None = None
    problem: str = ""
    source: str | None = None

    def own_depth(self) -> int | None:
        if self.depth is None:
            return None
        depth = rational.number(self.depth)
        if depth.q != 1:
            raise InputError(f"depth must be an integer, not {quote(self.depth)}")
        return checked_depth(int(depth.p), least=1)


def read_formulas(path: FilePath) -> Iterator[Formula]:
    """Read a table with columns a, b and perhaps limit, depth, name and source, or such JSON."""
    layout = Layout("a header with the columns a and b", _is_header, _parse_row)
    return read_each(path, layout, formula_of, lambda line, problem: Formula(line, problem=problem))


def _is_header(names: list[str]) -> bool:
    has = {role for role, headings in _HEADINGS.items() if any(x in names for x in headings)}
    return {"a", "b"} <= has or "both" in has


def _parse_row(cells: list[str]) -> PCF:
    return PCF(*(_split(cells[0]) if len(cells) == 1 else cells[:2]))


def formula_of(record: Record) -> Formula:
    """Take a row from a mapping of headings to cells, or from a list of a, b and a limit."""
    data = record.data
    if isinstance(data, list) and 1 <= len(data) <= 3:
        data = dict(zip(("ab",) if len(data) == 1 else ("a", "b", "limit"), data, strict=False))
    if not isinstance(data, dict):
        raise InputError(f"expected a, b and perhaps a limit, not {quote(str(data))}")
    named = {column_name(key): value for key, value in data.items() if not _is_blank(value)}
    given = {
        role: next((named[heading] for heading in headings if heading in named), None)
        for role, headings in _HEADINGS.items()
    }
    both, labels = given.pop("both"), (given.pop("name"), given.pop("source"))
    name, source = (None if label is None else str(label) for label in labels)
    if given["a"] is None and given["b"] is None and both is not None:
        given["a"], given["b"] = _split(both)
    texts = {role: None if x is None else grammar.as_text(x) for role, x in given.items()}
    missing = [term for term in "ab" if texts[term] is None]
    ambiguity = record.ambiguity(texts[role] for role in ("a", "b", "depth"))
    problem = f"the row has no {missing[0]}" if missing else ambiguity
    return Formula(record.line, **texts, name=name, problem=problem, source=source)


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in _BLANKS)


def _split(both: object) -> list[object]:
    """Take a and b from a list, or from text such as PCF(2, n**2) or ['2', 'n**2']."""
    if isinstance(both, str) and (match := re.fullmatch(r"(?:PCF\s*)?[(\[](.*)[)\]]", both)):
        both = [term.strip(" '\"") for term in match[1].split(",")]
    if not isinstance(both, list) or len(both) != 2:
        raise InputError(f"expected a formula such as PCF(2, n**2), not {quote(str(both))}")
    return both
