"""Tink's cleartext JSON keysets, for keys of type AesGcmHkdfStreamingKey."""

import base64
import binascii
import errno
import json
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, Self, TypeAlias

from modulon.arguments import whole_number
from modulon.errors import InputError, InputTypeError
from modulon.io import files
from modulon.io.files import FilePath
from modulon.io.text import END_MARK

Parsed: TypeAlias = Any
"""A value from a JSON document or a protobuf message, whose type is not yet checked."""

TYPE_URL = "type.googleapis.com/google.crypto.tink.AesGcmHkdfStreamingKey"
MAX_KEYSET_BYTES = 1 << 24
_HASHES = {1: "sha1", 3: "sha256", 4: "sha512"}
_ENABLED = ("ENABLED", 1)
_SWITCHED_OFF = ("DISABLED", 2, "DESTROYED", 3)
_URL_SAFE_TO_STANDARD = bytes.maketrans(b"-_", b"+/")  # protobuf's JSON allows both alphabets
_VARINT, _LENGTH_DELIMITED = 0, 2  # protobuf's wire types


@dataclass(frozen=True, eq=False)
class StreamingKey:
    """One key of a keyset, from which each file's own AES key is derived."""

    material: bytes = field(repr=False)
    derived_size: int
    segment_size: int
    hash_name: str

    def __post_init__(self) -> None:
        if self.derived_size not in (16, 32):
            raise InputError("its derived keys must have 16 or 32 bytes")
        if len(self.material) < self.derived_size:
            raise InputError("its key material is shorter than its derived keys")
        if not self.derived_size + 24 < self.segment_size < 2**31:
            raise InputError(f"the segment size must be from {self.derived_size + 25} to 2**31 - 1")


class Keyset:
    """Keys for Tink's streaming format. The primary key encrypts, and any enabled key decrypts.

    Make one with `generate`, `load` or `from_json`. It cannot be pickled or copied.

    Examples
    --------
    >>> Keyset.generate()
    <Keyset, enabled keys: 1>
    """

    def __init__(self, document: Parsed) -> None:
        if not isinstance(document, dict):
            raise InputError("it is not a JSON object")
        if _field(document, "encrypted_keyset") is not None:
            raise InputError("it is an encrypted keyset, and only cleartext ones can be read")
        entries = document.get("key")
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            raise InputError('it has no list "key" of keys')
        if any(entry.get("status") not in _ENABLED + _SWITCHED_OFF for entry in entries):
            raise InputError("a key's status is not ENABLED, DISABLED or DESTROYED")
        usable = [
            (_key_id(_field(entry, "key_id")), _read_key(data))
            for entry in entries
            if entry["status"] in _ENABLED
            and isinstance(data := _field(entry, "key_data"), dict)
            and _field(data, "type_url") == TYPE_URL
        ]
        if not usable:
            raise InputError("it has no enabled key of type AesGcmHkdfStreamingKey")
        primary_id = _key_id(_field(document, "primary_key_id"))
        self._document = document
        self._paths: set[Path] = set()  # the files that hold it, which no output may replace
        self._primaries = [key for key_id, key in usable if key_id == primary_id]
        self._keys = self._primaries + [key for key_id, key in usable if key_id != primary_id]

    @classmethod
    def generate(cls, bits: int = 256, segment_size: int = 1 << 20) -> Self:
        """Make a keyset of one new random key. The defaults are Tink's AES256_GCM_HKDF_1MB.

        Parameters
        ----------
        bits : int
            128 or 256.
        segment_size : int
            The bytes in each segment of a file, with its tag: from ``bits // 8 + 25`` to
            ``2**31 - 1``.
        """
        if whole_number(bits, "bits", 0) not in (128, 256):
            raise InputError(f"bits is {bits}; Tink's format has keys of 128 or 256")
        size, key_id = int(bits) // 8, secrets.randbelow(2**31 - 1) + 1
        segment_size = whole_number(segment_size, "segment_size", 0)
        key = StreamingKey(secrets.token_bytes(size), size, segment_size, "sha256")
        value = base64.b64encode(_serialise(key)).decode()
        data = {"typeUrl": TYPE_URL, "value": value, "keyMaterialType": "SYMMETRIC"}
        entry = {"keyData": data, "status": "ENABLED", "keyId": key_id, "outputPrefixType": "RAW"}
        return cls({"primaryKeyId": key_id, "key": [entry]})

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read a keyset from Tink's cleartext JSON.

        Raises
        ------
        ValueError
            If the text is not a keyset with an enabled key of type AesGcmHkdfStreamingKey. The
            message never quotes the text.
        """
        if not isinstance(text, str):
            raise InputTypeError(f"a keyset's JSON must be a str, not {type(text).__name__}")
        return cls._parse(text, "the text")

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a keyset from a file of at most 16 MiB, as `from_json` reads text."""
        _refuse_secret_as_path(path)
        refusal = f"is too long for a keyset: {MAX_KEYSET_BYTES >> 20} MiB at most"
        content = files.read_whole(path, MAX_KEYSET_BYTES, refusal)
        # JSON has a rule of its own for encodings, so no key goes through a statistical detector.
        keyset = cls._parse(content.decode(json.detect_encoding(content), "replace"), str(path))
        keyset._remember(path)
        return keyset

    @classmethod
    def _parse(cls, text: str, name: str) -> Self:
        """Read JSON. Errors are raised outside their handlers, so that none carries the text."""
        try:
            return cls(_parse_json(text))
        except InputError as error:
            reason = str(error)
        raise InputError(f"{name} is not a usable Tink keyset: {reason}")

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the keyset, in the clear, to a file of mode 0600.

        Raises
        ------
        FileExistsError
            If the file has data, unless `overwrite` is true. Replacing a key loses all that it
            encrypted.
        """
        write_key_file(path, json.dumps(self._document, indent=2), overwrite)
        self._remember(path)

    def _remember(self, path: FilePath) -> None:
        if not files.is_stream(path):
            self._paths.add(Path(path).resolve())

    def _primary(self) -> StreamingKey:
        if len(self._primaries) != 1:
            raise InputError("the keyset's primary key is not one enabled AesGcmHkdfStreamingKey")
        return self._primaries[0]

    def __repr__(self) -> str:
        return f"<Keyset, enabled keys: {len(self._keys)}>"

    def __reduce__(self) -> NoReturn:
        raise InputTypeError("a keyset cannot be pickled or copied: use save and load")


def _refuse_secret_as_path(path: object) -> None:
    """Refuse a path that may be the key itself, which the system's error would quote."""
    if not isinstance(path, str) or path == "-" or os.path.lexists(path):
        return
    if path.lstrip().startswith("{"):
        raise InputError("the key is JSON text, not a path: read it with Keyset.from_json")
    if not Path(path).suffix:  # hexadecimal and base64 have no dot
        raise FileNotFoundError(
            errno.ENOENT, "a keyset's path is needed, and there is no such file"
        )


