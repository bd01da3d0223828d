"""The options and the work that ``modulon encrypt`` and ``modulon decrypt`` share."""

import getpass
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from modulon.cli.common import (
    DeviceOption,
    VerboseOption,
    complain,
    describe,
    name_kernel,
    progress,
    unwinding_on_sigterm,
)
from modulon.errors import InputError
from modulon.io import files


class Format(StrEnum):
    tink = "tink"
    openssl = "openssl"


FormatOption = Annotated[
    Format, typer.Option("--format", help="tink is authenticated; openssl is not.")
]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace an existing file.")]


@contextmanager
def offering_force() -> Iterator[None]:
    """Name ``--force`` in the error for an output that exists."""
    try:
        yield
    except FileExistsError as error:
        raise InputError(f"{describe(error)}; --force replaces it") from None


@contextmanager
def _printing_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
        yield


def _openssl(name: str, text: str, metavar: str | None = None) -> object:
    return typer.Option(name, metavar=metavar, help=f"openssl: {text}")


def make_command(summary: str, *, decrypt: bool) -> Callable[..., None]:
    def command(
        file: Annotated[str, typer.Argument(help="A file or a folder; - is standard input.")] = "-",
        output: Annotated[
            str, typer.Option("--output", "-o", metavar="PATH", help="- is standard output.")
        ] = "-",
        force: ForceOption = False,
        key: Annotated[
            str | None,
            typer.Option(metavar="FILE", help="A Tink keyset, or for openssl a hexadecimal key."),
        ] = None,
        aad: Annotated[
            str, typer.Option(metavar="TEXT", help="Associated data, needed again to decrypt.")
        ] = "",
        file_format: FormatOption = Format.tink,
        password_file: Annotated[
            str | None, _openssl("--password-file", "the password is its first line.", "FILE")
        ] = None,
        password_env: Annotated[
            str | None, _openssl("--password-env", "the variable with the password.", "NAME")
        ] = None,
        cipher: Annotated[
            str | None, _openssl("--cipher", "aes-256-cbc by default.", "NAME")
        ] = None,
        kdf: Annotated[
            str | None, _openssl("--kdf", "pbkdf2 by default, or legacy.", "NAME")
        ] = None,
        iterations: Annotated[
            int | None, _openssl("--iter", "PBKDF2's count, 10000 by default.", "N")
        ] = None,
        digest: Annotated[
            str | None, _openssl("--md", "sha256 by default; old files have md5.", "NAME")
        ] = None,
        iv: Annotated[str | None, _openssl("--iv", "the IV for a raw key.", "HEX")] = None,
        salt: Annotated[str | None, _openssl("--salt", "this salt, and no header.", "HEX")] = None,
        salt_length: Annotated[
            int | None, _openssl("--saltlen", "the bytes of PBKDF2's salt, 8 by default.", "N")
        ] = None,
        no_salt: Annotated[bool, _openssl("--no-salt", "no salt, and no header.")] = False,
        no_padding: Annotated[bool, _openssl("--no-padding", "no PKCS#7 padding.")] = False,
        base64: Annotated[bool, _openssl("--base64", "the ciphertext is base64 text.")] = False,
        device: DeviceOption = "auto",
        verbose: VerboseOption = False,
    ) -> None:
        from modulon import aes
        from modulon.aes.formats.encrypted_files import check_files
        from modulon.aes.formats.openssl import DEFAULT_CIPHER
        from modulon.device import registry

        _check_secret_files(file, output, key, password_file)
        is_folder = file != "-" and Path(file).is_dir()
        if is_folder and file_format is Format.openssl:
            raise InputError(f"{file} is a folder, and the openssl format is for single files")
        if is_folder and output == "-":
            raise InputError(f"{file} is a folder: name the new one with -o FOLDER")
        # A file may take its own place without --force, since its content is kept in a new form.
        overwrite = None if files.are_same(file, output) and not force else force
        from_openssl = decrypt and file_format is Format.openssl
        if not is_folder:
            with offering_force():  # checked here too, before a password is typed
                check_files(file, output, overwrite, from_openssl=from_openssl)
        if output == "-" and sys.stdout and sys.stdout.isatty() and not (decrypt or base64):
            raise InputError("ciphertext is not written to a terminal: give -o FILE, or a pipe")
        where = registry.fastest(device, worth_a_gpu=False)
        if no_salt and salt is not None:
            raise InputError("give --salt or --no-salt, not both")
        iv_bytes, salt_bytes = _from_hex(iv, "--iv"), b"" if no_salt else _from_hex(salt, "--salt")
        settings = cipher, kdf, iterations, digest, iv_bytes, salt_bytes, salt_length
        has_settings = no_padding or base64 or any(value is not None for value in settings)
        secret: aes.Keyset | aes.OpenSSL
        if file_format is Format.openssl:
            with _printing_warnings():
                password, raw_key = _openssl_secret(key, password_file, password_env, decrypt)
            secret = aes.OpenSSL(
                password,
                key=raw_key,
                iv=iv_bytes,
                cipher=DEFAULT_CIPHER if cipher is None else cipher,
                kdf=kdf,
                iterations=iterations,
                digest=digest,
                salt=salt_bytes,
                salt_length=salt_length,
                base64=base64,
                padding=not no_padding,
            )
        elif has_settings or password_file or password_env:
            raise InputError("passwords and cipher settings go with --format openssl")
        elif key is None:
            raise InputError("--key is needed: make a keyset with modulon keygen -o KEY.json")
        else:
            secret = aes.Keyset.load(key)

        crypt: Callable[..., None]
        size: int | None
        if is_folder:
            crypt, size = _folder_job(file, output, force, decrypt=decrypt)
        else:
            crypt = partial(aes.decrypt_file if decrypt else aes.encrypt_file, overwrite=overwrite)
            size = Path(file).stat().st_size if file != "-" and Path(file).is_file() else None
        label = Path(file).name or file  # a long path would leave no room for the bar
        with offering_force(), _printing_warnings(), progress(label, size) as advance:
            crypt(file, output, secret, os.fsencode(aad), device=where, progress=advance)
        name_kernel(verbose)

    command.__doc__ = summary
    return command


