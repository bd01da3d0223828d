"""The files of ``openssl enc``. They are not authenticated, and record none of their settings."""

import hashlib
import re
import secrets
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from modulon.aes import armour, streams
from modulon.aes.key import secret_bytes
from modulon.aes.modes import CBC, CFB, CTR, ECB, OFB
from modulon.aes.operands import host_bytes
from modulon.aes.reference import BLOCK
from modulon.aes.streams import Reader, Writer
from modulon.arguments import whole_number
from modulon.device.base import Device
from modulon.errors import InputError, InputTypeError

WARNING = "openssl enc files are not authenticated: a changed file or a wrong key can go unnoticed"
DEFAULT_ITERATIONS = 10_000
_MAGIC, _ARMOURED_MAGIC = b"Salted__", "U2FsdGVk"
_SALT_BYTES = 8
_MODES = {"ecb": ECB, "cbc": CBC, "cfb": CFB, "ofb": OFB, "ctr": CTR}
_DIGESTS = (
    "md5", "sha1", "sha224", "sha256", "sha384", "sha512",
    "sha3-224", "sha3-256", "sha3-384", "sha3-512",
)  # fmt: skip


def parse_cipher(name: str) -> tuple[int, str]:
    """The key's size in bytes, and the mode."""
    parts = re.fullmatch(r"-?aes-?(128|192|256)(?:-(ecb|cbc|cfb|ofb|ctr))?", name.lower())
    if parts is None:
        raise InputError(
            f"unknown cipher {name!r}: use aes-128-, aes-192- or aes-256- with {', '.join(_MODES)}"
        )
    return int(parts[1]) // 8, parts[2] or "cbc"


