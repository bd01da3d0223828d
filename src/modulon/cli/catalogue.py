"""The command ``modulon catalogue``."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modulon.cli.common import JsonOption, print_table, shortened
from modulon.cli.equivalent import print_proof

if TYPE_CHECKING:
    from modulon.cmf.equivalences.catalogue import Entry, Standing

_WIDEST_TERM = 40


def command(
    a: Annotated[str | None, typer.Argument(metavar="A", help="The a(n) to look up.")] = None,
    b: Annotated[str | None, typer.Argument(metavar="B", help="The b(n) to look up.")] = None,
    own: Annotated[
        Path | None,
        typer.Option(
            "--catalogue",
            metavar="FILE",
            help="Your own formulas: the columns a and b, and perhaps name, limit and source.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the catalogue of known formulas, or look one up in it.

    A formula that is not in the catalogue may well be known. The list cuts long terms short, and
    --json gives them whole.
    """
    from modulon.cmf.equivalences.catalogue import Catalogue
    from modulon.cmf.sweep.inputs.catalogue_files import look_up, own_entries

    if a is None:
        _list(Catalogue(own_entries(own)).entries, as_json)
    elif b is None:
        raise typer.BadParameter(f"a formula needs both A and B, and only {a} was given")
    else:
        _show(look_up((a, b), own), as_json)


def _list(entries: "tuple[Entry, ...]", as_json: bool) -> None:
    if as_json:
        print(json.dumps([entry.as_dict() for entry in entries]))
        return
    rows = (
        (x.name, *map(_short, (x.formula.a, x.formula.b, x.limit or "")), x.source) for x in entries
    )
    print_table(("name", "a", "b", "limit", "source"), rows)


def _show(standing: "Standing", as_json: bool) -> None:
    entry, answer = standing.entry, standing.equivalence
    if as_json:
        proof = {"entry": entry and entry.as_dict(), "equivalence": answer and answer.as_dict()}
        print(json.dumps({"standing": str(standing), **proof}))
        return
    _print(str(standing))
    if entry and answer:
        _print(f"{entry.formula!r} = {entry.limit}" if entry.limit else repr(entry.formula))
        print_proof(answer)


def _print(text: str) -> None:
    """Print a user's own words, which the terminal's encoding may lack."""
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _short(term: str) -> str:
    return shortened(term, _WIDEST_TERM)
