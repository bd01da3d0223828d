"""Changes to a file that take effect whole or not at all: replacing it, and appending to it."""

import errno
import fcntl
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CANNOT_SYNC = (errno.EINVAL, errno.EBADF, errno.ENOSYS, errno.EOPNOTSUPP)


def temporary_path(target: Path, label: str) -> Path:
    """The hidden name under which the file that replaces `target` is written."""
    return target.with_name(f".{target.name[:40]}.{label}.part")


@contextmanager
def replacing(
    path: str | os.PathLike[str],
    *,
    private: bool = False,
    keep_data: bool = False,
    new_mode: int = 0o666,
    label: str | None = None,
    keep_open: bool = False,
) -> Iterator[int]:
    """Give the descriptor of a new file, which takes the name `path` if the block ends well.

    The file keeps the permissions of the one that it replaces, or else has `new_mode` less the
    umask; a `private` one has mode 0600. With `keep_data`, it does not replace a file that holds
    any. `label` fixes its `temporary_path`, which is otherwise random. With `keep_open`, the caller
    must close the descriptor, however the block ends.
    """
    target = Path(os.path.realpath(path))  # replace what a link points to, not the link
    temporary = temporary_path(target, label or secrets.token_hex(6))
    with naming_errors(path):
        earlier = target.stat() if not private and target.exists() else None
        descriptor, named = _create(temporary, 0o600 if private or earlier else new_mode)
    caller_closes = False
    try:
        if earlier:
            copy_permissions(earlier, descriptor)
        elif private:
            os.fchmod(descriptor, 0o600)
        caller_closes = keep_open
        yield descriptor
        with naming_errors(path):
            os.fsync(descriptor)
            if not named:
                _link(descriptor, temporary)
            if keep_data:
                _rename_without_loss(temporary, target)
            else:
                temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
        if not caller_closes:
            os.close(descriptor)
    with naming_errors(path):
        sync_folder(target)


def append(descriptor: int, data: bytes, *, sync: bool = False) -> None:
    """Add all of `data` to a file. After any failure, such as a full disk, it is as it was.

    With `sync` the file is also flushed, which may be when a network disk reports that it is full.
    """
    size, rest = os.lseek(descriptor, 0, os.SEEK_END), memoryview(data)
    try:
        while rest:
            rest = rest[os.write(descriptor, rest) :]
        if sync:
            os.fsync(descriptor)
    except BaseException:
        with suppress(OSError):
            os.ftruncate(descriptor, size)
        raise


@contextmanager
def naming_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Make the system's errors name `path`, as the user gave it, and no file of our own."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def copy_permissions(earlier: os.stat_result, descriptor: int) -> None:
    """Copy an earlier file's owner, group and mode.

    Only root can keep another's ownership. A group that cannot be kept passes on no rights.
    """
    for owner, group in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    mode = stat.S_IMODE(earlier.st_mode)
    if os.fstat(descriptor).st_gid != earlier.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    os.fchmod(descriptor, mode)


def _rename_without_loss(temporary: Path, target: Path) -> None:
    """Give a temporary file its name, unless a file with data has taken the name meanwhile."""
    with suppress(OSError):
        os.link(temporary, target)  # unlike a rename, this fails if the name is taken
        return
    # The name may be an empty file's, as from mktemp, or the file system may have no hard links.
    with target.open("ab") as placeholder:
        with suppress(OSError):
            fcntl.flock(placeholder, fcntl.LOCK_EX)  # of two writers, the second finds data
        if target.stat().st_size:
            raise FileExistsError(errno.EEXIST, "the file exists")
        temporary.replace(target)


def sync_folder(path: str | os.PathLike[str]) -> None:
    """Flush the folder that holds `path`, so that a new or changed name survives a power cut."""
    try:
        folder = os.open(Path(os.path.realpath(path)).parent, os.O_RDONLY | os.O_DIRECTORY)
    except PermissionError:  # a folder may allow writing and not reading
        os.sync()
        return
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:  # some network file systems flush no folders
            raise
    finally:
        os.close(folder)


def _create(temporary: Path, mode: int) -> tuple[int, bool]:
    """Open a new file, and say whether it has a name.

    Where Linux allows, it has none yet, so that even a kill leaves nothing behind.
    """
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        try:
            return os.open(temporary.parent, os.O_TMPFILE | os.O_RDWR, mode), False
        except OSError:
            pass  # not every file system has unnamed files; a real fault will show again below
    return os.open(temporary, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode), True


def _link(descriptor: int, temporary: Path) -> None:
    """Give a name to a file that `_create` opened without one."""
    descriptors = os.open("/proc/self/fd", os.O_RDONLY)
    try:
        os.link(str(descriptor), temporary, src_dir_fd=descriptors, follow_symlinks=True)
    finally:
        os.close(descriptors)
