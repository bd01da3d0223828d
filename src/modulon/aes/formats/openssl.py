"""The files of ``openssl enc``. They are not authenticated, and record none of their settings."""

import hashlib
import io
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn

import numpy as np

from modulon.aes.backends.key import Secret, secret_bytes
from modulon.aes.formats import base64_text, pbkdf2, streams
from modulon.aes.formats.streams import Reader, Writer
from modulon.aes.modes.incremental import Incremental
from modulon.aes.modes.operands import Data, host_bytes
from modulon.aes.modes.unauthenticated import CBC, CFB, CTR, ECB, OFB
from modulon.aes.reference import BLOCK
from modulon.arguments import whole_number
from modulon.device.base import Device
from modulon.errors import InputError, InputTypeError

WARNING = "openssl enc files are not authenticated: a changed file or a wrong key can go unnoticed"
DEFAULT_CIPHER = "aes-256-cbc"
DEFAULT_ITERATIONS = 10_000
_MAGIC = b"Salted__"
_SALT_BYTES, _MAX_SALT_BYTES = 8, 16
_MODES = {mode.__name__.lower(): mode for mode in (ECB, CBC, CFB, OFB, CTR)}
# hashlib's name of each digest, and the other names that ``openssl enc -md`` takes for it.
_DIGESTS = {
    "md5": ("ssl3-md5",),
    "sha1": ("ssl3-sha1",),
    **{f"sha{bits}": (f"sha2-{bits}",) for bits in (224, 256, 384, 512, "512_224", "512_256")},
    **{f"sha3_{bits}": () for bits in (224, 256, 384, 512)},
    "blake2b": ("blake2b512",),
    "blake2s": ("blake2s256",),
    "ripemd160": ("ripemd", "rmd160"),
    "md5-sha1": (),
    "sm3": (),
}


def parse_cipher(name: str) -> tuple[int, str]:
    """Return the key's size in bytes, and the mode."""
    _check_text(name, "cipher")
    parts = re.fullmatch(r"-?aes-?(128|192|256)(?:-(ecb|cbc|cfb|ofb|ctr))?", name.lower())
    if parts is None:
        raise InputError(
            f"unknown cipher {name!r}: use aes-128-, aes-192- or aes-256- with {', '.join(_MODES)}"
        )
    return int(parts[1]) // 8, parts[2] or "cbc"


def parse_digest(name: str) -> str:
    """Return hashlib's name for a digest. Case and punctuation do not count."""

    def bare(spelling: str) -> str:
        return re.sub(r"^rsa-|withrsa(encryption)?$|[-_/]", "", spelling.lower())

    _check_text(name, "digest")
    for digest, others in _DIGESTS.items():
        if bare(name) in map(bare, (digest, *others)):
            if digest not in hashlib.algorithms_available:
                raise InputError(f"the OpenSSL library of this Python lacks the digest {name!r}")
            return digest
    known = ", ".join(_DIGESTS).replace("_", "-")
    raise InputError(f"unknown digest {name!r}: use {known}")


def _check_text(value: object, name: str) -> None:
    if not isinstance(value, str):
        raise InputTypeError(f"{name} must be a name, not {type(value).__name__}")


def _password_bytes(password: str | Secret) -> bytes:
    if not isinstance(password, str):
        return bytes(secret_bytes(password, "password"))
    with suppress(UnicodeEncodeError):  # which would carry the password
        return password.encode("utf-8", "surrogateescape")
    raise InputError("the password holds a lone surrogate, which UTF-8 cannot encode")


