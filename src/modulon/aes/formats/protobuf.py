"""Protobuf messages in their JSON and binary forms, as far as Tink's keysets use them.

A message is held as its JSON object. No error here quotes a value, which may be a key.
"""

import base64
import binascii
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from modulon.errors import InputError

Parsed: TypeAlias = Any
"""A value from a JSON document or a binary message, whose type is not yet checked."""
Message: TypeAlias = dict[str, Parsed]

_URL_SAFE_TO_STANDARD = bytes.maketrans(b"-_", b"+/")  # protobuf's JSON allows both alphabets
_VARINT, _LENGTH_DELIMITED = 0, 2  # the wire types


class Field(NamedTuple):
    name: str
    """Its name in lower camel case."""
    type: "type | tuple[str, ...] | Schema"
    """int (of 32 bits), bytes, str, the names of an enumeration from 0 on, or a message's."""
    is_repeated: bool = False


Schema: TypeAlias = dict[int, Field]
"""A message's fields, by their numbers."""


def snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)


def get(message: Message, name: str) -> Parsed:
    """Find a field, which JSON may spell as keyId or as key_id."""
    return message.get(name, message.get(snake_case(name)))


def changed(message: Message, name: str, value: Parsed) -> Message:
    """Copy a message, with another value in one field."""
    return {key: old for key, old in message.items() if key != snake_case(name)} | {name: value}


def as_integer(value: Parsed, name: str) -> int:
    """Read an integer. JSON may quote it or omit a zero, and old Java writers made ids negative."""
    with suppress(TypeError, ValueError, OverflowError):
        return int(value or 0) % 2**32
    raise InputError(f"{name} is not an integer")


def as_bytes(value: Parsed, name: str) -> bytes:
    """Read base64 of either alphabet, with or without its padding."""
    with suppress(AttributeError, binascii.Error):
        digits = "".join(value.split()).rstrip("=").encode("ascii", "replace")
        digits = digits.translate(_URL_SAFE_TO_STANDARD) + b"=" * (-len(digits) % 4)
        return base64.b64decode(digits, validate=True)
    raise InputError(f"{name} is not base64")


def as_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def encode(message: Parsed, schema: Schema) -> bytes:
    """Put a message in its binary form."""
    if not isinstance(message, dict):
        raise InputError("a message is not a JSON object")
    parts = []
    for number, field in schema.items():
        if (value := get(message, field.name)) is not None:
            for item in value if field.is_repeated else [value]:
                wire = _to_wire(item, field)
                if isinstance(wire, int):
                    parts += [_varint(8 * number + _VARINT), _varint(wire)]
                else:
                    parts += [_varint(8 * number + _LENGTH_DELIMITED), _varint(len(wire)), wire]
    return b"".join(parts)


def decode(data: bytes, schema: Schema) -> Message:
    """Read a message's binary form. Fields that the schema lacks are passed over."""
    message: Message = {}
    for number, wire in _wire_values(data):
        if field := schema.get(number):
            if field.is_repeated:
                message.setdefault(field.name, []).append(_from_wire(wire, field))
            else:
                message[field.name] = _from_wire(wire, field)
    return message


def _to_wire(value: Parsed, field: Field) -> int | bytes:
    if isinstance(field.type, dict):
        return encode(value, field.type)
    if field.type is bytes:
        return as_bytes(value, field.name)
    if field.type is str:
        if not isinstance(value, str):
            raise InputError(f"{field.name} is not a string")
        return value.encode(errors="replace")
    if isinstance(field.type, tuple) and isinstance(value, str):
        if value not in field.type:
            raise InputError(f"{field.name} is not one of {', '.join(field.type)}")
        return field.type.index(value)
    return as_integer(value, field.name)


def _from_wire(wire: int | bytes, field: Field) -> Parsed:
    if isinstance(wire, int):
        if isinstance(field.type, tuple):
            return field.type[wire] if wire < len(field.type) else wire
        if field.type is int:
            return wire
    elif isinstance(field.type, dict):
        return decode(wire, field.type)
    elif field.type is bytes:
        return as_base64(wire)
    elif field.type is str:
        return wire.decode(errors="replace")
    raise InputError(f"{field.name} has the wrong wire type")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _wire_values(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Yield the number and the value of each field in turn."""
    position = 0

    def varint() -> int:
        nonlocal position
        value = 0
        for place, byte in enumerate(data[position : position + 10]):
            value |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                position += place + 1
                return value
        raise InputError("its binary form is damaged")

    while position < len(data):
        number, wire_type = divmod(varint(), 8)
        value = varint()
        if wire_type == _VARINT:
            yield number, value
        elif wire_type == _LENGTH_DELIMITED and position + value <= len(data):
            yield number, data[position : position + value]
            position += value
        else:
            raise InputError("its binary form is damaged")
