"""Lists the shards of a field.

Swaps of axes are reflections and a shard is convex, so of the shards that the swaps take to each
other exactly one has a point whose coordinates rise within each block. Only those are searched
for. The others are their images.
"""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain, combinations, pairwise, product

from flint import fmpq, fmpz_mat

from modulon.cmf.expressions.rational import coprime_fraction
from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.fields.positions import Position, coordinates, whole
from modulon.cmf.fields.trajectory import Rule
from modulon.cmf.shards import cells, orderings
from modulon.cmf.shards.lattice import Lattice, Offsets
from modulon.cmf.shards.symmetries import Symmetries, symmetries_of
from modulon.errors import InputError

MAX_SHARDS = 1_000_000  # they take about 200 MB


class Shard:
    """The points of a lattice that lie strictly on the same side of every hyperplane of a field.

    `CMF.shards` lists them.

    Examples
    --------
    >>> from modulon import cmf
    >>> shard = cmf.known("zeta3").shards()[0]
    >>> shard
    <Shard at (1, 1): x > 0, y > 0>
    >>> shard.contains((3, 2)), shard.contains({"x": 1, "y": -1})
    (True, False)
    """

    __slots__ = ("_lattice", "_offsets")

    def __init__(self, lattice: Lattice, offsets: Offsets) -> None:
        self._lattice, self._offsets = lattice, offsets

    @property
    def start(self) -> tuple[int | Fraction, ...]:
        """A point of the shard near the origin, in the order of the axes."""
        point = map(operator.add, self._lattice.shift, self._offsets)
        return tuple(int(x.p) if x.q == 1 else coprime_fraction(x.p, x.q) for x in point)

    @property
    def inequalities(self) -> tuple[str, ...]:
        """The conditions on its points, as text. Of parallel ones only the strongest are given."""
        pairs = [*zip(self._lattice.hyperplanes, self._lattice.values(self._offsets), strict=True)]
        nearest = {(plane.normal, value > 0): plane for plane, value in pairs[::-1] if value > 0}
        nearest |= {(plane.normal, value > 0): plane for plane, value in pairs if value < 0}
        return tuple(
            f"{plane} {'>' if value > 0 else '<'} 0"
            for plane, value in pairs
            if nearest[plane.normal, value > 0] is plane
        )

    def contains(self, trajectory: Position) -> bool:
        """Tell whether a walk from any point of the shard stays in it for ever.

        Parameters
        ----------
        trajectory : mapping or sequence
            An integer for each axis.

        Returns
        -------
        bool
            Whether it leads towards no hyperplane. That is true of the zero trajectory.

        Examples
        --------
        >>> from modulon import cmf
        >>> [s.start for s in cmf.pfq(2, 1, z=-1).shards() if s.contains((6, 7, 14))]
        [(1, 1, 3)]
        """
        lattice = self._lattice
        direction = [*map(whole, coordinates(lattice.axes, trajectory, "trajectory"))]
        return all(
            plane.slope(direction) * (plane.slope(self._offsets) + constant) >= 0
            for plane, constant in zip(lattice.hyperplanes, lattice.constants, strict=True)
        )

    def _key(self) -> tuple[object, ...]:
        return self._lattice.shift, self._lattice.hyperplanes, self._lattice.signs(self._offsets)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shard) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._lattice.signs(self._offsets))

    def __repr__(self) -> str:
        conditions = ", ".join(self.inequalities) or "the whole lattice"
        return f"<Shard at {self._lattice.text(self._offsets)}: {conditions}>"


