"""Opening a Tink file as a file object, for libraries that read and write one."""

import io
from typing import Literal, overload

from modulon.aes.formats.encrypted_files import read_keyset
from modulon.aes.formats.file_readers import open_reader
from modulon.aes.formats.file_writer import EncryptingFile, Encryptor
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.streams import File
from modulon.aes.modes.operands import Data, host_bytes
from modulon.errors import InputError
from modulon.io.files import FilePath


@overload
def open(
    file: File, key: Keyset | FilePath, mode: Literal["rb"] = ..., aad: Data = ...
) -> io.BufferedReader: ...


@overload
def open(
    file: File,
    key: Keyset | FilePath,
    mode: Literal["wb"],
    aad: Data = ...,
    *,
    overwrite: bool | None = ...,
) -> io.BufferedWriter: ...


def open(
    file: File,
    key: Keyset | FilePath,
    mode: str = "rb",
    aad: Data = b"",
    *,
    overwrite: bool | None = None,
) -> io.BufferedReader | io.BufferedWriter:
    """Open a Tink file, to read or to write its plaintext. The work runs on the CPU.

    Parameters
    ----------
    file : path or binary file
        An open file is used from its present position, and is left open.
    key : Keyset or path
        A keyset, or the path of one.
    mode : str
        ``"rb"`` gives a reader, which can seek if `file` can. ``"wb"`` gives a writer, which cannot
        seek. What it writes becomes valid, and replaces a path's earlier file, only when its
        ``with`` block ends without an exception; or, if it has no such block, when it is closed.
    aad : bytes-like
        Associated data. The same must be given to read the file.
    overwrite : bool, optional
        For a writer, this is as in `encrypt_file`.

    Raises
    ------
    VerificationError
        If the key or `aad` is wrong, or a file that can seek has been cut short or added to. A read
        raises it too, when it comes to a segment that has been changed.

    Examples
    --------
    >>> from modulon import aes
    >>> keyset = aes.Keyset.generate()
    >>> with aes.open("letters.enc", keyset, "wb") as file:
    ...     file.write(b"abcdef")
    6
    >>> with aes.open("letters.enc", keyset) as file:
    ...     file.seek(-2, 2), file.read()
    (4, b'ef')
    """
    if not (isinstance(mode, str) and mode in ("rb", "wb")):  # it may be a key in the wrong place
        raise InputError('mode must be "rb" or "wb"; for text, wrap the file in io.TextIOWrapper')
    aad = host_bytes(aad, "aad")
    if mode == "rb":
        return open_reader(file, read_keyset(key), aad)
    return EncryptingFile(Encryptor(file, read_keyset(key, file), aad, overwrite))
