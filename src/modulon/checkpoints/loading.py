"""Loading the tensors of one encrypted safetensors file, all at once or one at a time."""

import io
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, Self

from modulon.aes.formats.encrypted_files import read_keyset
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.seekable import SeekableFile
from modulon.aes.formats.streams import File
from modulon.aes.modes.operands import Data, host_bytes
from modulon.checkpoints import header, slices
from modulon.checkpoints.backends import frameworks
from modulon.checkpoints.backends.frameworks import Place
from modulon.checkpoints.header import Entry, quoted
from modulon.device.array_types import Array, ResultArray
from modulon.errors import InputError, InputTypeError
from modulon.io.files import FilePath


class MissingTensorError(InputError, KeyError):
    """A file has no tensor of some name."""

    __str__ = InputError.__str__  # KeyError's would put the message in quotes


class safe_open:
    """An encrypted safetensors file, of which only the parts that are asked for are read.

    It has the methods of safetensors' ``safe_open``, and threads may share it. Each call returns
    new memory, which it has verified and finished writing.

    Parameters
    ----------
    filename, key, framework, device, aad
        These are as in `load_file`.

    Raises
    ------
    VerificationError
        If the key or `aad` is wrong, or the file was cut short or added to. A change elsewhere
        raises it from the call that reads that part.
    ValueError
        If the plaintext is not a valid safetensors file.

    Examples
    --------
    >>> import numpy as np
    >>> from modulon import aes, checkpoints
    >>> key = aes.Keyset.generate()
    >>> checkpoints.save_file({"w": np.arange(6).reshape(3, 2)}, "model.enc", key)
    >>> with checkpoints.safe_open("model.enc", key, framework="numpy") as file:
    ...     file.keys(), file.get_slice("w")[1:, 0].tolist()
    (['w'], [2, 4])
    """

    def __init__(
        self,
        filename: File,
        key: Keyset | FilePath,
        framework: str = "pt",
        device: Place = None,
        *,
        aad: Data = b"",
    ) -> None:
        self._framework = frameworks.get(framework, device)
        keyset, aad = read_keyset(key), host_bytes(aad, "aad")
        with ExitStack() as stack:
            if isinstance(filename, str | os.PathLike):
                self._name = os.fspath(filename)
                source: BinaryIO = stack.enter_context(Path(filename).open("rb"))
            elif isinstance(filename, io.TextIOBase) or not hasattr(filename, "seek"):
                raise InputTypeError(
                    f"expected a path or a binary file, not {type(filename).__name__}"
                )
            else:
                self._name, source = "the input", filename
            if hasattr(source, "seekable") and not source.seekable():
                raise InputError(f"{self._name} cannot seek: pass its bytes to checkpoints.load")
            file = SeekableFile(source, self._name, keyset, aad)
            stack.callback(file.close)
            try:
                self._header = header.decode(file.read, file.size)
            except InputError as error:
                raise InputError(
                    f"{self._name} does not hold a valid safetensors file: {error}"
                ) from None
            self._file: SeekableFile | None = file
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file and wipe its key. Tensors that were read stay valid."""
        self._file = None
        self._cleanup.close()

    def keys(self) -> list[str]:
        """List the tensors' names, sorted."""
        return sorted(self._header.entries)

    def offset_keys(self) -> list[str]:
        """List the tensors' names in the order of their data."""
        return list(self._header.entries)

    def metadata(self) -> dict[str, str] | None:
        """Return the text that was saved with the tensors, or None if there is none."""
        return None if self._header.metadata is None else dict(self._header.metadata)

    def get_tensor(self, name: str) -> ResultArray:
        """Read one tensor. An unknown name raises an error that is a ValueError and a KeyError."""
        return self._read([name])[name]

    def get_tensors(self) -> dict[str, ResultArray]:
        """Read every tensor, which is faster than one at a time."""
        return self._read(self._header.entries)

    def get_slice(self, name: str) -> "TensorSlice":
        """Return a `TensorSlice`, which reads nothing until it is indexed."""
        return TensorSlice(self, name)

    def _open_file(self) -> SeekableFile:
        if self._file is None:
            raise InputError(f"{self._name} is closed")
        return self._file

    def _entry(self, name: str) -> Entry:
        if header.check_text(name, "a tensor's name") not in self._header.entries:
            raise MissingTensorError(f"{self._name} has no tensor {quoted(name)}")
        return self._header.entries[name]

    def _empty(self, name: str, entry: Entry) -> tuple[ResultArray, Array]:
        try:
            return self._framework.empty(entry)
        except InputTypeError as error:
            raise InputTypeError(f"cannot load {quoted(name)}: {error}") from None

    def _read(self, names: Iterable[str]) -> dict[str, ResultArray]:
        file, tensors, ranges = self._open_file(), {}, []
        with self._framework.on_stream():
            for name in names:
                entry = self._entry(name)
                tensors[name], memory = self._empty(name, entry)
                if memory.size:
                    ranges.append((self._header.data_start + entry.start, memory))
            file.read_into(ranges, self._framework.device)
        return tensors

    def _read_part(self, name: str, index: object) -> ResultArray:
        file, entry = self._open_file(), self._entry(name)
        index, lists = slices.split_lists(entry.shape, index)
        taken, shape = slices.select(entry.shape, index)
        if entry.element is header.F4:
            if lists:
                raise InputTypeError("the index of an F4 tensor cannot hold a list")
            slices.check_pairs(entry, taken, shape)
        with self._framework.on_stream():
            tensor, memory = self._empty(name, Entry(entry.element, shape))
            if memory.size:
                runs = slices.runs_of(entry, taken, self._header.data_start + entry.start)
                slices.read_runs(file, runs, memory, self._framework)
            if lists:
                tensor = tensor[lists]
                self._framework.wait()
        return tensor


