"""The shards of any field, by cutting the lattice along one hyperplane after another."""

from collections.abc import Iterator
from itertools import pairwise

from modulon.cmf.shards.integer_points import Inequality, Solver
from modulon.cmf.shards.lattice import Lattice, Offsets
from modulon.cmf.shards.symmetries import Symmetries


def rising_points(lattice: Lattice, symmetries: Symmetries) -> Iterator[Offsets]:
    """Give a point of each shard that has one whose coordinates rise within each block."""
    axes = range(len(lattice.axes))
    rising: list[Inequality] = [
        (tuple((k == high) - (k == low) for k in axes), 0)
        for block in symmetries.blocks
        for low, high in pairwise(block)
    ]
    solver = Solver(len(axes))
    cells: list[tuple[list[Inequality], list[int]]] = [([], [0] * len(axes))]
    while cells:
        sides, point = cells.pop()
        if len(sides) == len(lattice.hyperplanes):
            yield tuple(point)
            continue
        hyperplane, constant = lattice.hyperplanes[len(sides)], lattice.constants[len(sides)]
        for sign in -1, 1:
            narrower = [*sides, (tuple(sign * a for a in hyperplane.normal), sign * constant - 1)]
            is_inside = sign * (hyperplane.slope(point) + constant) > 0
            if (found := point if is_inside else solver.point(rising + narrower)) is not None:
                cells.append((narrower, found))
