"""Finding the files of a folder, without following a link out of it."""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from modulon.errors import InputError

IGNORED = frozenset({".git", ".cache", ".DS_Store"})
"""What Git, Hugging Face's client and macOS keep in a folder for themselves."""


def regular_file(path: Path, folder: Path) -> Path:
    """Follow any links to a regular file that belongs to `folder`.

    A snapshot in Hugging Face's cache is made of links to that cache's blobs, which count as its.
    """
    found, root = Path(os.path.realpath(path)), Path(os.path.realpath(folder))
    snapshots = [up for up in root.parents if up.name == "snapshots"]
    homes = [root, *(up / "blobs" for snapshot in snapshots for up in snapshot.parents[:2])]
    if not any(map(found.is_relative_to, homes)):
        raise InputError(f"{path} is a link that leads out of the folder: put a copy in its place")
    if not stat.S_ISREG(path.stat().st_mode):
        raise InputError(f"{path} is neither a regular file nor a link to one")
    return found


def walk(folder: Path, left_out: Collection[Path]) -> Iterator[tuple[str, Path]]:
    """Give the relative name and the real path of each file. `left_out` holds real paths."""
    pending = [folder]
    while pending:
        for path in sorted(pending.pop().iterdir()):
            if path.name in IGNORED or Path(os.path.realpath(path)) in left_out:
                continue
            if path.is_dir() and not path.is_symlink():
                pending.append(path)
            else:
                yield path.relative_to(folder).as_posix(), regular_file(path, folder)
