"""The command ``modulon reencrypt``."""

from pathlib import Path

import typer

from modulon.cli.common import progress, unwinding_on_sigterm
from modulon.cli.encrypted_paths import AadOption, KeyOption, PathsArgument, for_each_path


def command(paths: PathsArgument, key: KeyOption, aad: AadOption = "") -> None:
    """Re-encrypt files or folders in place, under the primary key. No plaintext goes to disk."""
    from modulon import aes, checkpoints

    def reencrypt(path: str, keyset: aes.Keyset, data: bytes) -> None:
        is_folder = Path(path).is_dir()
        parts = Path(path).iterdir() if is_folder else [Path(path)]
        size = sum(part.stat().st_size for part in parts if part.is_file())
        rewrite = checkpoints.reencrypt_folder if is_folder else aes.reencrypt_file
        with unwinding_on_sigterm(), progress(path, size) as advance:
            rewrite(path, keyset, data, progress=advance)

    raise typer.Exit(for_each_path(paths, key, aad, reencrypt))
