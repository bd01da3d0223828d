"""The command ``modulon devices``."""

import json

from modulon.cli.common import JsonOption, print_table


def command(as_json: JsonOption = False) -> None:
    """List the devices that are usable here, and say why the others are not."""
    from modulon.device import registry

    rows = registry.listing()
    headings = ("device", "usable", "details")
    if as_json:
        print(json.dumps([dict(zip(headings, row, strict=True)) for row in rows], indent=2))
    else:
        print_table(headings, [(name, "yes" if ok else "no", text) for name, ok, text in rows])
