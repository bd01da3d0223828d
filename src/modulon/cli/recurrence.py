"""The command ``modulon recurrence``."""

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
        typer.Option(metavar="INDEX", help="The column, counted from 0. By default, the last."),
    ] = None,
    inverse_transpose: subjects.InverseTransposeOption = False,
    as_json: JsonOption = False,
) -> None:
    """Find the linear recurrence of a trajectory.

    It prints polynomials with c0(n) w(n) + c1(n) w(n + 1) + ... = 0, where w(n) is a column of the
    walk's product at depth n.
    """
    from modulon.cmf.fields.field import recurrence_terms
    from modulon.cmf.recurrences.factored import factored_text

    terms = recurrence_terms(
        subjects.field(field, parameters),
        subjects.point(start),
        subjects.point(trajectory),
        {"column": column, "inverse_transpose": inverse_transpose},
    )
    texts = [*map(factored_text, terms)]
    if as_json:
        print(json.dumps({"order": len(texts) - 1, "recurrence": texts}))
    else:
        print("\n".join(f"c{j}(n) = {text}" for j, text in enumerate(texts)))
