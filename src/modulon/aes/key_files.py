"""Raw keys and passwords in files, as editors save them. No error here quotes a file's content."""

import codecs
import re

from modulon import files
from modulon.aes.armour import text_decoder
from modulon.errors import InputError
from modulon.files import FilePath

MAX_FILE_BYTES = 1 << 16
# openssl cuts the line that it reads from a password file to this length.
MAX_PASSWORD_BYTES = 1023
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def _content(path: FilePath) -> bytes:
    refusal = f"is too long for a key or a password: {MAX_FILE_BYTES:,} bytes at most"
    return files.read_whole(path, MAX_FILE_BYTES, refusal)


def read_hex_key(path: FilePath) -> bytes:
    """Hexadecimal digits, with any white space, colons between bytes, or a leading 0x."""
    content = _content(path)
    text = text_decoder(content).decode(content, True)
    digits = re.sub(r"[\s:\x1a]", "", text).lower().removeprefix("0x")
    if not re.fullmatch(r"([0-9a-f]{2})+", digits):
        hint = "; a Tink keyset is for Tink's format" if digits.startswith("{") else ""
        raise InputError(f"{path} must hold a key in hexadecimal, and nothing else{hint}")
    return bytes.fromhex(digits)


def read_password(path: FilePath) -> bytes:
    """The first line, without its line end or a byte-order mark."""
    content = _content(path)
    if content.startswith(_MARKS):
        content = text_decoder(content).decode(content, True).encode()
    line = content.partition(b"\n")[0].removesuffix(b"\r")
    if b"\0" in line or len(line) > MAX_PASSWORD_BYTES:
        raise InputError(
            f"the first line of {path} is no password that openssl would read whole: "
            f"it must be text of at most {MAX_PASSWORD_BYTES} bytes"
        )
    return line
