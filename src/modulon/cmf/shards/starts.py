"""Names the hyperplanes on which a start lies, and finds the nearest point that is on none."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count

from flint import fmpq

from modulon.cmf.fields.trajectory import Rule
from modulon.cmf.shards.lattice import Lattice, Offsets
from modulon.cmf.walks.results import WalkError
from modulon.errors import InputError

CAUSED_STATUSES = ("pole", "small_denominator", "rational")
"""The statuses to which a start on a hyperplane can lead."""

_MOST_NAMED = 6
_MOST_VALUES = 200_000  # of hyperplanes at points, in a search for the nearest: about 30 ms


def explained(
    rule: Rule, start: Sequence[fmpq], error: WalkError, trajectory: Sequence[int] | None = None
) -> WalkError:
    """Add the `advice` to an error that a start on a hyperplane can cause. Return others as is."""
    if error.status in CAUSED_STATUSES and (sentence := advice(rule, start, trajectory)):
        return WalkError(error.status, f"{error.message}; {sentence}", error.step)
    return error


def advice(rule: Rule, start: Sequence[fmpq], trajectory: Sequence[int] | None = None) -> str:
    """Name the hyperplanes that hold a start, and offer an interior point of its lattice.

    With a trajectory, the point's shard contains it. The text is empty for an interior start, and
    for a field that is too large to factor.
    """
    return _advice(rule, tuple(start), None if trajectory is None else tuple(trajectory))


@lru_cache(maxsize=4096)
def _advice(rule: Rule, start: tuple[fmpq, ...], trajectory: tuple[int, ...] | None) -> str:
    try:
        lattice = Lattice.through(rule, start)
    except InputError:
        return ""
    offsets = tuple(int(x.floor()) for x in start)
    values = zip(lattice.hyperplanes, lattice.values(offsets), strict=True)
    holding = [hyperplane for hyperplane, value in values if not value]
    if not holding:
        return ""
    names = [f"{hyperplane} = 0" for hyperplane in holding[:_MOST_NAMED]]
    if len(holding) > _MOST_NAMED:
        names.append(f"{len(holding) - _MOST_NAMED} more")
    named = f"s {', '.join(names[:-1])} and {names[-1]}" if names[1:] else f" {names[0]}"

    direction = trajectory or (0,) * len(start)
    nearest = _nearest(lattice, offsets, direction)
    point = lattice.text(nearest or _any_interior(lattice, offsets, direction))
    return (
        f"the start lies on the hyperplane{named}; {'the nearest' if nearest else 'an'} interior "
        f"point{' for this trajectory' if any(direction) else ''} is {point}"
    )


def _nearest(lattice: Lattice, start: Offsets, direction: Sequence[int]) -> Offsets | None:
    """Find the fewest unit steps to a shard that contains a direction; None if that takes long.

    The search is breadth first. From each point it tries only the steps that help with the first
    hyperplane in its way, since every shortest path takes one of them sooner or later.
    """
    slopes = [hyperplane.slope(direction) for hyperplane in lattice.hyperplanes]
    level, n_values = {start: lattice.values(start)}, 0
    while True:
        following: dict[Offsets, list[int]] = {}
        obstacles = {point: _first_obstacle(values, slopes) for point, values in level.items()}
        if interior := [point for point, obstacle in obstacles.items() if obstacle is None]:
            return max(interior, key=lambda point: (sum(point), point))
        for (point, values), obstacle in zip(level.items(), obstacles.values(), strict=True):
            assert obstacle is not None
            for axis, sign in _helpful_steps(lattice, obstacle, slopes[obstacle]):
                moved = (*point[:axis], point[axis] + sign, *point[axis + 1 :])
                if sign * (point[axis] - start[axis]) >= 0 and moved not in following:
                    pairs = zip(values, lattice.hyperplanes, strict=True)
                    following[moved] = [value + sign * plane.normal[axis] for value, plane in pairs]
                    n_values += len(values) + len(point)
            if n_values > _MOST_VALUES:
                return None
        level = following


def _first_obstacle(values: list[int], slopes: list[int]) -> int | None:
    """Return the first hyperplane that holds the point, or that the direction leads towards."""
    for index, (value, slope) in enumerate(zip(values, slopes, strict=True)):
        if not value or value * slope < 0:
            return index
    return None


def _helpful_steps(lattice: Lattice, obstacle: int, slope: int) -> list[tuple[int, int]]:
    normal = enumerate(lattice.hyperplanes[obstacle].normal)
    return [(axis, sign) for axis, a in normal for sign in (1, -1) if a and sign * a * slope >= 0]


def _any_interior(lattice: Lattice, start: Offsets, direction: Sequence[int]) -> Offsets:
    """Move each coordinate in turn off the hyperplanes that end with it, then pass all the rest."""
    point = list(start)
    for axis in range(len(point)):
        ending = [
            (plane.normal[axis], plane.slope(point) + constant)
            for plane, constant in zip(lattice.hyperplanes, lattice.constants, strict=True)
            if plane.normal[axis] and not any(plane.normal[axis + 1 :])
        ]
        point[axis] += next(k for k in count() if all(value + k * a for a, value in ending))
    slopes = [hyperplane.slope(direction) for hyperplane in lattice.hyperplanes]
    pairs = zip(lattice.values(point), slopes, strict=True)
    n_steps = max([0, *(-value // slope + 1 for value, slope in pairs if slope)])
    return tuple(x + n_steps * t for x, t in zip(point, direction, strict=True))
