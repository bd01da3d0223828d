"""Groups ranked rows into classes of equivalent walks, and fills in the columns of a class."""

from collections.abc import Sequence
from contextlib import suppress

from modulon.cmf.digits.limit import LimitOf
from modulon.cmf.equivalences.catalogue import Catalogue
from modulon.cmf.equivalences.classes import classes_of
from modulon.cmf.equivalences.lines import line_classes
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.fields.continued_fractions import simplest_formula, simplest_fraction
from modulon.cmf.fields.field import CMF, step_of
from modulon.cmf.fields.positions import direction_of
from modulon.cmf.fields.reading import Reading
from modulon.cmf.formulas.pcf import PCF
from modulon.cmf.growth.asymptotics import asymptotics_of
from modulon.cmf.growth.classes import class_and_rate
from modulon.cmf.growth.reduction import has_factorial_reduction
from modulon.cmf.naming.names import name_of_limit
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk
from modulon.errors import InputError


def first_rows(rows: Sequence[ResultRow], field: CMF | None, most: int | None) -> list[ResultRow]:
    """Return the first row of each class, with its members. Without a field, rows are formulas."""
    if field:
        classes = line_classes(field, ((row["start"], row["trajectory"]) for row in rows), most)
    else:
        classes = classes_of((PCF(row["a"], row["b"]) for row in rows), most)
    members = ([rows[k]["index"] for k in positions] for positions in classes)
    return [
        rows[positions[0]] | {"class_size": len(indices), "members": indices}
        for positions, indices in zip(classes, members, strict=True)
    ]


def name_limit(
    row: ResultRow, walk: Walk, constants: Sequence[Limit] | None, *, is_thorough: bool
) -> None:
    """Name a row's limit, if it has no name yet. It may take several constants and more digits.

    A walk without factorial reduction seldom has a name, so it gets only the quick attempt.
    """
    if row["kind"] or row["identified"]:
        return
    is_quick = not is_thorough or has_factorial_reduction(walk) is False
    with suppress(WalkError):
        if name := name_of_limit(LimitOf(walk), constants, is_quick=is_quick):
            row["kind"], row["identified"] = name.kind, name.text


def unfolded(row: ResultRow, field: CMF, reading: Reading) -> Walk | None:
    """Return the walk along t for a row along k t, if it has a fraction that converges.

    The row's walk is its fold by k. So the two have one limit and one class, and the shorter step
    has the simpler fraction, which a catalogue's is within reach of.
    """
    direction = direction_of(steps := tuple(row["trajectory"].values()))
    if direction == steps:
        return None
    by_axis = dict(zip(row["trajectory"], direction, strict=True))
    with suppress(InputError):
        walk = reading.as_in(row).walk(step_of(field, row["start"], by_axis))
        if walk.is_endless:
            fraction = simplest_fraction(walk)
            class_and_rate(fraction.a, fraction.b)  # it raises if the fraction oscillates
            return walk
    return None


def class_columns(walk: Walk, catalogue: Catalogue) -> ResultRow:
    """Return what is known of a walk's class. One that has no continued fraction has nothing."""
    columns: ResultRow = {}
    with suppress(WalkError):
        columns["catalogue"] = catalogue.standing(simplest_formula(walk))
        growth = asymptotics_of(walk)
        columns |= {
            "convergence": growth.convergence,
            "factorial_reduction": growth.factorial_reduction,
            "limiting_delta": growth.delta,
            "limiting_delta_error": growth.delta_error,
        }
    return columns
