"""Finds the few formulas of a collection to which another may be equivalent."""

import math
from collections.abc import Hashable, Iterator
from fractions import Fraction
from typing import Generic, TypeVar

from modulon.cmf.equivalences.certificates import Outcome, solve
from modulon.cmf.equivalences.folds import folds_of, singularities_agree
from modulon.cmf.equivalences.systems import System

Value = TypeVar("Value")

# Floats in a key are good to 14 digits, so rounding splits equal ones once in 10^8.
_KEY_DIGITS = 6
# Among fewer formulas than this, looking for U is cheaper than computing p-curvatures.
_MANY = 3


class Index(Generic[Value]):
    """Systems with a value for each, sorted by their invariants."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, dict[Hashable, _Group[Value]]] = {}

    def add(self, system: System, value: Value) -> None:
        groups = self._groups.setdefault(_key_of_all_folds(system), {})
        growth = system.scale, system.infinity.leading, system.singularities.folded(1)
        groups.setdefault(growth, _Group()).members.append((system, value))

    def candidates(self, system: System) -> Iterator[Value]:
        """Yield the value of every system that the invariants do not tell from this one."""
        for group in self._groups.get(_key_of_all_folds(system), {}).values():
            yield from group.candidates(system)


class _Group(Generic[Value]):
    """Systems with the same growth and singularities, which need the same folds."""

    def __init__(self) -> None:
        self.members: list[tuple[System, Value]] = []
        self._by_curvature: dict[int, dict[Hashable, list[Value]]] = {}
        self._n_sorted: dict[int, int] = {}

    def candidates(self, system: System) -> list[Value]:
        sample = self.members[0][0]
        pairs = folds_of(system, sample).pairs
        if not (pairs and singularities_agree(system, sample)):
            return []
        fold, own_fold = pairs[-1]
        if len(self.members) < _MANY:
            return [value for _, value in self.members]
        table = self._by_curvature.setdefault(own_fold, {})
        for member, value in self.members[self._n_sorted.get(own_fold, 0) :]:
            table.setdefault(member.curvatures(own_fold), []).append(value)
        self._n_sorted[own_fold] = len(self.members)
        return table.get(system.curvatures(fold), [])


def certificate_of(first: System, second: System) -> Outcome:
    """Look for U between a system and one of its candidates."""
    outcome = Outcome(None, is_complete=False)
    for pair in folds_of(first, second).pairs:
        if (outcome := solve(first, second, pair)).certificate:
            break
    return outcome


def _key_of_all_folds(system: System) -> Hashable:
    """Return invariants that no fold changes: those that it multiplies, over the scale."""
    infinity, scale = system.infinity, system.scale
    density = Fraction(system.singularities.n_points) / (scale or 1)
    rate = infinity.rate / scale if infinity.convergence in ("factorial", "exponential") else 0
    if infinity.convergence == "factorial":
        rate -= math.log(scale)
    if isinstance(density, float):
        density = round(density, _KEY_DIGITS)
    return infinity.convergence, infinity.exponent_class, density, round(rate, _KEY_DIGITS)