def _folder_job(
    folder: str, output: str, force: bool, *, decrypt: bool
) -> tuple[Callable[..., None], int]:
    """Return the function that encrypts or decrypts a folder, and the bytes that it will read."""
    from modulon.checkpoints import folders

    if decrypt:
        crypt, paths = partial(folders.decrypt_folder), [*Path(folder).glob("*.enc")]
    else:
        crypt = partial(folders.encrypt_folder, overwrite=force)
        paths = [*folders.source_files(folder, output).values()]
    # Unlike a file, a folder has a name while it is written, and SIGTERM would leave it behind.
    return unwinding_on_sigterm()(crypt), sum(x.stat().st_size for x in paths if x.is_file())


def _check_secret_files(file: str, output: str, key: str | None, password_file: str | None) -> None:
    for option, path in (("--key", key), ("--password-file", password_file)):
        if path is None:
            continue
        if path == "-":
            if file == "-":
                raise InputError(f"{option} and the input cannot both be standard input")
        elif not os.path.lexists(path):  # it may be the secret itself, which must not be repeated
            raise InputError(f"{option} takes the name of a file, and there is no such file")
        files.refuse_same(path, output, f"the file of {option}")


def _from_hex(text: str | None, option: str) -> bytes | None:
    try:
        return None if text is None else bytes.fromhex(text.lower().removeprefix("0x"))
    except ValueError:
        raise InputError(f"{option} must be bytes in hexadecimal") from None


def _openssl_secret(
    key: str | None, password_file: str | None, password_env: str | None, decrypt: bool
) -> tuple[bytes | None, bytes | None]:
    """Return the password and the raw key, of which one is None."""
    from modulon.aes.formats import key_files

    if [key, password_file, password_env].count(None) < 2:
        raise InputError("give only one of --key, --password-file and --password-env")
    if key is not None:
        return None, key_files.read_hex_key(key)
    if password_file is not None:
        password = key_files.read_password(password_file, to_encrypt=not decrypt)
    elif password_env is None:
        password = _ask_for_password(confirm=not decrypt)
    elif password_env in os.environ:
        password = os.fsencode(os.environ[password_env])
    else:
        raise InputError("the variable that --password-env names is not set")
    if not (password or decrypt):
        raise InputError("the password is empty")
    return password, None


def _ask_for_password(*, confirm: bool) -> bytes:
    if not sys.stderr.isatty():
        raise InputError("no terminal to ask on: give --password-file, --password-env or --key")
    password = getpass.getpass("Password: ")
    if confirm and getpass.getpass("The same again: ") != password:
        raise InputError("the two passwords differ")
    return os.fsencode(password)
