"""Works out a report's entries: one for each class among the best rows of a result file."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from flint import fmpz_mat

from modulon.cmf.equivalences.catalogue import Catalogue
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.fields.continued_fractions import simplest_formula, simplest_fraction
from modulon.cmf.fields.field import CMF, from_description, step_of
from modulon.cmf.fields.reading import Reading
from modulon.cmf.formulas import pcf
from modulon.cmf.formulas.pcf import PCF
from modulon.cmf.naming.forms import Name, quotient
from modulon.cmf.naming.names import name_of_value
from modulon.cmf.sweep import classes
from modulon.cmf.sweep.inputs.keys import Keys
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.walks.batches import map_items
from modulon.cmf.walks.measure import Prepared
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk
from modulon.errors import InputError, InputTypeError
from modulon.io.text import Json


class ClassEntry(NamedTuple):
    """The best row of a class, with the columns of a class filled in as far as they can be."""

    row: ResultRow
    walk: Walk | None
    """It is None where the file says too little: a table has no field."""
    formula: PCF | None = None
    formula_limit: str | None = None
    """The name of the formula's limit, which for a field's walk is a Mobius image of the row's."""


class _Field(NamedTuple):
    """What the header of a field's search records."""

    field: CMF
    reading: Reading


def entries_of(rows: Sequence[ResultRow], header: Keys, catalogue: Catalogue) -> list[ClassEntry]:
    """Group rows that are in ranked order, unless their search has done so."""
    searched = _field_of(header)
    rows = [row for row in rows if row["kind"] != "rational"]
    walks = {row["index"]: _walk_of(row, searched) for row in rows}
    ungrouped = [row for row in rows if walks[row["index"]] and not row["class_size"]]
    grouped = classes.first_rows(ungrouped, searched.field if searched else None, None)
    first = {row["index"]: row for row in grouped}
    later = {row["index"] for row in ungrouped} - first.keys()
    rows = [first.get(row["index"], row) for row in rows if row["index"] not in later]

    def completed(row: ResultRow) -> ClassEntry:
        """The entry has no walk yet, since that cannot be pickled."""
        if not (walk := walks[row["index"]]):
            return ClassEntry(row, None)
        shorter = classes.unfolded(row, *searched) if searched else None
        return _completed(dict(row), shorter or walk, catalogue)

    entries = [x._replace(walk=walks[x.row["index"]]) for x in map_items(completed, rows)]
    return [entry for entry in entries if entry.row["kind"] != "rational"]


def _field_of(header: Keys) -> _Field | None:
    given, options = header.get("field"), header.get("reading", {})
    if isinstance(given, dict) and isinstance(options, dict):
        field = from_description(given)
        chosen: Json = options
        with suppress(InputError, InputTypeError):
            return _Field(field, Reading.of(field.size, chosen))
    return None


def _walk_of(row: ResultRow, searched: _Field | None) -> Walk | None:
    """Make a row's walk again. An edited row may have none, or one that has no limit."""
    walk: Prepared | None = None
    with suppress(InputError, InputTypeError):
        if searched and row["start"] and row["trajectory"]:
            step = step_of(searched.field, row["start"], row["trajectory"])
            walk = searched.reading.as_in(row).walk(step, Limit.optional(row["limit"]))
        elif not searched and row["a"] and row["b"]:
            walk = pcf.prepare((row["a"], row["b"]), row["limit"])
    return walk if isinstance(walk, Walk) and walk.is_endless else None


def _completed(row: ResultRow, walk: Walk, catalogue: Catalogue) -> ClassEntry:
    if not row["catalogue"]:
        classes.name_limit(row, walk, None, is_thorough=False)
        row |= classes.class_columns(walk, catalogue)
    try:
        formula = simplest_formula(walk)
    except WalkError:
        return ClassEntry(row, None)
    if catalogue.own and (standing := catalogue.look_up(formula)).entry in catalogue.own:
        row["catalogue"] = str(standing)
    limit = _exact(row["identified"]) or _exact(row["limit"])
    if walk.is_fraction:
        return ClassEntry(row, None, PCF(row["a"], row["b"]), limit.text if limit else None)
    name = _preimage(limit, simplest_fraction(walk).mobius) if limit else None
    return ClassEntry(row, None, formula, name)


def _exact(text: str | None) -> Limit | None:
    """Read a limit that an equation can state, which a decimal is not."""
    with suppress(InputError):
        if text and (limit := Limit.of(text)).n_decimal_digits is None:
            return limit
    return None


def _preimage(limit: Limit, mobius: fmpz_mat) -> str:
    """Write the number that a Mobius map takes to a limit, in terms of the limit's constants."""
    name = _as_quotient(limit)
    p, q, r, s = map(int, mobius.entries())
    pairs = [*zip(name.numerator, name.denominator, strict=True)]
    top, bottom = [s * x - q * y for x, y in pairs], [p * y - r * x for x, y in pairs]
    return quotient([*map(Limit.of, name.constants)], top, bottom).text


@functools.lru_cache(maxsize=64)  # the walks of one field mostly share a few limits
def _as_quotient(limit: Limit) -> Name:
    return name_of_value(limit.text, None) or quotient([limit], [0, 1], [1, 0])
