"""``modulon hash``"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from modulon.cli.common import (
    DeviceOption,
    JsonOption,
    VerboseOption,
    complain,
    describe,
    name_kernel,
    progress,
)

Result = tuple[bool, str | None, dict[str, object] | None]
"""Whether all was well, the line for people, and the record for scripts."""


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="FILE", help="Without any, standard input.")
    ] = None,
    hasher: Annotated[str, typer.Option(metavar="NAME", help="rpo, rpx or poseidon2.")] = "rpo",
    check: Annotated[
        bool, typer.Option("--check", "-c", help="Read roots from the FILEs, and check them.")
    ] = False,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Print the Merkle root of each file, as sha256sum prints its sums."""
    from modulon import hashes, merkle
    from modulon.device import registry
    from modulon.merkle.file_root import file_hasher

    chosen_hasher = file_hasher(hasher)
    # A card's driver alone takes more host memory than this command promises to stay within.
    chosen = registry.fastest(device, worth_a_gpu=False)

    def root_of(name: str) -> str | None:
        try:
            with progress(name, None if name == "-" else Path(name).stat().st_size or None) as bar:
                root = merkle.hash_file(name, chosen_hasher, device=chosen, progress=bar)
        except OSError as error:
            complain(describe(error))
            return None
        return hashes.to_hex(root)

    all_well, records = True, []
    for name in names or ["-"]:
        for well, line, record in (_check if check else _hash)(name, root_of):
            all_well &= well
            if as_json and record:
                records.append({**record, "hasher": hasher})
            elif line:
                sys.stdout.buffer.write(os.fsencode(line) + b"\n")  # a name need not be UTF-8
                sys.stdout.buffer.flush()
    if as_json:
        print(json.dumps(records, indent=2))
    name_kernel(verbose)
    if not all_well:
        raise typer.Exit(1)


def _hash(name: str, root_of: Callable[[str], str | None]) -> Iterator[Result]:
    from modulon.merkle import checksums

    root = root_of(name)
    yield root is not None, root and checksums.write_line(root, name), {"file": name, "root": root}


def _check(listing: str, root_of: Callable[[str], str | None]) -> Iterator[Result]:
    from modulon import tables
    from modulon.merkle import checksums

    checked = differing = 0
    for number, line in enumerate(tables.read_lines(listing, "surrogateescape"), 1):
        if not line.strip() or line.startswith("#"):
            continue
        if (entry := checksums.read_line(line)) is None:
            complain(
                f"{listing}, line {number}: expected 64 hex digits, two spaces and a file name"
            )
            yield False, None, None
            continue
        known, name = entry
        root = root_of(name)
        checked += 1
        differing += root not in (known, None)
        verdict = "OK" if root == known else "FAILED" if root else "FAILED open or read"
        record: dict[str, object] = {"file": name, "root": root, "ok": root == known}
        yield root == known, f"{''.join(checksums.escape(name))}: {verdict}", record
    if differing:
        complain(f"{listing}: {differing} of {checked} roots did not match under this --hasher")
    if not checked:
        complain(f"{listing}: no roots were found")
        yield False, None, None
