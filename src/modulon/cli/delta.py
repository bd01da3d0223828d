"""The command ``modulon delta``."""

from pathlib import Path
from typing import Annotated

import typer

from modulon.cli import sweeps
from modulon.cli.common import JsonOption, VerboseOption


def command(
    formulas: Annotated[
        Path,
        typer.Argument(help="A table or JSON with a, b and perhaps limit; - is standard input."),
    ],
    depth: Annotated[
        int | None,
        typer.Option(metavar="N", help="The depth of every walk. [default: a row's own, or 1000]"),
    ] = None,
    blind: Annotated[
        bool, typer.Option("--blind", help="Ignore the limits: use the value at twice the depth.")
    ] = False,
    top: sweeps.TopOption = None,
    output: sweeps.OutputOption = None,
    device: sweeps.DevicesOption = "auto",
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Compute the exact delta of each continued fraction in a file."""
    from modulon.cmf.sweep.plan import Plan

    def plan() -> Plan:
        sweeps.refuse_overwriting(output, [formulas])
        return Plan.of({"formulas": formulas, "depth": depth, "blind": blind, "top": top})

    sweeps.run(plan, sweeps.Options(output, device, as_json, verbose, in_order=True))
