"""Describes walks to the GPU by parametric steps and substitutions, in groups of like size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.expressions import rational
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.fields.field import rule_of
from modulon.cmf.sweep.backends import gpu_steps
from modulon.cmf.sweep.backends.gpu_steps import ParametricStep
from modulon.cmf.sweep.inputs import spaces
from modulon.cmf.sweep.inputs.sources import FamilySource, FieldSource, FormulaSource
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.limits.convergence import Convergence
from modulon.cmf.walks.walk import Walk, reads_one_column
from modulon.device import registry
from modulon.parallel.cached import cached_property
from modulon.parallel.lazy_pool import LazyPool

LIMB_COUNTS = (4, 8, 16, 32)
"""The widths for which the kernels are compiled. An entry of a step must fit the largest."""
MAX_VARIABLES = rational.MAX_VARIABLES + 2
MAX_PRODUCT_BITS = 1 << 20
"""The most bits of an entry at the depth. The GPU's work, unlike the host's, is quadratic in it."""
MAX_DEPTH = 1 << 15
"""The depth is limited because one thread bounds a whole walk, in one launch."""
MAX_UNSHARED = 1 << 14
"""At most this many walks that share no step are held at once."""

_SPARE_BITS = 3
_MAX_FACTOR = (1 << 31) - 1
_MAX_STEPS_KEPT = 4096


@dataclass(frozen=True)
class Group:
    """Holds walks whose steps fit one number of limbs."""

    positions: Indices
    """Where each walk is in the batch."""
    step_numbers: Indices
    """Which of the `steps` each walk has."""
    substitutions: NDArray[np.int32]
    """The table [walk][variable][start and slope]."""
    steps: list[ParametricStep]
    n_limbs: int

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def n_variables(self) -> int:
        return int(self.substitutions.shape[1])

    @cached_property
    def terms(self) -> int:
        """The most coefficients that a polynomial in n has."""
        return 1 + max(step.degree for step in self.steps)

    def part(self, run: slice) -> Self:
        each = self.positions[run], self.step_numbers[run], self.substitutions[run]
        return type(self)(*each, self.steps, self.n_limbs)


class Shape(NamedTuple):
    """What all the walks of a plan have in common."""

    depth: int
    size: int
    n_columns: int
    is_fraction: bool
    limit: Limit | None
    zero_is_pole: bool
    """Whether a zero of the step's denominator is enough for the status "pole"."""

    @classmethod
    def of(cls, plan: Plan) -> Self:
        source, depth = plan.source, plan.depth
        if not isinstance(source, FieldSource):
            return cls(depth, 2, 1, True, source.limit, True)
        n_columns = 1 if reads_one_column(source.reading.columns) else 2
        zero_is_pole = not source.reading.inverse_transpose
        return cls(depth, source.field.size, n_columns, False, source.limit, zero_is_pole)

    @property
    def is_second_order(self) -> bool:
        return (self.size, self.n_columns) == (2, 1)

    def slot_counts(self, terms: int) -> tuple[int, int, int, int]:
        """Count a walk's integers in the step, its denominator, the rows and the columns."""
        return self.size**2 * terms, terms, 2 * self.size, self.size * self.n_columns


