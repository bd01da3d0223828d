"""A model's tensors as an encrypted folder, in the files and shards that transformers uses."""

import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction

from modulon.aes.formats.encrypted_files import encrypt_array, read_keyset
from modulon.aes.formats.keyset import Keyset
from modulon.aes.modes.operands import Data, host_bytes
from modulon.arguments import whole_number
from modulon.checkpoints import folders, manifest
from modulon.checkpoints.backends import sources
from modulon.checkpoints.backends.frameworks import Place
from modulon.checkpoints.folders import EncryptedFolder
from modulon.checkpoints.header import Entry, check_text, quoted
from modulon.checkpoints.saving import save_file
from modulon.device.array_types import ArrayLike, ResultArray
from modulon.device.base import DeviceName
from modulon.device.tensors import is_tensor
from modulon.errors import InputError, InputTypeError
from modulon.io.files import FilePath

WHOLE = "model.safetensors"
INDEX = "model.safetensors.index.json"
_RETRIES = 3


def save_folder(
    tensors: Mapping[str, ArrayLike],
    folder: FilePath,
    key: Keyset | FilePath,
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_size: int | str = "5GB",
    files: Mapping[str, str | Data] | None = None,
    aad: Data = b"",
    device: DeviceName = None,
    overwrite: bool | None = None,
) -> None:
    """Save tensors as an encrypted folder, in shards with an index if they need more than one.

    Parameters
    ----------
    tensors, key, aad, device
        These are as in `save_file`.
    folder, overwrite
        These are as `target` and `overwrite` in `encrypt_folder`.
    metadata : dict of str to str, optional
        Text for every shard's header. PyTorch's tensors also get ``"format": "pt"``, for
        transformers, unless this names a format.
    max_shard_size : int or str
        The most bytes of tensors in a shard, or text such as ``"5GB"`` or ``"500MiB"``. A larger
        tensor has a shard to itself.
    files : dict, optional
        Other files to store, such as ``config.json``: for each name, its text or its bytes.

    Examples
    --------
    >>> import numpy as np
    >>> from modulon import aes, checkpoints
    >>> key, tensors = aes.Keyset.generate(), {"a": np.zeros(100), "b": np.ones(100)}
    >>> checkpoints.save_folder(tensors, "sharded", key, max_shard_size="1KB")
    >>> checkpoints.EncryptedFolder("sharded", key).names()[:2]
    ['model-00001-of-00002.safetensors', 'model-00002-of-00002.safetensors']
    >>> list(checkpoints.load_folder("sharded", key, framework="numpy"))
    ['a', 'b']
    """
    entries = sources.describe(tensors)
    keyset, aad, others = read_keyset(key), host_bytes(aad, "aad"), _contents(files)
    shards = _shards(entries, _size(max_shard_size))
    if any(map(is_tensor, tensors.values())) and isinstance(metadata, Mapping | None):
        metadata = {"format": "pt", **(metadata or {})}
    if taken := others.keys() & {WHOLE, INDEX, *shards}:
        raise InputError(f"files may not hold {min(taken)}, which is a name for the tensors")
    if len(shards) > 1:
        index = {
            "metadata": {"total_size": sum(entry.nbytes for entry in entries.values())},
            "weight_map": {name: shard for shard, names in shards.items() for name in names},
        }
        others[INDEX] = manifest.encode_json(index, "the index")
    with folders.writing(folder, [*shards, *others], keyset, aad, overwrite) as locate:
        for shard, names in shards.items():
            path, file_aad = locate(shard)
            part = {name: tensors[name] for name in names}
            save_file(part, path, keyset, metadata, aad=file_aad, device=device)
        for name, content in others.items():
            path, file_aad = locate(name)
            encrypt_array(content, path, keyset, file_aad)


def _contents(files: object) -> dict[str, bytes]:
    if not isinstance(files, Mapping | None):
        raise InputTypeError(f"files must be a dict of contents, not {type(files).__name__}")
    contents = {}
    for name, content in (files or {}).items():
        role = f"files[{quoted(manifest.check_name(name))}]"
        is_text = isinstance(content, str)
        contents[name] = (
            check_text(content, role).encode() if is_text else host_bytes(content, role)
        )
    return contents


def _size(size: object) -> int:
    if isinstance(size, str):
        found = re.fullmatch(r" *(\d{1,20}(?:\.\d{1,20})?) *(?:([KMGT])(I?))?B *", size.upper())
        if not found:
            raise InputError(f"max_shard_size is {quoted(size)}; write it as '5GB' or '500MiB'")
        unit = (1024 if found[3] else 1000) ** " KMGT".index(found[2] or " ")
        size = int(Fraction(found[1]) * unit)
    return whole_number(size, "max_shard_size", 1)


