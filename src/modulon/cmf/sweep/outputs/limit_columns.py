"""Fills in what a row says about its limit: its `kind`, and its name under `identified`.

LLL proposes a name from the digits of `value`. It is kept only if the walk itself then confirms it.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import relations
from modulon.cmf.naming.forms import Name
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks import measure
from modulon.cmf.walks.limits.convergence import Convergence
from modulon.cmf.walks.limits.enclosures import Enclosure
from modulon.cmf.walks.walk import Walk
from modulon.device.base import Device
from modulon.parallel.cached import cached_property

_DEPTH_FACTOR = 4  # q is measured again at this many times the depth, to see how it grows


@dataclass(slots=True)
class MeasuredWalk:
    """A row, with what the exact pass knew of its walk. `LimitColumns` remakes what is missing."""

    row: ResultRow
    enclosure: Enclosure | None = None
    walk: Walk | None = None

    def __reduce__(self) -> tuple[type[MeasuredWalk], tuple[ResultRow, Enclosure | None]]:
        """Leave the walk out of a pickle, since the process that receives it has the plan."""
        return MeasuredWalk, (self.row, self.enclosure)


class LimitColumns:
    """Fills in the columns `kind` and `identified` of one row whose status is "ok"."""

    def __init__(self, plan: Plan, measured: MeasuredWalk, host: Device) -> None:
        self._plan, self._host = plan, host
        self._row, self._enclosure, self._walk = measured.row, measured.enclosure, measured.walk

    def with_kind(self) -> ResultRow:
        """Set `kind`, which the ranking needs, and the name of a rational or quadratic limit."""
        row = self._row
        name = _algebraic(row["value"]) if row["value"] else None
        if name and self._is_the_limit(name.text, is_rational=name.kind == "rational"):
            row["kind"], row["identified"] = name.kind, name.text
        elif 4 * row["q_bits"] < row["depth"] and row["blind_delta"] is not None:
            row["kind"] = "rational" if self._has_small_denominators() else None
        return row

    def for_the_ranking(self) -> ResultRow:
        """Set `kind`, and the name too if the plan's rows are named as they are ranked."""
        self.with_kind()
        return self.with_name() if self._plan.names_at_once else self._row

    def with_name(self) -> ResultRow:
        """Name a limit that `with_kind` has not, if it is a Mobius image of a constant."""
        row = self._row
        if row["value"] and not row["kind"]:
            name = _mobius(row["value"], self._plan.constants)
            row["identified"] = name.fraction if name and self._is_the_limit(name.text) else None
        return row

    @cached_property
    def _convergence(self) -> Convergence | None:
        """It is None only for a row from an earlier release, which allowed such walks."""
        row = self._row
        walk = self._walk or self._plan.walk_of(row)
        if not isinstance(walk, Walk) or not walk.is_endless:
            return None
        known = Convergence.of(walk, row["depth"], self._host)
        known.best = self._enclosure
        return None if known.outcome in ("constant", "oscillates") else known

    def _is_the_limit(self, name: str, *, is_rational: bool = False) -> bool:
        known = self._convergence
        return bool(known and known.tends_to(Limit.of(name).ball, is_rational=is_rational))

    def _has_small_denominators(self) -> bool:
        """Tell whether q grows like a power of the depth, as on the way to a rational limit.

        Such a walk converges too slowly for LLL. On the way to an irrational number q grows
        exponentially, though it may be small at one depth.
        """
        if self._convergence is None:
            return False
        depth = _DEPTH_FACTOR * max(self._row["depth"], 64)
        [deeper] = measure.convergents([self._convergence.walk], depth, self._host)
        most_bits = 2 * self._row["q_bits"] + 8
        return deeper.value is not None and deeper.value.denominator.bit_length() < most_bits


# The walks of one field mostly share a few limits.
@functools.lru_cache(maxsize=1024)
def _algebraic(value: str) -> Name | None:
    return relations.algebraic(relations.ball_of(value))


@functools.lru_cache(maxsize=1024)
def _mobius(value: str, constants: tuple[Limit, ...]) -> Name | None:
    return relations.mobius(relations.ball_of(value), constants)
