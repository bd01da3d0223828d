"""The header of a safetensors file: its element types, and writing and checking its JSON."""

import json
import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from modulon.errors import InputError, InputTypeError

Value = TypeVar("Value")

MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit
MAX_ENTRIES = 1_000_000
MAX_AXES = 64  # NumPy's limit
METADATA = "__metadata__"

_LENGTH_BYTES = 8
_MAX_ENTRY_CHARACTERS = 4096
_SPACE = r"[ \t\n\r]*+"
_OPENING = re.compile(rf"{_SPACE}\{{{_SPACE}(\}})?")
_COLON = re.compile(rf"{_SPACE}:{_SPACE}")
_SEPARATOR = re.compile(rf"{_SPACE}(?:,{_SPACE}|(\}}))")
_END = re.compile(rf"{_SPACE}\Z")
_SURROGATE = re.compile("[\ud800-\udfff]")


class ElementType(NamedTuple):
    code: str
    """The name in a header."""
    bits: int
    name: str
    """The name in PyTorch, and in NumPy or ml_dtypes. It is empty if none of them has the type."""


# In the order in which safetensors stores tensors. The widest come first, so that all are aligned.
TYPES = {
    code: ElementType(code, bits, name)
    for code, bits, name in [
        ("U64", 64, "uint64"),
        ("I64", 64, "int64"),
        ("F64", 64, "float64"),
        ("C64", 64, "complex64"),
        ("F32", 32, "float32"),
        ("U32", 32, "uint32"),
        ("I32", 32, "int32"),
        ("BF16", 16, "bfloat16"),
        ("F16", 16, "float16"),
        ("U16", 16, "uint16"),
        ("I16", 16, "int16"),
        ("F8_E5M2FNUZ", 8, "float8_e5m2fnuz"),
        ("F8_E4M3FNUZ", 8, "float8_e4m3fnuz"),
        ("F8_E8M0", 8, "float8_e8m0fnu"),
        ("F8_E4M3", 8, "float8_e4m3fn"),
        ("F8_E5M2", 8, "float8_e5m2"),
        ("I8", 8, "int8"),
        ("U8", 8, "uint8"),
        ("F6_E3M2", 6, ""),
        ("F6_E2M3", 6, ""),
        ("F4", 4, "float4_e2m1fn_x2"),
        ("BOOL", 8, "bool"),
    ]
}
F4 = TYPES["F4"]
_PLACES = {element: place for place, element in enumerate(TYPES.values())}