def _shards(entries: Mapping[str, Entry], most_bytes: int) -> dict[str, list[str]]:
    """Give each shard's name and tensors, which keep their order."""
    groups: list[list[str]] = [[]]
    size = 0
    for name, entry in entries.items():
        if groups[-1] and size + entry.nbytes > most_bytes:
            groups.append([])
            size = 0
        groups[-1].append(name)
        size += entry.nbytes
    if len(groups) == 1:
        return {WHOLE: groups[0]}
    return {
        f"model-{number:05}-of-{len(groups):05}.safetensors": names
        for number, names in enumerate(groups, 1)
    }


def load_folder(
    folder: FilePath,
    key: Keyset | FilePath,
    framework: str = "pt",
    device: Place = None,
    *,
    name: str | None = None,
    aad: Data = b"",
) -> dict[str, ResultArray]:
    """Load a model's tensors from what `save_folder` or `encrypt_folder` wrote.

    If a save replaces the folder meanwhile, the load begins again, up to three times.

    Parameters
    ----------
    folder : path
        The encrypted folder.
    key, framework, device, aad
        These are as in `load_file`.
    name : str, optional
        The safetensors file or the index to load, such as ``"text_encoder/model.safetensors"``. By
        default it is ``model.safetensors``, or else ``model.safetensors.index.json``, or else the
        folder's only index or only safetensors file.

    Returns
    -------
    dict
        The tensors of all shards, by name.

    Raises
    ------
    VerificationError
        If the key or `aad` is wrong, or a file was swapped, renamed, added, removed or changed, or
        comes from another save.
    ValueError
        If the index and the shards disagree.
    """
    keyset = read_keyset(key)
    for _ in range(_RETRIES):
        with suppress(folders.ReplacedError):
            return _load(EncryptedFolder(folder, keyset, aad=aad), name, framework, device)
    return _load(EncryptedFolder(folder, keyset, aad=aad), name, framework, device)


def _load(
    opened: EncryptedFolder, name: str | None, framework: str, device: Place
) -> dict[str, ResultArray]:
    folder = opened._given
    name = _weights_name(opened.names(), folder) if name is None else check_text(name, "name")
    shards = _read_index(opened, name) if name.endswith(".json") else {name: set()}
    tensors: dict[str, ResultArray] = {}
    for shard, promised in sorted(shards.items()):
        with opened.safe_open(shard, framework, device) as file:
            held = set(file.offset_keys())
            if missing := promised - held:
                raise InputError(f"{name} puts {quoted(min(missing))} in {shard}, which lacks it")
            if repeated := tensors.keys() & held:
                raise InputError(f"two shards of {folder} hold {quoted(min(repeated))}")
            tensors |= file.get_tensors()
    return tensors


def _weights_name(names: list[str], folder: FilePath) -> str:
    indices = [name for name in names if name.endswith(".safetensors.index.json")]
    wholes = [name for name in names if name.endswith(".safetensors")]
    for usual in (WHOLE, INDEX):
        if usual in names:
            return usual
    # Beside an index the other files are its shards, unless they lie in other subfolders.
    sharded = set(map(posixpath.dirname, indices))
    choices = indices + [name for name in wholes if posixpath.dirname(name) not in sharded]
    if not choices:
        raise InputError(f"{folder} holds no safetensors file")
    if len(choices) > 1:
        raise InputError(
            f"{folder} holds several sets of tensors: pass one as name=, such as "
            f"{quoted(choices[0])} or {quoted(choices[1])}"
        )
    return choices[0]


def _read_index(folder: EncryptedFolder, name: str) -> dict[str, set[str]]:
    """Give the tensors that an index puts in each shard. Only the manifest's files can be one."""
    weight_map = folder._read_json(name).get("weight_map")
    if not isinstance(weight_map, dict) or set(map(type, weight_map.values())) != {str}:
        raise InputError(f"{name} has no weight_map from tensors' names to shards' names")
    shards: dict[str, set[str]] = {}
    for tensor, shard in weight_map.items():
        shards.setdefault(posixpath.join(posixpath.dirname(name), shard), set()).add(tensor)
    if strangers := shards.keys() - folder.names():
        raise InputError(f"{name} names {quoted(min(strangers))}, which is no file of the folder")
    return shards
