"""The factors of det M(n) up to integer shifts of n, and the true singularities among them.

A matrix U(n) can move a factor f(n) to f(n + 1), and can add pairs of such factors. It cannot
change the *gap* of their orbit: the power of f in the determinant of a product of steps that passes
them all, once the product's common factor is divided out.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from flint import fmpq_poly, fmpz_poly

from modulon.cmf.walks import matrices
from modulon.cmf.walks.limits.roots import mean_root, shifted
from modulon.cmf.walks.matrices import Matrix

Orbit: TypeAlias = tuple[int, ...]
"""The coefficients of the shift g of an irreducible factor whose roots have a mean in (-1, 0]."""
Orbits: TypeAlias = dict[Orbit, dict[int, int]]
"""For each orbit g, the power of each factor g(n + j), by its position j."""
INTEGERS: Orbit = (0, 1)
"""The orbit of the factors n + j, whose roots are the integers."""

# Finding a gap takes a step for each position between two factors. This limits their number, times
# the factors' degree.
MAX_SPAN = 2000
# So many steps are multiplied as they are. A remainder modulo a large factor that is not monic has
# far longer coefficients than such a product.
_FEW_STEPS = 4


class Singularities(NamedTuple):
    """The orbits whose gap is not 0."""

    gaps: dict[Orbit, int]
    is_exact: bool
    """It is false if factors lay too far apart, so that each group's gap was added instead."""

    @property
    def n_points(self) -> int:
        """The number of singular points, each as often as its gap. A fold by k has k times more."""
        return sum((len(orbit) - 1) * gap for orbit, gap in self.gaps.items())

    def folded(self, fold: int) -> frozenset[tuple[Orbit, int]]:
        """Return the gaps of the fold."""
        factors = ((fmpz_poly(list(orbit)), gap) for orbit, gap in self.gaps.items())
        orbits = orbits_of(factors, fold)
        return frozenset((orbit, sum(powers.values())) for orbit, powers in orbits.items())


def orbits_of(factors: Iterable[tuple[fmpz_poly, int]], fold: int) -> Orbits:
    """Sort the factors of a fold's determinant, given the irreducible ones of a single step's."""
    orbits: Orbits = {}
    for factor, power in factors:
        for back in range(fold):
            moved = factor(fmpz_poly([-back, fold]))
            position = -int(mean_root(moved).ceil())
            base = shifted(moved, -position) / moved.content()
            powers = orbits.setdefault(tuple(map(int, base.coeffs())), {})
            powers[position] = powers.get(position, 0) + power
    return orbits


def factor_at(orbit: Orbit, position: int) -> fmpz_poly:
    return shifted(fmpz_poly(list(orbit)), position)


def singularities_of(step: Matrix[fmpz_poly], orbits: Orbits) -> Singularities:
    """Find the gaps of a step whose entries have no common factor."""
    gaps, is_exact = {}, True
    for orbit, powers in orbits.items():
        groups = list(_groups(orbit, powers))
        is_exact &= len(groups) == 1
        if gap := sum(_gap(step, orbit, group) for group in groups):
            gaps[orbit] = gap
    return Singularities(gaps, is_exact)


def _groups(orbit: Orbit, powers: dict[int, int]) -> Iterator[dict[int, int]]:
    positions = sorted(powers)
    group = {positions[0]: powers[positions[0]]}
    for before, position in pairwise(positions):
        if (position - before - 2) * (len(orbit) - 1) > MAX_SPAN:
            yield group
            group = {}
        group[position] = powers[position]
    yield group


def _gap(step: Matrix[fmpz_poly], orbit: Orbit, powers: dict[int, int]) -> int:
    total = sum(powers.values())
    if len(powers) == 1:
        return total
    # The product's common factor is at most the square root of its determinant, g^total.
    modulus = fmpq_poly(list(orbit)) ** (total // 2)
    is_long = max(powers) - min(powers) >= _FEW_STEPS

    def reduced(matrix: Matrix[fmpq_poly]) -> Matrix[fmpq_poly]:
        return matrices.entrywise(lambda x: x % modulus, matrix) if is_long else matrix

    product = matrices.identity(2, fmpq_poly([1]))
    for position in range(max(powers), min(powers) - 1, -1):
        moved = [[fmpq_poly(shifted(entry, -position)) for entry in row] for row in step]
        product = reduced(matrices.multiply(product, reduced(moved)))
    return total - 2 * (int(matrices.content(product, modulus).degree()) // (len(orbit) - 1))
