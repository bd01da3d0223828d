"""Tink's keysets, for keys of type AesGcmHkdfStreamingKey, and their rotation."""

import secrets
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

from modulon.aes.formats import keyset_files, protobuf, wrapping
from modulon.aes.formats.protobuf import Message, Parsed
from modulon.aes.formats.streaming_key import TYPE_URL, StreamingKey
from modulon.aes.formats.wrapping import STATUSES, Aead
from modulon.aes.modes.operands import Data
from modulon.arguments import whole_number
from modulon.errors import InputError, InputTypeError
from modulon.io import files
from modulon.io.files import FilePath


@dataclass(frozen=True)
class KeyInfo:
    """What `Keyset.keys` says of one key. Nothing in it is secret.

    Attributes
    ----------
    id : int
        The key's number in its keyset.
    status : str
        ``"enabled"``, ``"disabled"`` or ``"destroyed"``.
    is_primary : bool
        Whether it is the key that encrypts.
    type : str
        Tink's name for its type, such as ``"AesGcmHkdfStreamingKey"``.
    bits, segment_size : int or None
        These are as in `Keyset.generate`, or None for a key that modulon cannot read.
    """

    id: int
    status: str
    is_primary: bool
    type: str
    bits: int | None
    segment_size: int | None


class Keyset:
    """Keys for Tink's streaming format. The primary key encrypts, and any enabled key decrypts.

    Make one with `generate`, `load` or `from_json`. It never changes: `rotate` and the methods like
    it return a new keyset. It cannot be pickled or copied.

    Examples
    --------
    >>> Keyset.generate()
    <Keyset, enabled keys: 1>
    """

    def __init__(self, document: Parsed) -> None:
        if not isinstance(document, dict):
            raise InputError("it is not a JSON object")
        entries = document.get("key")
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            raise InputError('it has no list "key" of keys')
        self._usable = {
            _key(entry): entry
            for entry in entries
            if _status(entry) == "enabled" and _key_data(entry, "typeUrl") == TYPE_URL
        }
        if not self._usable:
            raise InputError("it has no enabled key of type AesGcmHkdfStreamingKey")
        self._primary_id = protobuf.as_integer(protobuf.get(document, "primaryKeyId"), "a key id")
        self._document: Message = document
        self._paths: set[Path] = set()  # the files that hold its keys, which no output may replace
        self._is_wrapped = False  # whether its keys have been read or written under a wrapping key
        self._saved_ids: set[int] = set()  # shared with the keysets that are made from this one
        self._primaries = [key for key, e in self._usable.items() if _id(e) == self._primary_id]
        self._keys = self._primaries + [key for key in self._usable if key not in self._primaries]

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
        size, segment_size = _key_size(bits), whole_number(segment_size, "segment_size", 0)
        entry = _new_entry(StreamingKey(secrets.token_bytes(size), size, segment_size, "sha256"))
        return cls({"primaryKeyId": _id(entry), "key": [entry]})

    @classmethod
    def from_json(cls, text: str, *, wrap: Aead | None = None, aad: Data = b"") -> Self:
        """Read a keyset from Tink's JSON.

        Parameters
        ----------
        text : str
            The JSON.
        wrap : object, optional
            The wrapping key of an encrypted keyset, such as a KMS's: any object with the methods
            ``encrypt(plaintext, associated_data)`` and ``decrypt(ciphertext, associated_data)``.
        aad : bytes-like
            The associated data with which the keyset was wrapped.

        Raises
        ------
        ValueError
            If the text is not a keyset with an enabled key of type AesGcmHkdfStreamingKey, or is
            encrypted and has no `wrap`, or is not and has one. The message never quotes the text.
        VerificationError
            If `wrap` refuses to decrypt it.
        """
        if not isinstance(text, str):
            raise InputTypeError(f"a keyset's JSON must be a str, not {type(text).__name__}")
        return cls._parse(text, "the text", wrap, wrapping.associated_data(wrap, aad))

    @classmethod
    def load(cls, path: FilePath, *, wrap: Aead | None = None, aad: Data = b"") -> Self:
        """Read a keyset from a file of at most 16 MiB, as `from_json` reads text.

        An encrypted keyset may also be in Tink's binary form.
        """
        aad = wrapping.associated_data(wrap, aad)
        keyset = cls._parse(keyset_files.read(path), str(path), wrap, aad)
        keyset._remember(path)
        return keyset

    @classmethod
    def _parse(cls, content: bytes | str, name: str, wrap: Aead | None, aad: bytes) -> Self:
        """Read a keyset. Errors are raised outside their handlers, so none carries the text."""
        try:
            document = keyset_files.parse(content)
            if wrapping.is_envelope(document):
                if wrap is None:
                    raise InputError("it is encrypted, and needs Keyset.load(path, wrap=...)")
                document = wrapping.decrypt(document, name, wrap, aad)
            elif wrap is not None:  # or whoever can write the file could put their own key there
                raise InputError("wrap was given, but it is not an encrypted keyset")
            keyset = cls(document)
        except InputError as error:
            reason = str(error)
        else:
            keyset._is_wrapped = wrap is not None
            keyset._saved_ids.update(map(_id, keyset._usable.values()))
            return keyset
        raise InputError(f"{name} is not a usable Tink keyset: {reason}")

    def save(
        self,
        path: FilePath,
        *,
        overwrite: bool = False,
        wrap: Aead | None = None,
        aad: Data = b"",
        cleartext: bool = False,
    ) -> None:
        """Write the keyset as Tink's JSON, to a file of mode 0600.

        Parameters
        ----------
        path : path
            The file. To change one that others may also change, use `edit`.
        overwrite : bool
            Whether a file that has data may be replaced. Replacing a key loses all it encrypted.
        wrap, aad
            With these the keyset is encrypted. They are as in `from_json`.
        cleartext : bool
            It must be true to write in the clear any keys that were loaded or saved with `wrap`.

        Raises
        ------
        FileExistsError
            If the file has data, unless `overwrite` is true.
        """
        aad = wrapping.associated_data(wrap, aad)
        if wrap is not None and cleartext:
            raise InputError("give wrap or cleartext=True, not both")
        content = keyset_files.serialise(self._document if cleartext else self._stored(wrap, aad))
        keyset_files.write_key_file(path, content, overwrite)
        self._remember(path)

    @classmethod
    def edit(
        cls,
        path: FilePath,
        change: Callable[[Self], Self],
        *,
        wrap: Aead | None = None,
        aad: Data = b"",
    ) -> Self:
        """Load a keyset, change it, and replace its file. Edits of one file wait for each other.

        Parameters
        ----------
        path, wrap, aad
            These are as in `load`. The file keeps its form and its owner, and gets mode 0600.
        change : callable
            It takes the keyset and returns the new one, which must still hold every key.

        Returns
        -------
        Keyset
            The new keyset.

        Examples
        --------
        >>> Keyset.generate().save("rotating.json")
        >>> Keyset.edit("rotating.json", Keyset.rotate)
        <Keyset, enabled keys: 2>
        """
        aad = wrapping.associated_data(wrap, aad)
        if not callable(change):
            raise InputTypeError(f"change must be a function, not {type(change).__name__}")
        with keyset_files.locked(path) as content:
            old = cls._parse(content, str(path), wrap, aad)
            new = change(old)
            if not isinstance(new, Keyset):
                raise InputTypeError(f"change must return a Keyset, not {type(new).__name__}")
            if not old._contents() <= new._contents():
                raise InputError(f"the change would lose a key of {path}, so it was not made")
            keyset_files.replace(path, keyset_files.serialise(new._stored(wrap, aad), content))
        new._remember(path)
        return new

    def keys(self) -> list[KeyInfo]:
        """Describe every key, without its secret, in the order in which they were added.

        Examples
        --------
        >>> [(key.status, key.is_primary) for key in Keyset.generate().rotate().keys()]
        [('enabled', False), ('enabled', True)]
        """
        return [self._describe(entry) for entry in self._document["key"]]

    def rotate(self, bits: int | None = None, segment_size: int | None = None) -> Self:
        """Return a keyset with these keys and a new primary one. The old keys still decrypt.

        Parameters
        ----------
        bits, segment_size : int, optional
            These are as in `generate`. By default they are those of the old primary key.

        Examples
        --------
        >>> Keyset.generate().rotate()
        <Keyset, enabled keys: 2>
        """
        added = self.add(bits, segment_size)
        return added.promote(_id(added._document["key"][-1]))

    def add(self, bits: int | None = None, segment_size: int | None = None) -> Self:
        """Return a keyset with a new key, which is the last of `keys` and is not yet primary.

        Give that keyset to every reader, and then `promote` the key. The arguments are `rotate`'s.
        """
        like = self._keys[0]  # the primary key, if that is of this type
        size = like.derived_size if bits is None else _key_size(bits)
        material = secrets.token_bytes(len(like.material) if bits is None else size)
        if segment_size is None:
            segment_size = like.segment_size
        key = StreamingKey(
            material, size, whole_number(segment_size, "segment_size", 0), like.hash_name
        )
        entry = _new_entry(key, taken={self._primary_id, *map(_id, self._document["key"])})
        return self._with("key", [*self._document["key"], entry])

    def promote(self, key_id: int) -> Self:
        """Return a keyset in which an enabled key is the primary one."""
        entry = self._entry(key_id)
        if _status(entry) != "enabled":
            raise InputError(f"key {key_id} is {_status(entry)}, so it cannot be the primary one")
        if _key_data(entry, "typeUrl") != TYPE_URL:
            raise InputError(f"key {key_id} is no AesGcmHkdfStreamingKey, so it cannot encrypt")
        return self._with("primaryKeyId", _id(entry))

    def disable(self, key_id: int) -> Self:
        """Return a keyset in which a key decrypts nothing, until `enable` undoes that.

        Raises
        ------
        ValueError
            If it is the primary key.
        """
        entry = self._entry(key_id)
        if _id(entry) == self._primary_id:
            raise InputError(f"key {key_id} is the primary one: first rotate, or promote another")
        return self._with_status(entry, "DISABLED")

    def enable(self, key_id: int) -> Self:
        """Return a keyset in which a disabled key decrypts again."""
        return self._with_status(self._entry(key_id), "ENABLED")

    def _entry(self, key_id: int) -> Message:
        key_id = whole_number(key_id, "key_id", 0, 2**32 - 1)
        found: list[Message] = [entry for entry in self._document["key"] if _id(entry) == key_id]
        if len(found) != 1:
            raise InputError(f"the keyset has {'several keys' if found else 'no key'} {key_id}")
        return found[0]

    def _with_status(self, entry: Message, status: str) -> Self:
        if _status(entry) == "destroyed":
            raise InputError(f"key {_id(entry)} is destroyed")
        entries = [e | {"status": status} if e is entry else e for e in self._document["key"]]
        return self._with("key", entries)

    def _with(self, name: str, value: Parsed) -> Self:
        try:
            keyset = type(self)(protobuf.changed(self._document, name, value))
        except InputError as error:
            raise InputError(f"the keyset would not be usable: {error}") from None
        keyset._paths, keyset._is_wrapped = set(self._paths), self._is_wrapped
        keyset._saved_ids = self._saved_ids
        return keyset

    def _describe(self, entry: Message) -> KeyInfo:
        type_url, bits, segment_size = _key_data(entry, "typeUrl"), None, None
        if type_url == TYPE_URL:
            with suppress(InputError):  # a key that is not enabled need not be readable
                key = _key(entry)
                bits, segment_size = 8 * key.derived_size, key.segment_size
        is_primary, name = _id(entry) == self._primary_id, type_url.rpartition(".")[2]
        return KeyInfo(_id(entry), _status(entry), is_primary, name, bits, segment_size)

    def _contents(self) -> set[tuple[int, str]]:
        return {(_id(entry), _key_data(entry, "value")) for entry in self._document["key"]}

    def _stored(self, wrap: Aead | None, aad: bytes) -> Message:
        """Give what a file is to hold, and remember if that is encrypted."""
        if wrap is not None:
            self._is_wrapped = True
            return wrapping.encrypt(self._document, wrap, aad)
        if self._is_wrapped:
            raise InputError(
                "these keys are kept encrypted: give wrap, or save them with cleartext=True"
            )
        return self._document

    def _remember(self, path: FilePath) -> None:
        self._saved_ids.update(map(_id, self._usable.values()))
        if not files.is_stream(path):
            self._paths.add(Path(path).resolve())

    def _require_saved_primary(self) -> None:
        """Refuse to move data from a key that is saved to one that would end with the process."""
        if self._saved_ids and self._primary_id not in self._saved_ids:
            self._primary()
            raise InputError("the new primary key has not been saved: save the keyset first")

    def _primary(self) -> StreamingKey:
        if len(self._primaries) != 1:
            raise InputError("the keyset's primary key is not one enabled AesGcmHkdfStreamingKey")
        return self._primaries[0]

    def __repr__(self) -> str:
        return f"<Keyset, enabled keys: {len(self._keys)}>"

    def __reduce__(self) -> NoReturn:
        raise InputTypeError("a keyset cannot be pickled or copied: use save and load")