class TensorSlice:
    """A tensor that has not been read. `safe_open.get_slice` makes one.

    Index it with integers, slices of positive step, None and ``...`` to read that part. A list or a
    vector of integers reads all from its least to its greatest, and then picks from that.
    """

    def __init__(self, file: safe_open, name: str) -> None:
        self._file, self._name, self._entry = file, name, file._entry(name)

    def get_shape(self) -> list[int]:
        """Return the whole tensor's shape. That of an F4 tensor counts nibbles, as indices do."""
        return list(self._entry.shape)

    def get_dtype(self) -> str:
        """Return safetensors' name for the type, such as ``"BF16"``."""
        return self._entry.element.code

    def __getitem__(self, index: object) -> ResultArray:
        return self._file._read_part(self._name, index)


def load_file(
    filename: File,
    key: Keyset | FilePath,
    framework: str = "pt",
    device: Place = None,
    *,
    aad: Data = b"",
) -> dict[str, ResultArray]:
    """Load every tensor of an encrypted safetensors file. No plaintext is written to disk.

    Parameters
    ----------
    filename : path or binary file
        What `save_file` wrote, or any Tink stream of a safetensors file. It must be able to seek.
    key : Keyset or path
        A keyset, or the path of one.
    framework : str
        ``"pt"`` for PyTorch, ``"numpy"`` or ``"cupy"``.
    device : str, int or torch.device, optional
        Where the tensors are decrypted and kept. ``"cuda"`` is the framework's current GPU, which
        is CuPy's default. For the others the default is the CPU. With ``"opencl"``, ``"numpy"``
        gives the arrays that `modulon.to_device` does.
    aad : bytes-like
        The associated data that the file was saved with.

    Returns
    -------
    dict
        The tensors by name, each in memory of its own.

    Raises
    ------
    VerificationError
        If the key or `aad` is wrong, or the file is not exactly as it was written.
    ValueError
        If the plaintext is not a valid safetensors file.
    TypeError
        If the framework lacks a tensor's type. `safe_open` can still read the other tensors.

    Examples
    --------
    >>> import numpy as np
    >>> from modulon import aes, checkpoints
    >>> key = aes.Keyset.generate()
    >>> checkpoints.save_file({"bias": np.ones(2, np.float16)}, "model.enc", key)
    >>> checkpoints.load_file("model.enc", key, framework="numpy")
    {'bias': array([1., 1.], dtype=float16)}
    """
    with safe_open(filename, key, framework, device, aad=aad) as file:
        return file.get_tensors()


def load(
    data: Data,
    key: Keyset | FilePath,
    framework: str = "pt",
    device: Place = None,
    *,
    aad: Data = b"",
) -> dict[str, ResultArray]:
    """Load the bytes of an encrypted file, as `save` returns them. The rest is as in `load_file`.

    Examples
    --------
    >>> import numpy as np
    >>> from modulon import aes, checkpoints
    >>> key = aes.Keyset.generate()
    >>> checkpoints.load(checkpoints.save({"step": np.array(7)}, key), key, "numpy")
    {'step': array(7)}
    """
    return load_file(io.BytesIO(host_bytes(data, "data")), key, framework, device, aad=aad)
