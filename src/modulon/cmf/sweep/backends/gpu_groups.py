"""From the numbers of walks to templates and lines, in groups of like size."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.fields.field import rule_of
from modulon.cmf.formulas import rational
from modulon.cmf.sweep.backends import templates
from modulon.cmf.sweep.backends.templates import Template
from modulon.cmf.sweep.inputs import spaces
from modulon.cmf.sweep.inputs.sources import FamilySource, FieldSource
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.limits.convergence import Convergence
from modulon.cmf.walks.walk import Walk, reads_one_column
from modulon.device import registry
from modulon.parallel.pool import Pool

Indices = NDArray[np.int64]

LIMB_COUNTS = (4, 8, 16, 32)
"""The widths for which the kernels are compiled. An entry of a step must fit the largest."""
MAX_VARIABLES = rational.MAX_VARIABLES + 2
MAX_PRODUCT_BITS = 1 << 20
"""Of an entry at the depth. The card's work is quadratic in this, and the host's is not."""
MAX_DEPTH = 1 << 15
"""One thread surveys a whole walk, in one launch."""
MAX_ALONE = 1 << 14
"""How many walks that have a template each are held at once."""

_SPARE_BITS = 3
_MAX_FACTOR = (1 << 31) - 1
_MAX_TEMPLATES_KEPT = 4096


@dataclass(frozen=True)
class Group:
    """Walks whose steps fit one number of limbs."""

    places: Indices
    """Where each walk is in the batch."""
    owners: Indices
    """Which template each has."""
    lines: NDArray[np.int32]
    """[walk][variable][start and slope]"""
    templates: list[Template]
    n_limbs: int

    def __len__(self) -> int:
        return len(self.places)

    def part(self, run: slice) -> Group:
        return replace(
            self, places=self.places[run], owners=self.owners[run], lines=self.lines[run]
        )


class Planner:
    """Describes a plan's walks to the card. It keeps the templates from batch to batch."""

    def __init__(self, pool: Pool[Plan]) -> None:
        self.plan, self._pool = pool.context, pool
        self._by_trajectory: dict[tuple[int, ...], Template] = {}

    @property
    def shares_templates(self) -> bool:
        """Whether most walks are likely to. A template grows fast with the number of axes."""
        source = self.plan.source
        is_small = isinstance(source, FieldSource) and len(source.field.axes) <= 3
        return self._may_share and (is_small or isinstance(source, FamilySource))

    @property
    def _may_share(self) -> bool:
        """Only the host can tell whether a walk of higher order is steady, and needs its step."""
        source = self.plan.source
        if isinstance(source, FieldSource):
            return source.field.size == 2 and reads_one_column(source.reading.columns)
        return isinstance(source, FamilySource)

    def groups(self, indices: Indices) -> Iterator[Group]:
        """A walk that is in no group is one for the host: a bad row, or one that is too large."""
        if self.plan.depth > MAX_DEPTH:
            return
        source, alone = self.plan.source, np.ones(len(indices), bool)
        if len(indices) and self._may_share:
            describe = self._family if isinstance(source, FamilySource) else self._field
            for group in describe(indices):
                alone[group.places] = False
                yield group
        rest = np.flatnonzero(alone)
        for first in range(0, len(rest), MAX_ALONE):
            yield from self._one_by_one(indices, rest[first : first + MAX_ALONE])

    @functools.cached_property
    def _family_template(self) -> Template:
        assert isinstance(self.plan.source, FamilySource)
        return templates.of_family(*self.plan.source.terms)

    def _family(self, indices: Indices) -> Iterator[Group]:
        assert isinstance(self.plan.source, FamilySource)
        width = len(self.plan.source.names)
        starts, scales, fit = _scaled(*spaces.coordinates(self.plan.space, indices, width))
        lines = np.zeros((len(indices), width + 2, 2), np.int32)
        lines[:, 0], lines[:, 1:-1, 0], lines[:, -1, 0] = 1, starts, scales
        fixed_reach = np.maximum(np.abs(starts).max(axis=1, initial=1), scales)
        reaches = np.full(len(indices), 2 * self.plan.depth + 2), fixed_reach
        return self._by_size([self._family_template], np.where(fit, 0, -1), lines, *reaches)

    def _field(self, indices: Indices) -> Iterator[Group]:
        assert isinstance(self.plan.source, FieldSource)
        n_axes = len(self.plan.source.field.axes)
        tops, bottoms = spaces.coordinates(self.plan.space, indices, 2 * n_axes)
        starts, scales, fit = _scaled(tops[:, :n_axes], bottoms[:, :n_axes])
        directions = np.clip(tops[:, n_axes:], -_MAX_FACTOR, _MAX_FACTOR)
        slopes = directions * scales[:, None]
        fit &= ((bottoms[:, n_axes:] == 1) & (np.abs(slopes) < _MAX_FACTOR)).all(axis=1)
        lines = np.zeros((len(indices), n_axes + 1, 2), np.int32)
        lines[:, :-1, 0], lines[:, :-1, 1], lines[:, -1, 0] = starts, slopes, scales

        kinds, firsts, counts = _distinct_rows(directions)
        found = self._of_trajectories([*map(tuple, directions[firsts].tolist())], counts.tolist())
        numbers = np.cumsum([template is not None for template in found]) - 1
        numbers[[template is None for template in found]] = -1
        ends = np.abs(starts) + np.abs(slopes) * (2.0 * self.plan.depth + 1)
        reach = np.where(slopes != 0, ends, 1).max(axis=1)
        fixed_reach = np.maximum(np.where(slopes != 0, 1, ends).max(axis=1), scales)
        owners = np.where(fit, numbers[kinds], -1)
        return self._by_size([*filter(None, found)], owners, lines, reach, fixed_reach)

    def _of_trajectories(
        self, directions: list[tuple[int, ...]], counts: list[int]
    ) -> list[Template | None]:
        known = self._by_trajectory
        found = [known.get(direction) for direction in directions]
        missing = [number for number, template in enumerate(found) if template is None]
        derived = self._pool.map(_of_trajectory, [(directions[k], counts[k]) for k in missing])
        for number, template in zip(missing, derived, strict=True):
            found[number] = template
            if template and len(known) < _MAX_TEMPLATES_KEPT:
                known[directions[number]] = template
        return found

    def _one_by_one(self, indices: Indices, places: Indices) -> Iterator[Group]:
        found = self._pool.map(_of_walk, indices[places].tolist())
        places = places[np.array([template is not None for template in found], bool)]
        lines = np.broadcast_to(np.array([[0, 1], [1, 0]], np.int32), (len(places), 2, 2))
        reaches = np.full(len(places), 2 * self.plan.depth + 1), np.ones(len(places))
        for group in self._by_size([*filter(None, found)], np.arange(len(places)), lines, *reaches):
            yield replace(group, places=places[group.places])

    def _by_size(
        self,
        shared: Sequence[Template],
        owners: Indices,
        lines: NDArray[np.int32],
        reach: NDArray[np.number],
        fixed_reach: NDArray[np.number],
    ) -> Iterator[Group]:
        """Leaves out the walks whose owner is -1, and those that are too large.

        The reaches bound the variables that move with n, up to twice the depth, and the others.
        """
        if not shared:
            return
        degrees, fixed_degrees, norm_bits = np.array([template[3:] for template in shared]).T
        bits = norm_bits[owners] + degrees[owners] * np.log2(reach) + 1e-6
        bits += fixed_degrees[owners] * np.log2(fixed_reach)
        widths = np.searchsorted(LIMB_COUNTS, (bits + _SPARE_BITS) / 32)
        fit = (owners >= 0) & (widths < len(LIMB_COUNTS))
        fit &= bits * self.plan.depth <= MAX_PRODUCT_BITS
        for width in np.flatnonzero(np.bincount(widths[fit])).tolist():
            places = np.flatnonzero(fit & (widths == width))
            if len(shared) > 1:  # neighbouring threads should have the same template
                places = places[np.argsort(owners[places], kind="stable")]
            used = np.bincount(owners[places]) > 0
            yield Group(
                places,
                (np.cumsum(used) - 1)[owners[places]],
                lines.take(places, axis=0),
                [shared[number] for number in np.flatnonzero(used).tolist()],
                LIMB_COUNTS[width],
            )


