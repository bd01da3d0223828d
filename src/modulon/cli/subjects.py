"""The arguments with which a command is given a formula, a field or a point of a field."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modulon.errors import InputError

if TYPE_CHECKING:
    from modulon.cmf.fields.field import CMF

TermA = Annotated[str, typer.Argument(metavar="A", help="The partial denominator a(n).")]
TermB = Annotated[str, typer.Argument(metavar="B", help="The partial numerator b(n).")]
FirstOption = Annotated[
    str | None, typer.Option(metavar="NUMBER", help="What stands in the place of a(0).")
]
FieldArgument = Annotated[
    str,
    typer.Argument(
        metavar="FIELD", help="A published field, such as zeta3 or 2F1, or a JSON file."
    ),
]
ParametersOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the field, as in z=-1."),
]
StartOption = Annotated[
    str, typer.Option(metavar="POINT", help="The start, in the order of the axes: 1/2,1,3/2.")
]
TrajectoryOption = Annotated[
    str, typer.Option(metavar="POINT", help="The trajectory, in the order of the axes: 1,1,2.")
]
InverseTransposeOption = Annotated[
    bool, typer.Option("--inverse-transpose", help="Read the product's inverse transpose.")
]


def field(name: str, parameters: Sequence[str] | None) -> "CMF":
    """Make the field of a `FieldArgument` and a `ParametersOption`."""
    from modulon.cmf.expressions.grammar import quote
    from modulon.cmf.fields.field import CMF
    from modulon.cmf.sweep.inputs.field_files import field_of

    values = {}
    for setting in parameters or ():
        parameter, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes a name and a value, as in z=-1, not {quote(setting)}")
        values[parameter.strip()] = value
    return CMF(field_of(name, Path())[0], values)


def point(text: str) -> list[str]:
    """Split a point into its coordinates. It may stand in brackets, as the tables print it."""
    return text.strip().strip("()[]").split(",")
