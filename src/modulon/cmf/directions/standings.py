"""The estimates of a search so far, ranked with the images of a trajectory in one place."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from modulon.cmf.directions import limits
from modulon.cmf.directions.estimates import Direction, Estimate, Estimator, Flaw
from modulon.cmf.directions.regions import Region
from modulon.cmf.directions.workers import Workers
from modulon.cmf.fields.trajectory import MAX_UNIT_STEPS
from modulon.cmf.shards.symmetries import Symmetries

_PLACES = 7  # deltas that agree to so many are a tie, which the shorter trajectory wins
_BUILT_AT_ONCE = 64


class Place(NamedTuple):
    """The shortest of some trajectories that have one delta, one spectrum and one constant."""

    estimate: Estimate
    images: list[Direction]


class Standings:
    """Tries trajectories, each at most once, and ranks them by their latest estimates."""

    def __init__(self, workers: Workers[Estimator], region: Region, group: Symmetries) -> None:
        self.workers, self.region, self._group = workers, region, group
        self.estimates: dict[Direction, Estimate] = {}
        self.left_out: dict[Flaw, list[Direction]] = defaultdict(list)
        self._seen: set[Direction] = set()

    def _untried(self, directions: Iterable[Direction]) -> Iterable[Direction]:
        """Give one primitive member of each new orbit, the least if the region holds that."""
        orbits: dict[Direction, Direction] = {}
        for x in takewhile(lambda _: not self.workers.is_late, directions):
            if math.gcd(*x) == 1 and sum(map(abs, x)) <= MAX_UNIT_STEPS and x in self.region:
                least = self._group.canonical(x)
                if least not in self._seen and least not in orbits:
                    orbits[least] = least if least in self.region else x
        return orbits.values()

    def regular(self, directions: Iterable[Direction]) -> list[Direction]:
        """Return the untried ones that meet no pole and no singular step, shortest first."""
        new = sorted(self._untried(directions), key=_length)
        pieces = [new[k : k + _BUILT_AT_ONCE] for k in range(0, len(new), _BUILT_AT_ONCE)]
        kept = []
        for piece, regular in self.workers.map(Estimator.regular, pieces):
            kept += regular
            for direction in (x for x in piece if x not in regular):
                self._leave_out(direction, Flaw.SINGULAR)
        return kept

    def enter(self, directions: Sequence[Direction]) -> None:
        """Give their first estimates to trajectories that `regular` has returned."""
        self._seen.update(map(self._group.canonical, directions))
        self._estimate([(direction, 0) for direction in directions])

    def settle(self, count: int, effort: int, *, distinct: bool = True) -> list[Place]:
        """Raise the effort of the leaders until so many places have it, and return those.

        A first sum over primes seldom errs downwards, so one that does not lead can be left
        alone. As it often errs upwards, it is returned at the deadline only if there is no other.
        """
        while not self.workers.is_late:
            places = self.leaders(count, distinct=distinct)
            behind = [(x.direction, effort) for x, _ in places if x.effort < effort]
            if not behind:
                return places
            self._estimate(behind)
        checked = [x for x in self.estimates.values() if x.effort]
        return self.leaders(count, checked or None, distinct=distinct)

    def leaders(
        self, count: int, among: Iterable[Estimate] | None = None, *, distinct: bool = True
    ) -> list[Place]:
        """Return the first places, best first. Images share one only if they are `distinct`."""
        ranked = sorted(self.estimates.values() if among is None else among, key=_rank)
        if not distinct:
            return [Place(estimate, []) for estimate in ranked[:count]]
        groups: list[list[Estimate]] = []
        by_sizes: dict[object, list[list[Estimate]]] = {}
        for estimate in ranked:
            alike = by_sizes.setdefault(estimate.sizes, [])
            if group := next((x for x in alike if _is_image(x[0], estimate)), None):
                group.append(estimate)
            elif len(groups) < count:
                groups.append([estimate])
                alike.append(groups[-1])
        places = []
        for group in groups:
            first, *others = sorted(group, key=lambda x: _length(x.direction))
            places.append(Place(first, [x.direction for x in others]))
        return sorted(places, key=lambda place: _rank(place.estimate))

    def _estimate(self, requests: Sequence[tuple[Direction, int]]) -> None:
        for (direction, _), found in self.workers.map(_estimate, requests):
            if isinstance(found, Flaw):
                self._leave_out(direction, found)
            else:
                self.estimates[direction] = found

    def _leave_out(self, direction: Direction, flaw: Flaw) -> None:
        self._seen.add(self._group.canonical(direction))
        self.estimates.pop(direction, None)
        self.left_out[flaw].append(direction)


def _estimate(estimator: Estimator, request: tuple[Direction, int]) -> Estimate | Flaw:
    return estimator.estimate(*request)


def _length(direction: Direction) -> tuple[int, int, Direction]:
    return sum(map(abs, direction)), sum(x < 0 for x in direction), direction


def _rank(estimate: Estimate) -> tuple[object, ...]:
    return -round(estimate.delta, _PLACES), _length(estimate.direction)


def _is_image(first: Estimate, second: Estimate) -> bool:
    """Compare two estimates of one spectrum. Those of deep walks differ by their noise."""
    noise = min(x.error if x.method == "walk" else 0 for x in (first, second))
    is_tie = abs(first.delta - second.delta) <= noise + 10**-_PLACES
    return is_tie and limits.are_related(first.limit, second.limit)
