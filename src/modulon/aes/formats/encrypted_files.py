"""Encrypting and decrypting whole files, in bounded memory.

A source or target is a path, ``-`` for the standard stream, or an open binary file. A target path
is replaced only once all has gone well, and never if it is the key's file. With ``overwrite=False``
no file with data is replaced; a read-only one is replaced only with ``overwrite=True``.
"""

import os
import warnings
from typing import Any

import numpy as np

from modulon.aes.formats import openssl, streams, tink
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.openssl import OpenSSL
from modulon.aes.formats.streams import File, Progress, Reader
from modulon.aes.modes import gcm
from modulon.aes.modes.incremental import join
from modulon.aes.modes.operands import Operands, host_bytes
from modulon.aes.modes.unauthenticated import DeviceName
from modulon.device import arrays, registry
from modulon.device.array_types import Array
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError, InputTypeError, VerificationError
from modulon.io import files
from modulon.io.files import FilePath

_PLAINTEXT_MODE = 0o600


def _keyset(key: object, target: File | None = None) -> Keyset:
    if isinstance(key, str | os.PathLike):
        files.refuse_same(key, target, "the file of the key")
        return Keyset.load(key)
    if not isinstance(key, Keyset):
        raise InputTypeError(f"key must be a Keyset or the path of one, not {type(key).__name__}")
    for path in key._paths:
        files.refuse_same(path, target, "the file of the key")
    return key


def check_files(source: File, target: File, overwrite: bool | None, *, unchecked: bool) -> None:
    """Refuse a target that would lose data. `unchecked` says that a wrong key goes unnoticed."""
    if files.is_stream(target):  # it would be written while it is read
        files.refuse_same(source, target)
    elif unchecked and files.are_same(source, target):
        raise InputError(
            "the output is the input file, which a wrong password or key would destroy "
            "unnoticed in the openssl format: name another"
        )
    if isinstance(target, str | os.PathLike):
        files.check_output(target, overwrite)


def _settle(
    key: object, target: File, aad: Any, device: DeviceName
) -> tuple[Keyset | OpenSSL, bytes, Device]:
    where, data = (
        registry.get_or_host(device),
        host_bytes(aad, "aad"),
    )
    if not isinstance(key, OpenSSL):
        return _keyset(key, target), data, where
    if data:
        raise InputError("the openssl format cannot authenticate associated data")
    warnings.warn(openssl.WARNING, stacklevel=3)
    return key, data, where


def encrypt_file(
    source: File,
    target: File,
    key: Keyset | OpenSSL | FilePath,
    aad: Any = b"",
    *,
    device: DeviceName = None,
    progress: Progress = None,
    overwrite: bool | None = None,
) -> None:
    """Encrypt in Tink's streaming format, or given `OpenSSL` settings, as ``openssl enc`` does.

    The same `aad` must be given to decrypt. `progress` is called with each count of bytes read.
    """
    check_files(source, target, overwrite, unchecked=False)
    secret, aad, where = _settle(key, target, aad, device)
    with streams.reading(source, progress) as reader, streams.writing(target, overwrite) as writer:
        if isinstance(secret, OpenSSL):
            openssl.encrypt(reader, writer, secret, where)
        else:
            tink.encrypt(tink.chunks_of(reader, where), writer, secret, aad, where)


def decrypt_file(
    source: File,
    target: File,
    key: Keyset | OpenSSL | FilePath,
    aad: Any = b"",
    *,
    device: DeviceName = None,
    progress: Progress = None,
    overwrite: bool | None = None,
) -> None:
    """Undo `encrypt_file`. A Tink file that is not exactly as written raises `VerificationError`.

    A pipe or an open file may by then have received an authentic start of the plaintext; the error
    says how much. A new file can be read by its owner alone.
    """
    check_files(source, target, overwrite, unchecked=isinstance(key, OpenSSL))
    secret, aad, where = _settle(key, target, aad, device)
    with (
        streams.reading(source, progress) as reader,
        streams.writing(target, overwrite, _PLAINTEXT_MODE) as writer,
    ):
        if isinstance(secret, OpenSSL):
            openssl.decrypt(reader, writer, secret, where)
            return
        try:
            with tink.open_file(reader, secret, aad, where) as cipher:
                for part in tink.decrypt(reader, cipher, writer.buffer):
                    assert isinstance(part, np.ndarray)
                    writer.write(part)
        except VerificationError as error:
            outcome = "nothing was written"
            if writer.n_bytes and not writer.recallable:
                outcome = f"the {writer.n_bytes:,} bytes already sent are authentic but incomplete"
            raise VerificationError(f"cannot decrypt {reader.name}: {error}; {outcome}") from None


def encrypt_array(
    data: Any,
    target: File,
    key: Keyset | FilePath,
    aad: Any = b"",
    *,
    device: DeviceName = None,
    overwrite: bool | None = None,
) -> None:
    """Write the bytes of any buffer or array as a Tink file. They are encrypted where they live."""
    keyset, aad = _keyset(key, target), host_bytes(aad, "aad")
    with Operands(data, None, device) as call, streams.writing(target, overwrite) as writer:
        rest = call.source

        def read(size: int) -> tuple[Array, bool]:
            nonlocal rest
            part, rest = rest[:size], rest[size:]
            return part, rest.size == 0

        tink.encrypt(read, writer, keyset, aad, call.device)


def decrypt_array(
    source: File,
    key: Keyset | FilePath,
    aad: Any = b"",
    *,
    out: Any = None,
    device: DeviceName = None,
) -> Any:
    """Decrypt a Tink file into a new uint8 array on `device`, or into `out`, of the right size.

    A GPU is sent the ciphertext and decrypts it itself. After any failure `out` holds zeros.
    """
    keyset, aad = _keyset(key), host_bytes(aad, "aad")
    if out is None:
        where = registry.get_or_host(device)
        like = arrays.to_device(b"", where)
    with (
        arrays.Call(like if out is None else out, device) as call,
        streams.reading(source) as reader,
    ):
        target = None if out is None else call.output_bytes(out)
        try:
            plaintext = _decrypt_into(target, reader, keyset, aad, call.device)
        except BaseException as error:
            if target is not None:
                gcm.wipe(target)
            if isinstance(error, VerificationError):
                raise VerificationError(f"cannot decrypt {reader.name}: {error}") from None
            raise
        return call.result(plaintext) if out is None else out


def _decrypt_into(
    target: Array | None, reader: Reader, keyset: Keyset, aad: bytes, device: Device
) -> Array:
    home = device if isinstance(device, Gpu) else None
    with tink.open_file(reader, keyset, aad, device) as cipher:
        remaining = reader.remaining()
        if target is None and remaining is not None:
            size = tink.plaintext_size(cipher.parameters, remaining)
            target = arrays.empty(home, (size,), np.uint8)
        filled = 0

        def room(size: int) -> Array:
            """Past the end of the target, the file is still checked: it may be what is wrong."""
            nonlocal filled
            filled += size
            if target is not None and filled <= target.size:
                return target[filled - size : filled]
            spare: Array = arrays.empty(home, (size,), np.uint8)
            return spare

        parts = tink.decrypt(reader, cipher, room)
        if target is None:
            return join(list(parts), home)
        size = sum(part.size for part in parts)
        if size != target.size:
            raise InputError(f"{reader.name} holds {size:,} bytes, but out has {target.size:,}")
        return target
