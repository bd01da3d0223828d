"""Reading, writing and locking a keyset's file. No error here quotes a file's content."""

import errno
import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from modulon.aes.formats import protobuf, wrapping
from modulon.aes.formats.protobuf import Message, Parsed
from modulon.errors import InputError, InputTypeError
from modulon.io import atomic, files
from modulon.io.files import FilePath
from modulon.io.text import END_MARK

MAX_KEYSET_BYTES = 1 << 24
_BINARY_ENVELOPE = b"\x12"  # its first field's number and wire type, with which no JSON begins


def read(path: FilePath) -> bytes:
    _refuse_secret_as_path(path)
    with files.reading(path) as file:
        return _content(file, path)


def parse(content: bytes | str) -> Parsed:
    """Read JSON, or the binary form of an encrypted keyset."""
    if isinstance(content, bytes):
        if content.startswith(_BINARY_ENVELOPE):
            return protobuf.decode(content, wrapping.ENVELOPE)
        # JSON has a rule of its own for encodings, so no key goes through a statistical detector.
        content = content.decode(json.detect_encoding(content), "replace")
    try:
        return json.loads(content.lstrip("\ufeff").rstrip(END_MARK + " \t\r\n"))
    except json.JSONDecodeError as error:
        reason = f"it is not JSON (line {error.lineno}, column {error.colno})"
    except RecursionError:
        reason = "it is nested too deeply"
    except ValueError:  # Python's limit on the digits of an integer
        reason = "it holds too long a number"
    raise InputError(reason)


def serialise(document: Message, like: bytes = b"") -> bytes:
    """Make a file's content: JSON, unless it is to replace the binary content `like`."""
    if like.startswith(_BINARY_ENVELOPE):
        content = protobuf.encode(document, wrapping.ENVELOPE)
    else:
        content = json.dumps(document, indent=2).encode() + b"\n"
    if len(content) > MAX_KEYSET_BYTES:
        raise InputError(f"the keyset would be too long: {MAX_KEYSET_BYTES >> 20} MiB at most")
    return content


def write_key_file(path: FilePath, content: bytes, overwrite: bool) -> None:
    try:
        with files.writing(path, private=True, overwrite=bool(overwrite)) as file:
            file.write(content)
    except FileExistsError:
        reason = "the file exists, and replacing a key loses all that it encrypted"
        raise FileExistsError(errno.EEXIST, reason, str(path)) from None


@contextmanager
def locked(path: FilePath) -> Iterator[bytes]:
    """Give a file's content, and make every other editor wait until the block ends.

    Unlike the lock of `LockedFile`, this one also keeps out other threads, and it is not lost when
    one of them reads the keyset.
    """
    _refuse_secret_as_path(path)
    if files.is_stream(path):
        raise InputError(f"{path} is not a regular file, so it cannot be changed in place")
    files.check_output(path)
    while True:
        with Path(path).open("r+b") as file:
            with atomic.naming_errors(path):
                fcntl.flock(file, fcntl.LOCK_EX)
            if files.are_same(file, path):  # or else the editor before us has replaced it
                yield _content(file, path)
                return


def replace(path: FilePath, content: bytes) -> None:
    """Replace a keyset's file with one of the same owner and of mode 0600."""
    owner = Path(path).stat().st_uid
    with files.writing(path, private=True) as file, atomic.naming_errors(path):
        os.fchown(file.fileno(), owner, -1)
        file.write(content)


def _content(file: BinaryIO, path: FilePath) -> bytes:
    content = file.read(MAX_KEYSET_BYTES + 1)
    if len(content) > MAX_KEYSET_BYTES:
        raise InputError(f"{path} is too long for a keyset: {MAX_KEYSET_BYTES >> 20} MiB at most")
    return content


def _refuse_secret_as_path(path: object) -> None:
    """Refuse a path that may be the key itself, which the system's error would quote."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"a keyset's path is needed, not {type(path).__name__}")
    if path == "-" or os.path.lexists(path):
        return
    if str(path).lstrip().startswith("{") or "type.googleapis.com" in str(path):
        raise InputError("the key is JSON text, not a path: read it with Keyset.from_json")
    if isinstance(path, str) and not Path(path).suffix:  # hexadecimal and base64 have no dot
        raise FileNotFoundError(
            errno.ENOENT, "a keyset's path is needed, and there is no such file"
        )
