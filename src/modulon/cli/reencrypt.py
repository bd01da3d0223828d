"""The command ``modulon reencrypt``."""

from pathlib import Path

import typer

from modulon.cli.common import progress
from modulon.cli.encrypted_paths import AadOption, KeyOption, PathsArgument, for_each_file


def command(paths: PathsArgument, key: KeyOption, aad: AadOption = "") -> None:
    """Encrypt files again, in place, under the primary key. No plaintext is written to disk."""
    from modulon import aes

    def reencrypt(path: str, keyset: aes.Keyset, data: bytes) -> None:
        with progress(path, Path(path).stat().st_size) as advance:
            aes.reencrypt_file(path, keyset, data, progress=advance)

    raise typer.Exit(for_each_file(paths, key, aad, reencrypt))
