"""Opening input and output files. ``-`` is the standard stream, and no output is half written."""

import errno
import io
import os
import secrets
import select
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, TypeAlias

from modulon.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]


@contextmanager
def reading(path: FilePath) -> Iterator[BinaryIO]:
    """A file to read, or standard input for ``-``."""
    if os.fspath(path) == "-":
        if sys.stdin is None:
            raise OSError(errno.EBADF, "standard input is closed")
        yield sys.stdin.buffer
    else:
        with Path(path).open("rb") as file:
            yield file


def read_whole(path: FilePath, most_bytes: int, refusal: str) -> bytes:
    """All of a file, or a ValueError with the words `refusal` if it is longer than allowed."""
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
def writing(path: FilePath, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that appears at `path` only if the block ends without an error.

    It is written beside its target, flushed to disk and renamed into place, so an earlier file
    survives any failure. It keeps that file's permissions; a `private` one has mode 0600.
    ``-``, pipes and devices are written directly.
    """
    if os.fspath(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if os.fspath(path).endswith(os.sep):  # Path would drop it, and a file would get the name
        raise IsADirectoryError(errno.EISDIR, "the output must be a file, not a folder", path)
    given = Path(path)
    if given.exists() and not given.is_file():
        with given.open("wb") as stream:
            yield stream
        return
    target = given.resolve()  # replace what a link points to, not the link
    earlier_mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    if earlier_mode is not None and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(given))
    mode = 0o600 if private else earlier_mode
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")
    try:
        descriptor, named = _create(draft, 0o666 if mode is None else mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(given)) from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            if mode is not None:
                os.fchmod(descriptor, mode)
            yield file
            file.flush()
            os.fsync(descriptor)
            if not named:
                _name(descriptor, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _create(draft: Path, mode: int) -> tuple[int, bool]:
    """Open a new file. Where Linux allows it has no name yet, so even a kill leaves nothing."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        try:
            return os.open(draft.parent, os.O_TMPFILE | os.O_WRONLY, mode), False
        except OSError:
            pass  # not every file system has unnamed files; a real fault will show again below
    return os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode), True


def _name(descriptor: int, draft: Path) -> None:
    descriptors = os.open("/proc/self/fd", os.O_RDONLY)
    try:
        os.link(str(descriptor), draft, src_dir_fd=descriptors, follow_symlinks=True)
    finally:
        os.close(descriptors)


@contextmanager
def writing_text(path: FilePath, *, private: bool = False) -> Iterator[TextIO]:
    """`writing`, for UTF-8 text whose line ends are written as they are given."""
    with writing(path, private=private) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="", write_through=True)
        try:
            yield text
        finally:
            text.detach()


def are_same(first: object, second: object) -> bool:
    """Whether both are paths, and lead to one plain file."""
    names = [os.fspath(path) for path in (first, second) if isinstance(path, str | os.PathLike)]
    plain = [name for name in names if name != "-" and os.path.isfile(name)]  # noqa: PTH113
    return len(plain) == 2 and Path(plain[0]).samefile(plain[1])


def refuse_same(source: FilePath, output: FilePath) -> None:
    """Refuse an output that would replace the input it is made from."""
    if are_same(source, output):
        raise InputError(f"the output {output} is the input file: name another")
