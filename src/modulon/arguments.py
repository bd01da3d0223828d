"""Checks of the arguments that every job takes."""

import operator
from typing import Any

from modulon.errors import InputError, InputTypeError


def is_integer(value: object) -> bool:
    """Whether `value` is one integer, of Python or of an array library. A bool is none."""
    if type(value) is int:
        return True
    if isinstance(value, bool) or len(getattr(value, "shape", ())):
        return False
    if "bool" in str(getattr(value, "dtype", "")):
        return False
    try:
        operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        return False
    return True


def whole_number(value: Any, name: str, least: int | None = None) -> int:
    """`value` as a Python integer. Floats are refused even when they are whole."""
    if not is_integer(value):
        raise InputTypeError(f"{name} must be an integer, not {type(value).__name__}")
    number = operator.index(value)
    if least is not None and number < least:
        raise InputError(f"{name} is {shown(number)}; it must be at least {least}")
    return number


def shown(number: int) -> str:
    """An integer for an error message. Python refuses to print those of over 4,300 digits."""
    bits = number.bit_length()
    return str(number) if bits <= 256 else f"(a {bits}-bit integer)"
