"""Groups the walks of one field into classes of equivalent ones, on proof alone.

The field itself proves most of it, at any size of matrix:

- The step along k t is the fold by k of the step along t.
- A symmetry of the field takes a walk to an equal one.
- With W(n) the matrix from s + n t to s' + n t, the steps from s and s' obey T W(n+1) = W(n) T'.
  So W is a certificate, if it is defined and invertible for most n.

The groups that this leaves in a 2 x 2 field are then joined through their continued fractions.
Where those converge like a power of n, W may exchange the two solutions, so that parallel walks
have unrelated limits. Each such walk is therefore placed by the fraction of its own last column.
"""

import math
import operator
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import TypeAlias

from flint import fmpq, fmpq_mat, fmpq_poly

from modulon.cmf.equivalences.classes import Classes
from modulon.cmf.equivalences.systems import System
from modulon.cmf.fields.continued_fractions import simplest_formula
from modulon.cmf.fields.field import CMF, line_of, rule_of
from modulon.cmf.fields.positions import Position, direction_of
from modulon.cmf.fields.reading import Reading
from modulon.cmf.fields.trajectory import MAX_UNIT_STEPS, Rule, product_from, step_along
from modulon.cmf.formulas.pcf import PCF
from modulon.cmf.shards.hyperplanes import crosses_every_factor
from modulon.cmf.shards.symmetries import Symmetries, symmetries_of
from modulon.errors import InputError

_Point: TypeAlias = tuple[fmpq, ...]
_Direction: TypeAlias = tuple[int, ...]
_Line: TypeAlias = tuple[_Point, _Direction]

# W(n) is tested at this n. One where it is invertible is a proof; a bad one only loses a join.
_FAR = (1 << 31) - 1
_MOST_PATHS = 64  # tried from one start, so that lines which no path joins take linear time
# The period of a slow walk divides this, so longer strides give the limits of shorter ones.
_COMMON_PERIOD = 12


def line_classes(
    field: CMF, lines: Iterable[tuple[Position, Position]], most: int | None = None
) -> list[list[int]]:
    """List the positions of each class's walks. Classes are in the order of their first ones.

    `lines` gives the start and the trajectory of walks that each have a delta. It stops reading
    at the walk that would begin class number `most` + 1.
    """
    rule = rule_of(field)
    groups, fractions = _Groups(rule), Classes()
    by_fraction: dict[PCF, list[int]] = {}
    without: dict[_Line, list[int]] = {}
    for position, line in enumerate(lines):
        group = groups.of(*line_of(field, *line))
        if isinstance(group, PCF):
            if group not in by_fraction:
                fractions.add(group)
            by_fraction.setdefault(group, []).append(position)
        else:
            without.setdefault(group, []).append(position)
        if most is not None and len(fractions) + len(without) > most:
            break
    walks = [*by_fraction.values()]
    joined = [sorted(k for i in found for k in walks[i]) for found in fractions.positions()]
    return sorted([*joined, *without.values()])[:most]


class _Groups:
    """The groups of walks that folds, symmetries and paths between parallel lines join."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._first_of: dict[_Line, _Line] = {}
        # For each lattice and direction, the start of each group's first walk.
        self._firsts: dict[_Line, list[_Point]] = {}
        # For each group's first line, its fraction, and whether that converges like a power of n.
        self._fractions: dict[_Line, tuple[PCF | None, bool]] = {}
        axes = tuple(range(len(rule.axes)))
        self._symmetries = Symmetries(tuple((k,) for k in axes), (axes,))
        with suppress(InputError):
            self._symmetries = symmetries_of(rule)

    def of(self, start: Sequence[fmpq], trajectory: Sequence[int]) -> PCF | _Line:
        """Return a fraction that is equivalent to a walk, or else the first line of its group."""
        line = tuple(start), tuple(trajectory)
        first = self._first_line(*line)
        if self._rule.size != 2:
            return first
        if first not in self._fractions:
            # The first column's fraction is mostly the simpler one.
            fraction = _fraction(self._rule, _equivalent_lines(self._rule, *line), columns=(0, 1))
            is_slow = fraction is not None and System(fraction).infinity.convergence == "power"
            self._fractions[first] = fraction, is_slow
        fraction, is_slow = self._fractions[first]
        if not is_slow:
            return fraction or first
        stride = math.gcd(_COMMON_PERIOD, *trajectory)
        shorter = line[0], tuple(stride * t for t in direction_of(trajectory))
        return _fraction(self._rule, [shorter, line], columns=(1, 0)) or line

    def _first_line(self, given: _Point, trajectory: _Direction) -> _Line:
        parts = [x - x.floor() for x in given]
        columns = [*zip(direction_of(trajectory), parts, given, strict=True)]
        direction, shift, start = zip(*self._symmetries.canonical(columns), strict=True)
        if (start, direction) not in self._first_of:
            firsts = self._firsts.setdefault((shift, direction), [])
            first = self._reached(firsts, start, direction)
            if first is None:
                firsts.append(first := start)
            self._first_of[start, direction] = first, direction
        return self._first_of[start, direction]

    def _reached(self, others: list[_Point], start: _Point, direction: _Direction) -> _Point | None:
        """Return the start of a parallel line to which a path leads from this one."""
        if not others or _joins_all_parallels(self._rule, direction):
            return next(iter(others), None)
        tried = others[:_MOST_PATHS]
        return next((x for x in tried if _has_path(self._rule, start, x, direction)), None)


@lru_cache(maxsize=4096)
def _joins_all_parallels(rule: Rule, direction: _Direction) -> bool:
    """Tell whether every path between lines of this direction is sure to be invertible."""
    try:
        return crosses_every_factor(rule, direction)
    except InputError:  # too large to factor, so each path is tested instead
        return False


def _has_path(rule: Rule, start: _Point, other: _Point, direction: _Direction) -> bool:
    """Tell whether the matrix between two parallel lines is seen to be defined and invertible."""
    offsets = [int(x.p) for x in map(operator.sub, other, start)]
    if sum(map(abs, offsets)) > MAX_UNIT_STEPS:
        return False
    point = [fmpq_poly([x + _FAR * t]) for x, t in zip(start, direction, strict=True)]
    path = product_from(rule, point, offsets)
    return path is not None and fmpq_mat([[x[0] for x in row] for row in path.entries]).det() != 0


def _equivalent_lines(rule: Rule, start: _Point, trajectory: _Direction) -> list[_Line]:
    """List lines whose steps are equivalent to a walk's, the simplest first.

    From one start near the origin, mirror images have equal fractions or a certificate of low
    degree. For the best 1,000 walks of zeta3 that takes a tenth of the time.
    """
    direction = direction_of(trajectory)
    lines = [(start, direction), (start, trajectory)]
    if _joins_all_parallels(rule, direction):
        lines.insert(0, (tuple(x - x.floor() + 1 for x in start), direction))
    return lines


def _fraction(rule: Rule, lines: list[_Line], columns: Sequence[int]) -> PCF | None:
    """Return the fraction of the first line and column that have one."""
    for line, column in product(dict.fromkeys(lines), columns):
        with suppress(InputError):
            return simplest_formula(Reading.of(2, {"column": column}).walk(step_along(rule, *line)))
    return None
