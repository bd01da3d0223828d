"""Chooses the trajectories to try: a box that grows, and a local search from the leaders.

The limiting delta depends only on the direction of a trajectory, and it varies continuously, with
a peak at each simple ratio. So a good long trajectory lies near a multiple of good shorter ones.
The reach grows by degrees. At each, the box is tried whole while it is small, and then the leaders
are stretched to the new reach and moved to their best neighbours.
"""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import combinations, product

from modulon.cmf.directions.estimates import Direction
from modulon.cmf.directions.regions import Points, Region, reach_of
from modulon.cmf.directions.standings import Standings
from modulon.cmf.fields.positions import direction_of

MOST_TRIED_WHOLE = 10_000
"""A box of so many points is tried whole, if the user gives it."""
# The growing box is tried whole while it has at most so many points, and so many regular orbits.
_MOST_LISTED, _MOST_IN_A_GROWING_BOX = 1 << 16, 500
# A larger one is sampled at each reach, in case the best lies far from every leader.
_N_DRAWN, _N_RESTARTS = 256, 16
_N_LEADERS, _N_LONG_LEADERS = 6, 3
_REACH_GROWTH = 1.1
_LEAST_REACH = 16
# The search ends at this multiple of the reach of the last gain. For zeta(2), the last gain comes
# at 25 after one at 15.
_PATIENCE = 2
_LEAST_GAIN = 1e-4


def explore(standings: Standings, start: Sequence[float], top: int) -> None:
    """Fill the standings. A start lies in its own shard, so it suggests a direction too."""
    region, ascent = standings.region, _Ascent(standings, start, top)
    reach, last_reach, best = 0, None, -math.inf
    while reach < min(region.reach, last_reach or region.reach) and not standings.workers.is_late:
        shorter, reach = reach, max(reach + 1, int(reach * _REACH_GROWTH))
        if not (box := region.within(reach)).count:
            continue
        ascent.seed(box, shorter)
        ascent.climb(shorter, reach)
        last_reach = last_reach or max(_LEAST_REACH, _PATIENCE * reach)
        leaders = standings.settle(_N_LEADERS, effort=1)
        if leaders and leaders[0].estimate.delta > best + _LEAST_GAIN:
            best = leaders[0].estimate.delta
            last_reach = max(last_reach, _PATIENCE * reach_of(leaders[0].estimate.direction))
    ascent.finish(reach)


class _Ascent:
    """The state of the search between one reach and the next."""

    def __init__(self, standings: Standings, start: Sequence[float], top: int) -> None:
        self._standings, self._start, self._top = standings, start, top
        self._generator = random.Random(0)
        self._room = _MOST_IN_A_GROWING_BOX
        """How many more trajectories the whole boxes may add."""
        self._expanded: set[Direction] = set()
        self._long_leaders: list[Direction] = []

    def seed(self, box: Region, shorter: int) -> None:
        """Try the points of a box that are beyond a shorter reach, or a sample if they are many."""
        standings = self._standings
        if self._room > 0 and box.count <= _MOST_LISTED:
            found = standings.regular(x for x in box if reach_of(x) > shorter)
            self._room -= len(found)
        else:
            found = standings.regular([box.draw(self._generator) for _ in range(_N_DRAWN)])
            self._room = 0
        if self._room <= 0:
            found = self._generator.sample(found, min(len(found), _N_RESTARTS))
        standings.enter(found)

    def climb(self, shorter: int, reach: int) -> None:
        """Stretch the leaders to the new reaches, and follow the best of all and of the new."""
        standings = self._standings
        guides = [self._start, *self._leaders(_N_LEADERS), *self._long_leaders]
        self._try([_stretched(x, k) for x in guides for k in range(shorter + 1, reach + 1)])
        self._expanded = {x for x in self._expanded if reach_of(x) < shorter}
        while not standings.workers.is_late:
            long = [x for x in standings.estimates.values() if reach_of(x.direction) > shorter]
            places = standings.leaders(_N_LONG_LEADERS, long)
            self._long_leaders = [place.estimate.direction for place in places]
            if not self._expand([*self._leaders(_N_LEADERS), *self._long_leaders], reach):
                break

    def finish(self, reach: int) -> None:
        """Try the rest of a list or of a small box, and the neighbours of each row to be given."""
        standings, region = self._standings, self._standings.region
        if standings.workers.is_late:
            return
        if isinstance(region, Points) or region.count <= MOST_TRIED_WHOLE:
            standings.enter(standings.regular(region))
        while not standings.workers.is_late and self._expand(self._leaders(self._top), reach):
            pass

    def _leaders(self, count: int) -> list[Direction]:
        return [place.estimate.direction for place in self._standings.leaders(count)]

    def _expand(self, centres: Sequence[Direction], reach: int) -> bool:
        """Try the neighbours of these, and tell whether any centre was new."""
        new = [x for x in centres if x not in self._expanded]
        self._expanded.update(new)
        self._try([y for x in new for y in _neighbours(x) if reach_of(y) <= reach])
        return bool(new)

    def _try(self, directions: Sequence[Direction]) -> None:
        """Try the primitive trajectory in each direction."""
        primitive = map(direction_of, filter(any, directions))
        self._standings.enter(self._standings.regular(primitive))


def _stretched(direction: Sequence[float], reach: int) -> Direction:
    scale = reach / (max(map(abs, direction)) or 1)
    return tuple(round(x * scale) for x in direction)


def _neighbours(direction: Direction) -> Iterator[Direction]:
    """Give the trajectories that differ by 1 in one coordinate or in two."""
    for count in (1, 2):
        for axes in combinations(range(len(direction)), count):
            for signs in product((1, -1), repeat=count):
                moves = dict(zip(axes, signs, strict=True))
                yield tuple(x + moves.get(k, 0) for k, x in enumerate(direction))
