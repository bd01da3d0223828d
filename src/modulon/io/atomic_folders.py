"""Replacing a folder whole or not at all."""

import ctypes
import errno
import fcntl
import os
import shutil
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from modulon.errors import InputError
from modulon.io import atomic
from modulon.io.files import FilePath

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK)


def work_folder(path: FilePath) -> Path:
    """The hidden folder beside `path` in which its replacement is made."""
    target = Path(os.path.realpath(path))
    if not target.name:
        raise InputError(f"{path} is the root of the file system: name a folder inside it")
    return atomic.temporary_path(target, f"{zlib.crc32(os.fsencode(target.name)):08x}")


def current(path: FilePath) -> Path:
    """Find a folder, even if `replacing` was killed between its two renames."""
    old = work_folder(path) / "old"
    return old if _is_vacant(Path(path)) and old.is_dir() else Path(path)


def _is_vacant(folder: Path) -> bool:
    """Whether a folder is absent or empty. A program that restarts may well make it again."""
    try:
        return not any(folder.iterdir())
    except FileNotFoundError:
        return True


@contextmanager
def replacing(
    path: FilePath, check_earlier: Callable[[Path], None], *, private: bool = False
) -> Iterator[Path]:
    """Give a new folder, which takes the name `path` if the block ends well.

    An earlier folder that is not empty is deleted, unless `check_earlier` raises: it is asked
    before the block and again after it. The new folder and its files keep the permissions of
    the earlier ones of their names; a `private` folder has mode 0700. The next call removes what a
    kill left in the `work_folder`.
    """
    target = Path(os.path.realpath(path))
    if os.path.ismount(target) or (target.exists() and target.samefile(".")):
        raise InputError(
            f"{path} is a mount point or the current folder, which cannot be replaced: "
            "name a new folder inside it"
        )

    def check() -> None:
        with atomic.naming_errors(path):
            is_taken = not _is_vacant(target)
        if is_taken:
            check_earlier(Path(path))

    work = work_folder(target)
    new = work / "new"
    with _locked(work, path):
        try:
            _tidy(work, target)
            check()
            new.mkdir(0o700 if private else 0o777)
            if target.exists() and not private:
                if not os.access(target, os.W_OK) or not target.stat().st_mode & 0o222:
                    raise PermissionError(errno.EACCES, "the folder is read-only", os.fspath(path))
                _copy_permissions(target, new)  # now, since its files may inherit its group
            yield new
            check()
            with atomic.naming_errors(path):
                if _is_vacant(target):
                    new.rename(target)  # which fails if a file has appeared there since
                else:
                    for file in new.iterdir():
                        _copy_permissions(target / file.name, file)
                    if not _exchange(new, target):
                        target.rename(work / "old")
                        new.rename(target)
                atomic.sync_folder(target)
        finally:
            _tidy(work, target)


def _copy_permissions(earlier: Path, new: Path) -> None:
    if earlier.exists():
        descriptor = os.open(new, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            atomic.copy_permissions(earlier.stat(), descriptor)
        finally:
            os.close(descriptor)


def _tidy(work: Path, target: Path) -> None:
    """Put back an earlier folder that nothing has replaced, and delete what else is there."""
    if (work / "old").exists() and _is_vacant(target):
        (work / "old").rename(target)
    if (work / "old").exists():
        shutil.rmtree(work / "new", ignore_errors=True)
        (work / "old").rename(work / "new")  # so that "old" is never half deleted
    shutil.rmtree(work / "new", ignore_errors=True)


@contextmanager
def _locked(work: Path, path: FilePath) -> Iterator[None]:
    """Make the work folder and keep other writers out of it, then remove it."""
    lock = work / "lock"
    busy = InputError(f"another process or thread is writing {path}")
    with atomic.naming_errors(path):
        try:
            work.mkdir(0o700)
            is_new = True
        except FileExistsError:
            is_new = False
        try:
            status = work.lstat()
            if not (is_new or (stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid())):
                raise InputError(f"{work} is in the way, and is not this user's folder")
            file = lock.open("ab")
        except FileNotFoundError:  # another writer has just finished, and removed the folder
            raise busy from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                raise FileNotFoundError  # its holder has finished, and a third writer has begun
        except (BlockingIOError, FileNotFoundError):
            raise busy from None
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # some clusters' file systems have no locks
                raise
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
            file.close()  # NFS keeps a name for a file while it is open
            with suppress(OSError):
                work.rmdir()


def _exchange(first: Path, second: Path) -> bool:
    """Swap two names at once, and say whether that could be done. NFS and macOS cannot."""
    rename = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if rename is None:
        return False
    if rename(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0:
        return True
    if (code := ctypes.get_errno()) not in _UNSUPPORTED:
        raise OSError(code, os.strerror(code))
    return False
