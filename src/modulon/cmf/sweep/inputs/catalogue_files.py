"""Reads a user's own catalogue, and looks formulas up in it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from modulon.cmf.equivalences.catalogue import Catalogue, Entry, Standing
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.formulas.pcf import PCF, FormulaLike, as_formula
from modulon.cmf.sweep.inputs.formula_files import Formula, formula_of, read_formulas
from modulon.cmf.sweep.inputs.records import Record
from modulon.errors import InputError, InputTypeError
from modulon.io.files import FilePath

CatalogueLike: TypeAlias = FilePath | Iterable[object] | None
"""A file of formulas, or a list of entries, formulas and mappings with a file's columns."""

_OWN_LIST = "your list"


def look_up(formula: FormulaLike, catalogue: CatalogueLike = None) -> Standing:
    """Tell whether a continued fraction is equivalent to a known one, or to one of your own.

    Parameters
    ----------
    formula : PCF, pair (a, b), or anything else that `PCF` takes
    catalogue : path or list, optional
        Your own formulas, which are tried before modulon's. A file has the columns a and
        b, and perhaps name, limit and source. A list holds formulas, or mappings with those keys.

    Returns
    -------
    Standing
        It prints as "equivalent to" an entry, with its source, or as "not in the catalogue", which
        does not mean that the formula is new. It holds the `entry` and the `equivalence`.
        A fraction that ends gets "only its tail is equivalent to" an entry.

    Raises
    ------
    ValueError
        If the formula, or a row of your catalogue, cannot be read.

    Examples
    --------
    >>> print(look_up(("2n + 3", "n(n + 2)")))
    equivalent to Gauss's fraction for pi (classical)
    >>> print(look_up(("5n + 7", "n^2 + 2n + 1")))
    not in the catalogue
    >>> print(look_up(("5n + 7", "n^2 + 2n + 1"), [{"a": "5n + 2", "b": "n^2", "name": "mine"}]))
    equivalent to mine (your list)
    """
    pcf = as_formula(formula)
    return Catalogue(own_entries(catalogue)).look_up(pcf)


def own_entries(catalogue: CatalogueLike) -> list[Entry]:
    """Read the entries of a file or of a list."""
    if catalogue is None:
        return []
    if isinstance(catalogue, str | os.PathLike):
        return read_catalogue(catalogue)
    if isinstance(catalogue, Mapping | bytes) or not isinstance(catalogue, Iterable):
        kind = type(catalogue).__name__
        raise InputTypeError(f"catalogue must be a file's path or a list of formulas, not {kind}")
    entries = []
    for position, item in enumerate(catalogue):
        try:
            entries.append(_listed_entry(item))
        except (InputError, InputTypeError) as error:
            raise type(error)(f"catalogue[{position}]: {error}") from None
    return entries


def read_catalogue(path: FilePath) -> list[Entry]:
    """Read a file with the columns a and b, and perhaps name, limit and source.

    A row that cannot be read is an error, since without it a known formula would seem unlisted.
    """
    entries = []
    for row in read_formulas(path):
        try:
            entries.append(_entry(row, f"{Path(path).name}, line {row.line}"))
        except (InputError, InputTypeError) as error:
            raise InputError(f"{path}, line {row.line}: {error}") from None
    if not entries:
        raise InputError(f"the catalogue {path} holds no formulas")
    return entries


def _listed_entry(item: object) -> Entry:
    if isinstance(item, Entry):
        return item
    if isinstance(item, Mapping):
        return _entry(formula_of(Record(0, {str(k): v for k, v in item.items()})), _OWN_LIST)
    formula = PCF(item)
    return Entry(repr(formula), formula, None, _OWN_LIST)


def _entry(row: Formula, place: str) -> Entry:
    if row.problem:
        raise InputError(row.problem)
    formula = PCF(row.a, row.b)
    Limit.optional(row.limit)
    name = row.name if row.name != row.source else None  # a search names a row by its source
    return Entry(
        _one_line(name or repr(formula)), formula, row.limit, _one_line(row.source or place)
    )


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
