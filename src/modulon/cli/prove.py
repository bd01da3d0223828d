"""The command ``modulon prove``."""

import json
from typing import Annotated

import typer

from modulon.cli import trees
from modulon.cli.common import DeviceOption, JsonOption


def command(
    trace: trees.TraceArgument,
    index: trees.IndexOption,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Write the proof here.")
    ] = "-",
    proof_format: trees.FormatOption = "json",
    blowup: trees.BlowupOption = 8,
    hasher: trees.HasherOption = "rpo",
    convention: trees.ConventionOption = "winterfell",
    partitions: trees.PartitionsOption = 1,
    leaves: trees.LeavesOption = False,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Prove rows of a trace's extension. With -o, print what a verifier needs beside the proof."""
    from modulon.hashes.tree_hasher import tree_hasher_of
    from modulon.io import files

    indices = trees.read_indices(index)
    trees.check_format(proof_format)
    files.refuse_same(trace, output)
    files.refuse_same(trace, "-")
    tree = trees.tree_of(trace, hasher, blowup, convention, partitions, leaves, device)
    proof = tree.prove(indices, rows=proof_format == "json" and not leaves)
    data = (
        f"{proof.to_json()}\n".encode() if proof_format == "json" else proof.to_bytes(proof_format)
    )
    with files.writing(output) as file:
        file.write(data)
    if output == "-":
        return
    to_hex = tree_hasher_of(hasher).digest.to_hex
    needed = {"root": to_hex(tree.root), "hasher": hasher, "depth": tree.depth}
    if proof.rows is not None:
        needed |= {"columns": proof.rows.shape[1], "partitions": partitions}
    if proof_format != "json":
        needed["format"] = proof_format
    digests = [to_hex(leaf) for leaf in proof.leaves]
    if as_json:
        print(json.dumps({**needed, "indices": indices, "leaves": digests}))
        return
    for option, value in needed.items():
        print(option, value)
    for number, digest in zip(indices, digests, strict=True):
        print(f"leaf {number} {digest}")
