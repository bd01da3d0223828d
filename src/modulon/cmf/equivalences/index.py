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
    """Systems with a value for each, sorted by their invariants.

    Singularities need the factors of b, which are slow to find at a high degree. So a system is
    sorted by them only when another with its growth at infinity is looked up.
    """

    def __init__(self) -> None:
        self._unsorted: dict[Hashable, list[tuple[System, Value]]] = {}
        self._groups: dict[Hashable, dict[Hashable, _Group[Value]]] = {}

    def add(self, system: System, value: Value) -> None:
        self._unsorted.setdefault(_key_at_infinity(system), []).append((system, value))

    def candidates(self, system: System) -> Iterator[Value]:
        """Yield the value of every system that the invariants do not tell from this one."""
        if (key := _key_at_infinity(system)) not in self._unsorted:
            return
        for member, value in self._unsorted[key]:
            groups = self._groups.setdefault((key, _density(member)), {})
            growth = member.scale, member.infinity.leading, member.singularities.folded(1)
            groups.setdefault(growth, _Group()).members.append((member, value))
        self._unsorted[key] = []
        for group in self._groups.get((key, _density(system)), {}).values():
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


def _key_at_infinity(system: System) -> Hashable:
    """Return the invariants at infinity in a form that no fold changes."""
    infinity, scale = system.infinity, system.infinity.scale
    rate = infinity.rate / scale if infinity.convergence in ("factorial", "exponential") else 0
    if infinity.convergence == "factorial":
        rate -= math.log(scale)
    return infinity.convergence, infinity.exponent_class, round(rate, _KEY_DIGITS)


def _density(system: System) -> Fraction | float:
    """Return the number of singular points over the scale, which no fold changes."""
    density = Fraction(system.singularities.n_points) / (system.scale or 1)
    return round(density, _KEY_DIGITS) if isinstance(density, float) else density