class Grouper:
    """Sorts a plan's walks into groups. It keeps the parametric steps from batch to batch."""

    def __init__(self, pool: LazyPool[Plan]) -> None:
        self._plan, self._pool, source = pool.context, pool, pool.context.source
        self.shape = Shape.of(self._plan)
        self._by_trajectory: dict[tuple[int, ...], ParametricStep] = {}
        # Walks of higher order may not share: the host needs each step to tell if it is steady.
        self._may_share = self.shape.is_second_order and not isinstance(source, FormulaSource)
        is_large = isinstance(source, FieldSource) and len(source.field.axes) > 3
        self.shares_steps = self._may_share and not is_large
        """Whether most walks will share a step. One grows fast with the number of axes."""

    def groups(self, indices: Indices) -> Iterator[Group]:
        """Yield the groups. A bad row, or a walk that is too large, is in none of them."""
        if self._plan.depth > MAX_DEPTH:
            return
        source, is_unshared = self._plan.source, np.ones(len(indices), bool)
        if len(indices) and self._may_share:
            describe = self._family if isinstance(source, FamilySource) else self._field
            for group in describe(indices):
                is_unshared[group.positions] = False
                yield group
        rest = np.flatnonzero(is_unshared)
        for first in range(0, len(rest), MAX_UNSHARED):
            yield from self._one_by_one(indices, rest[first : first + MAX_UNSHARED])

    @cached_property
    def _family_step(self) -> ParametricStep:
        assert isinstance(self._plan.source, FamilySource)
        return gpu_steps.of_family(*self._plan.source.terms)

    def _family(self, indices: Indices) -> Iterator[Group]:
        assert isinstance(self._plan.source, FamilySource)
        width = len(self._plan.source.names)
        starts, scales, fit = _scaled(*spaces.coordinates(self._plan.space, indices, width))
        substitutions = np.zeros((len(indices), width + 2, 2), np.int32)
        substitutions[:, 0], substitutions[:, 1:-1, 0], substitutions[:, -1, 0] = 1, starts, scales
        fixed_bound = np.maximum(np.abs(starts).max(axis=1, initial=1), scales)
        bounds = np.full(len(indices), 2 * self._plan.depth + 2), fixed_bound
        return self._by_size([self._family_step], np.where(fit, 0, -1), substitutions, *bounds)

    def _field(self, indices: Indices) -> Iterator[Group]:
        assert isinstance(self._plan.source, FieldSource)
        n_axes = len(self._plan.source.field.axes)
        tops, bottoms = spaces.coordinates(self._plan.space, indices, 2 * n_axes)
        starts, scales, fit = _scaled(tops[:, :n_axes], bottoms[:, :n_axes])
        directions = np.clip(tops[:, n_axes:], -_MAX_FACTOR, _MAX_FACTOR)
        slopes = directions * scales[:, None]
        fit &= ((bottoms[:, n_axes:] == 1) & (np.abs(slopes) < _MAX_FACTOR)).all(axis=1)
        substitutions = np.zeros((len(indices), n_axes + 1, 2), np.int32)
        substitutions[:, :-1, 0], substitutions[:, :-1, 1] = starts, slopes
        substitutions[:, -1, 0] = scales

        trajectories, examples, counts = _distinct_rows(directions)
        distinct = [*map(tuple, directions[examples].tolist())]
        found = self._of_trajectories(distinct, counts.tolist())
        has_step = [step is not None for step in found]
        numbers = np.where(has_step, np.cumsum(has_step) - 1, -1)
        ends = np.abs(starts) + np.abs(slopes) * (2.0 * self._plan.depth + 1)
        moving_bound = np.where(slopes != 0, ends, 1).max(axis=1)
        fixed_bound = np.maximum(np.where(slopes != 0, 1, ends).max(axis=1), scales)
        steps, step_numbers = [*filter(None, found)], np.where(fit, numbers[trajectories], -1)
        return self._by_size(steps, step_numbers, substitutions, moving_bound, fixed_bound)

    def _of_trajectories(
        self, directions: list[tuple[int, ...]], counts: list[int]
    ) -> list[ParametricStep | None]:
        known = self._by_trajectory
        found = [known.get(direction) for direction in directions]
        missing = [number for number, step in enumerate(found) if step is None]
        derived = self._pool.map(_of_trajectory, [(directions[k], counts[k]) for k in missing])
        for number, step in zip(missing, derived, strict=True):
            found[number] = step
            if step and len(known) < _MAX_STEPS_KEPT:
                known[directions[number]] = step
        return found

    def _one_by_one(self, indices: Indices, positions: Indices) -> Iterator[Group]:
        found = self._pool.map(_of_walk, indices[positions].tolist())
        positions = positions[np.array([step is not None for step in found], bool)]
        steps, count = [*filter(None, found)], len(positions)
        substitutions = np.broadcast_to(np.array([[0, 1], [1, 0]], np.int32), (count, 2, 2))
        bounds = np.full(count, 2 * self._plan.depth + 1), np.ones(count)
        for group in self._by_size(steps, np.arange(count), substitutions, *bounds):
            yield replace(group, positions=positions[group.positions])

    def _by_size(
        self,
        shared: Sequence[ParametricStep],
        step_numbers: Indices,
        substitutions: NDArray[np.int32],
        moving_bound: NDArray[np.number],
        fixed_bound: NDArray[np.number],
    ) -> Iterator[Group]:
        """Group the walks, except those whose step number is -1 and those that are too large.

        No variable that moves with n exceeds `moving_bound` up to twice the depth, and no other
        exceeds `fixed_bound`.
        """
        if not shared:
            return
        degrees, fixed_degrees, norm_bits = np.array([step[3:] for step in shared]).T
        bits = norm_bits[step_numbers] + degrees[step_numbers] * np.log2(moving_bound) + 1e-6
        bits += fixed_degrees[step_numbers] * np.log2(fixed_bound)
        widths = np.searchsorted(LIMB_COUNTS, (bits + _SPARE_BITS) / 32)
        fit = (step_numbers >= 0) & (widths < len(LIMB_COUNTS))
        fit &= bits * self._plan.depth <= MAX_PRODUCT_BITS
        for width in np.flatnonzero(np.bincount(widths[fit])).tolist():
            positions = np.flatnonzero(fit & (widths == width))
            if len(shared) > 1:  # neighbouring threads should have the same step
                positions = positions[np.argsort(step_numbers[positions], kind="stable")]
            used = np.bincount(step_numbers[positions]) > 0
            yield Group(
                positions,
                (np.cumsum(used) - 1)[step_numbers[positions]],
                substitutions.take(positions, axis=0),
                [shared[number] for number in np.flatnonzero(used).tolist()],
                LIMB_COUNTS[width],
            )


