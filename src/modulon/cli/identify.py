"""The command ``modulon identify``."""

import json
from typing import Annotated

import typer

from modulon.cli.common import JsonOption
from modulon.cli.subjects import FirstOption


def command(
    a: Annotated[
        str,
        typer.Argument(metavar="A", help="The partial denominator a(n), or a decimal on its own."),
    ],
    b: Annotated[
        str | None, typer.Argument(metavar="[B]", help="The partial numerator b(n).")
    ] = None,
    constants: Annotated[
        list[str] | None,
        typer.Option(
            "--constant",
            metavar="EXPRESSION",
            help="A constant to name it with, in the place of the default ones. Repeat for more.",
        ),
    ] = None,
    first: FirstOption = None,
    as_json: JsonOption = False,
) -> None:
    """Name the limit of a continued fraction, or a decimal, in terms of constants.

    For example: modulon identify "8n" "(2n - 1)^4"
    """
    from modulon.cmf.digits.limit import LimitOf
    from modulon.cmf.expressions import grammar, typeset
    from modulon.cmf.formulas.pcf import PCF, walk_of
    from modulon.cmf.naming import names

    if b is not None:
        chosen = names.chosen_constants(constants or None)
        name = names.name_of_limit(LimitOf(walk_of(PCF(a, b, first))), chosen)
    elif first is not None or "n" in grammar.names(a):
        raise typer.BadParameter("a formula needs both A and B")
    else:
        name = names.name_of_value(a, constants or None)
    if not as_json:
        print(name.text if name else "no name was found")
    elif name:
        parts = name._asdict()
        print(json.dumps({"name": parts.pop("text"), "latex": typeset.latex(name.text), **parts}))
    else:
        keys = "name", "latex", "kind", "constants", "numerator", "denominator"
        print(json.dumps(dict.fromkeys(keys)))
