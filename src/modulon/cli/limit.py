"""The command ``modulon limit``."""

import json
from typing import Annotated

import typer

from modulon.cli.common import JsonOption
from modulon.cli.subjects import FirstOption, TermA, TermB


def command(
    a: TermA,
    b: TermB,
    digits: Annotated[
        int, typer.Option(metavar="N", help="The number of significant digits.")
    ] = 50,
    first: FirstOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the limit of a continued fraction, with every digit proven."""
    from modulon.cmf.formulas.pcf import PCF

    formula = PCF(a, b, first)
    limit = formula.limit(digits)
    terms = {"a": formula.a, "b": formula.b, "first": formula.first}
    print(json.dumps({**terms, "digits": digits, "limit": limit}) if as_json else limit)
