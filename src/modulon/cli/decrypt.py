"""The command ``modulon decrypt``."""

from modulon.cli.encryption import make_command

command = make_command(
    "Decrypt a file, a folder or a pipe. If a Tink file fails its check, no output is left.",
    decrypt=True,
)
