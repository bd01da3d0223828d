"""Describes fractions to the GPU by parametric steps and substitutions, in groups of like size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.classifier.jobs import MAX_PRODUCT_BITS
from modulon.cmf.expressions import rational
from modulon.cmf.sweep.backends import gpu_steps
from modulon.cmf.sweep.backends.gpu_steps import ParametricStep
from modulon.cmf.sweep.field_walks import SPARE_BITS
from modulon.cmf.sweep.inputs import spaces
from modulon.cmf.sweep.inputs.sources import FamilySource
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.walk import Walk
from modulon.parallel.cached import cached_property
from modulon.parallel.lazy_pool import LazyPool

LIMB_COUNTS = (4, 8, 16, 32)
"""The widths for which the kernels are compiled. An entry of a step must fit the largest."""
MAX_VARIABLES = rational.MAX_VARIABLES + 2
MAX_DEPTH = 1 << 15
"""The depth is limited because one thread bounds a whole walk, in one launch."""
MAX_UNSHARED = 1 << 14
"""At most this many walks that share no step are held at once."""

_MAX_FACTOR = (1 << 31) - 1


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


def widths(step_bits: NDArray[np.number], depth: int) -> Indices:
    """Return the place in `LIMB_COUNTS` for steps of this many bits, or -1 if there is none."""
    places = np.searchsorted(LIMB_COUNTS, (step_bits + SPARE_BITS) / 32)
    fit = (places < len(LIMB_COUNTS)) & (step_bits * depth <= MAX_PRODUCT_BITS)
    return np.where(fit, places, -1)


class Grouper:
    """Sorts the walks of a family, or of a file of formulas, into groups."""

    def __init__(self, pool: LazyPool[Plan]) -> None:
        self._plan, self._pool = pool.context, pool
        self.shares_steps = isinstance(self._plan.source, FamilySource)

    def groups(self, indices: Indices) -> Iterator[Group]:
        """Yield the groups. A bad row, or a walk that is too large, is in none of them."""
        if self._plan.depth > MAX_DEPTH:
            return
        is_unshared = np.ones(len(indices), bool)
        if len(indices) and self.shares_steps:
            for group in self._family(indices):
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
        places = np.where(step_numbers >= 0, widths(bits, self._plan.depth), -1)
        for width in np.flatnonzero(np.bincount(places[places >= 0])).tolist():
            positions = np.flatnonzero(places == width)
            used = np.bincount(step_numbers[positions]) > 0
            yield Group(
                positions,
                (np.cumsum(used) - 1)[step_numbers[positions]],
                substitutions.take(positions, axis=0),
                [shared[number] for number in np.flatnonzero(used).tolist()],
                LIMB_COUNTS[width],
            )


def _of_walk(plan: Plan, index: int) -> ParametricStep | None:
    _, walk, own_depth = plan.source.candidate(plan.space[index])
    if not isinstance(walk, Walk) or walk.limit != plan.source.limit:
        return None
    step = walk.step
    is_usual = own_depth in (None, plan.depth) and step.first_zero == math.inf
    if not (is_usual and step.bound_bits(2 * plan.depth) < 32 * LIMB_COUNTS[-1]):
        return None
    return None if 2 * plan.depth <= step.first_pole < math.inf else gpu_steps.of_walk(walk)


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
