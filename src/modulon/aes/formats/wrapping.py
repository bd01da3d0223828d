"""Tink's encrypted keysets: a keyset's binary form under the AEAD of a wrapping key."""

from typing import Protocol, runtime_checkable

from modulon.aes.formats import protobuf
from modulon.aes.formats.protobuf import Field, Message, Parsed
from modulon.aes.modes.operands import Data, host_bytes
from modulon.errors import InputError, InputTypeError, VerificationError

STATUSES = ("UNKNOWN_STATUS", "ENABLED", "DISABLED", "DESTROYED")
_PREFIXES = ("UNKNOWN_PREFIX", "TINK", "LEGACY", "RAW", "CRUNCHY", "WITH_ID_REQUIREMENT")
_MATERIALS = (
    "UNKNOWN_KEYMATERIAL",
    "SYMMETRIC",
    "ASYMMETRIC_PRIVATE",
    "ASYMMETRIC_PUBLIC",
    "REMOTE",
)
_TYPE_URL, _PRIMARY_ID = Field("typeUrl", str), Field("primaryKeyId", int)
_KEY_DATA = {1: _TYPE_URL, 2: Field("value", bytes), 3: Field("keyMaterialType", _MATERIALS)}
_LABELS = {
    2: Field("status", STATUSES),
    3: Field("keyId", int),
    4: Field("outputPrefixType", _PREFIXES),
}
_KEYSET = {1: _PRIMARY_ID, 2: Field("key", {1: Field("keyData", _KEY_DATA)} | _LABELS, True)}
_KEYSET_INFO = {1: _PRIMARY_ID, 2: Field("keyInfo", {1: _TYPE_URL} | _LABELS, True)}
ENVELOPE = {2: Field("encryptedKeyset", bytes), 3: Field("keysetInfo", _KEYSET_INFO)}


@runtime_checkable
class Aead(Protocol):
    """Authenticated encryption under a key that may be elsewhere, as in a KMS."""

    def encrypt(self, plaintext: bytes, associated_data: bytes, /) -> bytes: ...

    def decrypt(self, ciphertext: bytes, associated_data: bytes, /) -> bytes: ...


def associated_data(wrap: Aead | None, aad: Data) -> bytes:
    """Check the arguments `wrap` and `aad`, and return the bytes of the second."""
    data = host_bytes(aad, "aad")
    if wrap is None and data:
        raise InputError("aad is for an encrypted keyset: give wrap too")
    if not (wrap is None or isinstance(wrap, Aead)):
        raise InputTypeError(
            f"wrap must have the methods encrypt and decrypt, which {type(wrap).__name__} lacks"
        )
    return data


def is_envelope(document: Parsed) -> bool:
    return isinstance(document, dict) and protobuf.get(document, "encryptedKeyset") is not None


def encrypt(document: Message, wrap: Aead, aad: bytes) -> Message:
    """Put a keyset in an envelope, which is opened once so that no key can be lost in it."""
    plaintext = protobuf.encode(document, _KEYSET)
    ciphertext = _returned(wrap.encrypt(plaintext, aad), "encrypt")
    if _returned(wrap.decrypt(ciphertext, aad), "decrypt") != plaintext:
        raise InputError("wrap.decrypt does not undo wrap.encrypt, so the keyset was not saved")
    info = protobuf.decode(plaintext, _KEYSET)
    keys = info.pop("key")
    info["keyInfo"] = [{"typeUrl": key.pop("keyData", {}).get("typeUrl", "")} | key for key in keys]
    return {"encryptedKeyset": protobuf.as_base64(ciphertext), "keysetInfo": info}


def decrypt(envelope: Message, name: str, wrap: Aead, aad: bytes) -> Message:
    """Take the keyset out of an envelope. No tag covers its keysetInfo, so that is never read."""
    ciphertext = protobuf.as_bytes(protobuf.get(envelope, "encryptedKeyset"), "encryptedKeyset")
    try:
        plaintext = wrap.decrypt(ciphertext, aad)
    except OSError:  # a KMS that cannot be reached has passed no judgement
        raise
    except Exception as error:  # each library has its own error for a bad tag
        raise VerificationError(
            f"cannot decrypt {name}: wrap.decrypt raised {type(error).__name__}; the wrapping key "
            "or the associated data may be wrong, or the keyset changed"
        ) from error
    return protobuf.decode(_returned(plaintext, "decrypt"), _KEYSET)


def _returned(result: object, method: str) -> bytes:
    if not isinstance(result, bytes | bytearray | memoryview):
        raise InputTypeError(f"wrap.{method} must return bytes, not {type(result).__name__}")
    return bytes(result)