def write_key_file(path: FilePath, text: str, overwrite: bool) -> None:
    try:
        with files.writing_text(path, private=True, overwrite=bool(overwrite)) as file:
            file.write(text + "\n")
    except FileExistsError:
        reason = "the file exists, and replacing a key loses all that it encrypted"
        raise FileExistsError(errno.EEXIST, reason, str(path)) from None


def _parse_json(text: str) -> Parsed:
    try:
        return json.loads(text.lstrip("\ufeff").rstrip(END_MARK + " \t\r\n"))
    except json.JSONDecodeError as error:
        reason = f"it is not JSON (line {error.lineno}, column {error.colno})"
    except RecursionError:
        reason = "it is nested too deeply"
    except ValueError:  # Python's limit on the digits of an integer
        reason = "it holds too long a number"
    raise InputError(reason)


def _field(message: dict[str, Parsed], name: str) -> Parsed:
    """Find a field, which protobuf's JSON may spell as key_id or as keyId."""
    first, *rest = name.split("_")
    return message.get(first + "".join(map(str.title, rest)), message.get(name))


def _key_id(value: Parsed) -> int:
    """Read an id. JSON may quote it or omit a zero, and old Java writers made ids negative."""
    try:
        return int(value or 0) % 2**32
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError("a key id is not an integer")


def _read_key(data: dict[str, Parsed]) -> StreamingKey:
    try:
        digits = "".join(data["value"].split()).rstrip("=").encode("ascii", "replace")
        digits = digits.translate(_URL_SAFE_TO_STANDARD) + b"=" * (-len(digits) % 4)
        message = _fields(base64.b64decode(digits, validate=True))
        parameters, material = _fields(message[2, _LENGTH_DELIMITED]), message[3, _LENGTH_DELIMITED]
        segment_size, derived_size, hash_number = (parameters[n, _VARINT] for n in (1, 2, 3))
    except (AttributeError, LookupError, binascii.Error, InputError):
        message = {}
    if not message:
        raise InputError("a key's value is damaged")
    if message.get((1, _VARINT), 0) != 0:
        raise InputError("a key has a version other than 0")
    if hash_number not in _HASHES:
        raise InputError("a key's hash is not SHA-1, SHA-256 or SHA-512")
    return StreamingKey(material, derived_size, segment_size, _HASHES[hash_number])


def _fields(message: bytes) -> dict[tuple[int, int], Parsed]:
    """Read a protobuf message's values, by field number and wire type."""
    found: dict[tuple[int, int], Parsed] = {}
    position = 0

    def varint() -> int:
        nonlocal position
        value = 0
        for shift in range(0, 70, 7):
            byte, position = message[position], position + 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise InputError("overlong varint")

    while position < len(message):
        number, wire_type = divmod(varint(), 8)
        value = varint()
        if wire_type == _VARINT:
            found[number, wire_type] = value
        elif wire_type == _LENGTH_DELIMITED and position + value <= len(message):
            found[number, wire_type] = message[position : position + value]
            position += value
        else:
            raise InputError("unknown wire type or short field")
    return found


def _serialise(key: StreamingKey) -> bytes:
    def varint(value: int) -> bytes:
        return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)

    def encode(number: int, value: int | bytes) -> bytes:
        if isinstance(value, int):
            return varint(8 * number + _VARINT) + varint(value)
        return varint(8 * number + _LENGTH_DELIMITED) + varint(len(value)) + value

    hash_number = next(number for number, name in _HASHES.items() if name == key.hash_name)
    parameters = encode(1, key.segment_size) + encode(2, key.derived_size) + encode(3, hash_number)
    return encode(2, parameters) + encode(3, key.material)
