"""The command ``modulon verify``."""

import json
from typing import Annotated

import typer

from modulon.cli import trees
from modulon.cli.common import DeviceOption, JsonOption
from modulon.errors import InputError

MAX_PROOF_BYTES = 1 << 28


def command(
    path: Annotated[str, typer.Argument(metavar="PROOF", help="The proof's file, or -.")],
    root: Annotated[str, typer.Option(metavar="HEX", help="The root that you trust.")],
    index: trees.IndexOption,
    depth: Annotated[
        int,
        typer.Option(help="The tree has 2 to this power leaves: a trace's rows times the blowup."),
    ],
    hasher: trees.HasherOption = "rpo",
    proof_format: trees.FormatOption = "json",
    leaf: Annotated[
        list[str] | None,
        typer.Option(metavar="HEX", help="The leaf at each index, in turn; may repeat."),
    ] = None,
    columns: Annotated[
        int | None, typer.Option(help="The trace's width. A proof that holds rows needs it.")
    ] = None,
    partitions: trees.PartitionsOption = 1,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Check a proof, and print the leaves and rows that it opens."""
    from modulon import merkle
    from modulon.device import registry
    from modulon.errors import VerificationError
    from modulon.hashes.tree_hasher import tree_hasher_of
    from modulon.io import files

    digest = tree_hasher_of(hasher).digest
    indices, trusted = trees.read_indices(index), digest.from_hex(root)
    trees.check_format(proof_format)
    files.refuse_same(path, "-")
    expected = [digest.from_hex(text).tolist() for text in leaf] if leaf else None
    if expected and len(expected) != len(indices):
        raise InputError(
            f"there are {len(indices)} indices, but --leaf is given {len(expected)} times"
        )
    if not expected and proof_format not in ("json", "miden"):
        raise InputError(f"a {proof_format} proof does not hold its leaves: give each with --leaf")
    refusal = f"is too large for a proof: the limit is {MAX_PROOF_BYTES >> 20} MiB"
    data = files.read_whole(path, MAX_PROOF_BYTES, refusal)
    if proof_format == "json":
        proof = merkle.Proof.from_json(data, hasher=hasher)
    else:
        proof = merkle.Proof.from_bytes(
            data, proof_format, indices, depth=depth, leaves=expected, hasher=hasher
        )
    chosen = registry.fastest(device, worth_a_gpu=False)
    leaves = merkle.verify(
        trusted,
        proof,
        indices,
        hasher=hasher,
        depth=depth,
        columns=columns,
        partitions=partitions,
        device=chosen,
    )
    if expected and leaves.tolist() != expected:
        raise VerificationError("the proof opens other leaves than those given with --leaf")
    opened = []
    for place, number in enumerate(indices):
        text = digest.to_hex(leaves[place])
        row = None if proof.rows is None else [*map(str, proof.rows[place])]
        opened.append({"index": number, "leaf": text, "row": row})
        if not as_json:
            print(f"leaf {number} {text}" + (f"\nrow {number} {','.join(row)}" if row else ""))
    print(json.dumps(opened) if as_json else "OK")
