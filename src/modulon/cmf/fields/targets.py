"""The reading with which a walk through a field tends to a given constant.

LLL proposes rows from the walk's own column, or from that of a parallel walk nearer to the origin.
The first proposal that the walk itself confirms is taken.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple, TypeAlias

from flint import arb, fmpq, fmpz_mat

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.fields import carrying, column_keys
from modulon.cmf.fields.carrying import Point
from modulon.cmf.fields.column_keys import ColumnKey, Rows
from modulon.cmf.fields.reading import Reading
from modulon.cmf.fields.trajectory import Rule, step_along
from modulon.cmf.naming import lattices, relations
from modulon.cmf.precision import working_precision
from modulon.cmf.walks import measure, product_tree, products, status
from modulon.cmf.walks.backends.protocol import ProductRequest
from modulon.cmf.walks.limits.convergence import Convergence
from modulon.cmf.walks.limits.spectrum import Spectrum
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import MAX_PRODUCT_BITS, Walk
from modulon.device import registry
from modulon.device.base import Device
from modulon.errors import InputError

Direction: TypeAlias = tuple[int, ...]
_Keys: TypeAlias = dict[int, ColumnKey | None]  # by the position of a reading among those tried

_CACHE_SIZE = 4096


class Line(NamedTuple):
    """A start and a trajectory, with their endless walk in the reading that was given."""

    start: Point
    trajectory: Direction
    walk: Walk


class Found(NamedTuple):
    """A reading whose rows are confirmed to lead to the target, and its walk."""

    reading: Reading
    walk: Walk


@dataclass(frozen=True, eq=False)
class TargetFinder:
    """Finds readings that lead to a target. What it finds for a walk depends on no other walk."""

    rule: Rule
    target: Limit
    depth: int
    readings: Sequence[Reading]
    """The readings to try, in order. The first is the one that was given."""
    make_step: Callable[[Rule, Point, Direction], Step] = step_along
    """Makes the step T(n) from a start along a trajectory."""
    make_matrix: Callable[[Rule, Point, Direction], fmpz_mat | None] = carrying.matrix_along
    """Makes the matrix from a point to the point so far on, up to a factor, if it is defined."""

    def find(self, lines: Sequence[Line], device: Device) -> list[Found | WalkError]:
        """Return for each line the reading that leads to the target, or why none is found."""
        if not all(line.walk.reads_one_column for line in lines):
            raise InputError("initial values can be found only for a projection onto one column")
        host, is_inverse = registry.host_for(device), self.readings[0].inverse_transpose
        found: list[Found | WalkError] = []
        for line in lines:
            # Where rows are carried to a 2 x 2 walk, its own column is never needed.
            keys = cache(partial(self._keys, line.walk.step, is_inverse, device))
            found.append(self._found(line, keys, host) or self._miss(line.walk, keys()[0], host))
        return found

    def keys_of(self, step: Step, inverse_transpose: bool, host: Device) -> _Keys:
        """Make the keys of one orientation's step. It has none unless its walk is endless."""
        walk = Walk(step, self.readings[0].rows, self.readings[0].columns)
        if not walk.is_endless or step.product_bits(self.depth) > MAX_PRODUCT_BITS:
            return {}
        return self._keys(step, inverse_transpose, host)

    def _keys(self, step: Step, inverse_transpose: bool, device: Device) -> _Keys:
        """Make the key for each reading of one orientation."""
        request = ProductRequest(step, [0, (3 * self.depth) // 4, self.depth])
        [segments] = products.factor_lists([request], device)
        early, late = map(product_tree.multiply_primitive, segments)
        keys = {}
        for position, reading in enumerate(self.readings):
            if reading.inverse_transpose == inverse_transpose:
                column = fmpz_mat([row[:1] for row in reading.columns.tolist()])
                before, after = early * column, early * (late * column)
                keys[position] = column_keys.key_of(before.entries(), after.entries())
        return keys

    def _found(self, line: Line, keys: Callable[[], _Keys], host: Device) -> Found | None:
        nearer, is_inverse = carrying.nearer_starts(line.start), self.readings[0].inverse_transpose
        orientations = {is_inverse: (line.walk.step, keys)}
        for position, reading in enumerate(self.readings):
            if reading.inverse_transpose not in orientations:
                plain = (
                    self.make_step(self.rule, line.start, line.trajectory) if is_inverse else None
                )
                step = plain or line.walk.step.inverse_transpose()
                other_keys = cache(partial(self.keys_of, step, not is_inverse, host))
                orientations[not is_inverse] = step, other_keys
            step, keys = orientations[reading.inverse_transpose]
            if reading.inverse_transpose != is_inverse and not keys():
                continue
            refused = set()
            for rows in self._proposals(line, nearer, position, keys, host):
                if rows and rows not in refused:
                    walk = Walk(step, fmpz_mat([*map(list, rows)]), reading.columns, self.target)
                    if is_confirmed(walk, self.depth, self.target, host):
                        return Found(reading._replace(rows=walk.rows), walk)
                    refused.add(rows)
        return None

    def _proposals(
        self,
        line: Line,
        nearer: list[Point],
        position: int,
        keys: Callable[[], _Keys],
        host: Device,
    ) -> Iterator[Rows | None]:
        """Give the rows that each origin proposes for one reading.

        The rows of a 2 x 2 walk are unique, so the cached ones come first. A larger walk may have
        several, and its own column gives the smallest.
        """
        is_inverse = self.readings[position].inverse_transpose
        for origin in [line.start, *nearer] if line.walk.step.size > 2 else [*nearer, line.start]:
            if origin is line.start:
                own = keys()[position]
                yield own and column_keys.rows_for(self.target, own)
                continue
            key = _keys_from(self, origin, line.trajectory, is_inverse, host).get(position)
            rows = key and column_keys.rows_for(self.target, key)
            if rows and (way := _way(self, origin, line.start)) is not None:
                yield carrying.carried(rows, way, is_inverse)

    def _miss(self, walk: Walk, key: ColumnKey | None, host: Device) -> WalkError:
        """Say why nothing was found, from the column of the reading that was given."""
        size, missed = walk.step.size, f"no integer rows were found that lead to {self.target.text}"
        too_few = f"{missed}: too few digits have settled by depth {self.depth}"
        is_sharp = key is not None and column_keys.is_sharp(key.bits, size)
        if is_sharp and Spectrum(walk.step).scale(of_all=False) <= self.depth / 4:
            return WalkError("not_converging", missed)
        if key and not is_sharp and size > 2 and not Spectrum(walk.step).is_complex_pair:
            return WalkError("unsettled", too_few)
        convergence = Convergence.of(walk, self.depth, host)
        if convergence.outcome in ("constant", "oscillates"):
            return WalkError("not_converging", missed)
        best = convergence.refined()
        with working_precision(relations.column_bits(size)):
            column = key.balls() if key else [arb.nan()] * size
            p, q = (lattices.dot(row, column) for row in walk.rows.tolist())
            agrees = best is not None and best.ball.overlaps(p / q)
        if not (agrees or convergence.outcome == "grows"):
            return WalkError("unsettled", f"{missed}: {status.unsettled(convergence)}")
        return WalkError("not_converging", missed) if is_sharp else WalkError("unsettled", too_few)


def is_confirmed(walk: Walk, depth: int, target: Limit, host: Device) -> bool:
    """Tell whether an endless walk is seen to tend to the target."""
    bits = relations.column_bits(walk.step.size)
    with working_precision(bits):
        convergence = Convergence.of(walk, depth, host)
        if convergence.outcome == "constant":
            value = measure.convergents([walk], depth, host)[0].value
            return value is not None and target.ball(bits).overlaps(
                arb(fmpq(value.numerator, value.denominator))
            )
        if convergence.outcome == "oscillates":
            return False
        return bool(convergence.tends_to(target.ball, target.resolution))


@lru_cache(maxsize=_CACHE_SIZE)
def _keys_from(
    finder: TargetFinder, start: Point, trajectory: Direction, inverse_transpose: bool, host: Device
) -> _Keys:
    step = finder.make_step(finder.rule, start, trajectory)
    step = step.inverse_transpose() if inverse_transpose else step
    return finder.keys_of(step, inverse_transpose, host)


@lru_cache(maxsize=_CACHE_SIZE)
def _way(finder: TargetFinder, origin: Point, start: Point) -> fmpz_mat | None:
    offsets = tuple(int((y - x).p) for x, y in zip(origin, start, strict=True))
    return finder.make_matrix(finder.rule, origin, offsets)
