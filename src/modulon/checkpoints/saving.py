"""Saving tensors as one safetensors file inside one Tink stream."""

import io
from collections.abc import Iterator, Mapping

import numpy as np

from modulon.aes.formats.encrypted_files import encrypt_parts, read_keyset
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.streams import File
from modulon.aes.modes.operands import Data, host_bytes
from modulon.checkpoints import header
from modulon.checkpoints.backends import sources
from modulon.device import registry
from modulon.device.array_types import Array, ArrayLike
from modulon.device.base import DeviceName
from modulon.io.files import FilePath


def save_file(
    tensors: Mapping[str, ArrayLike],
    filename: File,
    key: Keyset | FilePath,
    metadata: Mapping[str, str] | None = None,
    *,
    aad: Data = b"",
    device: DeviceName = None,
    overwrite: bool | None = None,
) -> None:
    """Save tensors as an encrypted safetensors file. No plaintext is written to disk.

    Parameters
    ----------
    tensors : dict
        Arrays of PyTorch, CuPy or NumPy by name, on any devices and with any strides. Tensors that
        share memory, such as tied weights, are each stored in full.
    filename : path or binary file
        A path is replaced only once all has gone well, and never if it is the key's file.
    key : Keyset or path
        A keyset, or the path of one.
    metadata : dict of str to str, optional
        Text to store, encrypted, in the header.
    aad : bytes-like
        Associated data. The same must be given to load the file.
    device : str, optional
        Where the encryption runs. By default that is where most of the bytes are.
    overwrite : bool, optional
        With False, no file that has data is replaced. A read-only file is replaced only with True.

    Raises
    ------
    TypeError
        If a value is not a dense array, or is of a type that safetensors lacks.

    Examples
    --------
    >>> from modulon import aes, checkpoints
    >>> key = aes.Keyset.generate()
    >>> checkpoints.save_file({"w": np.eye(2)}, "model.enc", key, metadata={"epoch": "3"})
    >>> with checkpoints.safe_open("model.enc", key, framework="numpy") as file:
    ...     file.metadata()
    {'epoch': '3'}
    """
    entries = sources.describe(tensors)
    start, names = header.encode(entries, metadata)
    keyset, aad = read_keyset(key, filename), host_bytes(aad, "aad")
    is_named = device is not None and not registry.is_auto(device)
    where = registry.get_or_host(device) if is_named else sources.main_device(tensors, entries)

    def parts() -> Iterator[Array]:
        yield np.frombuffer(start, np.uint8)
        for name in names:
            if entries[name].nbytes:
                yield sources.finished_bytes(tensors[name], entries[name])

    encrypt_parts(parts(), filename, keyset, aad, where, overwrite)


def save(
    tensors: Mapping[str, ArrayLike],
    key: Keyset | FilePath,
    metadata: Mapping[str, str] | None = None,
    *,
    aad: Data = b"",
    device: DeviceName = None,
) -> bytes:
    """Return the bytes that `save_file` would write, given the same arguments.

    Examples
    --------
    >>> from modulon import aes, checkpoints
    >>> len(checkpoints.save({"w": np.eye(2)}, aes.Keyset.generate()))
    160
    """
    file = io.BytesIO()
    save_file(tensors, file, key, metadata, aad=aad, device=device)
    return file.getvalue()