def _of_trajectory(plan: Plan, wanted: tuple[tuple[int, ...], int]) -> Template | None:
    assert isinstance(plan.source, FieldSource)
    return templates.of_trajectory(rule_of(plan.source.field), plan.source.reading, *wanted)


def _of_walk(plan: Plan, index: int) -> Template | None:
    _, walk, own_depth = plan.source.candidate(plan.space[index])
    if not isinstance(walk, Walk) or walk.limit != plan.source.limit:
        return None
    step = walk.step
    is_usual = own_depth in (None, plan.depth) and step.first_zero == math.inf
    if not (is_usual and step.bound_bits(2 * plan.depth) < 32 * LIMB_COUNTS[-1]):
        return None
    if step.first_pole < 2 * plan.depth:
        return templates.of_walk(walk)
    if step.first_pole < math.inf:
        return None
    is_judged = walk.is_second_order or Convergence.of(walk, plan.depth, registry.host()).is_steady
    return templates.of_walk(walk) if is_judged else None


def _scaled(tops: Indices, bottoms: Indices) -> tuple[Indices, Indices, NDArray[np.bool_]]:
    """Rows of fractions over their common denominators, those, and which rows fit the kernels."""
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
    """For each row the number of its kind; for each kind one of its rows, and how many it has."""
    kinds = np.zeros(len(rows), np.int64)
    for column in rows.T:
        codes = kinds * (int(np.ptp(column)) + 1) + (column - column.min())
        if codes.max() < 4 * len(rows):  # counting is several times faster than sorting
            kinds = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
        else:
            kinds = np.unique(codes, return_inverse=True)[1]
    counts = np.bincount(kinds)
    examples = np.empty(len(counts), np.int64)
    examples[kinds] = np.arange(len(rows))
    return kinds, examples, counts
