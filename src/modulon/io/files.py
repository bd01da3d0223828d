"""Opening input and output files. ``-`` is the standard stream, and no output is half written."""

import errno
import io
import os
import re
import select
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, TypeAlias

from modulon.errors import InputError
from modulon.io import atomic

FilePath: TypeAlias = str | os.PathLike[str]

_STANDARD_DESCRIPTORS = {"/dev/stdout": 1, "/dev/stderr": 2}


@contextmanager
def reading(path: FilePath) -> Iterator[BinaryIO]:
    """Open a file to read, or standard input for ``-``."""
    if os.fspath(path) == "-":
        if sys.stdin is None:
            raise OSError(errno.EBADF, "standard input is closed")
        yield sys.stdin.buffer
    else:
        with Path(path).open("rb") as file:
            yield file


def read_whole(path: FilePath, most_bytes: int, refusal: str) -> bytes:
    """Read all of a file. A longer one than allowed raises InputError with the words `refusal`."""
    with reading(path) as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise InputError(f"{path} {refusal}")
    return content


def read_into(file: BinaryIO, buffer: memoryview) -> int:
    """Fill `buffer` unless the file ends first, even from a pipe. Returns the bytes read."""
    filled = 0
    while filled < len(buffer):
        count = file.readinto(buffer[filled:])  # type: ignore[attr-defined]
        if count is None:  # the other end has made this pipe non-blocking
            select.select([file], [], [])
        elif count == 0:
            break
        else:
            filled += count
    return filled


def plain_descriptor(file: BinaryIO) -> int | None:
    """The descriptor of an open file, if it is a regular one that reads as it is stored."""
    # A subclass or a proxy may read in a way of its own.
    raw = file.raw if type(file) is io.BufferedReader or type(file) is io.BufferedRandom else file
    if type(raw) is not io.FileIO or not raw.readable():
        return None
    file.flush()  # the descriptor must see what has been written to the file object
    return file.fileno() if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None


def read_at(descriptor: int, offset: int, buffer: memoryview) -> int:
    """Do as `read_into` does, from a place in a file. Threads may share the descriptor."""
    filled = 0
    while filled < len(buffer) and (
        count := os.preadv(descriptor, [buffer[filled:]], offset + filled)
    ):
        filled += count
    return filled


def write_at(descriptor: int, offset: int, data: memoryview) -> None:
    """Write every byte to a place in a file."""
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written:], offset + written)


def write_all(file: BinaryIO, data: memoryview) -> None:
    """Write every byte, even to an unbuffered file or a non-blocking pipe."""
    while data:
        try:
            count = file.write(data)
        except BlockingIOError as error:
            count = error.characters_written
        if count is None and not isinstance(file, io.RawIOBase):
            return  # a caller's own kind of file may report no count
        if not count:
            select.select([], [file], [])
        data = data[count or 0 :]


