"""The estimates of a search so far, ranked with the images of a trajectory in one place."""

import math
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from modulon.cmf.directions import limits
from modulon.cmf.directions.estimates import Direction, Estimate, Estimator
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
        self._seen: set[Direction] = set()

    def _untried(self, directions: Iterable[Direction]) -> dict[Direction, Direction]:
        """Map each new orbit to one primitive member, the least if the region holds that."""
        orbits: dict[Direction, Direction] = {}
        for x in takewhile(lambda _: not self.workers.is_late, directions):
            if math.gcd(*x) == 1 and sum(map(abs, x)) <= MAX_UNIT_STEPS and x in self.region:
                least = self._group.canonical(x)
                if least not in self._seen and least not in orbits:
                    orbits[least] = least if least in self.region else x
        return orbits

    def regular(self, directions: Iterable[Direction]) -> list[Direction]:
        """Return the untried ones that meet no pole and no singular step, shortest first."""
        orbits = self._untried(directions)
        new = sorted(orbits.values(), key=_length)
        pieces = [new[k : k + _BUILT_AT_ONCE] for k in range(0, len(new), _BUILT_AT_ONCE)]
        kept = [x for _, some in self.workers.map(Estimator.regular, pieces) for x in some]
        self._seen.update(orbits.keys() - map(self._group.canonical, kept))
        return kept

    def enter(self, directions: Sequence[Direction]) -> None:
        """Give their first estimates to trajectories that `regular` has returned."""
        self._seen.update(map(self._group.canonical, directions))
        self._estimate([(direction, 0) for direction in directions])

    def settle(self, count: int, effort: int) -> list[Place]:
        """Raise the effort of the leaders until so many places have it, and return those.

        A first sum over primes errs upwards if at all, so one that does not lead can be left alone.
        For the same reason, first estimates are returned at the deadline only if there is no other.
        """
        while not self.workers.is_late:
            places = self.leaders(count)
            behind = [(x.direction, effort) for x, _ in places if x.effort < effort]
            if not behind:
                return places
            self._estimate(behind)
        return self.leaders(count, [x for x in self.estimates.values() if x.effort] or None)

    def leaders(self, count: int, among: Iterable[Estimate] | None = None) -> list[Place]:
        """Return the first places, best first."""
        groups: list[list[Estimate]] = []
        by_sizes: dict[object, list[list[Estimate]]] = {}
        for estimate in sorted(self.estimates.values() if among is None else among, key=_rank):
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
            if found:
                self.estimates[direction] = found
            else:
                self.estimates.pop(direction, None)


def _estimate(estimator: Estimator, request: tuple[Direction, int]) -> Estimate | None:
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
