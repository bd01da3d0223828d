"""The command ``modulon asymptotics``."""

import json
import math
from dataclasses import asdict
from typing import Annotated

import typer

from modulon.cli.common import JsonOption
from modulon.cli.subjects import TermA, TermB

_ANSWERS = {True: "yes", False: "no", None: "does not apply to this class"}


def command(
    a: TermA,
    b: TermB,
    depth: Annotated[
        int | None,
        typer.Option(metavar="N", help="How far the growth of q is measured. More is sharper."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Say how a continued fraction converges, and what its delta tends to."""
    from modulon.cmf import PCF

    growth = PCF(a, b).asymptotics(depth)
    if as_json:  # which has no infinity
        print(json.dumps(asdict(growth) | ({"rate": None} if math.isinf(growth.rate) else {})))
        return
    print(f"convergence: {growth.convergence}")
    print(f"rate: {growth.rate:.10g}")
    print(f"factorial reduction: {_ANSWERS[growth.factorial_reduction]}")
    print(f"limiting delta: {_with_error(growth.delta, growth.delta_error)}")


def _with_error(value: float | None, error: float | None) -> str:
    """Show a value to the second digit of its error."""
    if value is None:
        return "not found"
    if not error:
        return f"{value:g}"
    places = max(0, 1 - math.floor(math.log10(error)))
    return f"{value:z.{places}f} +- {error:.{places}f}"