class OpenSSL:
    """The secret and the settings of an ``openssl enc`` file: a password, or a raw key and IV.

    Give it as the `key` of `encrypt_file` or `decrypt_file`. Such a file is not authenticated and
    records none of its settings. The defaults match ``openssl enc -aes-256-cbc -pbkdf2``.

    Parameters
    ----------
    password : str or bytes, optional
        The password from which the key and the IV are derived. Text is encoded as UTF-8.
    key, iv : bytes-like, optional
        A raw key and a 16-byte IV in place of a password, as ``-K`` and ``-iv``. ECB needs no IV.
    cipher : str
        A name such as ``"aes-128-ctr"``, with any key size and ecb, cbc, cfb, ofb or ctr.
    kdf : str, optional
        ``"pbkdf2"`` by default, or ``"legacy"`` for the derivation that ``openssl enc`` uses
        without ``-pbkdf2`` or ``-iter``.
    iterations : int, optional
        PBKDF2's count, as ``-iter``: 10,000 by default.
    digest : str, optional
        The derivation's hash, as ``-md``: ``"sha256"`` by default.
    salt : bytes, optional
        A fixed salt, as ``-S``, or ``b""`` for ``-nosalt``. Neither writes a header.
    salt_length : int, optional
        From 1 to 16 bytes, as ``-saltlen``: 8 by default. The legacy derivation ignores it.
    base64 : bool
        Whether the file is base64 text, as with ``-a``.
    padding : bool
        Whether ECB and CBC use PKCS#7 padding. False is ``-nopad``.

    Raises
    ------
    ValueError
        If a setting is unknown or of the wrong size, or two settings do not go together.

    Examples
    --------
    >>> OpenSSL("correct horse", cipher="aes-128-ctr")
    <openssl enc -aes-128-ctr>
    """

    def __init__(
        self,
        password: str | bytes | None = None,
        *,
        key: Secret | None = None,
        iv: Data | None = None,
        cipher: str = DEFAULT_CIPHER,
        kdf: str | None = None,
        iterations: int | None = None,
        digest: str | None = None,
        salt: bytes | None = None,
        salt_length: int | None = None,
        base64: bool = False,
        padding: bool = True,
    ) -> None:
        self._key_size, self._mode = parse_cipher(cipher)
        self._base64, self._padding = base64, padding
        self._iv: bytes | None = None
        if (password is None) == (key is None):
            raise InputError("the openssl format needs either a password or a raw key")
        if key is not None:
            if any(given is not None for given in (kdf, iterations, digest, salt, salt_length)):
                raise InputError("a raw key is used as it is: it takes no derivation and no salt")
            self._take_raw_key(bytes(secret_bytes(key)), iv)
            return
        if iv is not None:
            raise InputError("a password gives the IV too: an IV goes only with a raw key")
        assert password is not None
        self._secret = _password_bytes(password)
        self._take_derivation(kdf or "pbkdf2", iterations, digest or "sha256")
        self._take_salt(salt, salt_length)

    def _take_raw_key(self, key: bytes, iv: object) -> None:
        if len(key) != self._key_size:
            raise InputError(
                f"the key has {len(key)} bytes, but {self._name} takes {self._key_size}"
            )
        if iv is None and self._mode != "ecb":
            raise InputError(f"{self._name} with a raw key needs an IV")
        self._secret = key
        self._iv = bytes(BLOCK) if iv is None else host_bytes(iv, "iv")
        if len(self._iv) != BLOCK:
            raise InputError(f"the IV has {len(self._iv)} bytes; it must have 16")
        self._salt: bytes | None = b""

    def _take_derivation(self, kdf: str, iterations: int | None, digest: str) -> None:
        if kdf not in ("pbkdf2", "legacy"):
            raise InputError(f"unknown key derivation {kdf!r}: use pbkdf2 or legacy")
        if kdf == "legacy" and iterations is not None:
            raise InputError("the legacy derivation has no iteration count")
        count = DEFAULT_ITERATIONS if iterations is None else iterations
        if whole_number(count, "the iteration count", least=1) >= 2**31:
            raise InputError("the iteration count must be below 2**31")
        self._iterations = None if kdf == "legacy" else int(count)
        self._digest = parse_digest(digest)

    def _take_salt(self, salt: bytes | None, length: int | None) -> None:
        length = _SALT_BYTES if length is None else whole_number(length, "the salt length", least=1)
        if length > _MAX_SALT_BYTES:
            raise InputError("the salt length is at most 16, which openssl uses for any longer one")
        self._salt_length = _SALT_BYTES if self._iterations is None else length
        self._salt = None if salt is None else host_bytes(salt, "salt")
        if self._salt and len(self._salt) != self._salt_length:
            raise InputError(
                f"the salt has {len(self._salt)} bytes; it must have {self._salt_length}, or none. "
                "With PBKDF2, a salt length allows another size"
            )

    @property
    def _name(self) -> str:
        return f"aes-{8 * self._key_size}-{self._mode}"

    def _key_and_iv(self, salt: bytes) -> bytes:
        size = self._key_size + BLOCK
        if self._iv is not None:
            return self._secret + self._iv
        if self._iterations is not None:
            return pbkdf2.derive(self._digest, self._secret, salt, self._iterations, size)
        derived = block = b""
        while len(derived) < size:  # EVP_BytesToKey, with a count of 1
            block = hashlib.new(self._digest, block + self._secret + salt).digest()
            derived += block
        return derived[:size]

    def _crypt(self, reader: Reader, salt: bytes, decrypt: bool, device: Device) -> Iterator[bytes]:
        derived = self._key_and_iv(salt)
        arguments = () if self._mode == "ecb" else (derived[self._key_size :],)
        options = {"padding": self._padding} if self._mode in ("ecb", "cbc") else {}
        with _MODES[self._mode](derived[: self._key_size]) as cipher:
            start: Callable[..., Incremental] = cipher.decryptor if decrypt else cipher.encryptor
            context = start(*arguments, **options, device=device)
            buffer, size = np.empty(streams.CHUNK_BYTES, np.uint8), 0
            while len(chunk := reader.read_into(buffer)):
                size += len(chunk)
                yield context.update(chunk.data)
            if options and size % BLOCK and (decrypt or not self._padding):
                raise InputError(
                    f"{reader.name} holds {size:,} bytes of data, but {self._name} "
                    f"{'makes' if decrypt else 'without padding takes'} a multiple of 16"
                    + (": the cipher or salt length is wrong, or it is damaged" if decrypt else "")
                )
            try:
                yield context.finalize()
            except InputError:
                raise InputError(
                    f"{reader.name} does not end in valid padding: the password, key, cipher "
                    "or key derivation is wrong, or the file is damaged"
                ) from None

    def __repr__(self) -> str:
        return f"<openssl enc -{self._name}>"

    def __reduce__(self) -> NoReturn:
        raise InputTypeError("a password or key cannot be pickled or copied")


