"""A Tink file's plaintext as a file object, with or without seeking.

These objects have no descriptor and no name, by which a library would read the ciphertext itself.
"""

import errno
import io
import operator
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, BinaryIO, cast

import numpy as np

from modulon.aes.backends.key import Bytes
from modulon.aes.formats import streams, tink
from modulon.aes.formats.borrowed_buffers import borrowing
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.seekable import SeekableFile
from modulon.aes.formats.streams import File, Reader
from modulon.device import registry

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BUFFER_BYTES = 1 << 16


def open_reader(source: File, keyset: Keyset, aad: bytes) -> io.BufferedReader:
    with ExitStack() as resources:
        reader = resources.enter_context(reading(source))
        raw: _Plaintext
        if _can_seek(reader.file):
            file = SeekableFile(reader.file, reader.name, keyset, aad)
            raw = _RandomAccess(resources.enter_context(closing(file)))
        else:
            raw = _Sequential(reader, keyset, aad, resources)
        raw.resources = resources.pop_all()
        return io.BufferedReader(raw, _BUFFER_BYTES)


@contextmanager
def reading(source: File) -> Iterator[Reader]:
    """Open a source as `streams.reading` does, even one such as mmap that has no ``readinto``."""
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        has_readinto = hasattr(source, "readinto")
        source = cast(BinaryIO, source if has_readinto else _WithReadinto(cast(BinaryIO, source)))
    with streams.reading(source) as reader:
        yield reader


def _can_seek(file: BinaryIO) -> bool:
    try:
        return file.seekable()
    except AttributeError:  # mmap lacks the method, and that of a tar stream's member fails so
        return hasattr(file, "seek") and not hasattr(file, "seekable")


class _WithReadinto:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def readinto(self, buffer: memoryview) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def __getattr__(self, name: str) -> object:
        return getattr(self._file, name)


class _Plaintext(io.RawIOBase):
    mode = "rb"

    def __init__(self) -> None:
        self.resources = ExitStack()
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        super().close()
        self.resources.close()


class _RandomAccess(_Plaintext):
    def __init__(self, file: SeekableFile) -> None:
        super().__init__()
        self._file = file

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._file.size}
        if whence not in origins or not 0 <= origins[whence] + operator.index(offset) < 2**63:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))  # zipfile relies on this type
        self._position = origins[whence] + operator.index(offset)
        return self._position

    @borrowing
    def readinto(self, buffer: "WriteableBuffer") -> int:
        """Read either whole segments or a part of one, so that none is decrypted twice in a row."""
        view, layout, start = memoryview(buffer).cast("B"), self._file.layout, self._position
        stop = min(start + len(view), self._file.size)
        if stop <= start:
            return 0
        number = layout.segment_of(start)
        boundary = layout.plaintext_start(number + 1)
        if start > layout.plaintext_start(number) or stop < boundary:
            stop = min(stop, boundary)
            view[: stop - start] = self._file.read(start, stop - start)
        else:
            stop = layout.plaintext_start(layout.segment_of(stop))
            self._file.read_into([(start, np.frombuffer(view, np.uint8, stop - start))], None)
        self._position = stop
        return stop - start

    def readall(self) -> bytes:
        if self._position >= self._file.size:
            return b""
        # BytesIO lends out the memory of a bytes object, which spares a copy of the whole file.
        result = io.BytesIO(bytes(self._file.size - self._position))
        self._file.read_into([(self._position, np.frombuffer(result.getbuffer(), np.uint8))], None)
        self._position = self._file.size
        return result.getvalue()


class _Sequential(_Plaintext):
    """Plaintext from a pipe. Its end is reported only after the last segment has been checked."""

    def __init__(self, reader: Reader, keyset: Keyset, aad: bytes, resources: ExitStack) -> None:
        super().__init__()
        cipher, self._segments = tink.open_stream(reader, keyset, aad, registry.host())
        self._cipher, self._name = resources.enter_context(cipher), reader.name
        self._rest: Bytes = np.empty(0, np.uint8)
        self._failure: BaseException | None = None

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self._failure is not None:  # to go on would skip a part, or look like the file's end
            raise self._failure
        try:
            while not self._rest.size and (segments := next(self._segments, None)):
                with tink.naming_errors(self._name):
                    self._rest = self._cipher.decrypt(segments)
        except BaseException as error:
            self._failure = error
            raise
        view = memoryview(buffer).cast("B")
        count = min(len(view), self._rest.size)
        view[:count], self._rest = self._rest.data[:count], self._rest[count:]
        self._position += count
        return count
