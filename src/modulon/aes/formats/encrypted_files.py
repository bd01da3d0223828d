"""Encrypting and decrypting whole files, in bounded memory."""

import os
import warnings
from collections.abc import Iterable
from contextlib import closing

import numpy as np

from modulon.aes.backends.key import wipe
from modulon.aes.formats import openssl, streams, tink
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.openssl import OpenSSL
from modulon.aes.formats.seekable import SeekableFile
from modulon.aes.formats.streams import File, Progress, Reader
from modulon.aes.modes.incremental import join
from modulon.aes.modes.operands import Data, Operands, host_bytes
from modulon.device import arrays, registry
from modulon.device.array_types import Array, OutArray, ResultArray
from modulon.device.base import Device, DeviceName
from modulon.device.staging import on_device_or_host
from modulon.errors import InputError, InputTypeError, VerificationError
from modulon.io import files
from modulon.io.files import FilePath

_PLAINTEXT_MODE = 0o600


def read_keyset(key: object, target: File | None = None) -> Keyset:
    """Read a `key` argument, and refuse a `target` that would replace the key's file."""
    if isinstance(key, str | os.PathLike):
        files.refuse_same(key, target, "the file of the key")
        return Keyset.load(key)
    if not isinstance(key, Keyset):
        raise InputTypeError(f"key must be a Keyset or the path of one, not {type(key).__name__}")
    for path in key._paths:
        files.refuse_same(path, target, "the file of the key")
    return key


def check_files(source: File, target: File, overwrite: bool | None, *, from_openssl: bool) -> None:
    """Refuse a target that would lose data."""
    if files.is_stream(target):  # it would be written while it is read
        files.refuse_same(source, target)
    elif from_openssl and files.are_same(source, target):
        raise InputError(
            "the output is the input file, which a wrong password or key would destroy "
            "unnoticed in the openssl format: name another"
        )
    if isinstance(target, str | os.PathLike):
        files.check_output(target, overwrite)


def _read_arguments(
    key: object, target: File, aad: object, device: DeviceName
) -> tuple[Keyset | OpenSSL, bytes, Device]:
    where, data = registry.get_or_host(device), host_bytes(aad, "aad")
    if not isinstance(key, OpenSSL):
        return read_keyset(key, target), data, where
    if data:
        raise InputError("the openssl format cannot authenticate associated data")
    warnings.warn(openssl.WARNING, stacklevel=3)
    return key, data, where


def encrypt_file(
    source: File,
    target: File,
    key: Keyset | OpenSSL | FilePath,
    aad: Data = b"",
    *,
    device: DeviceName = None,
    progress: Progress = None,
    overwrite: bool | None = None,
) -> None:
    """Encrypt in Tink's streaming format, or given `OpenSSL` settings, as ``openssl enc`` does.

    Parameters
    ----------
    source, target : path or binary file
        ``"-"`` is the standard stream. A target path is replaced only once all has gone well, and
        never if it is the key's file.
    key : Keyset, path or OpenSSL
        A keyset or the path of one, or the settings of an ``openssl enc`` file.
    aad : bytes-like
        Associated data for Tink's format. The same must be given to decrypt.
    device : str, optional
        Where the work runs. By default that is the CPU.
    progress : callable, optional
        It is called with each count of bytes read.
    overwrite : bool, optional
        With False, no file that has data is replaced. A read-only file is replaced only with True.

    Raises
    ------
    FileExistsError, PermissionError
        If `overwrite` does not allow the target to be replaced.
    ValueError
        If the target is the key's file, or an open file that is also the source.

    Examples
    --------
    >>> from io import BytesIO
    >>> keyset, encrypted, decrypted = Keyset.generate(), BytesIO(), BytesIO()
    >>> encrypt_file(BytesIO(b"text"), encrypted, keyset)
    >>> decrypt_file(BytesIO(encrypted.getvalue()), decrypted, keyset)
    >>> decrypted.getvalue()
    b'text'
    """
    check_files(source, target, overwrite, from_openssl=False)
    secret, aad, where = _read_arguments(key, target, aad, device)
    with streams.reading(source, progress) as reader, streams.writing(target, overwrite) as writer:
        if isinstance(secret, OpenSSL):
            openssl.encrypt(reader, writer, secret, where)
        else:
            tink.encrypt(tink.chunks_of(reader), writer, secret, aad, where)


def decrypt_file(
    source: File,
    target: File,
    key: Keyset | OpenSSL | FilePath,
    aad: Data = b"",
    *,
    device: DeviceName = None,
    progress: Progress = None,
    overwrite: bool | None = None,
) -> None:
    """Undo `encrypt_file`, whose arguments it takes. A new file can be read by its owner alone.

    Raises
    ------
    VerificationError
        If a Tink file is not exactly as it was written, or its key or `aad` is wrong. A pipe or an
        open file may by then have received an authentic start of the plaintext, and the error says
        how much.
    ValueError
        If an ``openssl enc`` file's header, length or padding does not fit the settings. In that
        format a wrong key or a changed file may raise nothing.
    """
    check_files(source, target, overwrite, from_openssl=isinstance(key, OpenSSL))
    secret, aad, where = _read_arguments(key, target, aad, device)
    with (
        streams.reading(source, progress) as reader,
        streams.writing(target, overwrite, _PLAINTEXT_MODE) as writer,
    ):
        if isinstance(secret, OpenSSL):
            openssl.decrypt(reader, writer, secret, where)
            return
        try:
            tink.decrypt(reader, writer, secret, aad, where)
        except VerificationError as error:
            outcome = "nothing was written"
            if writer.n_bytes and not writer.is_atomic:
                outcome = f"the {writer.n_bytes:,} bytes already sent are authentic but incomplete"
            raise VerificationError(f"{error}; {outcome}") from None


