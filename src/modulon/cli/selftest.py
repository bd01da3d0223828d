"""The command ``modulon selftest``."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from modulon.cli.common import JsonOption


def command(
    topics: Annotated[
        list[str] | None, typer.Argument(help="Check only these, such as hashes or aes.")
    ] = None,
    device: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Check only this device; may repeat.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check every kernel on every device present against known answers."""
    from modulon import selftest

    outcomes = []
    for outcome in selftest.run(topics or selftest.TOPICS, device):
        outcomes.append(outcome)
        if not as_json:
            status = "ok" if outcome.failure is None else f"FAILED: {outcome.failure}"
            print(f"{outcome.device:16} {outcome.check:44} {status}", flush=True)
    failed = sum(outcome.failure is not None for outcome in outcomes)
    if as_json:
        print(json.dumps([asdict(outcome) for outcome in outcomes], indent=2))
    else:
        print(f"{len(outcomes) - failed} of {len(outcomes)} checks gave the known answer")
    if failed:
        raise typer.Exit(1)
