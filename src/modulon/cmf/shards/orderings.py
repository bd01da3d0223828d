"""The shards of a pFq field, from the orderings of its coordinates.

Coordinates with different fractional parts share no hyperplane but those of the sum. Within one
fractional part a shard says which x lie above which y, and for integers where 0 lies among them.
"""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.shards.lattice import Lattice, Offsets

_ZERO = -1  # stands in an ordering for the number 0, among the axes


class _Group(NamedTuple):
    """The x and the y that have one fractional part."""

    upper: list[int]
    lower: list[int]
    is_whole: bool


class _Ordering(NamedTuple):
    offsets: dict[int, int]
    """The coordinates, as close together as the ordering lets them be."""
    moves: list[tuple[int, list[int]]]
    """Each (sign, axes) can move without end, and together they reach all of the ordering."""


def n_orderings(rule: HypergeometricRule, lattice: Lattice) -> int:
    """Count the orderings, up to symmetry. Each holds one shard or two."""
    return math.prod(
        math.comb(len(upper + lower), len(lower)) * (len(upper + lower) * is_whole + 1)
        for upper, lower, is_whole in _groups(rule, lattice)
    )


def rising_points(rule: HypergeometricRule, lattice: Lattice) -> Iterator[Offsets]:
    """Give a point of each shard in which the x of a fractional part can rise, and the y too."""
    has_sum = any(sum(map(abs, plane.normal)) > 2 for plane in lattice.hyperplanes[-1:])
    each_group = [[*_orderings(group)] for group in _groups(rule, lattice)]
    for orderings in product(*each_group):
        placed = {axis: k for ordering in orderings for axis, k in ordering.offsets.items()}
        point = tuple(placed[axis] for axis in range(len(rule.axes)))
        if has_sum:
            moves = [move for ordering in orderings for move in ordering.moves]
            yield from _either_side_of_the_sum(lattice, point, moves)
        else:
            yield point


def _groups(rule: HypergeometricRule, lattice: Lattice) -> list[_Group]:
    groups = {part: _Group([], [], part == 0) for part in lattice.shift}
    for axis, part in enumerate(lattice.shift):
        (groups[part].upper if axis < rule.p else groups[part].lower).append(axis)
    return list(groups.values())


def _orderings(group: _Group) -> Iterator[_Ordering]:
    size = len(group.upper + group.lower)
    for places in combinations(range(size), len(group.lower)):
        upper, lower = iter(group.upper), iter(group.lower)
        axes = [next(lower if place in places else upper) for place in range(size)]
        if group.is_whole:
            yield from (_packed([*axes[:k], _ZERO, *axes[k:]], group) for k in range(size + 1))
        else:
            yield _packed(axes, group)


def _packed(axes: list[int], group: _Group) -> _Ordering:
    """Place rising axes. A y is at least 2 above an x, since x - y + 1 is a hyperplane."""
    kinds = "".join("0" if k == _ZERO else "x" if k in group.upper else "y" for k in axes)
    heights = [0]
    for k in range(1, len(axes)):
        heights.append(heights[-1] + {"xx": 0, "yy": 0, "xy": 2}.get(kinds[k - 1 : k + 1], 1))
    zero = kinds.find("0")
    centre = heights[zero if group.is_whole else (len(axes) - 1) // 2]
    ups = [(1, axes[k:]) for k in range(zero + 1, len(axes))]
    downs = [(-1, axes[: k + 1]) for k in range(zero if group.is_whole else len(axes))]
    return _Ordering({k: x - centre for k, x in zip(axes, heights, strict=True)}, ups + downs)


def _either_side_of_the_sum(
    lattice: Lattice, point: Offsets, moves: list[tuple[int, list[int]]]
) -> Iterator[Offsets]:
    """Give a point above the last two hyperplanes and one below them, if a move gets there."""
    hyperplane = lattice.hyperplanes[-1]
    value = hyperplane.slope(point) + lattice.constants[-1]
    for side, shortfall in (1, 2 - value), (-1, 1 + value):
        if shortfall <= 0:
            yield point
            continue
        options = []
        for sign, axes in moves:
            if (gain := side * sign * sum(hyperplane.normal[k] for k in axes)) > 0:
                n_moves = -(-shortfall // gain)
                options.append((n_moves * len(axes), -sign * n_moves, axes))
        if options:
            _, lowered, axes = min(options)
            yield tuple(x - lowered * (k in axes) for k, x in enumerate(point))