def encrypt_array(
    data: Data,
    target: File,
    key: Keyset | FilePath,
    aad: Data = b"",
    *,
    device: DeviceName = None,
    overwrite: bool | None = None,
) -> None:
    """Write the bytes of any buffer or array as a Tink file. They are encrypted where they live.

    Parameters
    ----------
    data : buffer or array
        The file holds its bytes in C order, without its shape or type.
    target, key, aad, overwrite
        These are as in `encrypt_file`, but for Tink's format only.
    device : str, optional
        Where the work runs. By default that is where `data` is.

    Examples
    --------
    >>> from io import BytesIO
    >>> keyset, file = Keyset.generate(), BytesIO()
    >>> encrypt_array(np.arange(3, dtype=np.float32), file, keyset)
    >>> decrypt_array(BytesIO(file.getvalue()), keyset).view(np.float32).tolist()
    [0.0, 1.0, 2.0]
    """
    keyset, aad = read_keyset(key, target), host_bytes(aad, "aad")
    with Operands(data, None, device) as call:
        encrypt_parts([call.source], target, keyset, aad, call.device, overwrite)


def encrypt_parts(
    parts: Iterable[Array],
    target: File,
    keyset: Keyset,
    aad: bytes,
    device: Device,
    overwrite: bool | None,
) -> None:
    """Write flat arrays of bytes, one after another, as one Tink file.

    Each may live anywhere, and must be complete on the caller's queue. It is asked for only when it
    is needed, and must not change afterwards.
    """
    with streams.writing(target, overwrite) as writer:
        tink.encrypt(_chunks_of_parts(parts, device), writer, keyset, aad, device)


def _chunks_of_parts(parts: Iterable[Array], device: Device) -> tink.Read:
    remaining = (part for part in parts if part.size)
    rest = next(remaining, None)

    def read(size: int) -> tuple[Array, bool]:
        nonlocal rest
        pieces = []
        while size and rest is not None:
            pieces.append(rest[:size])
            size -= pieces[-1].size
            rest = rest[pieces[-1].size :] if pieces[-1].size < rest.size else next(remaining, None)
        chunk = on_device_or_host(pieces[0], device) if len(pieces) == 1 else join(pieces, device)
        arrays.wait_for(chunk)  # another queue will read it
        return chunk, rest is None

    return read


def decrypt_array(
    source: File,
    key: Keyset | FilePath,
    aad: Data = b"",
    *,
    out: OutArray | None = None,
    device: DeviceName = None,
) -> ResultArray:
    """Decrypt a Tink file into an array. A GPU is sent the ciphertext, and decrypts it itself.

    Parameters
    ----------
    source, key, aad
        These are as in `decrypt_file`, but for Tink's format only.
    out : buffer or array, optional
        Contiguous memory of exactly the plaintext's size. It holds zeros after any failure that
        comes once the keyset has been read and the file opened.
    device : str, optional
        Where the work runs and a new array is made. By default that is where `out` is, or the CPU.

    Returns
    -------
    array
        A new flat uint8 array, or `out`.

    Raises
    ------
    VerificationError
        If the key or `aad` is wrong, or the file is not exactly as it was written.
    ValueError
        If `out` has the wrong size.
    """
    keyset, aad = read_keyset(key), host_bytes(aad, "aad")
    like = arrays.to_device(b"", registry.get_or_host(device)) if out is None else out
    with arrays.Call(like, device) as call, streams.reading(source) as reader:
        target = None if out is None else call.output_bytes(out)
        decrypt = _decrypt_file if reader.is_plain_file() else _decrypt_stream
        try:
            plaintext = decrypt(target, reader, keyset, aad, call.device)
        except BaseException:
            if target is not None:
                wipe(target)
            raise
        return call.result(plaintext) if out is None else out


def _decrypt_file(
    target: Array | None, reader: Reader, keyset: Keyset, aad: bytes, device: Device
) -> Array:
    """Read many parts of the file at once."""
    with closing(SeekableFile(reader.file, reader.name, keyset, aad, device)) as file:
        target = arrays.empty(device, (file.size,), np.uint8) if target is None else target
        _require_size(target, file.size, reader.name)
        file.read_into([(0, target)], device)
    return target


def _decrypt_stream(
    target: Array | None, reader: Reader, keyset: Keyset, aad: bytes, device: Device
) -> Array:
    """Read in order. Only the end tells the size, so an `out` that is too short is no error yet."""
    if target is not None:
        arrays.wait_for(target)  # other queues will write it
    parts: list[Array] = []
    size = 0

    def deliver(part: Array) -> None:
        nonlocal size
        size += part.size
        if target is None:
            parts.append(arrays.duplicate(part))
        elif size <= target.size:
            arrays.assign(target[size - part.size : size], part)
        arrays.wait_for(part)

    tink.decrypt(reader, deliver, keyset, aad, device)
    if target is None:
        target = join(parts, device)
        arrays.wait_for(target)  # the parts' memory goes back to other queues
    _require_size(target, size, reader.name)
    return target


def _require_size(out: Array, size: int, name: str) -> None:
    if size != out.size:
        raise InputError(f"{name} holds {size:,} bytes, but out has {out.size:,}")
