"""A file that one process at a time may extend or replace."""

import errno
import fcntl
import os
import time
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from modulon.errors import InputError
from modulon.io import atomic

_GRACE_SECONDS = 2.0  # the ranks of a job that was just killed may take a moment to die
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class LockedFile:
    """An open file that this process holds a lock on.

    The lock is POSIX's: it holds across a cluster, ends with the process, and is not inherited by
    forked workers. It is lost if this process closes any other descriptor of the same file.
    """

    _descriptor: int

    def __init__(self, path: Path) -> None:
        self._name, self._path = str(path), path.resolve()
        self._label = f"{zlib.crc32(os.fsencode(self._path.name)):08x}"
        deadline = time.monotonic() + _GRACE_SECONDS
        with atomic.naming_errors(self._name):
            while not self._open():
                if time.monotonic() > deadline:
                    raise InputError(f"another process is writing {path}")
                time.sleep(0.05)
            try:
                atomic.sync_folder(self._path)  # the file may be new
            except OSError:
                self.close()
                raise
        with suppress(OSError):
            atomic.temporary_path(self._path, self._label).unlink()  # left by a kill

    def lines(self) -> Iterator[bytes]:
        with (
            atomic.naming_errors(self._name),
            os.fdopen(self._descriptor, "rb", closefd=False) as file,
        ):
            file.seek(0)
            yield from file

    def cut(self, size: int) -> None:
        """Keep only the first `size` bytes."""
        with atomic.naming_errors(self._name):
            if os.fstat(self._descriptor).st_size != size:
                os.ftruncate(self._descriptor, size)

    def append(self, data: bytes) -> None:
        """Add `data` to the file. On a full disk the file is left as it was."""
        with atomic.naming_errors(self._name):
            atomic.append(self._descriptor, data)

    def replace(self, parts: Iterable[bytes]) -> None:
        """Put a file of these parts in its place, complete and locked before it has the name."""
        spare = None
        try:
            with (
                atomic.naming_errors(self._name),
                atomic.replacing(self._path, label=self._label, keep_open=True) as spare,
            ):
                self._lock(spare)
                for part in parts:
                    atomic.append(spare, part)
        finally:
            if spare is not None:
                # An error may come before or after the new file takes the name.
                with suppress(OSError):
                    if self._has_the_name(spare):
                        spare, self._descriptor = self._descriptor, spare
                os.close(spare)

    def sync(self) -> None:
        with atomic.naming_errors(self._name):
            os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    def _open(self) -> bool:
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        # Between our opening and our locking, the holder may have put a new file in its place.
        if self._lock(self._descriptor) and self._has_the_name(self._descriptor):
            return True
        self.close()
        return False

    def _has_the_name(self, descriptor: int) -> bool:
        return os.path.samestat(os.fstat(descriptor), self._path.stat())

    def _lock(self, descriptor: int) -> bool:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            message = f"{self._name} is on a file system without locks: run one job on it at a time"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        return True
