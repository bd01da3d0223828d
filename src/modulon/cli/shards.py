"""The command ``modulon shards``."""

import json
from typing import Annotated

import typer

from modulon.cli import subjects
from modulon.cli.common import JsonOption


def command(
    field: subjects.FieldArgument,
    parameters: subjects.ParametersOption = None,
    shift: Annotated[
        str | None,
        typer.Option(metavar="POINT", help="A point of the lattice: 1/2,0,1/2. [default: 0]"),
    ] = None,
    symmetric: Annotated[
        bool, typer.Option("--symmetric", help="Keep one of the shards that a symmetry relates.")
    ] = False,
    trajectory: Annotated[
        str | None,
        typer.Option(metavar="POINT", help="Keep only the shards that contain this trajectory."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the shards of a field, each with a start and its inequalities."""
    if symmetric and trajectory is not None:  # the shard that contains it may be one left out
        raise typer.BadParameter("give --symmetric or --trajectory, not both")
    lattice = None if shift is None else subjects.point(shift)
    shards = subjects.field(field, parameters).shards(lattice, symmetric=symmetric)
    if trajectory is not None:
        direction = subjects.point(trajectory)
        shards = [shard for shard in shards if shard.contains(direction)]
    if as_json:
        rows = [{"start": [*map(str, s.start)], "inequalities": s.inequalities} for s in shards]
        print(json.dumps(rows, indent=2))
        return
    starts = [f"({', '.join(map(str, shard.start))})" for shard in shards]
    width = max(map(len, starts), default=0)
    for start, shard in zip(starts, shards, strict=True):  # a table of 16,640 rows takes too long
        print(f"{start:{width}}  {', '.join(shard.inequalities) or 'the whole lattice'}")
