"""What ``modulon delta`` and ``modulon search`` share: running a sweep and printing it."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modulon.cli.common import complain, name_kernel, print_table, progress

if TYPE_CHECKING:
    from modulon.cmf.sweep.plan import Plan
    from modulon.cmf.sweep.rows import Row
    from modulon.cmf.sweep.run import Sweep

OutputOption = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Write the rows: CSV for .csv, else JSON Lines."
    ),
]
TopOption = Annotated[
    int | None, typer.Option(metavar="K", help="Keep only the K best walks, best first.")
]

_TABLE_ROWS = 1000  # a longer listing is printed in parts
_CELL_WIDTH = 44


def run(
    plan: "Plan", device: str, output: Path | None, *, as_json: bool, verbose: bool, in_order: bool
) -> None:
    """Print the ranking, or with `in_order` every row. Fails if no input row could be used."""
    from modulon.cmf.sweep.evaluator import repays_a_gpu
    from modulon.cmf.sweep.output import writing_rows
    from modulon.cmf.sweep.run import Sweep
    from modulon.device import registry

    if as_json and str(output) == "-":
        raise ValueError("--json and -o - would both write to standard output")
    sweep = Sweep(plan, registry.fastest(device, worth_a_gpu=repays_a_gpu(plan)))
    prints_table = not as_json and str(output) != "-"
    lists_all = in_order and plan.top is None and (not output or plan.space.count <= _TABLE_ROWS)
    waiting: list[Row] = []
    opening = "[\n"
    with ExitStack() as stack:
        write = output and stack.enter_context(writing_rows(output, sweep.header(), sweep.columns))
        for rows in sweep.batches(stack.enter_context(progress("walking", plan.space.count))):
            if write:
                write(rows)
            if as_json and rows:
                print(opening + ",\n".join(map(json.dumps, rows)), end="")
                opening = ",\n"
            if prints_table and lists_all:
                waiting += rows
                if len(waiting) > _TABLE_ROWS:
                    _print_rows(waiting, ranked=False)
                    waiting.clear()
    if as_json:
        print("\n]" if opening == ",\n" else "[]")
    if prints_table:
        _print_rows(waiting if lists_all else sweep.ranking.best(), ranked=not lists_all)
        print(_summary(sweep))
    sys.stdout.flush()
    _report_errors(sweep)
    name_kernel(verbose)
    if sweep.statuses["error"] == plan.space.count:
        raise typer.Exit(1)


def refuse_overwriting(output: Path | None, inputs: Iterable[Path]) -> None:
    for path in inputs:
        if output and output.is_file() and path.is_file() and output.samefile(path):
            raise ValueError(f"{output} is an input; write the output to another file")


def _print_rows(rows: Sequence["Row"], *, ranked: bool) -> None:
    table = [_cells(row) for row in rows]
    for rank, cells in enumerate(table, 1):
        cells.update({"rank": str(rank), "status": ""} if ranked else {})
    headings = [key for key in table[0] if any(cells[key] for cells in table)] if table else []
    if headings:
        print_table(headings, ([cells[key] for key in headings] for cells in table))


def _cells(row: "Row") -> dict[str, str]:
    def short(text: str | None, width: int = _CELL_WIDTH) -> str:
        return text or "" if len(text or "") <= width else f"{(text or '')[: width - 3]}..."

    def position(values: dict[str, Any] | None) -> str:
        return f"({', '.join(map(str, values.values()))})" if values else ""

    def number(value: float | None, digits: int) -> str:
        return "" if value is None else f"{value: .{digits}f}"

    value, _, exponent = (row["value"] or "").partition("e")
    decimal = short(value, 20) + (f"e{exponent}" if exponent else "")
    notes = [f"{row['kind']} limit" if row["kind"] else "", row["message"] or ""]
    if row["initial_values"]:
        notes.append(f"initial values {row['initial_values']}")
    return {
        "rank": "",
        "line": str(row["line"] or ""),
        "name": short(row.get("name")),
        "start": position(row.get("start")),
        "trajectory": position(row.get("trajectory")),
        "a": short(row.get("a")),
        "b": short(row.get("b")),
        "status": row["status"],
        "delta": number(row["delta"], 6),
        "rate": number(row["convergence_rate"], 3),
        "limit": short(row["limit"] or row["identified"]) or decimal,
        "note": "; ".join(filter(None, notes)),
    }


def _summary(sweep: "Sweep") -> str:
    count = sweep.plan.space.count
    parts = ", ".join(f"{n:,} {status}" for status, n in sweep.statuses.most_common())
    filtered = " (filtered: dropped by the float pass)" if sweep.statuses["filtered"] else ""
    summary = f"{count:,} walk{'s' * (count != 1)}: {parts}{filtered}"
    for best in sweep.ranking.best()[:1]:
        if "trajectory" in best:
            steps = best["trajectory"].values()
            direction = ", ".join(str(step // (math.gcd(*steps) or 1)) for step in steps)
            summary += f"\nbest direction: ({direction}), with delta {best['delta']:.6f}"
    return summary


def _report_errors(sweep: "Sweep") -> None:
    for row in sweep.errors:
        if "name" in row:
            place = f"{sweep.plan.subject['name']}, line {row['line']}: "
        else:
            place = "" if row["line"] else f"walk {row['index']}: "
        complain(place + row["message"])
    if n_more := sweep.statuses["error"] - len(sweep.errors):
        complain(f"{n_more:,} more rows have errors")