def encrypt(reader: Reader, writer: Writer, settings: OpenSSL, device: Device) -> None:
    encoder = base64_text.Encoder()

    def write(data: bytes, *, final: bool = False) -> None:
        writer.write(encoder.encode(data, final=final) if settings._base64 else data)

    salt = settings._salt
    if salt is None:
        salt = secrets.token_bytes(settings._salt_length)
        write(_MAGIC + salt)
    for part in settings._crypt(reader, salt, False, device):
        write(part)
    write(b"", final=True)


def decrypt(reader: Reader, writer: Writer, settings: OpenSSL, device: Device) -> None:
    if settings._base64 or (
        reader.peek(len(_MAGIC)) != _MAGIC and base64_text.looks_like_base64(reader)
    ):
        reader = Reader(io.BufferedReader(base64_text.Decoder(reader)), reader.name, None)
    salt = _read_header(reader, settings)
    for part in settings._crypt(reader, salt, True, device):
        writer.write(part)


def _read_header(reader: Reader, settings: OpenSSL) -> bytes:
    """Return the salt. Refuse a header that contradicts the settings: most modes would not."""
    given, has_header = settings._salt, reader.peek(len(_MAGIC)) == _MAGIC
    if given is not None and not has_header:
        return given
    if given == b"":
        raise InputError(
            f"{reader.name} begins with Salted__, so it was made with a password and a salt, "
            f"and not with {'no salt' if settings._iv is None else 'a raw key alone'}"
        )
    salt = reader.read(len(_MAGIC) + settings._salt_length)[len(_MAGIC) :]
    if not has_header or len(salt) < settings._salt_length:
        raise InputError(
            f"{reader.name} does not begin with Salted__ and a salt: it is not an openssl enc "
            "file, or was made with a raw key, a given salt or none"
        )
    if given not in (None, salt):  # before version 3, openssl wrote a given salt too
        raise InputError(f"{reader.name} holds a salt of its own, which is not the one given")
    return salt
