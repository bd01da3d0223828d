"""Encrypted folders: a Tink stream for each file, and a manifest that ties them together."""

import errno
import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from modulon.aes.formats import file_objects, streams, tink
from modulon.aes.formats.encrypted_files import encrypt_array, encrypt_file, read_keyset
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.seekable import SeekableFile
from modulon.aes.formats.streams import Progress
from modulon.aes.modes.operands import Data, host_bytes
from modulon.checkpoints import listing, loading, manifest
from modulon.checkpoints.backends.frameworks import Place
from modulon.checkpoints.header import check_text, quoted
from modulon.checkpoints.manifest import Manifest
from modulon.device import registry
from modulon.device.base import DeviceName
from modulon.errors import InputError, InputTypeError, VerificationError
from modulon.io import atomic, atomic_folders, files
from modulon.io.files import FilePath

# Hugging Face's Hub adds the last to every repository. None of them is ever read.
_MAY_BE_ADDED = listing.IGNORED | {".gitattributes"}
# A file without a name needs an open descriptor, and macOS gives a process 256.
MOST_UNNAMED_FILES = 200


class ReplacedError(VerificationError):
    """A folder is no longer the one that a reader opened."""


class EncryptedFolder:
    """The files of a folder that `encrypt_folder` or `save_folder` wrote, decrypted in memory.

    Making one checks the manifest, and the first and last segments of every file. It keeps no file
    open, so once the folder has been replaced, make another.

    Parameters
    ----------
    folder : path
        The encrypted folder.
    key : Keyset or path
        A keyset, or the path of one.
    aad : bytes-like
        The associated data that the folder was written with.

    Raises
    ------
    VerificationError
        If the key or `aad` is wrong, or a file was swapped, renamed, added, removed or cut short,
        or comes from another save.

    Examples
    --------
    >>> import numpy as np
    >>> from modulon import aes, checkpoints
    >>> key = aes.Keyset.generate()
    >>> checkpoints.save_folder({"w": np.eye(2)}, "small", key, files={"config.json": "{}"})
    >>> folder = checkpoints.EncryptedFolder("small", key)
    >>> folder.names(), folder.read("config.json")
    (['config.json', 'model.safetensors'], b'{}')
    """

    def __init__(self, folder: FilePath, key: Keyset | FilePath, *, aad: Data = b"") -> None:
        self._given = _path(folder, "folder")
        self._keyset, self._aad = read_keyset(key), host_bytes(aad, "aad")
        self._folder = atomic_folders.current(self._given)
        self._version = _version(self._folder)
        with self._noticing_replacement():
            present = {path.name for path in self._folder.iterdir()}
            self._manifest = _read_manifest(self._folder, self._keyset)
            self._names = frozenset(self._manifest.names)
            self._check_files(present)

    def _check_files(self, present: set[str]) -> None:
        expected = _own_names(self._manifest)
        for fault, names in (
            ("lacks", expected - present),
            ("has a file that its manifest does not list,", present - expected - _MAY_BE_ADDED),
        ):
            if names:
                raise VerificationError(f"{self._given} {fault} {quoted(min(names))}")
        for path, aad in map(self._locate, self._manifest.names):
            listing.regular_file(path, self._folder)
            try:
                with _opened(path, aad, self._keyset):
                    pass
            except VerificationError:
                raise VerificationError(
                    f"{path} does not belong to its folder: it was swapped, renamed or damaged, "
                    "or is from another save; or else the associated data is wrong"
                ) from None

    @contextmanager
    def _noticing_replacement(self) -> Iterator[None]:
        """Tell a new save, whose files fail as a stranger's would, from damage."""
        try:
            yield
        except (VerificationError, OSError):
            if _version(atomic_folders.current(self._given)) != self._version:
                raise ReplacedError(
                    f"{self._given} was replaced or removed while it was being read"
                ) from None
            raise

    def names(self) -> list[str]:
        """List the files' names, as they were before encryption, with ``/`` after a subfolder."""
        return sorted(self._names)

    def read(self, name: str) -> bytes:
        """Decrypt a whole file, such as ``"config.json"``, into memory."""
        with self._seekable(name) as file:
            return file.read(0, file.size)

    def open(self, name: str) -> io.BufferedReader:
        """Open a file to read and seek in, as `aes.open` does."""
        path, aad = self._locate(name)
        with self._noticing_replacement():
            return file_objects.open(path, self._keyset, "rb", aad)

    def safe_open(
        self, name: str, framework: str = "pt", device: Place = None
    ) -> loading.safe_open:
        """Open one of the folder's safetensors files, as `checkpoints.safe_open` does."""
        path, aad = self._locate(name)
        with self._noticing_replacement():
            return loading.safe_open(path, self._keyset, framework, device, aad=aad)

    def _locate(self, name: str) -> tuple[Path, bytes]:
        """Give a file's path and associated data."""
        if check_text(name, "name") not in self._names:
            raise FileNotFoundError(errno.ENOENT, f"{self._folder} has no such file", name)
        return self._folder / manifest.stored_name(name), self._manifest.aad(name, self._aad)

    @contextmanager
    def _seekable(self, name: str) -> Iterator[SeekableFile]:
        path, aad = self._locate(name)
        with self._noticing_replacement(), _opened(path, aad, self._keyset) as file:
            yield file

    def _read_json(self, name: str) -> dict[str, object]:
        with self._seekable(name) as file:
            return manifest.decode_json(_start_of(file), f"{name} in {self._folder}")


