"""The command ``modulon hash``."""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from modulon.cli import common
from modulon.cli.common import DeviceOption, JsonOption, VerboseOption, complain, describe
from modulon.hashes.sponges import names_for_files

_VERBOSITIES = ("quiet", "status", "warn")
_CHECK_OPTIONS = (*_VERBOSITIES, "ignore_missing", "strict")
_EXPECTED = "expected 64 hex digits, two spaces and a file name"


def _check_option(*names: str, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(*names, help=f"With --check, {help}.")
    return option


def command(
    context: typer.Context,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="FILE", help="Without any, standard input.")
    ] = None,
    hasher: Annotated[str, typer.Option(metavar="NAME", help=f"{names_for_files()}.")] = "rpo",
    check: Annotated[
        bool, typer.Option("--check", "-c", help="Read roots from the FILEs, and check them.")
    ] = False,
    ignore_missing: Annotated[
        bool, _check_option("--ignore-missing", help="pass over files that do not exist")
    ] = False,
    quiet: Annotated[bool, _check_option("--quiet", help="print no OK lines")] = False,
    status: Annotated[bool, _check_option("--status", help="report only by exit status")] = False,
    strict: Annotated[bool, _check_option("--strict", help="fail on a malformed line")] = False,
    warn: Annotated[bool, _check_option("--warn", "-w", help="name each malformed line")] = False,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Print the Merkle root of each file, as sha256sum prints its sums."""
    from modulon import hashes, merkle
    from modulon.device import registry
    from modulon.errors import InputError
    from modulon.merkle.file_root import file_hasher

    # The parameters are in the order in which they were typed, and the last verbosity counts.
    given = [name for name, is_on in context.params.items() if is_on and name in _CHECK_OPTIONS]
    if given and not check:
        raise InputError(f"--{given[0].replace('_', '-')} has a meaning only with --check")
    verbosity = next((name for name in reversed(given) if name in _VERBOSITIES), None)
    chosen_hasher = file_hasher(hasher)
    registry.get_or_host(device)  # a wrong name must not wait for a file

    def root_of(name: str) -> str:
        size = None if name == "-" else Path(name).stat().st_size
        with common.progress(name, size or None) as bar:
            return hashes.to_hex(merkle.hash_file(name, chosen_hasher, device=device, progress=bar))

    run = _Run(root_of, as_json, verbosity, ignore_missing, strict)
    all_well = True
    for name in names or ["-"]:
        all_well &= run.check(name) if check else run.hash(name)
    if as_json and verbosity != "status":
        print(json.dumps([{**record, "hasher": hasher} for record in run.records], indent=2))
    common.name_kernel(verbose)
    if not all_well:
        raise typer.Exit(1)


@dataclass
class _Run:
    """One run of the command, which prints what GNU sha256sum prints.

    `hash` and `check` return whether all was well.
    """

    root_of: Callable[[str], str]
    as_json: bool
    verbosity: str | None
    ignore_missing: bool
    strict: bool
    records: list[dict[str, object]] = field(default_factory=list)

    def hash(self, name: str) -> bool:
        from modulon.merkle.formats import checksums

        try:
            root = self.root_of(name)
        except OSError as error:
            complain(describe(error))
            root = None
        self._show(root and checksums.write_line(root, name), {"file": name, "root": root})
        return root is not None

    def check(self, listing: str) -> bool:
        from modulon.merkle.formats import checksums

        try:
            entries = checksums.read_list(listing)
        except OSError as error:
            complain(describe(error))
            return False
        outcomes: Counter[str] = Counter()
        malformed = []
        for number, entry in entries:
            if entry:
                outcomes[self._check_file(*entry)] += 1
                continue
            malformed.append(number)
            if self.verbosity == "warn":
                complain(f"{listing}, line {number}: {_EXPECTED}")
        if not outcomes:
            complain(f"{listing}: no properly formatted lines of roots were found: {_EXPECTED}")
            return False
        if self.verbosity != "status":
            self._sum_up(listing, outcomes, malformed)
        has_failed = outcomes["FAILED"] or outcomes["FAILED open or read"]
        return bool(outcomes["OK"]) and not has_failed and not (self.strict and malformed)

    def _check_file(self, known: str, name: str) -> str:
        from modulon.merkle.formats import checksums

        try:
            root = self.root_of(name)
        except OSError as error:
            if self.ignore_missing and isinstance(error, FileNotFoundError):
                return "missing"
            complain(describe(error))
            root = None
        outcome = "OK" if root == known else "FAILED" if root else "FAILED open or read"
        if self.verbosity != "status" and not (self.verbosity == "quiet" and root == known):
            line = f"{''.join(checksums.escape(name))}: {outcome}"
            self._show(line, {"file": name, "root": root, "ok": root == known})
        return outcome

    def _sum_up(self, listing: str, outcomes: Counter[str], malformed: list[int]) -> None:
        def warn(count: int, one: str, several: str, rest: str) -> None:
            if count:
                complain(f"{listing}: WARNING: {count} {one if count == 1 else several} {rest}")

        if malformed:
            rest = f"improperly formatted, from line {malformed[0]}: {_EXPECTED}"
            warn(len(malformed), "line is", "lines are", rest)
        warn(outcomes["FAILED open or read"], "listed file", "listed files", "could not be read")
        warn(outcomes["FAILED"], "root", "roots", "did NOT match under this --hasher")
        if self.ignore_missing and not outcomes["OK"]:
            complain(f"{listing}: no file was verified")

    def _show(self, line: str | None, record: dict[str, object]) -> None:
        if self.as_json:
            self.records.append(record)
        elif line:
            sys.stdout.buffer.write(os.fsencode(line) + b"\n")  # a name need not be UTF-8
            sys.stdout.buffer.flush()
