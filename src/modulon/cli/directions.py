"""The command ``modulon directions``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from modulon.cli import subjects
from modulon.cli.common import JsonOption, print_table
from modulon.errors import InputError


def command(
    field: subjects.FieldArgument,
    start: subjects.StartOption,
    parameters: subjects.ParametersOption = None,
    top: Annotated[int, typer.Option(metavar="K", help="The most rows to print.")] = 10,
    box: Annotated[
        str | None,
        typer.Option(metavar="RANGES", help="Keep within 0:16 on every axis, or 0:3,0:3,2:6."),
    ] = None,
    trajectories: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep to the trajectories in this file.")
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(metavar="S", help="The most time to take. [default: until no gain]"),
    ] = None,
    distinct: Annotated[
        bool | None,
        typer.Option(
            "--distinct/--no-distinct",
            help="Give mirror images one row. [default: unless --box or --trajectories is given]",
            show_default=False,
        ),
    ] = None,
    inverse_transpose: subjects.InverseTransposeOption = False,
    as_json: JsonOption = False,
) -> None:
    """Find the trajectories from a start that have the best limiting delta."""
    from modulon.cmf.directions import best_directions

    if box is not None and trajectories is not None:
        raise typer.BadParameter("give --box or --trajectories, not both")
    chosen = subjects.field(field, parameters)
    rows = best_directions(
        chosen,
        subjects.point(start),
        top,
        trajectory=trajectories if box is None else _box(box, chosen.axes),
        seconds=seconds,
        distinct=distinct,
        inverse_transpose=inverse_transpose,
    )
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    cells = [
        (
            f"({', '.join(map(str, row['trajectory'].values()))})",
            f"{row['delta']:.6f}",
            f"{row['delta_error']:.0e}",
            "" if row["irrationality_measure"] is None else f"{row['irrationality_measure']:.4f}",
            row["identified"] or "",
        )
        for row in rows
    ]
    print_table(["trajectory", "limiting delta", "error", "conjectured measure", "limit"], cells)


def _box(text: str, axes: tuple[str, ...]) -> dict[str, dict[str, str]]:
    """Read ranges that include both ends. One serves for every axis."""
    from modulon.cmf.expressions.grammar import quote

    ranges = [part.split(":") for part in subjects.point(text)]
    if len(ranges) not in (1, len(axes)) or any(len(ends) > 2 for ends in ranges):
        raise InputError(
            f"--box takes one range such as 0:16, or one for each of {', '.join(axes)}, "
            f"not {quote(text)}"
        )
    pairs = zip(axes, ranges * len(axes), strict=False)
    return {axis: {"from": ends[0], "to": ends[-1]} for axis, ends in pairs}
