"""The command ``modulon search``."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

from modulon.cli import sweeps
from modulon.cli.common import JsonOption, VerboseOption


def command(
    search: Annotated[Path, typer.Argument(help="A search file, in TOML.")],
    depth: Annotated[
        int | None, typer.Option(metavar="N", help="Use this depth instead of the file's.")
    ] = None,
    top: sweeps.TopOption = None,
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="TEST", help="Keep only the hits: named or factorial_reduction."),
    ] = None,
    distinct: Annotated[
        bool | None, typer.Option(help="Keep one walk of each class of equivalent ones.")
    ] = None,
    output: sweeps.OutputOption = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Discard the output, and do not resume from it.")
    ] = False,
    device: sweeps.DevicesOption = "auto",
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Search a matrix field or a family of formulas, and rank the walks by exact delta.

    The same command resumes from its output file. Under mpiexec or srun the ranks share the work.
    """
    from modulon.cmf.sweep.plan import Plan, read_search

    def plan() -> Plan:
        keys = read_search(search)
        given = {"depth": depth, "top": top, "select": select or None, "distinct": distinct}
        keys |= {key: value for key, value in given.items() if value is not None}
        sweeps.refuse_overwriting(output, [search, *_named_files(keys, search.parent)])
        return Plan.of_file(search, keys)

    options = sweeps.Options(output, device, as_json, verbose, resumes=True, overwrite=overwrite)
    sweeps.run(plan, options)


def _named_files(keys: Mapping[str, object], folder: Path) -> Iterator[Path]:
    for key in ("field", "formulas", "start", "trajectory", "pairs", "coefficients", "catalogue"):
        value = keys.get(key)
        name = value.get("file") if isinstance(value, dict) else value
        if isinstance(name, str):
            yield folder / name
