"""Works out a report's entries: one for each class among the best rows of a result file."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from modulon.cmf.digits.limit import LimitOf
from modulon.cmf.equivalences.catalogue import NOT_LISTED, Catalogue
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.fields.continued_fractions import simplest_formula
from modulon.cmf.fields.field import CMF, from_description, step_of
from modulon.cmf.fields.reading import Reading
from modulon.cmf.formulas import pcf
from modulon.cmf.formulas.pcf import PCF
from modulon.cmf.naming.names import name_of_limit
from modulon.cmf.sweep import classes
from modulon.cmf.sweep.inputs.keys import Keys
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.walks.batches import map_items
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


def entries_of(rows: Sequence[ResultRow], header: Keys, catalogue: Catalogue) -> list[ClassEntry]:
    """Group rows that are in ranked order, unless their search has done so."""
    given = header.get("field")
    field = from_description(given) if isinstance(given, dict) else None
    rows = [row for row in rows if row["kind"] != "rational"]
    walks = {row["index"]: _walk_of(row, field, header.get("reading", {})) for row in rows}
    ungrouped = [row for row in rows if walks[row["index"]] and not row["class_size"]]
    first = {row["index"]: row for row in classes.first_rows(ungrouped, field, None)}
    later = {row["index"] for row in ungrouped} - first.keys()
    rows = [first.get(row["index"], row) for row in rows if row["index"] not in later]

    def completed(row: ResultRow) -> ClassEntry:
        walk = walks[row["index"]]
        entry = _completed(row, walk, catalogue) if walk else ClassEntry(row, None)
        return entry._replace(walk=None)  # it cannot be pickled

    return [x._replace(walk=walks[x.row["index"]]) for x in map_items(completed, rows)]


def _walk_of(row: ResultRow, field: CMF | None, options: Json) -> Walk | None:
    with suppress(InputError, InputTypeError):
        if not field and row["a"] and row["b"]:
            walk = pcf.prepare((row["a"], row["b"]), row["limit"])
            return walk if isinstance(walk, Walk) else None
        if field and isinstance(options, dict) and row["start"] and row["trajectory"]:
            chosen: Json = options
            reading = Reading.of(field.size, chosen).as_in(row)
            step = step_of(field, row["start"], row["trajectory"])
            return reading.walk(step, Limit.optional(row["limit"]))
    return None


def _completed(row: ResultRow, walk: Walk, catalogue: Catalogue) -> ClassEntry:
    row = dict(row)
    if not row["catalogue"]:
        classes.name_limit(row, walk, None, is_thorough=False)
        row |= classes.class_columns(walk, catalogue)
    elif catalogue.own and row["catalogue"] == NOT_LISTED:
        row["catalogue"] = classes.class_columns(walk, catalogue).get("catalogue")
    name = row["identified"] or row["limit"]
    if walk.is_fraction:
        return ClassEntry(row, walk, PCF(row["a"], row["b"]), name)
    try:
        formula = simplest_formula(walk)
    except WalkError:
        return ClassEntry(row, walk)
    return ClassEntry(row, walk, formula, _image_of(name, formula) if name else None)


def _image_of(name: str, formula: PCF) -> str | None:
    """Name a formula's limit with the default constants, or else as an image of a walk's name."""
    with suppress(InputError):
        limit = LimitOf(pcf.walk_of(formula))
        found = name_of_limit(limit, None, is_quick=True) or name_of_limit(limit, [Limit.of(name)])
        return found.text if found else None
    return None
