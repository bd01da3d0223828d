"""The command ``modulon pcf``."""

import json
from typing import Annotated

import typer

from modulon.cli import subjects
from modulon.cli.common import JsonOption


def command(
    field: subjects.FieldArgument,
    start: subjects.StartOption,
    trajectory: subjects.TrajectoryOption,
    parameters: subjects.ParametersOption = None,
    column: Annotated[
        int | None,
        typer.Option(metavar="INDEX", help="Read column 0 or 1. By default, the simpler one."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a trajectory of a 2 x 2 field into a continued fraction.

    With x its convergent at depth N and the Mobius map [[p, q], [r, s]], the walk's value at depth
    N + 1, read from the column that is printed, is (p x + q)/(r x + s).
    """
    from flint import fmpz

    from modulon.cmf.recurrences.factored import factored_term

    line = subjects.point(start), subjects.point(trajectory)
    found = subjects.field(field, parameters).pcf(*line, column=column)
    formula = found.formula
    a, b, first = factored_term(formula.a), factored_term(formula.b), formula.first
    # Python refuses to print an integer of 4,300 digits, and FLINT does not.
    mobius = str([[*map(fmpz, row)] for row in found.mobius])
    if as_json:
        terms = json.dumps({"a": a, "b": b, "first": first, "column": found.column})
        print(f'{terms[:-1]}, "mobius": {mobius}}}')
        return
    print(f"a(n) = {a}\nb(n) = {b}")
    if first is not None:
        print(f"in place of a(0): {first}")
    print(f"column: {found.column}\nMobius map: {mobius}")
