"""Checks of the arguments that name an evaluation domain: its field, its size and its coset."""

from modulon.arguments import shown, whole_number
from modulon.errors import InputError
from modulon.field import prime_fields
from modulon.field.goldilocks import TWO_ADIC_ROOTS
from modulon.field.prime_fields import Field


def read_field(modulus: int, convention: str) -> Field:
    """Return the field that a caller's `modulus` and `convention` name."""
    if not isinstance(convention, str):
        raise InputError(f"convention must be a name: use {' or '.join(TWO_ADIC_ROOTS)}")
    if convention not in TWO_ADIC_ROOTS:
        raise InputError(f"unknown convention {convention!r}: use {' or '.join(TWO_ADIC_ROOTS)}")
    modulus = whole_number(modulus, "modulus")
    field = prime_fields.find(modulus, convention)
    if field is None:
        raise InputError(
            f"modulus is {shown(modulus)}; a transform needs Goldilocks or an odd prime below "
            "2**31 (multiply takes any modulus)"
        )
    return field


def require_size(field: Field, size: int, what: str) -> None:
    """Refuse a number of points for which the field has no root of unity."""
    if size < 1 or size & (size - 1):
        raise InputError(f"{what} is {shown(size)}; it must be a power of two")
    if size > 1 << field.two_adicity:
        raise InputError(
            f"{what} is {shown(size)}; the largest transform modulo {field.p} "
            f"has 2**{field.two_adicity} points"
        )


def read_blowup(field: Field, size: int, blowup: int) -> int:
    """Return `blowup` as a Python integer, if `size` points can be extended by it."""
    blowup = whole_number(blowup, "blowup")
    require_size(field, blowup, "blowup")
    require_size(field, size * blowup, "the extended length")
    return blowup


def read_offset(field: Field, offset: int) -> int:
    """Return a coset's `offset` as a Python integer, if it is a nonzero element."""
    offset = whole_number(offset, "offset")
    if not 0 < offset < field.p:
        raise InputError(
            f"offset is {shown(offset)}; it must be at least 1 and below p = {field.p}"
        )
    return offset
