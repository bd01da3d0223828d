"""The command ``modulon keygen``."""

import secrets
from typing import Annotated

import typer

from modulon.cli.encryption import ForceOption, Format, FormatOption, offering_force
from modulon.errors import InputError


def command(
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The key file, of mode 0600.")
    ],
    file_format: FormatOption = Format.tink,
    bits: Annotated[int, typer.Option(help="128 or 256; for openssl also 192.")] = 256,
    segment_size: Annotated[
        int | None,
        typer.Option(
            metavar="BYTES", help="The size of a Tink file's segments, 1048576 by default."
        ),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Make a random key: a Tink JSON keyset, or for openssl a raw key in hexadecimal."""
    from modulon.aes.formats.keyset import Keyset
    from modulon.aes.formats.keyset_files import write_key_file

    with offering_force():
        if file_format is Format.tink:
            sizes = () if segment_size is None else (segment_size,)
            Keyset.generate(bits, *sizes).save(output, overwrite=force)
        elif segment_size is not None:
            raise InputError("--segment-size is for Tink's format")
        elif bits not in (128, 192, 256):
            raise InputError(f"--bits is {bits}; AES takes 128, 192 or 256")
        else:
            write_key_file(output, f"{secrets.token_hex(bits // 8)}\n".encode(), force)
