"""The command ``modulon keyset``."""

import json
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from modulon.cli.common import JsonOption, print_table


class Action(StrEnum):
    list = "list"
    rotate = "rotate"
    add = "add"
    promote = "promote"
    disable = "disable"
    enable = "enable"


def command(
    action: Annotated[
        Action,
        typer.Argument(
            metavar="ACTION",
            help="list the keys; rotate to a new primary key; add a key that is not yet primary; "
            "or promote, disable or enable the key ID.",
        ),
    ],
    file: Annotated[str, typer.Argument(help="The keyset, which is changed in place.")],
    key_id: Annotated[
        int | None, typer.Argument(metavar="ID", help="A key's id, as list prints it.")
    ] = None,
    bits: Annotated[
        int | None, typer.Option(help="A new key's size, 128 or 256; by default the primary's.")
    ] = None,
    segment_size: Annotated[
        int | None,
        typer.Option(metavar="BYTES", help="A new key's segment size; by default the primary's."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List, rotate or disable the keys of a Tink keyset. Each action prints the resulting list."""
    from modulon.aes import Keyset

    makes_key = action in (Action.rotate, Action.add)
    takes_id = not makes_key and action is not Action.list
    if takes_id != (key_id is not None):
        raise typer.BadParameter(f"{action} {'needs a' if takes_id else 'takes no'} key's ID")
    if not makes_key and (bits, segment_size) != (None, None):
        raise typer.BadParameter("--bits and --segment-size are for rotate and add")
    if action is Action.list:
        keyset = Keyset.load(file)
    else:
        arguments = (bits, segment_size) if makes_key else (key_id,)
        keyset = Keyset.edit(file, lambda old: getattr(old, action)(*arguments))
    keys = keyset.keys()
    if as_json:
        print(json.dumps([asdict(key) for key in keys], indent=2))
        return
    rows = [
        (k.id, k.status + k.is_primary * ", primary", k.type, k.bits or "", k.segment_size or "")
        for k in keys
    ]
    print_table(["id", "status", "type", "bits", "segment size"], rows)
