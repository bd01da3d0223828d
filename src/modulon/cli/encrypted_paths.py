"""What ``modulon whichkey`` and ``modulon reencrypt`` share: their arguments, and the loop."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from modulon.cli.common import complain, describe
from modulon.errors import EXPECTED_ERRORS

if TYPE_CHECKING:
    from modulon.aes import Keyset

PathsArgument = Annotated[list[str], typer.Argument(help="Encrypted files or folders.")]
KeyOption = Annotated[str, typer.Option(metavar="FILE", help="A Tink keyset.")]
AadOption = Annotated[str, typer.Option(metavar="TEXT", help="Their associated data.")]


def for_each_path(
    paths: Sequence[str], key: str, aad: str, work: Callable[[str, "Keyset", bytes], None]
) -> int:
    """Call `work` with each path, the keyset and the aad. Returns the exit status.

    A path that fails is reported, and does not stop the others.
    """
    from modulon.aes import Keyset

    keyset, status = Keyset.load(key), 0
    for path in paths:
        try:
            work(path, keyset, os.fsencode(aad))
        except EXPECTED_ERRORS as error:
            complain(describe(error))
            status = 1
    return status
