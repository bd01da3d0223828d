"""``modulon delta``"""

from pathlib import Path
from typing import Annotated

import typer

from modulon.cli import sweeps
from modulon.cli.common import DeviceOption, JsonOption, VerboseOption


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
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Compute the exact delta of each continued fraction in a file."""
    from modulon.cmf.sweep.plan import Plan

    sweeps.refuse_overwriting(output, [formulas])
    plan = Plan.of({"formulas": formulas, "depth": depth, "blind": blind, "top": top})
    sweeps.run(plan, device, output, as_json=as_json, verbose=verbose, in_order=True)
