"""Checks of the arguments that every job takes."""

import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex, TypeGuard

from modulon.errors import InputError, InputTypeError


def is_integer(value: object) -> TypeGuard[SupportsIndex]:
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


def whole_number(
    value: object, name: str, least: int | None = None, most: int | None = None
) -> int:
    """Check that the argument `name` is an integer in a range. Even a whole float is refused."""
    if type(value) is int:
        number = value
    elif is_integer(value):
        number = operator.index(value)
    else:
        raise InputTypeError(f"{name} must be an integer, not {type(value).__name__}")
    if most is not None and number > most:
        raise InputError(f"{name} is {shown(number)}; it must be at most {_limit(most)}")
    if least is not None and number < least:
        raise InputError(f"{name} is {shown(number)}; it must be at least {least}")
    return number


def _limit(most: int) -> str:
    """Write a limit, as a power of two or one less if that is shorter."""
    exponent = (most + 1).bit_length() - 1
    powers = {2**exponent: f"2**{exponent}", 2**exponent - 1: f"2**{exponent} - 1"}
    return powers[most] if exponent > 32 and most in powers else f"{most:,}"


def sequence(items: object, name: str) -> tuple[object, ...]:
    """The items of an argument that must have some."""
    if not isinstance(items, Iterable) or getattr(items, "ndim", 1) == 0:
        raise InputTypeError(f"{name} must be a sequence, not {type(items).__name__}")
    return tuple(items)


def element_name(name: str, position: int, shape: Sequence[int]) -> str:
    """How a message names the entry at a flat `position` of an array, such as ``rows[2, 0]``."""
    index: list[int] = []
    for length in reversed(shape):
        position, coordinate = divmod(position, length)
        index.insert(0, coordinate)
    return f"{name}{index}" if index else name


def shown(number: int) -> str:
    """Write an integer for an error message. Python prints none of over 4,300 digits."""
    bits = number.bit_length()
    return str(number) if bits <= 256 else f"(a {bits:,}-bit integer)"
