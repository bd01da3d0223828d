"""The command ``modulon bench``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modulon.cli.common import JsonOption, complain, print_table, progress

if TYPE_CHECKING:
    from modulon.bench.records import RowRecord


def command(
    topics: Annotated[
        list[str] | None, typer.Argument(help="Time only these, such as hashes or aes.")
    ] = None,
    device: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Time only this device; may repeat.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Use small sizes, to which no target applies.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Keep raw data and charts here."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Time each job beside its peers or stated baselines."""
    from modulon import bench
    from modulon.bench import report
    from modulon.bench.measure import Settings
    from modulon.device import compiling, registry
    from modulon.io import atomic

    devices = [registry.get(name) for name in device] if device else bench.default_devices()
    if output is not None:
        output.mkdir(parents=True, exist_ok=True)
        atomic.sync_folder(output)
    results = report.start(devices)
    with progress("timing", None) as advance, compiling.always_waiting():
        for row in bench.run(topics or bench.TOPICS, devices, Settings(quick, output)):
            report.add(results, row, output)
            advance(1)
    if output is not None and not report.draw(results, output):
        complain("no charts were drawn: install modulon's plot extra")
    if as_json:
        print(json.dumps(results, indent=2))
        return
    for name, description in results["hardware"].items():
        print(f"{name}: {description}")
    headings = "work", "device", "result", "spread", "peer", "peer's spread", "ratio", "target"
    print_table(headings, map(_cells, results["rows"]))


def _cells(row: "RowRecord") -> tuple[str, ...]:
    def figure(value: float) -> str:
        return f"{value:,.0f} {row['unit']}" if value >= 1000 else f"{value:.4g} {row['unit']}"

    def percent(spread: float | None) -> str:
        return "" if spread is None else f"{spread:.1%}"

    peer, ratio, target = row["peer"] or "", "", ""
    if row["peer_value"] is not None:
        peer += f": {figure(row['peer_value'])}{' (quoted)' if row['quoted'] else ''}"
        ratio = f"{row['ratio']:.2f}"
    if row["target"] is not None:
        target = f"{figure(row['target'])}, {'met' if row['met'] else 'MISSED'}"
    ours = figure(row["value"]), percent(row["spread"])
    return row["work"], row["device"], *ours, peer, percent(row["peer_spread"]), ratio, target
