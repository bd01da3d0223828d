"""Finds an integer point of a polyhedron, or proves that there is none.

The method is the Omega test (W. Pugh, 1991): the elimination of Fourier and Motzkin, made exact
for integers. It needs no bounds, so an unbounded polyhedron is no special case.
"""

import math
import operator
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import TypeAlias

from modulon.errors import InputError

Inequality: TypeAlias = tuple[tuple[int, ...], int]
"""(normal, constant) stands for normal . x + constant >= 0."""

MAX_INEQUALITIES = 20_000_000  # that one solver handles: about a minute
MAX_SHADOW = 500_000  # inequalities that are held at once


class Solver:
    """Solves systems of inequalities in integers, with one limit on the work for all of them."""

    def __init__(self, n_variables: int) -> None:
        self._n_variables = n_variables
        self._n_handled = 0

    def point(self, inequalities: Iterable[Inequality]) -> list[int] | None:
        """Return a solution, or None. Each coordinate in turn is taken as near to 0 as it fits."""
        system = self._tightened(inequalities)
        if not system:
            return None if system is None else [0] * self._n_variables
        axis = _easiest_axis(system)
        lower = [row for row in system if row[0][axis] > 0]
        upper = [row for row in system if row[0][axis] < 0]
        others = [row for row in system if not row[0][axis]]
        if len(lower) * len(upper) > MAX_SHADOW:
            raise _too_hard()

        # Every solution lies over the real shadow, and one lies over each point of the dark one.
        for is_dark in False, True:
            point = self.point([*others, *_shadow(lower, upper, axis, is_dark)])
            if point is None and not is_dark:
                return None
            if point is not None and _lift(point, lower, upper, axis):
                return point

        # Any other solution is close to one of the bounds, on one of as many planes as their
        # coefficients are large. A small shadow has fewer points than that, so the two take turns.
        shadow = self._points([*others, *_shadow(lower, upper, axis, is_dark=False)], axis)
        for normal, constant in _planes_near_bounds(lower, upper, axis):
            if (point := self._point_on(normal, constant, system)) is not None:
                return point
            if (point := next(shadow, None)) is None or _lift(point, lower, upper, axis):
                return point
        return None

    def _points(self, system: list[Inequality], unused: int) -> Iterator[list[int]]:
        """Give every solution of a system once, with 0 on an axis that does not occur in it."""
        axes, pieces = range(self._n_variables), deque([system])
        while pieces:
            if (piece := self._tightened(pieces.popleft())) is None:
                continue
            if (point := self.point(piece)) is None:
                continue
            for axis, sign in product({*axes} - {unused}, (1, -1)):
                normal = tuple(sign * (k == axis) for k in axes)
                pieces.append([*piece, (normal, -sign * point[axis] - 1)])
                piece.append((tuple(-a for a in normal), sign * point[axis]))
            yield point

    def _point_on(
        self, normal: tuple[int, ...], constant: int, system: list[Inequality]
    ) -> list[int] | None:
        """Solve a system on normal . x + constant = 0, for a normal without a common factor."""
        across, *along = _basis(normal)
        origin = [-constant * x for x in across]
        basis = [*along, [0] * len(normal)]
        found = self.point(
            (tuple(_dot(row, vector) for vector in basis), _dot(row, origin) + c)
            for row, c in system
        )
        if found is None:
            return None
        return [x + _dot(found, row) for x, *row in zip(origin, *basis, strict=True)]

    def _tightened(self, inequalities: Iterable[Inequality]) -> list[Inequality] | None:
        """Divide out common factors and keep the strongest of parallels; None if one is false."""
        strongest: dict[tuple[int, ...], int] = {}
        for normal, constant in inequalities:
            self._n_handled += 1
            common = math.gcd(*normal)
            if common > 1:
                normal, constant = tuple(a // common for a in normal), constant // common
            if common:
                strongest[normal] = min(constant, strongest.get(normal, constant))
            elif constant < 0:
                return None
        if self._n_handled > MAX_INEQUALITIES:
            raise _too_hard()
        return list(strongest.items())


def _too_hard() -> InputError:
    return InputError(
        "the field's hyperplanes are too many, or their coefficients too large, to list its "
        f"shards: the limit is {MAX_INEQUALITIES:,} inequalities, and {MAX_SHADOW:,} at once"
    )


def _easiest_axis(system: list[Inequality]) -> int:
    """Prefer an axis whose real shadow is exact, and then one that makes the fewest new rows."""
    costs = []
    for axis, column in enumerate(zip(*(normal for normal, _ in system), strict=True)):
        if any(column):
            n_lower = len([a for a in column if a > 0])
            n_upper = len(column) - n_lower - column.count(0)
            costs.append((max(1, min(max(column), -min(column))), n_lower * n_upper, axis))
    return min(costs)[-1]


def _shadow(
    lower: list[Inequality], upper: list[Inequality], axis: int, is_dark: bool
) -> Iterator[Inequality]:
    """Give the conditions that each lower bound is below each upper one; if dark, well below."""
    for low, low_constant in lower:
        for high, high_constant in upper:
            a, b = low[axis], -high[axis]
            normal = tuple([b * x + a * y for x, y in zip(low, high, strict=True)])
            yield normal, b * low_constant + a * high_constant - is_dark * (a - 1) * (b - 1)


def _planes_near_bounds(
    lower: list[Inequality], upper: list[Inequality], axis: int
) -> Iterator[Inequality]:
    """Give the planes that hold every solution outside the dark shadow, on the side with fewer."""
    bounds, opposite = sorted([lower, upper], key=lambda side: _total(side, axis))
    largest = max(abs(normal[axis]) for normal, _ in opposite)
    for normal, constant in bounds:
        a = abs(normal[axis])
        for slack in range((largest * a - largest - a) // largest + 1):
            yield normal, constant - slack


def _lift(point: list[int], lower: list[Inequality], upper: list[Inequality], axis: int) -> bool:
    """Give a point of a shadow its coordinate on the axis, and tell whether an integer fits."""
    point[axis] = 0
    least = [-((_dot(normal, point) + c) // normal[axis]) for normal, c in lower]
    most = [(_dot(normal, point) + c) // -normal[axis] for normal, c in upper]
    point[axis] = min([max([0, *least]), *most])
    return all(bound <= point[axis] for bound in least)


def _basis(normal: tuple[int, ...]) -> list[list[int]]:
    """Return a basis of Z^d, on whose first vector the normal is 1 and on the others 0."""
    vectors = [[int(i == j) for j in range(len(normal))] for i in range(len(normal))]
    for k in range(1, len(normal)):
        while remainder := _dot(normal, vectors[k]):  # Euclid's algorithm
            quotient = _dot(normal, vectors[0]) // remainder
            reduced = [x - quotient * y for x, y in zip(vectors[0], vectors[k], strict=True)]
            vectors[0], vectors[k] = vectors[k], reduced
    vectors[0] = [x * _dot(normal, vectors[0]) for x in vectors[0]]
    return vectors


def _total(side: list[Inequality], axis: int) -> int:
    return sum(abs(normal[axis]) for normal, _ in side)


def _dot(left: Sequence[int], right: Sequence[int]) -> int:
    total: int = sum(map(operator.mul, left, right))
    return total
