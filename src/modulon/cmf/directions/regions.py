"""The trajectories among which the best are looked for: a box, or a set of points."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from modulon.cmf.directions.estimates import Direction
from modulon.cmf.fields.trajectory import MAX_UNIT_STEPS
from modulon.cmf.sweep.inputs.positions import BadRow, Positions
from modulon.cmf.sweep.inputs.spaces import Grid, Progression, Space
from modulon.errors import InputError

MAX_REACH = 100
"""Without a region from the user, no coordinate goes beyond this."""
MAX_POINTS = 1 << 20
BOX_HINT = 'a list gives single values or points, and a box is {"each": {"from": 0, "to": 6}}'


def reach_of(direction: Sequence[int]) -> int:
    return max(map(abs, direction))


class Region(Protocol):
    """A set of trajectories. The reach of one is the largest modulus of its coordinates."""

    def __contains__(self, direction: Direction) -> bool: ...

    def __iter__(self) -> Iterator[Direction]: ...

    @property
    def count(self) -> int: ...

    @property
    def reach(self) -> int:
        """The largest reach of a member."""

    def within(self, reach: int) -> "Region":
        """Return the members up to a reach."""

    def draw(self, generator: random.Random) -> Direction: ...


class Box:
    """Every choice of one value for each axis."""

    def __init__(self, columns: Sequence[Sequence[int]]) -> None:
        self._columns, self._sets = columns, [*map(frozenset, columns)]
        self.count = math.prod(map(len, columns))
        self.reach = max(map(abs, itertools.chain(*columns)), default=0)

    def __contains__(self, direction: Direction) -> bool:
        return all(x in values for x, values in zip(direction, self._sets, strict=True))

    def __iter__(self) -> Iterator[Direction]:
        return itertools.product(*self._columns)

    def within(self, reach: int) -> Region:
        return Box([[x for x in column if abs(x) <= reach] for column in self._columns])

    def draw(self, generator: random.Random) -> Direction:
        return tuple(map(generator.choice, self._columns))


class Points:
    """Trajectories that are listed one by one."""

    def __init__(self, points: Sequence[Direction]) -> None:
        self._points, self._set = points, frozenset(points)
        self.count, self.reach = len(points), max(map(reach_of, points), default=0)

    def __contains__(self, direction: Direction) -> bool:
        return direction in self._set

    def __iter__(self) -> Iterator[Direction]:
        return iter(self._points)

    def within(self, reach: int) -> Region:
        return Points([point for point in self._points if reach_of(point) <= reach])

    def draw(self, generator: random.Random) -> Direction:
        return generator.choice(self._points)


def region_of(given: object, axes: tuple[str, ...]) -> Region:
    """Read trajectories in any form that a search takes. Those too long to walk are left out."""
    if given is None:
        return Box([range(-MAX_REACH, MAX_REACH + 1)] * len(axes))
    try:
        space = Positions("trajectory", axes, Path()).space(given)
    except InputError as error:
        if isinstance(given, list | tuple) and len(given) == len(axes):  # a range for each axis?
            raise InputError(f"{error}; {BOX_HINT}") from None
        raise
    if isinstance(space, Grid):
        return Box([*map(_short_values, space.spaces)])
    if space.count > MAX_POINTS:
        raise InputError(
            f"trajectory may list at most {MAX_POINTS:,} points, though a box may be of any size"
        )
    points = []
    for member in map(space.__getitem__, range(space.count)):
        if isinstance(member, BadRow):
            raise InputError(member.message)
        points.append(tuple(int(x.p) for x in member))
    return Points([point for point in points if reach_of(point) <= MAX_UNIT_STEPS])


def _short_values(values: Space) -> list[int]:
    """List the values of one axis that a trajectory can have, however many others there are."""
    short = range(-MAX_UNIT_STEPS, MAX_UNIT_STEPS + 1)
    if isinstance(values, Progression):
        places = (((x - values.first) / values.step, x) for x in short)
        return [x for place, x in places if place.q == 1 and 0 <= place < values.count]
    return sorted({int(values[k].p) for k in range(values.count)}.intersection(short))
