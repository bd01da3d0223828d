"""A file object that encrypts what is written to it.

Only the last segment makes a Tink file valid. Python's files are closed on every path, even after
an error or by the garbage collector, so here closing alone does not always write that segment.
"""

import io
import os
import sys
import warnings
from contextlib import ExitStack
from types import TracebackType
from typing import TYPE_CHECKING, Self

import numpy as np

from modulon.aes.backends.key import Bytes
from modulon.aes.formats import streams
from modulon.aes.formats.borrowed_buffers import borrowing
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.streams import File
from modulon.aes.formats.tink import TAG_BYTES, FileCipher, Segments
from modulon.device import registry

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_BUFFER_BYTES = 1 << 16
_INCOMPLETE = "the encrypted file was not completed"


class Encryptor(io.RawIOBase):
    """A raw file that ends with `finish` or `discard`. Its ``close`` does neither."""

    mode = "wb"

    def __init__(self, target: File, keyset: Keyset, aad: bytes, overwrite: bool | None) -> None:
        with ExitStack() as resources:
            cipher = FileCipher.for_new_file(keyset, aad, registry.host())
            self._cipher = resources.enter_context(cipher)
            self._writer = resources.enter_context(streams.writing(target, overwrite))
            self._writer.write(cipher.header)
            self._resources = resources.pop_all()
        self.failure: BaseException | None = None
        """Why the file was discarded."""
        self._length = cipher.layout.segment_size - TAG_BYTES
        self._count = max(streams.CHUNK_BYTES // cipher.layout.segment_size, 1)
        self._held: Bytes = np.empty(self._count * self._length, np.uint8)
        self._n_held = self._number = self._position = 0
        self._process = os.getpid()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    @borrowing
    def write(self, buffer: "ReadableBuffer") -> int:
        """Take all of a buffer. Segments are held back until more data shows that none is last."""
        self.require_whole()
        rest = np.frombuffer(memoryview(buffer), np.uint8)
        size = rest.size
        try:
            while self._n_held + rest.size > (chunk_size := self._chunk_size()):
                taken = chunk_size - self._n_held
                self._encrypt(self._hold(rest[:taken]) if self._n_held else rest[:taken])
                rest, self._n_held = rest[taken:], 0
            self._hold(rest)
        except BaseException as error:
            self.discard(error)
            raise
        self._position += size
        return size

    def finish(self) -> None:
        """Write the last segment, and give a path its new file."""
        self.require_whole()
        with self._resources:
            held = self._held[: self._n_held]
            before_last = max(held.size - 1, 0) // self._length * self._length
            if before_last:
                self._encrypt(held[:before_last])
            self._encrypt(held[before_last:], ends_file=True)

    def discard(self, reason: BaseException) -> None:
        """Leave a path as it was, and a stream without its last segment."""
        self.failure = self.failure or reason
        self._resources.__exit__(OSError, OSError(_INCOMPLETE), None)

    def require_whole(self) -> None:
        if os.getpid() != self._process:  # both processes would use the same IVs, which breaks GCM
            raise OSError("an encrypted file can be written only by the process that opened it")
        if self.failure is not None:
            raise OSError(f"{_INCOMPLETE}, because of an earlier error") from self.failure

    def _chunk_size(self) -> int:
        """The first segment is shorter than the others, so it is a chunk by itself."""
        return self._held.size if self._number else self._cipher.layout.plaintext_start(1)

    def _hold(self, data: Bytes) -> Bytes:
        """Add to what is held back, and return all of that."""
        self._held[self._n_held : self._n_held + data.size] = data
        self._n_held += data.size
        return self._held[: self._n_held]

    def _encrypt(self, data: Bytes, *, ends_file: bool = False) -> None:
        count = max(data.size // self._length, 1)
        target = self._writer.buffer(data.size + TAG_BYTES * count)
        self._cipher.encrypt(target, Segments(self._number, data.reshape(count, -1), ends_file))
        self._writer.write(target)
        self._number += count


class EncryptingFile(io.BufferedWriter):
    """The file of ``aes.open(..., "wb")``. It decides whether its `Encryptor` finishes."""

    def __init__(self, encryptor: Encryptor) -> None:
        super().__init__(encryptor, _BUFFER_BYTES)
        self._encryptor = encryptor
        self._handled_before = sys.exception()
        self._open_blocks = 0
        self._has_ended = self._is_abandoned = False

    def __enter__(self) -> Self:
        super().__enter__()
        self._open_blocks += 1
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._open_blocks -= 1
        if error is None:
            self._close()
        else:
            self._discard(error)

    def close(self) -> None:
        """Complete the file. Inside its ``with`` block, only the block's end does that.

        A wrapper's ``with`` and a ``finally`` also call this while an exception passes. Then the
        file is discarded and that exception raised, so that an ``except`` clause loses no data
        unnoticed.
        """
        error = sys.exception()
        if self._is_abandoned:
            self.__del__()
        elif error is None or error is self._handled_before or self._open_blocks or self._has_ended:
            self._close()
        else:
            self._discard(error)
            error.add_note(f"{_INCOMPLETE}, since it was closed during this exception")
            raise error

    def _dealloc_warn(self, wrapper: object) -> None:
        """CPython's wrappers call this before ``close`` when they are garbage-collected."""
        self._is_abandoned = not self._open_blocks

    def __del__(self) -> None:
        if not self._has_ended:
            self._discard(OSError("the file was never closed"))
            warnings.warn(f"{_INCOMPLETE}, since it was never closed", RuntimeWarning, stacklevel=2)

    def _close(self) -> None:
        if self._has_ended:
            return
        try:
            super().close()
            if not self._open_blocks:
                self._encryptor.finish()
                self._has_ended = True
        except BaseException as error:
            self._encryptor.discard(error)
            self._has_ended = not self._open_blocks
            raise

    def _discard(self, reason: BaseException) -> None:
        goes_unseen = isinstance(reason, GeneratorExit | SystemExit) and not self._encryptor.failure
        self._has_ended = not self._open_blocks
        self._encryptor.close()  # so what is still buffered is dropped
        self._encryptor.discard(reason)
        if goes_unseen:  # Python prints no traceback for these
            warnings.warn(f"{_INCOMPLETE}, because of {reason!r}", RuntimeWarning, stacklevel=3)