def _of_trajectory(plan: Plan, wanted: tuple[tuple[int, ...], int]) -> ParametricStep | None:
    assert isinstance(plan.source, FieldSource)
    return gpu_steps.of_trajectory(rule_of(plan.source.field), plan.source.reading, *wanted)


def _of_walk(plan: Plan, index: int) -> ParametricStep | None:
    _, walk, own_depth = plan.source.candidate(plan.space[index])
    if not isinstance(walk, Walk) or walk.limit != plan.source.limit:
        return None
    step = walk.step
    is_usual = own_depth in (None, plan.depth) and step.first_zero == math.inf
    if not (is_usual and step.bound_bits(2 * plan.depth) < 32 * LIMB_COUNTS[-1]):
        return None
    if step.first_pole < 2 * plan.depth:
        return gpu_steps.of_walk(walk)
    if step.first_pole < math.inf:
        return None
    if walk.is_second_order or Convergence.of(walk, plan.depth, registry.host()).is_steady:
        return gpu_steps.of_walk(walk)
    return None


def _scaled(tops: Indices, bottoms: Indices) -> tuple[Indices, Indices, NDArray[np.bool_]]:
    """Return each row's numerators over one denominator, that denominator, and whether it fits."""
    scales, fit = np.ones(len(tops), np.int64), np.ones(len(tops), bool)
    if (bottoms != 1).any():
        for column in bottoms.T:
            fit &= (column > 0) & (column < _MAX_FACTOR)
            scales = np.lcm(scales, np.where(fit, column, 1))
            fit &= scales < _MAX_FACTOR
            scales[~fit] = 1
        cofactors = scales[:, None] // np.maximum(bottoms, 1)
        tops = np.clip(tops, -_MAX_FACTOR, _MAX_FACTOR) * cofactors
    if max(tops.max(initial=0), -tops.min(initial=0)) >= _MAX_FACTOR:
        fit &= (np.abs(tops) < _MAX_FACTOR).all(axis=1)
    return tops, scales, fit


def _distinct_rows(rows: Indices) -> tuple[Indices, Indices, Indices]:
    """Number the distinct rows. Return each row's number, and each number's example and count."""
    numbers = np.zeros(len(rows), np.int64)
    for column in rows.T:
        codes = numbers * (int(np.ptp(column)) + 1) + (column - column.min())
        if codes.max() < 4 * len(rows):  # counting is several times faster than sorting
            numbers = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
        else:
            numbers = np.unique(codes, return_inverse=True)[1]
    counts = np.bincount(numbers)
    examples = np.empty(len(counts), np.int64)
    examples[numbers] = np.arange(len(rows))
    return numbers, examples, counts
