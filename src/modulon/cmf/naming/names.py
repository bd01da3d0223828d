"""Names a number whose digits can be had on demand."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from flint import arb

from modulon.cmf.expressions.constants import Limit


class Name(NamedTuple):
    """A number as a quotient of two integer combinations of 1 and some constants."""

    text: str
    kind: Literal["rational", "quadratic"] | None
    constants: tuple[str, ...]
    numerator: tuple[int, ...]
    denominator: tuple[int, ...]


def chosen_constants(given: object) -> tuple[Limit, ...] | None:
    """Read the `constants` that a user gave. None stands for the default ones."""
    raise NotImplementedError


def name_of(
    enclose: Callable[[int], arb], constants: Sequence[Limit] | None, *, is_quick: bool = False
) -> Name | None:
    """Name a number. ``enclose(bits)`` holds it, and is wider than 2^-bits if no more is known.

    A quick attempt, as a search makes for each of its walks, asks for fewer digits.
    """
    raise NotImplementedError
