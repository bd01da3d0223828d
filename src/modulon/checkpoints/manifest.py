"""The format ``modulon-folder``: the manifest, and each file's stored name and associated data.

docs/reference/formats.md publishes these rules.
"""

import json
import re
import secrets
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from modulon.checkpoints.header import check_text, quoted
from modulon.errors import InputError

FORMAT, VERSION = "modulon-folder", 1
FILE_NAME = "modulon.manifest"
AAD = FORMAT.encode()
MAX_JSON_BYTES = 64 << 20
MAX_NAME_BYTES = 255  # that of Linux's file systems

# The names of a million files, or the index of a million tensors, stay under this.
_MAX_JSON_MARKS = 2_100_000


class Manifest(NamedTuple):
    id: str
    """Random, and new with each save, so that no file of an earlier one passes for this one's."""
    names: tuple[str, ...]

    def aad(self, name: str, callers: bytes) -> bytes:
        """A file's associated data. A name has no empty part, so ``//`` marks its end."""
        return f"{FORMAT}/{self.id}/{name}//".encode() + callers

    def encode(self) -> bytes:
        fields = {"format": FORMAT, "version": VERSION, "id": self.id, "files": self.names}
        return encode_json(fields, "the manifest")


def new(names: Iterable[str]) -> Manifest:
    return Manifest(secrets.token_hex(16), tuple(sorted(_checked(list(names)))))


def decode(data: bytes) -> Manifest:
    fields = decode_json(data, "the manifest")
    if fields.get("format") != FORMAT or type(version := fields.get("version")) is not int:
        raise InputError(f"the manifest is not of the format {FORMAT}")
    if version != VERSION:
        raise InputError(
            f"the manifest has version {version}, and this release of modulon reads {VERSION}"
        )
    identity, names = fields.get("id"), fields.get("files")
    if not (isinstance(identity, str) and re.fullmatch("[0-9a-f]{32}", identity)):
        raise InputError("the manifest's id is not 32 hexadecimal digits")
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError("the manifest's files are not a list of names")
    return Manifest(identity, tuple(_checked(names)))


def stored_name(name: str) -> str:
    """The name of the encrypted file, which lies directly in the folder."""
    return name.replace("%", "%25").replace("/", "%2F") + ".enc"


def check_name(name: str) -> str:
    """Refuse a relative name that could lead out of a folder, on any system."""
    check_text(name, f"the file name {quoted(name)}" if isinstance(name, str) else "a file's name")
    if {"", ".", ".."} & set(name.split("/")) or re.search(r"[\x00-\x1f\\]|^[A-Za-z]:", name):
        raise InputError(
            f"the file name {quoted(name)} is not allowed: it must be relative, with no "
            "backslash, drive or control character, and no part that is empty, . or .."
        )
    if len(stored_name(name).encode()) > MAX_NAME_BYTES:
        raise InputError(
            f"the file name {quoted(name)} is too long: with .enc, and 3 for each / or %, "
            f"it may take {MAX_NAME_BYTES} bytes"
        )
    return name


def _checked(names: list[str]) -> list[str]:
    if not names:
        raise InputError("an encrypted folder needs at least one file")
    folders = {str(up) for name in names for up in PurePosixPath(check_name(name)).parents}
    seen = set()
    for name in names:
        if name in seen or name in folders:
            raise InputError(f"{quoted(name)} names two files, or a file and a folder")
        seen.add(name)
    return names


def encode_json(fields: object, role: str) -> bytes:
    return _bounded(json.dumps(fields, ensure_ascii=False, indent=2).encode() + b"\n", role)


def decode_json(data: bytes, role: str) -> dict[str, object]:
    """Read a JSON object, in bounded memory."""

    def distinct(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(fields := dict(pairs)) != len(pairs):
            raise InputError(f"{role} has a key twice")
        return fields

    try:
        fields = json.loads(_bounded(data, role), object_pairs_hook=distinct)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"{role} is not valid JSON: {error}") from None
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InputError(f"{role} is not a JSON object")
    return fields


def _bounded(data: bytes, role: str) -> bytes:
    if len(data) > MAX_JSON_BYTES or sum(map(data.count, b",:[{")) > _MAX_JSON_MARKS:
        raise InputError(f"{role} is over {MAX_JSON_BYTES >> 20} MiB, or a million entries")
    return data
