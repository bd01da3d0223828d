"""Reads a start or a trajectory, given as a mapping from the axes or a sequence in their order."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Number
from typing import TypeAlias

from flint import fmpq

from modulon.cmf.expressions import rational
from modulon.cmf.expressions.grammar import Expression, abbreviated
from modulon.errors import InputError

Position: TypeAlias = "Mapping[str, Expression] | Sequence[Expression]"
"""A start or a trajectory. The keys of a mapping may be SymPy's symbols too."""


def axis_index(axes: Sequence[str], axis: object) -> int:
    if isinstance(axis, Number) or str(axis) not in axes:
        raise InputError(f"unknown axis {abbreviated(axis)}: the field has {', '.join(axes)}")
    return axes.index(str(axis))


def coordinates(axes: Sequence[str], position: Position, name: str) -> list[fmpq]:
    """Read the number that a mapping or a sequence gives for each axis."""
    if isinstance(position, Mapping):
        values = {axis_index(axes, axis): value for axis, value in position.items()}
        if missing := [axis for k, axis in enumerate(axes) if k not in values]:
            raise InputError(f"the {name} has no value for the axis {missing[0]}")
        position = [values[k] for k in range(len(axes))]
    if isinstance(position, str) or not hasattr(position, "__len__") or len(position) != len(axes):
        raise InputError(
            f"a {name} needs a value for each of {', '.join(axes)}, not {abbreviated(position)}"
        )
    return [*map(rational.number, position)]


def whole(coordinate: fmpq) -> int:
    """Check that a coordinate of a trajectory is an integer, and return it."""
    if coordinate.q != 1:
        raise InputError(f"a trajectory must be made of integers, and {coordinate} is a fraction")
    return int(coordinate.p)


def direction_of(trajectory: Collection[int]) -> tuple[int, ...]:
    """Divide a trajectory by the common factor of its coordinates. The zero one stays as it is."""
    common = math.gcd(*trajectory) or 1
    return tuple(step // common for step in trajectory)
