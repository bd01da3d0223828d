"""Tink's key type AesGcmHkdfStreamingKey."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from modulon.aes.formats import protobuf
from modulon.aes.formats.protobuf import Field, Message, Parsed
from modulon.errors import InputError

TYPE_URL = "type.googleapis.com/google.crypto.tink.AesGcmHkdfStreamingKey"
_HASHES = {1: "sha1", 3: "sha256", 4: "sha512"}
_PARAMETERS = {1: Field("segmentSize", int), 2: Field("derivedSize", int), 3: Field("hash", int)}
_KEY = {1: Field("version", int), 2: Field("params", _PARAMETERS), 3: Field("keyValue", bytes)}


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

    @classmethod
    def from_value(cls, value: Parsed) -> Self:
        """Read the value of a keyset's keyData."""
        key: Message = {}
        with suppress(InputError):
            key = protobuf.decode(protobuf.as_bytes(value, "value"), _KEY)
        if "keyValue" not in key or len(parameters := key.get("params", {})) < len(_PARAMETERS):
            raise InputError("a key's value is damaged")
        if key.get("version"):
            raise InputError("a key has a version other than 0")
        if parameters["hash"] not in _HASHES:
            raise InputError("a key's hash is not SHA-1, SHA-256 or SHA-512")
        material, hash_name = protobuf.as_bytes(key["keyValue"], "key"), _HASHES[parameters["hash"]]
        return cls(material, parameters["derivedSize"], parameters["segmentSize"], hash_name)

    def key_data(self) -> Message:
        """Make the keyData that holds this key in a keyset."""
        number = next(number for number, name in _HASHES.items() if name == self.hash_name)
        sizes = {"segmentSize": self.segment_size, "derivedSize": self.derived_size}
        key = {"params": sizes | {"hash": number}, "keyValue": protobuf.as_base64(self.material)}
        value = protobuf.as_base64(protobuf.encode(key, _KEY))
        return {"typeUrl": TYPE_URL, "value": value, "keyMaterialType": "SYMMETRIC"}
