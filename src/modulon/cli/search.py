"""The command ``modulon search``."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

from modulon.cli import sweeps
from modulon.cli.common import JsonOption, VerboseOption
from modulon.errors import InputError, InputTypeError


def command(
    search: Annotated[Path, typer.Argument(help="A search file, in TOML.")],
    depth: Annotated[
        int | None, typer.Option(metavar="N", help="Use this depth instead of the file's.")
    ] = None,
    top: sweeps.TopOption = None,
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
        keys |= {key: value for key, value in (("depth", depth), ("top", top)) if value is not None}
        sweeps.refuse_overwriting(output, [search, *_named_files(keys, search.parent)])
        try:
            return Plan.of(keys, search.parent)
        except (InputError, InputTypeError) as error:
            raise InputError(f"{search}: {error}") from None

    options = sweeps.Options(output, device, as_json, verbose, resumes=True, overwrite=overwrite)
    sweeps.run(plan, options)


def _named_files(keys: Mapping[str, object], folder: Path) -> Iterator[Path]:
    for key in ("field", "formulas", "start", "trajectory", "pairs", "coefficients"):
        value = keys.get(key)
        name = value.get("file") if isinstance(value, dict) else value
        if isinstance(name, str):
            yield folder / name
