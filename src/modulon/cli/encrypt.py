"""The command ``modulon encrypt``."""

from modulon.cli.encryption import make_command

command = make_command(
    "Encrypt a file, a folder or a pipe, in Tink's streaming format or as openssl enc does.",
    decrypt=False,
)