def shards_of(rule: Rule, shift: Sequence[fmpq], *, symmetric: bool) -> list[Shard]:
    """List the shards of the lattice shift + Z^d, or one of each orbit of them.

    Those whose starts are nearer to the origin come first.
    """
    if rule.parameters:
        raise InputError(f"the parameter {rule.parameters[0]} needs a value: shards depend on it")
    lattice = Lattice.through(rule, shift)
    symmetries = symmetries_of(rule, lattice.shift)
    points, runs, n_shards = [], {}, 0
    for point in _rising_points(rule, lattice, symmetries, symmetric):
        points.append(point)
        if not symmetric:
            runs[point] = [_runs(lattice, point, block) for block in symmetries.blocks]
        n_shards += 1 if symmetric else math.prod(map(_n_arrangements, runs[point]))
        _check_count(n_shards, symmetric)
    points.sort(key=lambda point: (sum(map(abs, point)), -sum(point), point))
    if symmetric:
        found = _one_of_each_orbit(lattice, symmetries, points)
    else:
        found = chain.from_iterable(_images(point, symmetries, runs[point]) for point in points)
    return [Shard(lattice, point) for point in found]


def _rising_points(
    rule: Rule, lattice: Lattice, symmetries: Symmetries, symmetric: bool
) -> Iterator[Offsets]:
    """Refuse at once what is sure to be too many. Each orthant of independent normals has one."""
    if isinstance(rule, HypergeometricRule) and rule.size > 1:
        _check_count(orderings.n_orderings(rule, lattice), symmetric=True)
        return orderings.rising_points(rule, lattice)
    n_orthants = 2 ** fmpz_mat([list(plane.normal) for plane in lattice.hyperplanes]).rank()
    n_swaps = math.prod(math.factorial(len(block)) for block in symmetries.blocks)
    _check_count(n_orthants // (n_swaps * len(symmetries.exchanges)), symmetric=True)
    _check_count(0 if symmetric else n_orthants, symmetric)
    return cells.rising_points(lattice, symmetries)


def _check_count(n_shards: int, symmetric: bool) -> None:
    if n_shards > MAX_SHARDS:
        advice = ", even up to symmetry" if symmetric else "; list them up to symmetry"
        raise InputError(f"the field has more than the limit of {MAX_SHARDS:,} shards{advice}")


def _one_of_each_orbit(
    lattice: Lattice, symmetries: Symmetries, points: list[Offsets]
) -> Iterable[Offsets]:
    if len(symmetries.exchanges) == 1:
        return points
    orbits: dict[tuple[bool, ...], Offsets] = {}
    for point in points:
        orbits.setdefault(min(map(lattice.signs, symmetries.images(point))), point)
    return orbits.values()


def _runs(lattice: Lattice, point: Offsets, block: Sequence[int]) -> list[list[int]]:
    """Split a block's coordinates into runs, within which a swap leaves the shard as it is."""
    runs = [[point[block[0]]]]
    for low, high in pairwise(block):
        swapped = list(point)
        swapped[low], swapped[high] = point[high], point[low]
        if point[low] != point[high] and lattice.signs(swapped) != lattice.signs(point):
            runs.append([])
        runs[-1].append(point[high])
    return runs


def _n_arrangements(runs: list[list[int]]) -> int:
    sizes = [*map(len, runs)]
    return math.factorial(sum(sizes)) // math.prod(map(math.factorial, sizes))


def _arrangements(runs: list[list[int]]) -> list[list[int]]:
    """List the ways to interleave runs."""
    if len(runs) == 1:
        return runs
    found = []
    for rest in _arrangements(runs[1:]):
        for places in combinations(range(len(runs[0]) + len(rest)), len(runs[0])):
            found.append(merged := list(rest))
            for place, coordinate in zip(places, runs[0], strict=True):
                merged.insert(place, coordinate)
    return found


def _images(
    point: Offsets, symmetries: Symmetries, runs: list[list[list[int]]]
) -> Iterator[Offsets]:
    """Give a point of each shard to which the swaps take that of a rising point."""
    places = [*map([*chain(*symmetries.blocks)].index, range(len(point)))]
    for blocks in product(*map(_arrangements, runs)):
        yield tuple(map([*chain(*blocks)].__getitem__, places))
