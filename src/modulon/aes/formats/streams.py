"""Files in chunks: reading with a look ahead, and writing while the next chunk is computed."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import BinaryIO, TypeAlias

import numpy as np

from modulon.aes.backends.key import Bytes
from modulon.device import host_copies
from modulon.errors import InputTypeError
from modulon.io import files
from modulon.io.files import FilePath

File: TypeAlias = FilePath | BinaryIO
Progress: TypeAlias = Callable[[int], None] | None

CHUNK_BYTES = 8 << 20


def _binary(file: BinaryIO, method: str) -> BinaryIO:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise InputTypeError(f"expected a path or a binary file, not {type(file).__name__}")
    return file


class Reader:
    """A binary file that can be looked ahead in, even if it is a pipe."""

    def __init__(self, file: BinaryIO, name: str, progress: Progress) -> None:
        self.name = name
        self.file = file
        self._ahead = memoryview(b"")
        self._ended = False
        self._progress = progress

    def _fill(self, buffer: Bytes) -> int:
        count = 0 if self._ended else host_copies.read_next(self.file, buffer)
        self._ended = self._ended or count < len(buffer)
        if self._progress is not None:
            self._progress(count)
        return count

    def peek(self, size: int) -> memoryview:
        """Return up to `size` bytes, which will be read again."""
        have = len(self._ahead)
        if have < size and not self._ended:
            buffer = np.empty(size, np.uint8)
            buffer.data[:have] = self._ahead
            self._ahead = buffer.data[: have + self._fill(buffer[have:])]
        return self._ahead[:size]

    def read_into(self, buffer: Bytes) -> Bytes:
        """Fill `buffer` as far as the file goes, and return that part of it."""
        have = min(len(self._ahead), len(buffer))
        buffer.data[:have], self._ahead = self._ahead[:have], self._ahead[have:]
        return buffer[: have + self._fill(buffer[have:])]

    def read(self, size: int) -> bytes:
        return self.read_into(np.empty(size, np.uint8)).tobytes()

    def at_end(self) -> bool:
        return not self.peek(1)

    def is_plain_file(self) -> bool:
        return files.plain_descriptor(self.file) is not None


@contextmanager
def reading(source: File, progress: Progress = None) -> Iterator[Reader]:
    if not isinstance(source, str | os.PathLike):
        yield Reader(_binary(source, "readinto"), "the input", progress)
        return
    with files.reading(source) as file:
        yield Reader(file, "the input" if source == "-" else os.fspath(source), progress)


class Writer:
    """An output file. Filling the page cache is slower than AES, so the two overlap."""

    def __init__(self, file: BinaryIO, is_atomic: bool) -> None:
        self.is_atomic = is_atomic
        """Whether the output is a new file that vanishes on failure. A pipe's bytes do not."""
        self.n_bytes = 0
        self._file = file
        self._finish_write: Callable[[], object] | None = None
        self._buffers = [np.empty(0, np.uint8)] * 2

    def buffer(self, size: int) -> Bytes:
        """Return memory for the next `write`, which the write in progress is not using."""
        self._buffers.reverse()
        if len(self._buffers[0]) < size:
            self._buffers[0] = np.empty(size, np.uint8)
        return self._buffers[0][:size]

    def write(self, data: bytes | Bytes) -> None:
        self.wait()
        source = np.frombuffer(data, np.uint8)
        offset, self.n_bytes = self.n_bytes, self.n_bytes + source.size
        if self.is_atomic:
            self._finish_write = host_copies.start_write(self._file.fileno(), offset, source)
        else:
            files.write_all(self._file, source.data)

    def wait(self) -> None:
        finish, self._finish_write = self._finish_write, None
        if finish is not None:
            finish()


@contextmanager
def writing(target: File, overwrite: bool | None, new_mode: int = 0o666) -> Iterator[Writer]:
    opened = (
        files.writing(target, overwrite=overwrite, new_mode=new_mode)
        if isinstance(target, str | os.PathLike)
        else nullcontext(_binary(target, "write"))
    )
    is_atomic = not files.is_stream(target)
    with opened as file:
        writer = Writer(file, is_atomic)
        try:
            yield writer
        except BaseException:
            with suppress(OSError):
                writer.wait()  # before the descriptor is closed
            raise
        writer.wait()
