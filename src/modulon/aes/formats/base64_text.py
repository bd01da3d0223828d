"""Base64 as ``openssl enc -a`` writes it, and as editors and mail leave it."""

import base64
import binascii
import codecs
import io
import re
from typing import TYPE_CHECKING

import numpy as np

from modulon.aes.formats.streams import Reader
from modulon.errors import InputError
from modulon.io.text import END_MARK, encoding_of

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_LINE_BYTES = 48  # 64 characters
_TEXT_CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 20
# Random bytes begin with so many of these characters less than once in 2**36 times.
_BASE64_START = re.compile(r"[A-Za-z0-9+/=\s]{20}", re.ASCII)


class Encoder:
    """An encoder of bytes that come in parts, into lines of 64 characters."""

    def __init__(self) -> None:
        self._held = b""

    def encode(self, data: bytes, *, final: bool = False) -> bytes:
        data = self._held + data
        cut = len(data) if final else len(data) - len(data) % _LINE_BYTES
        digits, self._held = base64.b64encode(data[:cut]), data[cut:]
        count = len(digits) // 64
        lines = np.full((count, 65), ord("\n"), np.uint8)
        lines[:, :64] = np.frombuffer(digits, np.uint8, 64 * count).reshape(count, 64)
        rest = digits[64 * count :]
        return lines.tobytes() + (rest and rest + b"\n")


def looks_like_base64(reader: Reader) -> bool:
    """Whether a file starts as base64 does, and as no binary ciphertext does."""
    head = bytes(reader.peek(_HEAD_BYTES))
    try:
        return bool(_BASE64_START.match(_text_decoder(reader).decode(head)))
    except InputError:
        return False


def _text_decoder(reader: Reader) -> codecs.IncrementalDecoder:
    """Guess the encoding from the file's start. A wrong guess can only get the base64 refused."""
    head = bytes(reader.peek(_HEAD_BYTES)).rstrip(END_MARK.encode())
    return codecs.getincrementaldecoder(encoding_of(head, reader.name))("replace")


class Decoder(io.RawIOBase):
    """The bytes that a reader's base64 text stands for. White space is ignored."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._text = _text_decoder(reader)
        self._held = ""
        self._decoded = memoryview(b"")
        self._padded = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        while not self._decoded and not self._reader.at_end():
            self._decoded = memoryview(self._decode_more())
        count = min(len(view), len(self._decoded))
        view[:count], self._decoded = self._decoded[:count], self._decoded[count:]
        return count

    def _decode_more(self) -> bytes:
        raw, final = self._reader.read(_TEXT_CHUNK_BYTES), self._reader.at_end()
        digits = self._held + "".join(self._text.decode(raw, final).split())
        digits = digits.rstrip(END_MARK) if final else digits
        cut = len(digits) - len(digits) % 4
        digits, self._held = digits[:cut], digits[cut:]
        try:
            if self._padded and digits:
                raise binascii.Error("text after the padding")
            data = base64.b64decode(digits.encode("ascii"), validate=True)
        except (binascii.Error, UnicodeError):
            raise InputError(
                f"{self._reader.name} is not base64: "
                "it holds other characters, or text after a closing '='"
            ) from None
        if final and self._held:
            raise InputError(f"{self._reader.name} is base64 that has lost or gained characters")
        self._padded = self._padded or digits.endswith("=")
        return data
