"""The command ``modulon whichkey``."""

import json
from pathlib import Path

import typer

from modulon.cli.common import JsonOption, print_table
from modulon.cli.encrypted_paths import AadOption, KeyOption, PathsArgument, for_each_path


def command(
    paths: PathsArgument, key: KeyOption, aad: AadOption = "", as_json: JsonOption = False
) -> None:
    """Say which key of a keyset each encrypted file uses. Only enabled keys are tried."""
    from modulon import aes
    from modulon.checkpoints.reencryption import stored_files

    found: list[tuple[str, aes.KeyInfo]] = []

    def find(path: str, keyset: aes.Keyset, data: bytes) -> None:
        is_folder = path != "-" and Path(path).is_dir()
        for file, its_aad in (
            stored_files(path, keyset, data) if is_folder else {path: data}
        ).items():
            found.append((str(file), aes.which_key(file, keyset, its_aad)))

    status = for_each_path(paths, key, aad, find)
    if as_json:
        rows = [{"file": path, "id": k.id, "is_primary": k.is_primary} for path, k in found]
        print(json.dumps(rows, indent=2))
    elif found:
        cells = [(path, k.id, "yes" if k.is_primary else "no") for path, k in found]
        print_table(["file", "key", "primary"], cells)
    raise typer.Exit(status)