@contextmanager
def writing(
    path: FilePath, *, private: bool = False, overwrite: bool | None = None, new_mode: int = 0o666
) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` only if the block ends without an error.

    It is written beside its target, flushed to disk and renamed into place, so an earlier file
    survives any failure. It keeps that file's permissions, or else has `new_mode` less the umask;
    a `private` one always has mode 0600. ``-``, pipes and devices are written directly.
    `check_output` says what `overwrite` allows.
    """
    check_output(path, overwrite)
    if is_stream(path):
        with _open_stream(path) as stream:
            redirected = _status_of_any(stream, sys.stdout)
            if private and redirected and stat.S_ISREG(redirected.st_mode):
                os.fchmod(stream.fileno(), 0o600)
            yield stream
        return
    with (
        atomic.replacing(
            path, private=private, keep_data=overwrite is False, new_mode=new_mode
        ) as descriptor,
        os.fdopen(descriptor, "wb", closefd=False) as file,
    ):
        yield file


def check_output(path: FilePath, overwrite: bool | None = None) -> None:
    """Raise the error that `writing` would, before any work is done.

    By default an earlier file may be replaced unless it is read-only, even by root. If `overwrite`
    is true, the system's permissions alone decide. If false, whatever holds data is kept.
    """
    name = os.fspath(path)
    if name.endswith(os.sep) or Path(name).is_dir():
        raise IsADirectoryError(errno.EISDIR, "the output must be a file, not a folder", name)
    if name == "-" or _descriptor(name) is not None or not (earlier := _status(name)):
        return
    if overwrite is False and (earlier.st_size or stat.S_ISBLK(earlier.st_mode)):
        raise FileExistsError(errno.EEXIST, "the file exists", name)
    if not (overwrite or earlier.st_mode & 0o222):
        raise PermissionError(errno.EACCES, "the file is read-only", name)
    if not os.access(name, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)


def is_stream(output: object) -> bool:
    """Whether an output is written directly: an open file, a descriptor, a pipe or a device."""
    if not isinstance(output, str | os.PathLike):
        return True
    name = os.fspath(output)
    if name == "-" or _descriptor(name) is not None:
        return True
    return Path(name).exists() and not Path(name).is_file()


def _descriptor(name: str) -> int | None:
    """The descriptor that a name such as /dev/stdout or /dev/fd/3 stands for."""
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", name)
    return int(numbered[1]) if numbered else _STANDARD_DESCRIPTORS.get(name)


@contextmanager
def _open_stream(path: FilePath) -> Iterator[BinaryIO]:
    name = os.fspath(path)
    if name == "-":
        if sys.stdout is None:
            raise OSError(errno.EBADF, "standard output is closed")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    descriptor = _descriptor(name)
    if descriptor is None:
        with Path(name).open("wb") as stream:
            yield stream
        return
    # Opening it again by name would empty a file that the shell has opened for appending.
    with atomic.naming_errors(path):
        descriptor = os.dup(descriptor)
    with os.fdopen(descriptor, "wb") as stream:
        yield stream


def _status(path: FilePath) -> os.stat_result | None:
    """The status of a file or a disk. Pipes and terminals hold nothing that could be lost."""
    try:
        return _if_storage(Path(path).stat())
    except FileNotFoundError:
        return None


def _if_storage(status: os.stat_result) -> os.stat_result | None:
    return status if stat.S_ISREG(status.st_mode) or stat.S_ISBLK(status.st_mode) else None


@contextmanager
def writing_text(
    path: FilePath, *, private: bool = False, overwrite: bool | None = None
) -> Iterator[TextIO]:
    """Open an output as `writing` does, for UTF-8 text whose line ends are kept as given."""
    with writing(path, private=private, overwrite=overwrite) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="", write_through=True)
        try:
            yield text
        finally:
            text.detach()


def are_same(source: object, output: object) -> bool:
    """Whether an input and an output lead to one file or disk.

    Each is a path or an open file. ``-`` is standard input as the first, and output as the second.
    """
    first = _status_of_any(source, sys.stdin)
    second = first and _status_of_any(output, sys.stdout)
    return bool(first and second and os.path.samestat(first, second))


def _status_of_any(file: object, standard: TextIO) -> os.stat_result | None:
    if isinstance(file, str | os.PathLike):
        if os.fspath(file) != "-":
            return _status(file) if os.path.exists(file) else None  # noqa: PTH110
        file = standard
    try:
        return _if_storage(os.fstat(file.fileno())) if hasattr(file, "fileno") else None
    except (AttributeError, OSError, ValueError):  # it is closed, or is no file of the system's
        return None


def refuse_same(source: object, output: object, role: str = "the input file") -> None:
    """Refuse an output that would replace or add to a file that is read. `role` describes that."""
    if not are_same(source, output):
        return
    if isinstance(output, str | os.PathLike) and os.fspath(output) == "-":
        raise InputError(f"standard output is {role}: redirect it to another")
    if is_stream(output):
        raise InputError(f"the output is {role}: write to another")
    raise InputError(f"the output {output} is {role}, and would replace it: name another")
