"""``modulon search``"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from modulon.cli import sweeps
from modulon.cli.common import DeviceOption, JsonOption, VerboseOption


def command(
    search: Annotated[Path, typer.Argument(help="A search file, in TOML.")],
    depth: Annotated[
        int | None, typer.Option(metavar="N", help="Use this depth instead of the file's.")
    ] = None,
    top: sweeps.TopOption = None,
    output: sweeps.OutputOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Sweep a matrix field or a family of formulas, and rank the walks by exact delta."""
    from modulon.cmf.sweep.plan import Plan, read_search

    keys = read_search(search)
    keys |= {key: value for key, value in (("depth", depth), ("top", top)) if value is not None}
    sweeps.refuse_overwriting(output, [search, *_named_files(keys, search.parent)])
    try:
        plan = Plan.of(keys, search.parent)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{search}: {error}") from None
    sweeps.run(plan, device, output, as_json=as_json, verbose=verbose, in_order=False)


def _named_files(keys: dict[str, Any], folder: Path) -> Iterator[Path]:
    for key in ("field", "formulas", "start", "trajectory", "pairs", "coefficients"):
        value = keys.get(key)
        name = value.get("file") if isinstance(value, dict) else value
        if isinstance(name, str):
            yield folder / name
