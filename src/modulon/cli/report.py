"""The command ``modulon report``."""

from pathlib import Path
from typing import Annotated

import typer

from modulon.cli.common import complain, output_path
from modulon.cli.sweeps import refuse_overwriting


def command(
    results: Annotated[Path, typer.Argument(help="The output of modulon search or delta.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            parser=output_path,
            help="The page. [default: RESULTS ending in .html]",
        ),
    ] = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="The length of the ranking.")] = 100,
    catalogue: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Formulas to add to the catalogue.")
    ] = None,
) -> None:
    """Write one HTML page with the ranking, the classes and plots of a search."""
    from modulon.cmf.equivalences.catalogue import Catalogue
    from modulon.cmf.report.page import render
    from modulon.cmf.report.summary import read_summary
    from modulon.cmf.sweep.inputs.catalogue_files import own_entries
    from modulon.cmf.sweep.outputs.output import refuse_if_a_search
    from modulon.io import files

    summary = read_summary(results, top)
    if lines := summary.unread_lines:
        complain(
            f"{results}: the report leaves out lines that cannot be read: "
            f"{len(lines):,} in all, from line {lines[0]}"
        )
    output = output or (results if str(results) == "-" else results.with_suffix(".html"))
    refuse_overwriting(output, [results, *filter(None, [catalogue])])
    refuse_if_a_search(output)
    page = render(summary, results, Catalogue(own_entries(catalogue)))
    with files.writing(output) as file:
        file.write(page.encode(errors="xmlcharrefreplace"))
    if str(output) != "-":
        print(f"wrote {output}")