def _path(path: object, name: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"{name} must be a path, not {type(path).__name__}")
    if os.fspath(path) in ("", "-") or "\0" in os.fspath(path):
        raise InputError(f"{name} must name a folder, not {os.fspath(path)!r}")
    return Path(path)


def _version(folder: Path) -> object:
    """Return something that changes with each save of a folder."""
    try:
        status = (folder / manifest.FILE_NAME).lstat()
    except OSError:
        return None
    return folder, status.st_ino, status.st_mtime_ns


@contextmanager
def _opened(path: Path, aad: bytes, keyset: Keyset) -> Iterator[SeekableFile]:
    with path.open("rb") as raw, closing(SeekableFile(raw, str(path), keyset, aad)) as file:
        yield file


def _start_of(file: SeekableFile) -> bytes:
    """Read as much as shows whether a JSON file is too long."""
    return file.read(0, min(file.size, manifest.MAX_JSON_BYTES + 1))


def _read_manifest(folder: Path, keyset: Keyset) -> Manifest:
    path = folder / manifest.FILE_NAME
    if not os.path.lexists(path):
        raise VerificationError(f"{folder} is not an encrypted folder, or has lost its {path.name}")
    listing.regular_file(path, folder)
    with _opened(path, manifest.AAD, keyset) as file:
        try:
            return manifest.decode(_start_of(file))
        except InputError as error:
            raise InputError(f"{folder} cannot be read: {error}") from None


def _own_names(contents: Manifest) -> set[str]:
    return {manifest.FILE_NAME, *map(manifest.stored_name, contents.names)}


@contextmanager
def writing(
    folder: FilePath, names: Iterable[str], keyset: Keyset, aad: bytes, overwrite: bool | None
) -> Iterator[Callable[[str], tuple[Path, bytes]]]:
    """Make an encrypted folder. The block is given a function from a name to its path and aad."""

    def check_earlier(earlier: Path) -> None:
        try:
            own = _own_names(_read_manifest(earlier, keyset))
        except (VerificationError, InputError):
            raise InputError(
                f"{folder} is neither empty nor an encrypted folder of this key, "
                "so it is not replaced: name another, or remove it"
            ) from None
        for path in earlier.iterdir():
            if path.name not in own or path.is_dir():
                raise InputError(f"replacing {folder} would delete {path}: move that elsewhere")
            files.check_output(path, overwrite or None)
        if overwrite is False:
            raise FileExistsError(errno.EEXIST, "the folder exists", os.fspath(folder))

    contents = manifest.new(names)
    text = contents.encode()
    with atomic_folders.replacing(_path(folder, "folder"), check_earlier) as new:
        yield lambda name: (new / manifest.stored_name(name), contents.aad(name, aad))
        encrypt_array(text, new / manifest.FILE_NAME, keyset, manifest.AAD)
        if lost := _own_names(contents) - {path.name for path in new.iterdir()}:
            raise InputError(
                f"the file system of {folder} does not keep the name {quoted(min(lost))}: "
                "it may ignore case, or respell accents"
            )