def _key_size(bits: int) -> int:
    if whole_number(bits, "bits", 0) not in (128, 256):
        raise InputError(f"bits is {bits}; Tink's format has keys of 128 or 256")
    return int(bits) // 8


def _new_entry(key: StreamingKey, taken: Container[int] = ()) -> Message:
    """Give a key a random id that is not `taken`."""
    while (key_id := secrets.randbelow(2**31 - 1) + 1) in taken:
        pass
    data = key.key_data()
    return {"keyData": data, "status": "ENABLED", "keyId": key_id, "outputPrefixType": "RAW"}


def _id(entry: Message) -> int:
    return protobuf.as_integer(protobuf.get(entry, "keyId"), "a key id")


def _status(entry: Message) -> str:
    for number in (1, 2, 3):
        if entry.get("status") in (number, STATUSES[number]):
            return STATUSES[number].lower()
    raise InputError("a key's status is not ENABLED, DISABLED or DESTROYED")


def _key_data(entry: Message, name: str) -> str:
    """Read a field of a key's keyData, which a destroyed key may lack."""
    data = protobuf.get(entry, "keyData")
    value = protobuf.get(data, name) if isinstance(data, dict) else None
    return value if isinstance(value, str) else ""


def _key(entry: Message) -> StreamingKey:
    return StreamingKey.from_value(_key_data(entry, "value"))
