"""Files in chunks: reading with a look ahead, and writing while the next chunk is computed."""

import io
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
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
_WRITE_BACK_BYTES = 1 << 20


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
    """An output file. Filling the page cache is slower than AES, so a `pool` may do the writes."""

    def __init__(self, file: BinaryIO, pool: ThreadPoolExecutor | None) -> None:
        self.is_atomic = pool is not None
        """Whether the output vanishes on failure. What a pipe has been sent does not."""
        self.n_bytes = 0
        self._file, self._pool = file, pool
        self._writing: Future[None] | None = None
        self._buffers = [np.empty(0, np.uint8)] * 2

    def buffer(self, size: int) -> Bytes:
        """Return memory for the next `write`, which the write in progress is not using."""
        self._buffers.reverse()
        if len(self._buffers[0]) < size:
            self._buffers[0] = np.empty(size, np.uint8)
        return self._buffers[0][:size]

    def write(self, data: bytes | Bytes) -> None:
        self.wait()
        self.n_bytes += len(data)
        view = data.data if isinstance(data, np.ndarray) else memoryview(data)
        if self._pool is None:
            files.write_all(self._file, view)
        else:
            self._writing = self._pool.submit(self._write_through, view)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()

    def _write_through(self, data: memoryview) -> None:
        """Start the disk now and not at the final flush, which halves the time for a long file."""
        start = self._file.tell()
        files.write_all(self._file, data)
        if len(data) >= _WRITE_BACK_BYTES and hasattr(os, "posix_fadvise"):
            with suppress(OSError):  # it is only advice
                os.posix_fadvise(self._file.fileno(), start, len(data), os.POSIX_FADV_DONTNEED)


@contextmanager
def writing(target: File, overwrite: bool | None, new_mode: int = 0o666) -> Iterator[Writer]:
    opened = (
        files.writing(target, overwrite=overwrite, new_mode=new_mode)
        if isinstance(target, str | os.PathLike)
        else nullcontext(_binary(target, "write"))
    )
    # A pipe may block for ever, and only the main thread can be interrupted.
    threads = nullcontext() if files.is_stream(target) else ThreadPoolExecutor(1)
    with opened as file, threads as pool:
        writer = Writer(file, pool)
        yield writer
        writer.wait()