def source_files(source: FilePath, target: FilePath) -> dict[str, Path]:
    """Find the files that `encrypt_folder` reads, by relative name."""
    folder, output = _path(source, "source"), Path(os.path.realpath(_path(target, "target")))
    if Path(os.path.realpath(folder)).is_relative_to(output):
        raise InputError(f"the output {target} is or holds the input folder: name another")
    return dict(listing.walk(folder, {output, atomic_folders.work_folder(output)}))


def encrypt_folder(
    source: FilePath,
    target: FilePath,
    key: Keyset | FilePath,
    aad: Data = b"",
    *,
    device: DeviceName = None,
    progress: Progress = None,
    overwrite: bool | None = None,
) -> None:
    """Encrypt every file of a folder and its subfolders into a new folder.

    Parameters
    ----------
    source : path
        It is left as it is. Its ``.git``, ``.cache`` and ``.DS_Store`` are passed over, and so are
        `target` and the key's file. A link must lead to a file inside it, or, from a snapshot in
        Hugging Face's cache, to a blob.
    target : path
        It appears only once all has gone well. Nothing is replaced but an empty folder, or an
        encrypted folder of the same key with no other file in it.
    key : Keyset or path
        A keyset, or the path of one.
    aad : bytes-like
        Associated data. The same must be given to read the folder.
    device : str, optional
        Where the work runs. By default that is the CPU.
    progress : callable, optional
        It is called with each count of bytes read.
    overwrite : bool, optional
        With False, an earlier encrypted folder raises FileExistsError. One with read-only files is
        replaced only with True.

    Examples
    --------
    >>> from modulon import aes, checkpoints
    >>> key = aes.Keyset.generate()
    >>> Path("notes").mkdir()
    >>> _ = Path("notes/a.txt").write_text("text")
    >>> checkpoints.encrypt_folder("notes", "notes-enc", key)
    >>> sorted(os.listdir("notes-enc"))
    ['a.txt.enc', 'modulon.manifest']
    >>> checkpoints.decrypt_folder("notes-enc", "notes-again", key)
    >>> Path("notes-again/a.txt").read_text()
    'text'
    """
    keyset, aad, where = read_keyset(key), host_bytes(aad, "aad"), registry.get_or_host(device)
    paths = source_files(source, target)
    for name, path in list(paths.items()):
        if any(files.are_same(path, key_file) for key_file in keyset._paths):
            warnings.warn(f"{name} is the key's file, and is left out", stacklevel=2)
            del paths[name]
    with writing(target, paths, keyset, aad, overwrite) as locate:
        for name, path in paths.items():
            output, file_aad = locate(name)
            encrypt_file(path, output, keyset, file_aad, device=where, progress=progress)


def decrypt_folder(
    source: FilePath,
    target: FilePath,
    key: Keyset | FilePath,
    aad: Data = b"",
    *,
    device: DeviceName = None,
    progress: Progress = None,
) -> None:
    """Undo `encrypt_folder`, whose arguments it takes, or write out what `save_folder` saved.

    `target` must be new or empty. It appears only once every file has been verified, and it and
    its files can be read by their owner alone.

    Raises
    ------
    VerificationError
        If the key or `aad` is wrong, or the folder is not exactly as it was written.
    """

    def refuse(earlier: Path) -> None:
        raise InputError(f"{earlier} is not empty, and decrypting replaces no files: name another")

    output, where = _path(target, "target"), registry.get_or_host(device)
    if Path(os.path.realpath(output)).is_relative_to(os.path.realpath(_path(source, "source"))):
        raise InputError(f"the output {target} is in the encrypted folder: name another")
    folder = EncryptedFolder(source, key, aad=aad)
    with (
        folder._noticing_replacement(),
        atomic_folders.replacing(output, refuse, private=True) as new,
        ExitStack() as unnamed,  # the largest files get their names last, so a kill leaves none
    ):
        names = sorted(folder.names(), key=lambda name: folder._locate(name)[0].stat().st_size)
        for place, name in enumerate(names):
            if len(names) - place >= MOST_UNNAMED_FILES:
                unnamed.close()
            for parent in reversed(Path(name).parents[:-1]):
                if not (new / parent).is_dir():
                    (new / parent).mkdir(0o700)
                    atomic.sync_folder(new / parent)
            path, file_aad = folder._locate(name)
            # Nothing is overwritten, since some file systems ignore a name's case.
            writer = unnamed.enter_context(streams.writing(new / name, False, 0o600))
            with streams.reading(path, progress) as reader:
                tink.decrypt(reader, writer, folder._keyset, file_aad, where)
