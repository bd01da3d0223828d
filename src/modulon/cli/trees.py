"""The options and steps that the commands commit, prove and verify share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modulon.errors import InputError
from modulon.hashes import sponges

if TYPE_CHECKING:
    from modulon.merkle import Tree

HasherOption = Annotated[str, typer.Option(metavar="NAME", help=f"{sponges.names()}.")]
TraceArgument = Annotated[
    Path,
    typer.Argument(metavar="TRACE", help="A table of field elements: .npy, CSV, .xlsx or .ods."),
]
BlowupOption = Annotated[
    int, typer.Option(help="Extend the trace this many times: a power of two.")
]
ConventionOption = Annotated[
    str, typer.Option(metavar="NAME", help="The roots of unity: winterfell or plonky3.")
]
PartitionsOption = Annotated[int, typer.Option(help="Hash each row in parts, as Winterfell can.")]
LeavesOption = Annotated[
    bool, typer.Option("--leaves", help="The table holds the tree's leaves, a digest to a row.")
]
IndexOption = Annotated[
    list[str], typer.Option("--index", "-i", metavar="N[,N...]", help="A leaf's index; may repeat.")
]
FormatOption = Annotated[
    str,
    typer.Option(
        "--format", metavar="NAME", help="json, winterfell, winterfell-path, miden or miden-path."
    ),
]


def tree_of(
    path: Path,
    hasher: str,
    blowup: int,
    convention: str,
    partitions: int,
    leaves: bool,
    device: str,
) -> "Tree":
    """Read a table, and build its tree on the device that suits its size."""
    from modulon import merkle
    from modulon.arguments import whole_number
    from modulon.device import registry
    from modulon.hashes.tree_hasher import tree_hasher_of
    from modulon.merkle.formats import trace_files
    from modulon.ntt import domains

    # A wrong option should not wait for a long read.
    tree_hasher = tree_hasher_of(hasher)
    whole_number(partitions, "partitions", 1)
    domains.read_blowup(domains.read_field(tree_hasher.digest.field.p, convention), 1, blowup)
    registry.get_or_host(device)
    table = trace_files.read(path)
    if leaves:
        return merkle.build(table, hasher, device=device)
    return merkle.commit(
        table, hasher, blowup, convention=convention, partitions=partitions, device=device
    )


def read_indices(options: list[str]) -> list[int]:
    words = [word for option in options for word in option.replace(",", " ").split()]
    for word in words:
        if not (word.isascii() and word.isdigit() and len(word) <= 20):
            raise InputError(f"--index {word[:40]!r} is not an index: those count from 0")
    return [int(word) for word in words]


def check_format(name: str) -> None:
    from modulon.merkle.formats.proof_bytes import FORMATS

    if name not in ("json", *FORMATS):
        raise InputError(f"unknown proof format {name!r}: use json, {', '.join(FORMATS)}")
