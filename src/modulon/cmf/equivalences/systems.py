"""The matrix M(n) of a formula, with its folds and its invariants."""

from fractions import Fraction
from functools import reduce

from flint import fmpq, fmpz_poly

from modulon.cmf.equivalences.curvature import PRIMES, Curvature
from modulon.cmf.equivalences.infinity import at_infinity
from modulon.cmf.equivalences.orbits import (
    INTEGERS,
    Orbits,
    Singularities,
    orbits_of,
    singularities_of,
)
from modulon.cmf.formulas.pcf import PCF, fraction_walk
from modulon.cmf.walks import matrices
from modulon.cmf.walks.limits.roots import shifted
from modulon.cmf.walks.matrices import Matrix
from modulon.cmf.walks.walk import Walk
from modulon.parallel.cached import cached_property


class System:
    """M(n) = [[0, b(n)], [1, a(n)]], times the scalar that makes it coprime integer polynomials.

    Each invariant is worked out when it is first needed.
    """

    def __init__(self, formula: PCF) -> None:
        walk = fraction_walk(formula._a, formula._b, fmpq(0))  # a(0) plays no part
        assert isinstance(walk, Walk)
        self.step = [[shifted(entry, -1) for entry in row] for row in walk.step.matrix]
        (_, b), (denominator, a) = self.step
        self._inflated = a, b * shifted(denominator, -1)
        self.infinity = at_infinity(*self._inflated)
        self.degree: int = max(a.degree(), b.degree(), denominator.degree())
        # Solutions grow like this power of n at a step, and it weighs the entries of U.
        a_degree, b_degree = (x.degree() - denominator.degree() for x in (a, b))
        self.growth: Fraction = abs(max(Fraction(a_degree), Fraction(b_degree, 2)))

    @cached_property
    def _factors(self) -> list[tuple[fmpz_poly, int]]:
        return list(matrices.determinant(self.step).factor()[1])

    @cached_property
    def last_singular_step(self) -> int:
        """The last n from 1 on at which b is 0 or a term has a pole, or 0 if there is none."""
        return max(0, -min(self.orbits(1).get(INTEGERS, [0])))

    @cached_property
    def singularities(self) -> Singularities:
        return singularities_of(self.step, self.orbits(1))

    @cached_property
    def _curvatures(self) -> list[Curvature]:
        return [Curvature(*self._inflated, prime) for prime in PRIMES]

    @property
    def scale(self) -> Fraction | float:
        """A number that a fold by k multiplies by k, and that U does not change."""
        return self.infinity.scale or Fraction(self.singularities.n_points)

    def folded(self, fold: int) -> Matrix[fmpz_poly]:
        """Return M(kn - k + 1) ... M(kn) for the fold k."""
        points = (fmpz_poly([index, fold]) for index in range(1 - fold, 1))
        steps = ([[entry(point) for entry in row] for row in self.step] for point in points)
        return reduce(matrices.multiply, steps)

    def orbits(self, fold: int) -> Orbits:
        """Return the factors of a fold's determinant."""
        return orbits_of(self._factors, fold)

    def curvatures(self, fold: int) -> tuple[object, ...]:
        """Return the p-curvature of a fold for each of `PRIMES`."""
        return tuple(curvature.folded(fold) for curvature in self._curvatures)

    @cached_property
    def place(self) -> tuple[int, int, int]:
        """The outermost positions of b's factors, and the exponent, which U must all move."""
        positions = [j for powers in self.orbits(1).values() for j in powers] or [0]
        return min(positions), max(positions), int(self.infinity.rational_exponent or 0)
