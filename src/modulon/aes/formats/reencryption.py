"""Finding the key of a Tink file, and moving the file to the primary key."""

from pathlib import Path

from modulon.aes.formats import file_readers, streams, tink
from modulon.aes.formats.encrypted_files import read_keyset
from modulon.aes.formats.keyset import KeyInfo, Keyset
from modulon.aes.formats.streams import File, Progress, Reader
from modulon.aes.modes.operands import Data, host_bytes
from modulon.device import registry
from modulon.errors import InputError
from modulon.io import files
from modulon.io.files import FilePath


def which_key(file: File, key: Keyset | FilePath, aad: Data = b"") -> KeyInfo:
    """Find the enabled key under which a file was encrypted. Only its first segment is checked.

    The arguments are as in `decrypt_file`, but for Tink's format only.

    Raises
    ------
    VerificationError
        If no enabled key fits, as when `aad` is wrong.

    Examples
    --------
    >>> from modulon import aes
    >>> keyset = aes.Keyset.generate()
    >>> aes.encrypt_array(b"data", "old.enc", keyset)
    >>> aes.which_key("old.enc", keyset.rotate()).is_primary
    False
    """
    keyset, aad = read_keyset(key), host_bytes(aad, "aad")
    with (
        file_readers.reading(file) as reader,
        tink.naming_errors(reader.name),
        tink.find_cipher(reader.peek, keyset, aad, registry.host()) as cipher,
    ):
        return keyset._describe(keyset._usable[cipher.key])


def reencrypt_file(
    path: FilePath, key: Keyset | FilePath, aad: Data = b"", *, progress: Progress = None
) -> None:
    """Replace a Tink file with one under the primary key. No plaintext is written to disk.

    The arguments are as in `decrypt_file`, and `progress` counts bytes of plaintext. The file keeps
    its associated data and its permissions. After any error it is as it was.

    Raises
    ------
    VerificationError
        If no enabled key fits, `aad` is wrong, or the file is not exactly as it was written.
    ValueError
        If the keyset has been loaded or saved, but its primary key is newer and has not been saved.

    Examples
    --------
    >>> from modulon import aes
    >>> keyset = aes.Keyset.generate()
    >>> aes.encrypt_array(b"data", "moved.enc", keyset)
    >>> keyset = keyset.rotate()
    >>> aes.reencrypt_file("moved.enc", keyset)
    >>> aes.which_key("moved.enc", keyset).is_primary
    True
    """
    if files.is_stream(path):
        raise InputError("only a regular file, named by its path, can be re-encrypted in place")
    keyset, aad = read_keyset(key, path), host_bytes(aad, "aad")
    keyset._require_saved_primary()
    version = _version(path)
    with (
        file_readers.open_reader(path, keyset, aad) as plaintext,
        streams.writing(path, None) as writer,
    ):
        read = tink.chunks_of(Reader(plaintext, str(path), progress))
        tink.encrypt(read, writer, keyset, aad, registry.host())
        if _version(path) != version:
            raise InputError(f"{path} was written by another program meanwhile, and is left so")


def _version(path: FilePath) -> tuple[int, int, int]:
    status = Path(path).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
