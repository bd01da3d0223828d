"""The command ``modulon equivalent``."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from modulon.cli.common import JsonOption

if TYPE_CHECKING:
    from modulon.cmf.equivalences.decision import Equivalence


def command(
    a1: Annotated[str, typer.Argument(metavar="A1", help="The first formula's a(n).")],
    b1: Annotated[str, typer.Argument(metavar="B1", help="The first formula's b(n).")],
    a2: Annotated[str, typer.Argument(metavar="A2", help="The second formula's a(n).")],
    b2: Annotated[str, typer.Argument(metavar="B2", help="The second formula's b(n).")],
    as_json: JsonOption = False,
) -> None:
    """Prove two continued fractions equivalent or different.

    The first line is the status: equivalent, different or not_found. Equivalent formulas come with
    their folds and a matrix U, for which F1(n) U(n + 1) = c(n) U(n) F2(n).
    """
    from modulon.cmf.equivalences.decision import equivalence

    answer = equivalence((a1, b1), (a2, b2))
    if as_json:
        print(json.dumps(answer.as_dict()))
    else:
        print(answer.status)
        print_proof(answer)


def print_proof(answer: "Equivalence") -> None:
    print(answer.reason)
    if matrix := answer.matrix_text:
        print(f"U = [[{', '.join(matrix[0])}], [{', '.join(matrix[1])}]]")
