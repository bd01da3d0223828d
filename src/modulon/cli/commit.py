"""The command ``modulon commit``."""

import json

from modulon.cli import trees
from modulon.cli.common import DeviceOption, JsonOption, VerboseOption, name_kernel


def command(
    trace: trees.TraceArgument,
    blowup: trees.BlowupOption = 8,
    hasher: trees.HasherOption = "rpo",
    convention: trees.ConventionOption = "winterfell",
    partitions: trees.PartitionsOption = 1,
    leaves: trees.LeavesOption = False,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Print the root that Winterfell's prover computes for a trace."""
    from modulon.hashes.tree_hasher import tree_hasher_of
    from modulon.io import files

    files.refuse_same(trace, "-")
    tree = trees.tree_of(trace, hasher, blowup, convention, partitions, leaves, device)
    root = tree_hasher_of(hasher).digest.to_hex(tree.root)
    print(json.dumps({"root": root, "hasher": hasher, "depth": tree.depth}) if as_json else root)
    name_kernel(verbose)