class OpenSSL:
    """The secret and the settings of an ``openssl enc`` file: a password, or a raw key and IV.

    The defaults match ``openssl enc -aes-256-cbc -pbkdf2``. ``kdf="legacy"`` is the derivation
    that it uses without ``-pbkdf2`` or ``-iter``. `salt` is its ``-S``, and ``b""`` its
    ``-nosalt``: neither writes a header. `base64` is its ``-a``.
    """

    def __init__(
        self,
        password: str | bytes | None = None,
        *,
        key: Any = None,
        iv: Any = None,
        cipher: str = "aes-256-cbc",
        kdf: str | None = None,
        iterations: int | None = None,
        digest: str | None = None,
        salt: bytes | None = None,
        base64: bool = False,
        padding: bool = True,
    ) -> None:
        self._key_size, self._mode = parse_cipher(cipher)
        self._base64, self._padding = base64, padding
        self._iv: bytes | None = None
        if (password is None) == (key is None):
            raise InputError("the openssl format needs either a password or a raw key")
        if key is not None:
            if (kdf, iterations, digest, salt) != (None,) * 4:
                raise InputError("a raw key is used as it is: it takes no derivation and no salt")
            self._take_raw_key(bytes(secret_bytes(key)), iv)
            return
        if iv is not None:
            raise InputError("a password gives the IV too: an IV goes only with a raw key")
        if isinstance(password, str):
            password = password.encode("utf-8", "surrogateescape")
        self._secret = bytes(secret_bytes(password, "password"))
        self._take_derivation(kdf or "pbkdf2", iterations, (digest or "sha256").lower(), salt)

    def _take_raw_key(self, key: bytes, iv: Any) -> None:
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

    def _take_derivation(
        self, kdf: str, iterations: int | None, digest: str, salt: bytes | None
    ) -> None:
        if kdf not in ("pbkdf2", "legacy"):
            raise InputError(f"unknown key derivation {kdf!r}: use pbkdf2 or legacy")
        if kdf == "legacy" and iterations is not None:
            raise InputError("the legacy derivation has no iteration count")
        if digest not in _DIGESTS:
            raise InputError(f"unknown digest {digest!r}: use {', '.join(_DIGESTS)}")
        count = DEFAULT_ITERATIONS if iterations is None else iterations
        if whole_number(count, "the iteration count", least=1) >= 2**31:
            raise InputError("the iteration count must be below 2**31")
        self._iterations = None if kdf == "legacy" else int(count)
        self._digest = digest.replace("-", "_")
        self._salt = None if salt is None else host_bytes(salt, "salt")
        if self._salt and len(self._salt) != _SALT_BYTES:
            raise InputError(f"the salt has {len(self._salt)} bytes; it must have 8, or none")

    @property
    def _name(self) -> str:
        return f"aes-{8 * self._key_size}-{self._mode}"

    def _key_and_iv(self, salt: bytes) -> bytes:
        size = self._key_size + BLOCK
        if self._iv is not None:
            return self._secret + self._iv
        if self._iterations is not None:
            return hashlib.pbkdf2_hmac(self._digest, self._secret, salt, self._iterations, size)
        derived = block = b""
        while len(derived) < size:  # EVP_BytesToKey, with a count of 1
            block = hashlib.new(self._digest, block + self._secret + salt).digest()
            derived += block
        return derived[:size]

    def _crypt(self, reader: Reader, salt: bytes, decrypt: bool, device: Device) -> Iterator[bytes]:
        derived = self._key_and_iv(salt)
        arguments = () if self._mode == "ecb" else (derived[self._key_size :],)
        options = {"padding": self._padding} if self._mode in ("ecb", "cbc") else {}
        cipher: Any
        with _MODES[self._mode](derived[: self._key_size]) as cipher:
            start = cipher.decryptor if decrypt else cipher.encryptor
            context = start(*arguments, **options, device=device)
            buffer, size = np.empty(streams.CHUNK_BYTES, np.uint8), 0
            while len(chunk := reader.read_into(buffer)):
                size += len(chunk)
                yield context.update(chunk.data)
            if options and size % BLOCK and (decrypt or not self._padding):
                raise InputError(
                    f"{reader.name} holds {size:,} bytes of data, but {self._name} "
                    f"{'makes' if decrypt else 'without padding takes'} a multiple of 16"
                )
            try:
                yield context.finalize()
            except ValueError:
                raise InputError(
                    f"{reader.name} does not end in valid padding: the password, key, cipher "
                    "or key derivation is wrong, or the file is damaged"
                ) from None

    def __repr__(self) -> str:
        return f"<openssl enc -{self._name}>"

    def __reduce__(self) -> NoReturn:
        raise InputTypeError("a password or key cannot be pickled or copied")


def encrypt(reader: Reader, writer: Writer, settings: OpenSSL, device: Device) -> None:
    encoder = armour.Encoder()

    def write(data: bytes, *, final: bool = False) -> None:
        writer.write(encoder.encode(data, final=final) if settings._base64 else data)

    salt = settings._salt
    if salt is None:
        salt = secrets.token_bytes(_SALT_BYTES)
        write(_MAGIC + salt)
    for part in settings._crypt(reader, salt, False, device):
        write(part)
    write(b"", final=True)


def decrypt(reader: Reader, writer: Writer, settings: OpenSSL, device: Device) -> None:
    head, salt = bytes(reader.peek(256)), settings._salt
    looks_armoured = armour.text_decoder(head).decode(head).lstrip().startswith(_ARMOURED_MAGIC)
    if settings._base64 or (salt is None and looks_armoured):
        decoder: Any = armour.Decoder(reader)
        reader = Reader(decoder, reader.name, None)
    header = bytes(reader.peek(len(_MAGIC) + _SALT_BYTES))
    if salt is None:
        if not header.startswith(_MAGIC) or len(header) < len(_MAGIC) + _SALT_BYTES:
            raise InputError(
                f"{reader.name} does not begin with Salted__ and a salt: it is not an openssl enc "
                "file, or was made with a raw key, a given salt or none"
            )
        salt = header.removeprefix(_MAGIC)
    if settings._iv is None and header == _MAGIC + salt:
        reader.read(len(header))
    for part in settings._crypt(reader, salt, True, device):
        writer.write(part)
