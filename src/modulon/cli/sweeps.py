"""What ``modulon delta`` and ``modulon search`` share: running a sweep and printing it."""

import json
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from modulon.cli import ranks
from modulon.cli.common import complain, name_kernel, output_path, print_table, progress, shortened
from modulon.errors import InputError
from modulon.io import files

if TYPE_CHECKING:
    from modulon.cmf.sweep.outputs.rows import ResultRow
    from modulon.cmf.sweep.plan import Plan
    from modulon.cmf.sweep.run import Sweep

OutputOption = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        parser=output_path,
        help="Write the rows: CSV for .csv, else JSON Lines.",
    ),
]
DevicesOption = Annotated[
    str,
    typer.Option(
        "--device",
        metavar="NAMES",
        help="cpu, cuda, hip, opencl or python; several, as in cuda:0,cuda:2 or cuda:all; "
        "auto picks the fastest for the job.",
    ),
]
TopOption = Annotated[
    int | None, typer.Option(metavar="K", help="Keep only the K best walks, best first.")
]

_TABLE_ROWS = 1000  # a longer listing is printed in parts
_SHOWN_HITS = 50
_CELL_WIDTH = 44


class Options(NamedTuple):
    output: Path | None
    device: str
    as_json: bool
    verbose: bool
    in_order: bool = False
    """Print every row, and not the ranking."""
    resumes: bool = False
    overwrite: bool = False

    @property
    def prints_table(self) -> bool:
        return not self.as_json and str(self.output) != "-"


def run(make_plan: Callable[[], "Plan"], options: Options) -> None:
    """Print the ranking or the rows. Fail if no input row could be used."""
    from modulon.cmf.sweep.run import Sweep

    if str(options.output) == "/dev/stdout":  # it may be a file, but is not one to resume from
        options = options._replace(output=Path("-"))
    with ranks.launched() as executor:
        if options.as_json and str(options.output) == "-":
            raise InputError("--json and -o - would both write to standard output")
        sweep = Sweep(make_plan(), executor, options.device)
        if executor.is_root:
            _run_and_print(sweep, options)
        else:
            deque(sweep.batches(), maxlen=0)
    if executor.is_root:
        _report_errors(sweep)
        if not sweep.totals.statuses["ok"]:
            _advise_on_the_start(sweep.plan)
        name_kernel(options.verbose)
        if sweep.totals.statuses["error"] == sweep.plan.space.count:
            raise typer.Exit(1)


def _run_and_print(sweep: "Sweep", options: Options) -> None:
    plan = sweep.plan
    is_short = not options.output or plan.space.count <= _TABLE_ROWS
    lists_all = options.prints_table and options.in_order and plan.top is None and is_short
    waiting: list[ResultRow] = []
    opening = "[\n"
    with _batches(sweep, options, wants_rows=options.as_json or lists_all) as batches:
        for rows in batches:
            if options.as_json and rows:
                print(opening + ",\n".join(map(json.dumps, rows)), end="")
                opening = ",\n"
            if lists_all:
                waiting += rows
                if len(waiting) > _TABLE_ROWS:
                    _print_rows(waiting, ranked=False)
                    waiting.clear()
    if options.as_json:
        print("\n]" if opening == ",\n" else "[]")
    if options.prints_table:
        # A search that keeps all its hits or classes may have thousands.
        n_shown = (plan.discovery.top or _SHOWN_HITS) if plan.discovery else None
        _print_rows(waiting if lists_all else sweep.totals.best()[:n_shown], ranked=not lists_all)
        print(_summary(sweep))
    sys.stdout.flush()


@contextmanager
def _batches(
    sweep: "Sweep", options: Options, *, wants_rows: bool
) -> Iterator[Iterator[list["ResultRow"]]]:
    """Give the sweep's rows, which go to the output and move the progress bar as they are read."""
    from modulon.cmf.sweep.outputs import output

    path, count = options.output, sweep.plan.space.count
    with ExitStack() as stack:
        target = output.Output()
        if path:
            search = sweep.fingerprint if options.resumes else None
            opened = output.opened(path, sweep.plan, search, overwrite=options.overwrite)
            target = stack.enter_context(opened)
        advance = stack.enter_context(progress("walking", count))

        def begin(n_done: int) -> None:
            advance(n_done)
            if n_done:
                complain(f"{path} already has {n_done:,} of the {count:,} walks")

        batches = sweep.batches(target, begin, advance, wants_rows=wants_rows)
        try:
            yield stack.enter_context(closing(batches))
        except (KeyboardInterrupt, SystemExit):
            if isinstance(target, output.ResumableFile):
                complain(f"stopped; the same command will resume from {path}")
            raise


