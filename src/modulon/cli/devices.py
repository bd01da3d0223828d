"""``modulon devices``"""

import json

from modulon.cli.common import JsonOption, print_table


def command(as_json: JsonOption = False) -> None:
    """List the devices that are usable here, and say why the others are not."""
    from modulon.device import cores, registry

    rows: list[tuple[str, bool, str]] = []
    for kind in registry.KINDS:
        found = registry.survey(kind)
        if isinstance(found, str):
            rows.append((kind, False, found))
        else:
            threads = f"; {cores.threads()} threads" if kind == "cpu" else ""
            rows.extend((str(device), True, device.description + threads) for device in found)
            rows.extend((f"{kind}:{i}", False, why) for i, why in registry.unusable(kind).items())
    headings = ("device", "usable", "details")
    if as_json:
        print(json.dumps([dict(zip(headings, row, strict=True)) for row in rows], indent=2))
    else:
        print_table(headings, [(name, "yes" if ok else "no", text) for name, ok, text in rows])