class Entry(NamedTuple):
    """What a header says of one tensor. The shape of an F4 tensor counts nibbles."""

    element: ElementType
    shape: tuple[int, ...]
    start: int = 0
    """Its first byte, counted from the end of the header."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.element.bits // 8


class Header(NamedTuple):
    entries: dict[str, Entry]
    """The tensors, in the order of their data."""
    metadata: dict[str, str] | None
    data_start: int


def quoted(name: str) -> str:
    """Write a name for an error message, on one short line."""
    return repr(name[:200]) + "..." * (len(name) > 200)


def check_text(text: object, role: str) -> str:
    if not isinstance(text, str):
        raise InputTypeError(f"{role} must be a str, not {type(text).__name__}")
    if not text.isascii() and _SURROGATE.search(text):
        raise InputError(f"{role} holds a lone surrogate, which UTF-8 cannot encode")
    return text


def encode(entries: Mapping[str, Entry], metadata: object) -> tuple[bytes, list[str]]:
    """Return all that precedes the data, and the order in which the tensors must follow."""
    fields: dict[str, object] = {}
    if metadata is not None:
        if not isinstance(metadata, Mapping):
            raise InputTypeError(f"metadata must be a dict, not {type(metadata).__name__}")
        fields[METADATA] = {
            check_text(key, "a key of metadata"): check_text(value, f"metadata[{quoted(key)}]")
            for key, value in metadata.items()
        }
    if max(len(entries) + len(fields), len(metadata or ())) > MAX_ENTRIES:
        raise InputError(f"a header and its metadata have at most {MAX_ENTRIES:,} entries each")
    names, end = sorted(entries, key=lambda name: (_PLACES[entries[name].element], name)), 0
    for name in names:
        entry = entries[name]
        try:
            _check_shape(entry.element, entry.shape)
        except InputError as error:
            raise InputError(f"tensor {quoted(name)} {error}") from None
        offsets = end, (end := end + entry.nbytes)
        fields[name] = {"dtype": entry.element.code, "shape": entry.shape, "data_offsets": offsets}
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER_BYTES:
        raise InputError(f"the header needs {len(text):,} bytes; the limit is {MAX_HEADER_BYTES:,}")
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text, names


def decode(read: Callable[[int, int], bytes], size: int) -> Header:
    """Read and check the header of a file of `size` bytes, given ``read(offset, count)``."""
    if size < _LENGTH_BYTES:
        raise InputError("it is too short to have a header")
    length = int.from_bytes(read(0, _LENGTH_BYTES), "little")
    if length > min(size - _LENGTH_BYTES, MAX_HEADER_BYTES):
        raise InputError(
            f"its header would be longer than the file, or than {MAX_HEADER_BYTES:,} bytes"
        )
    try:
        parser = _Parser(str(read(_LENGTH_BYTES, length), "utf-8"))
    except UnicodeDecodeError:
        raise InputError("its header is not UTF-8") from None
    entries, end = parser.entries(), 0
    ordered = sorted(entries.items(), key=lambda item: (item[1].start, item[1].nbytes))
    for name, entry in ordered:
        if entry.start != end:
            fault = "follows a gap" if entry.start > end else "overlaps another"
            raise InputError(f"tensor {quoted(name)} {fault}")
        end += entry.nbytes
    data_start = _LENGTH_BYTES + length
    if end != size - data_start:
        raise InputError(f"its tensors take {end:,} bytes, but it has {size - data_start:,}")
    return Header(dict(ordered), parser.metadata, data_start)


class _Parser:
    """Reads a header one entry at a time, and stops at the first fault.

    Given the whole of a false header, `json.loads` would first build gigabytes of lists.
    """

    def __init__(self, text: str) -> None:
        self.metadata: dict[str, str] | None = None
        self._text, self._position = text, 0
        self._decode = json.JSONDecoder(object_pairs_hook=tuple).raw_decode

    def entries(self) -> dict[str, Entry]:
        try:
            members = self._object(self._member)
        except (json.JSONDecodeError, RecursionError):
            raise self._unexpected("short and valid JSON") from None
        self._skip(_END, "its end")
        return {name: entry for name, entry in members.items() if entry}

    def _unexpected(self, wanted: str) -> InputError:
        return InputError(f"at character {self._position:,}, its header should have {wanted}")

    def _skip(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        if not (found := pattern.match(self._text, self._position)):
            raise self._unexpected(wanted)
        self._position = found.end()
        return found

    def _object(self, read_value: Callable[[str], Value]) -> dict[str, Value]:
        members: dict[str, Value] = {}
        is_closed = self._skip(_OPENING, "a JSON object")[1]
        while not is_closed:
            name = self._string()
            if name in members:
                raise InputError(f"its header names {quoted(name)} twice")
            if len(members) == MAX_ENTRIES:
                raise InputError(f"its header has more than {MAX_ENTRIES:,} entries")
            self._skip(_COLON, "a colon")
            members[name] = read_value(name)
            is_closed = self._skip(_SEPARATOR, "a comma or a closing brace")[1]
        return members

    def _string(self) -> str:
        if not self._text.startswith('"', self._position):
            raise self._unexpected("a string")
        text, self._position = self._decode(self._text, self._position)
        return check_text(text, "its header")

    def _member(self, name: str) -> Entry | None:
        if name == METADATA and not self._text.startswith("null", self._position):
            self.metadata = self._object(lambda key: self._string())
            return None
        start = self._position
        pairs, length = self._decode(self._text[start : start + _MAX_ENTRY_CHARACTERS])
        self._position += length
        try:
            return None if name == METADATA else _entry(pairs)
        except InputError as error:
            raise InputError(f"tensor {quoted(name)} {error}") from None


def _entry(pairs: object) -> Entry:
    """Check a tensor's JSON object. As in safetensors, fields of other names are ignored."""
    if not isinstance(pairs, tuple) or len(fields := dict(pairs)) != len(pairs):
        raise InputError("is not an object with distinct keys")
    code, shape, offsets = fields.get("dtype"), fields.get("shape"), fields.get("data_offsets")
    if not isinstance(code, str) or code not in TYPES:
        raise InputError(f"has an unknown dtype, {quoted(str(code))}")
    element, shape, offsets = TYPES[code], _sizes(shape, "shape"), _sizes(offsets, "data_offsets")
    _check_shape(element, shape)
    if len(offsets) != 2 or 8 * (offsets[1] - offsets[0]) != math.prod(shape) * element.bits:
        raise InputError("has data_offsets that do not fit its shape and dtype")
    return Entry(element, shape, offsets[0])


def _check_shape(element: ElementType, shape: tuple[int, ...]) -> None:
    # An empty array's other axes must fit in 63 bits too, for NumPy and PyTorch.
    if len(shape) > MAX_AXES or math.prod(filter(None, shape)) * element.bits >= 2**63:
        raise InputError(f"has more than {MAX_AXES} axes, or a shape that is too large")


def _sizes(value: object, field: str) -> tuple[int, ...]:
    if not isinstance(value, list) or not all(type(n) is int and 0 <= n < 2**63 for n in value):
        raise InputError(f"needs as its {field} a list of integers from 0 to 2**63 - 1")
    return tuple(value)
