"""The float pass: a cheap guess at which walks deserve the exact one. It never gives a delta."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.cmf import reference
from modulon.cmf.expressions import quote
from modulon.cmf.limits import Limit
from modulon.cmf.results import WalkError
from modulon.cmf.sweep.keys import check_keys
from modulon.cmf.walks import Walk, checked_depth
from modulon.device import cpu, registry
from modulon.device.base import Device

if TYPE_CHECKING:
    from modulon.cmf.sweep.plan import Plan

Floats = NDArray[np.float64]

KEPT, _FAR, _UNSETTLED = range(3)
REASONS = {
    _FAR: WalkError("filtered", "the float pass found its value near no target"),
    _UNSETTLED: WalkError("filtered", "the float pass saw no convergence"),
}


def kept(plan: Plan, batch: range, device: Device) -> NDArray[np.int64]:
    """The numbers of the walks that go on to the exact pass."""
    return batch.start + np.flatnonzero(verdicts(plan, batch, device) == KEPT)


def verdicts(plan: Plan, batch: range, device: Device) -> NDArray[np.uint8]:
    """For each walk, KEPT or a key of REASONS. They are the same on every device."""
    found = np.full(len(batch), KEPT, np.uint8)
    if plan.screen is None:
        return found
    members = [plan.space[index] for index in batch]
    if walks := getattr(plan.source, "float_walks", lambda members: None)(members):
        return plan.screen.verdicts(walks, device)
    for place, member in enumerate(members):
        if isinstance(walk := plan.source.candidate(member).walk, Walk):
            found[place] = plan.screen.verdict(walk, device)
    return found


class FloatWalks(NamedTuple):
    steps: Floats  # (walks, size, size, terms), constant term first
    rows: Floats  # (walks, 2, size)
    columns: Floats  # (walks, 2, size): the projection, transposed

    @staticmethod
    def of(walk: Walk) -> FloatWalks:
        size, entries = walk.step.size, [entry for row in walk.step.matrix for entry in row]
        n_terms = max(1, *map(len, entries))
        return FloatWalks(
            _scaled([entry[k] for entry in entries for k in range(n_terms)], (size, size, -1)),
            _scaled(walk.rows.entries(), (2, size)),
            _scaled(walk.columns.transpose().entries(), (2, size)),
        )


@dataclass(frozen=True)
class Screen:
    depth: int
    tolerance: float
    near: tuple[float, ...]

    @staticmethod
    def of(given: Any, depth: int) -> Screen | None:
        """From the value of a search's key `filter`."""
        if given is None or given is False:
            return None
        table = {} if given is True else given
        if not isinstance(table, Mapping):
            raise ValueError("filter must be true, false, or a table of depth, tolerance and near")
        check_keys(table, ("depth", "tolerance", "near"), "filter")
        tolerance, near = table.get("tolerance", 1e-6), table.get("near", [])
        if isinstance(tolerance, bool) or not hasattr(tolerance, "__float__"):
            tolerance = np.nan
        if not 1e-14 <= float(tolerance) <= 1:
            found = quote(str(table["tolerance"]))
            raise ValueError(f"filter.tolerance must be a number from 1e-14 to 1, not {found}")
        targets = near if isinstance(near, list | tuple) else [near]
        return Screen(
            checked_depth(table.get("depth", depth), least=1),
            float(tolerance),
            tuple(float(Limit.of(target).ball(128)) for target in targets),
        )

    def verdict(self, walk: Walk, device: Device) -> int:
        """Why the walk is dropped. The exact pass names poles and frozen walks at little cost."""
        if min(walk.step.first_pole, walk.freezing_depth) <= self.depth:
            return KEPT
        return int(self.verdicts(FloatWalks.of(walk), device)[0])

    def verdicts(self, walks: FloatWalks, device: Device) -> NDArray[np.uint8]:
        """A walk that overflows the floats gives NaN, and is kept."""
        values = estimate(walks, [3 * self.depth // 4, self.depth - 1, self.depth], device)
        last = values[:, -1:]
        with np.errstate(invalid="ignore", over="ignore"):
            allowed = self.tolerance * np.maximum(1, np.abs(last))
            unsettled = (np.isinf(values) | (np.abs(values - last) > allowed)).any(axis=1)
            far = (np.abs(last - np.array(self.near)) > allowed).all(axis=1) & bool(self.near)
        return np.select([unsettled, far], [_UNSETTLED, _FAR], KEPT).astype(np.uint8)


def estimate(walks: FloatWalks, depths: Sequence[int], device: Device) -> Floats:
    """p/q of each walk at each of the ascending depths. It runs on the host for any device."""
    count, size, _, n_terms = walks.steps.shape
    if "python" in (device.kind, registry.host().kind):
        listed = zip(*(part.tolist() for part in walks), strict=True)
        return np.array([reference.estimate(t, rows, ends, depths) for t, rows, ends in listed])
    values = np.empty((count, len(depths)))
    cpu.launch(
        "cmf.estimate",
        count,
        *(values, *map(np.ascontiguousarray, walks), np.array(depths, np.int64)),
        *(len(depths), size, n_terms),
        grain=1 + 2_000_000 // (max(1, depths[-1]) * size * size * n_terms),
    )
    return values


def _scaled(integers: Sequence[Any], shape: tuple[int, ...]) -> Floats:
    """One walk's array, divided by a power of two if its numbers are too large for floats."""
    divisor = 1 << max(0, max(x.bit_length() for x in integers) - 400)
    return np.array([int(x) / divisor for x in integers]).reshape(1, *shape)
