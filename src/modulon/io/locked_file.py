"""A file that one process at a time may extend or replace."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import time
import warnings
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from modulon.errors import InputError
from modulon.io import files

_GRACE_SECONDS = 2.0  # the ranks of a job that was just killed may take a moment to die
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class LockedFile:
    """The lock is POSIX's: it holds across a cluster, ends with the process, and is not inherited
    by forked workers. It is lost if this process closes any other descriptor of the same file.
    """

    _descriptor: int

    def __init__(self, path: Path) -> None:
        self._name, self._path = str(path), path.resolve()
        name = os.fsencode(self._path.name)
        self._draft = self._path.with_name(f".{self._path.name[:40]}.{zlib.crc32(name):08x}.part")
        deadline = time.monotonic() + _GRACE_SECONDS
        with files.naming_errors(self._name):
            while not self._open():
                if time.monotonic() > deadline:
                    raise InputError(f"another process is writing {path}")
                time.sleep(0.05)
            try:
                files.sync_folder(self._path)  # the file may be new
            except OSError:
                self.close()
                raise
        with suppress(OSError):
            self._draft.unlink()  # left by a kill

    def lines(self) -> Iterator[bytes]:
        with (
            files.naming_errors(self._name),
            os.fdopen(self._descriptor, "rb", closefd=False) as file,
        ):
            file.seek(0)
            yield from file

    def cut(self, size: int) -> None:
        with files.naming_errors(self._name):
            if os.fstat(self._descriptor).st_size != size:
                os.ftruncate(self._descriptor, size)

    def append(self, data: bytes) -> None:
        """On a full disk the file is left as it was."""
        with files.naming_errors(self._name):
            size = os.lseek(self._descriptor, 0, os.SEEK_END)
            try:
                _write(self._descriptor, data)
            except OSError:
                with suppress(OSError):
                    os.ftruncate(self._descriptor, size)
                raise

    def replace(self, data: bytes) -> None:
        """The new file is complete and locked before it takes the name."""
        with files.naming_errors(self._name):
            descriptor = os.open(self._draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                os.fchmod(descriptor, stat.S_IMODE(os.fstat(self._descriptor).st_mode))
                self._lock(descriptor)
                _write(descriptor, data)
                os.fsync(descriptor)
                self._draft.replace(self._path)
                descriptor, self._descriptor = self._descriptor, descriptor
            finally:
                os.close(descriptor)
                self._draft.unlink(missing_ok=True)
            files.sync_folder(self._path)

    def sync(self) -> None:
        with files.naming_errors(self._name):
            os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    def _open(self) -> bool:
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        # Between our opening and our locking, the holder may have put a new file in its place.
        if self._lock(self._descriptor) and os.path.samestat(
            os.fstat(self._descriptor), self._path.stat()
        ):
            return True
        self.close()
        return False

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


def _write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
