"""Raw keys and passwords in files, as editors save them. No error here quotes a file's content."""

import codecs
import json
import re
import warnings

from modulon.errors import InputError
from modulon.io import files, text
from modulon.io.files import FilePath
from modulon.io.text import END_MARK

MAX_FILE_BYTES = 1 << 16
# openssl cuts the line that it reads from a password file to this length.
MAX_PASSWORD_BYTES = 1023
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def _content(path: FilePath) -> bytes:
    refusal = f"is too long for a key or a password: {MAX_FILE_BYTES:,} bytes at most"
    return files.read_whole(path, MAX_FILE_BYTES, refusal)


def read_hex_key(path: FilePath) -> bytes:
    """Read hexadecimal digits, with any white space, colons between bytes, or a leading 0x."""
    saved = text.decode(_content(path).rstrip(END_MARK.encode()), path)
    digits = re.sub(rf"[\s:{END_MARK}]", "", saved).lower().removeprefix("0x")
    if not re.fullmatch(r"([0-9a-f]{2})+", digits):
        hint = "; a Tink keyset is for Tink's format" if digits.startswith("{") else ""
        raise InputError(f"{path} must hold a key in hexadecimal, and nothing else{hint}")
    return bytes.fromhex(digits)


def read_password(path: FilePath, *, to_encrypt: bool = False) -> bytes:
    """Read the bytes of the first line, without its line end.

    A password's encoding is never guessed, since other bytes are another password. Only a file that
    states its encoding with a byte-order mark is taken as text, and gives that text in UTF-8.
    """
    saved = content = _content(path)
    if not saved:  # as openssl has it: an empty password is an empty line
        raise InputError(f"{path} is empty, so it holds no password")
    if is_text := saved.startswith(_BYTE_ORDER_MARKS):
        content = saved.decode(json.detect_encoding(saved), "replace").encode()
    line = content.partition(b"\n")[0].removesuffix(b"\r")
    if b"\0" in line or len(line) > MAX_PASSWORD_BYTES:
        raise InputError(
            f"the first line of {path} is no password that openssl would read whole: "
            f"it must be text of at most {MAX_PASSWORD_BYTES} bytes"
        )
    if to_encrypt and is_text and "\ufffd".encode() in line:
        raise InputError(f"{path} begins with a byte-order mark, but is not text of that encoding")
    if line != saved.partition(b"\n")[0]:
        warnings.warn(
            f"the {'byte-order mark' if is_text else 'carriage return'} in {path} is left out of "
            "the password, whereas openssl's -pass file: on Unix keeps it",
            stacklevel=2,
        )
    return line
