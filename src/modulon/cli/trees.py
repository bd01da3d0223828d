"""What hash, commit, prove and verify share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modulon.errors import InputError

if TYPE_CHECKING:
    from modulon.merkle import Tree

HasherOption = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="rpo, rpx, poseidon2, rp64, rp64-2021, or an older release's."
    ),
]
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
    bool, typer.Option("--leaves", help="The table holds the tree's leaves, 4 elements to a row.")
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

# A card takes about two seconds to start, which is this many cells of Rescue for each thread.
_CELLS_PER_THREAD = 6_000_000
_POSEIDON2_SPEEDUP = 5


def tree_of(
    path: Path,
    hasher: str,
    blowup: int,
    convention: str,
    partitions: int,
    leaves: bool,
    device: str,
) -> "Tree":
    from modulon import hashes, merkle
    from modulon.arguments import whole_number
    from modulon.device import cores, registry
    from modulon.field import prime_fields
    from modulon.field.goldilocks import P
    from modulon.merkle.formats import trace_files

    # A wrong option should not wait for a long read.
    hashes.get(hasher)
    whole_number(partitions, "partitions", 1)
    prime_fields.get(P, convention).require_blowup(1, blowup)
    registry.fastest(device, worth_a_gpu=False)
    table = trace_files.read(path)
    cells = table.size * (2 if leaves else blowup)
    threshold = (
        _CELLS_PER_THREAD * cores.threads() * (_POSEIDON2_SPEEDUP if hasher == "poseidon2" else 1)
    )
    chosen = registry.fastest(device, worth_a_gpu=cells > threshold)
    if leaves:
        return merkle.build(table, hasher, device=chosen)
    return merkle.commit(
        table, hasher, blowup, convention=convention, partitions=partitions, device=chosen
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
