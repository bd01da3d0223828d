"""Moving an encrypted folder to the primary key."""

from pathlib import Path

from modulon import aes
from modulon.aes.formats.encrypted_files import read_keyset
from modulon.aes.formats.streams import Progress
from modulon.aes.modes.operands import Data, host_bytes
from modulon.checkpoints import folders, manifest
from modulon.errors import InputError
from modulon.io.files import FilePath


def stored_files(folder: FilePath, keyset: aes.Keyset, aad: bytes) -> dict[Path, bytes]:
    """Give the path and the associated data of each Tink file in a folder, the manifest last."""
    opened = folders.EncryptedFolder(folder, keyset, aad=aad)
    listed = dict(map(opened._locate, opened.names()))
    return listed | {opened._folder / manifest.FILE_NAME: manifest.AAD}


def reencrypt_folder(
    folder: FilePath, key: aes.Keyset | FilePath, aad: Data = b"", *, progress: Progress = None
) -> None:
    """Replace an encrypted folder with one under the primary key, whole or not at all.

    The arguments are as in `decrypt_folder`. No plaintext is written to disk.

    Raises
    ------
    VerificationError
        If no enabled key fits, `aad` is wrong, or the folder is not exactly as it was written.

    Examples
    --------
    >>> import numpy as np
    >>> from modulon import aes, checkpoints
    >>> old = aes.Keyset.generate()
    >>> checkpoints.save_folder({"w": np.ones(2)}, "moved", old)
    >>> new = old.rotate()
    >>> checkpoints.reencrypt_folder("moved", new)
    >>> checkpoints.load_folder("moved", new.disable(old.keys()[0].id), framework="numpy")
    {'w': array([1., 1.])}
    """
    keyset, aad = read_keyset(key), host_bytes(aad, "aad")
    keyset._require_saved_primary()
    names = folders.EncryptedFolder(folder, keyset, aad=aad).names()
    with folders.writing(folder, names, keyset, aad, None) as locate:
        earlier = folders.EncryptedFolder(folder, keyset, aad=aad)  # now that no one can replace it
        if earlier.names() != names:
            raise InputError(f"{folder} was written by another program meanwhile, and is left so")
        for name in names:
            (source, source_aad), (target, target_aad) = earlier._locate(name), locate(name)
            with aes.open(source, keyset, aad=source_aad) as plaintext:
                aes.encrypt_file(plaintext, target, keyset, target_aad, progress=progress)
