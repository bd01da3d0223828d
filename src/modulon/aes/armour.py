"""Base64 as ``openssl enc -a`` writes it, and as editors and mail leave it."""

import base64
import binascii
import codecs
import io
import json
from typing import Any

import numpy as np

from modulon.aes.streams import Reader
from modulon.errors import InputError

_LINE_BYTES = 48  # 64 characters
_TEXT_CHUNK_BYTES = 1 << 20
_END_MARK = "\x1a"  # of old Windows programs


class Encoder:
    def __init__(self) -> None:
        self._held = b""

    def encode(self, data: bytes, *, final: bool = False) -> bytes:
        data = self._held + data
        cut = len(data) if final else len(data) - len(data) % _LINE_BYTES
        text, self._held = base64.b64encode(data[:cut]), data[cut:]
        count = len(text) // 64
        lines = np.full((count, 65), ord("\n"), np.uint8)
        lines[:, :64] = np.frombuffer(text, np.uint8, 64 * count).reshape(count, 64)
        rest = text[64 * count :]
        return lines.tobytes() + (rest and rest + b"\n")


def text_decoder(head: bytes) -> codecs.IncrementalDecoder:
    """For ASCII text in UTF-8, UTF-16 or UTF-32, with any byte-order mark, as JSON may be."""
    return codecs.getincrementaldecoder(json.detect_encoding(head))("replace")


class Decoder(io.RawIOBase):
    """The bytes that a reader's base64 text stands for. White space is ignored."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._text = text_decoder(bytes(reader.peek(4)))
        self._held = ""
        self._decoded = memoryview(b"")
        self._padded = False

    def readinto(self, buffer: Any) -> int:
        while not self._decoded and not self._reader.at_end():
            self._decoded = memoryview(self._decode_more())
        count = min(len(buffer), len(self._decoded))
        buffer[:count], self._decoded = self._decoded[:count], self._decoded[count:]
        return count

    def _decode_more(self) -> bytes:
        raw, final = self._reader.read(_TEXT_CHUNK_BYTES), self._reader.at_end()
        text = self._held + "".join(self._text.decode(raw, final).split())
        text = text.rstrip(_END_MARK) if final else text
        cut = len(text) - len(text) % 4
        text, self._held = text[:cut], text[cut:]
        try:
            if self._padded and text:
                raise binascii.Error("text after the padding")
            data = base64.b64decode(text.encode("ascii"), validate=True)
        except (binascii.Error, UnicodeError):
            raise InputError(
                f"{self._reader.name} is not base64: "
                "it holds other characters, or text after a closing '='"
            ) from None
        if final and self._held:
            raise InputError(f"{self._reader.name} is base64 that has lost or gained characters")
        self._padded = self._padded or text.endswith("=")
        return data