def refuse_overwriting(output: Path | None, inputs: Iterable[Path]) -> None:
    for path in inputs:
        files.refuse_same(path, "-")
        if files.are_same(path, output):
            raise InputError(f"{output} is an input; write the output to another file")


def _print_rows(rows: Sequence["ResultRow"], *, ranked: bool) -> None:
    table = [_cells(row, rank if ranked else None) for rank, row in enumerate(rows, 1)]
    headings = [key for key in table[0] if any(cells[key] for cells in table)] if table else []
    if headings:
        print_table(headings, ([cells[key] for key in headings] for cells in table))


def _cells(row: "ResultRow", rank: int | None) -> dict[str, str]:
    """Format a row. One that has a rank does not show its status, which is "ok"."""
    from modulon.cmf.sweep.outputs.rows import reading_text

    def short(text: str | None, width: int = _CELL_WIDTH) -> str:
        return shortened(text or "", width)

    def position(values: dict[str, object] | None) -> str:
        return f"({', '.join(map(str, values.values()))})" if values else ""

    def number(value: float | None, digits: int) -> str:
        return "" if value is None else f"{value: .{digits}f}"

    value, _, exponent = (row["value"] or "").partition("e")
    decimal = short(value, 20) + (f"e{exponent}" if exponent else "")
    notes = [f"{row['kind']} limit" if row["kind"] else "", row["message"] or ""]
    if row["initial_values"]:
        notes.append(f"initial values {short(str(row['initial_values']), 3 * _CELL_WIDTH)}")
    notes.append(reading_text(row))
    return {
        "rank": str(rank or ""),
        "line": str(row["line"] or ""),
        "name": short(row.get("name")),
        "start": position(row.get("start")),
        "trajectory": position(row.get("trajectory")),
        "a": short(row.get("a")),
        "b": short(row.get("b")),
        "status": "" if rank else row["status"],
        "delta": number(row["delta"], 6),
        "rate": number(row["convergence_rate"], 3),
        "limit": short(row["limit"] or row["identified"]) or decimal,
        "limiting delta": number(row.get("limiting_delta"), 3),
        "walks": str(row.get("class_size") or ""),
        "catalogue": short(row.get("catalogue"), _CELL_WIDTH + len("equivalent to ")),
        "note": "; ".join(filter(None, notes)),
    }


def _summary(sweep: "Sweep") -> str:
    from modulon.cmf.fields.positions import direction_of

    count, statuses = sweep.plan.space.count, sweep.totals.statuses
    wanted = sweep.plan.discovery
    commonest = sorted(statuses, key=lambda status: (-statuses[status], status))
    parts = ", ".join(f"{statuses[status]:,} {status}" for status in commonest)
    cause = "not selected" if wanted and wanted.selects else "dropped by the float pass"
    filtered = f" (filtered: {cause})" if statuses["filtered"] else ""
    summary = f"{count:,} walk{'s' * (count != 1)}: {parts}{filtered}"
    rows = sweep.totals.best()
    if sweep.plan.is_distinct:
        summary += f"\n{len(rows):,} class{'es' * (len(rows) != 1)}, with rational limits set aside"
    if wanted and not wanted.top and len(rows) > _SHOWN_HITS:
        summary += f"\nthe table has the best {_SHOWN_HITS}; --output writes all {len(rows):,}"
    for best in rows[:1]:
        if "trajectory" in best:
            direction = ", ".join(map(str, direction_of(best["trajectory"].values())))
            summary += f"\nbest direction: ({direction}), with delta {best['delta']:.6f}"
    return summary


def _report_errors(sweep: "Sweep") -> None:
    errors = sweep.totals.errors
    for row in errors:
        if "name" in row:
            place = f"{sweep.plan.subject['name']}, line {row['line']}: "
        else:
            place = "" if row["line"] else f"walk {row['index']}: "
        complain(place + row["message"])
    if n_more := sweep.totals.statuses["error"] - len(errors):
        complain(f"{n_more:,} {'more ' * bool(errors)}rows have errors")


def _advise_on_the_start(plan: "Plan") -> None:
    """Say why a field's search has found nothing, if its first start lies on a hyperplane."""
    from modulon.cmf.sweep.inputs.sources import FieldSource

    if isinstance(plan.source, FieldSource) and (advice := plan.source.advice(plan.space[0])):
        complain(advice)
