"""Groups formulas into classes of equivalent ones."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass

from modulon.cmf.equivalences.index import Index, certificate_of
from modulon.cmf.equivalences.systems import System
from modulon.cmf.formulas.pcf import PCF
from modulon.parallel.cached import cached_property

# A formula is compared with a class's nearest member, or this many if that is out of reach.
_NEAREST = 3


@dataclass(eq=False)
class _Class:
    positions: list[int]
    """They rise. The list is empty once the class is joined to another."""
    first: System
    is_isolated: bool
    """Whether it was shown to differ from every earlier class, and every later one from it."""

    @cached_property
    def members(self) -> dict[tuple[int, int, int], System]:
        """A member at each `System.place`."""
        return {self.first.place: self.first}


class Classes:
    """Classes that grow by one formula at a time. Only a checked certificate joins two formulas."""

    def __init__(self) -> None:
        self._index: Index[_Class] = Index()
        self._classes: list[_Class] = []
        self._n_classes = self._n_formulas = 0

    def __len__(self) -> int:
        return self._n_classes

    def add(self, formula: PCF) -> int:
        """Add a formula, and return the position of the first formula of its class.

        Formulas are numbered from 0 as they are added. One that lies between two classes, which
        were too far apart to compare, joins them.
        """
        system, position = System(formula), self._n_formulas
        self._n_formulas += 1
        matches, undecided = self._matches(system)
        for other in undecided:
            other.is_isolated = False
        if not matches:
            self._classes.append(_Class([position], system, is_isolated=not undecided))
            self._index.add(system, self._classes[-1])
            self._n_classes += 1
            return position
        home, *others = sorted(matches, key=lambda match: match.positions[0])
        for other in others:
            home.positions, other.positions = sorted(home.positions + other.positions), []
            home.members.update(other.members)
            self._n_classes -= 1
        home.positions.append(position)
        home.members.setdefault(system.place, system)
        return home.positions[0]

    def positions(self) -> list[list[int]]:
        """List the positions of each class's formulas, in the order of the classes' first ones."""
        return [list(found.positions) for found in self._classes if found.positions]

    def _matches(self, system: System) -> tuple[list[_Class], list[_Class]]:
        """Return the classes of which it is a member, and those of which it may be."""
        matches: list[_Class] = []
        undecided = []
        for candidate in self._index.candidates(system):
            verdict = _is_member(system, candidate) if candidate.positions else False
            if verdict is None:
                undecided.append(candidate)
            elif verdict:
                matches.append(candidate)
                if candidate.is_isolated:
                    break
        return matches, undecided


def classes_of(formulas: Iterable[PCF], most: int | None = None) -> list[list[int]]:
    """List the positions of each class's formulas. Classes are in the order of their first ones.

    It stops reading at the formula that would begin class number `most` + 1.

    >>> classes_of([PCF("2n + 1", "n^2"), PCF("n", "n"), PCF("2n + 3", "n(n + 2)")])
    [[0, 2], [1]]
    """
    classes = Classes()
    for formula in formulas:
        classes.add(formula)
        if most is not None and len(classes) > most:
            break
    return classes.positions()[:most]


def _is_member(system: System, candidate: _Class) -> bool | None:
    """Tell whether a system belongs to a class, or return None if that is out of reach."""
    x, y, z = system.place

    def distance(place: tuple[int, int, int]) -> int:
        return abs(place[0] - x) + abs(place[1] - y) + abs(place[2] - z)

    places = [system.place] if system.place in candidate.members else candidate.members
    for place in heapq.nsmallest(_NEAREST, places, key=distance):
        certificate, is_complete, _ = certificate_of(system, candidate.members[place])
        if certificate or is_complete:
            return certificate is not None
    return None
