"""The step T(n) of a walk, as a scalar times a matrix of coprime integer polynomials."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from math import inf
from typing import TypeVar, cast

from flint import fmpq_poly, fmpz, fmpz_mat, fmpz_poly

from modulon.cmf.walks import matrices
from modulon.cmf.walks.matrices import Matrix
from modulon.parallel.cached import cached_property

Fact = TypeVar("Fact")

_SMALL_ROOTS = 8


@dataclass(frozen=True)
class Step:
    """T(n) = matrix(n) * numerator(n) / denominator(n), with nothing left to cancel.

    A denominator of zero stands for a step that is undefined for every n.
    """

    matrix: Matrix[fmpz_poly]
    numerator: fmpz_poly
    denominator: fmpz_poly

    @staticmethod
    def of(entries: Matrix[fmpq_poly], denominator: fmpq_poly) -> Step:
        """Make the step entries / denominator, from polynomials over the rationals."""
        scale = reduce(fmpz.lcm, (entry.denom() for entry in chain(*entries)))
        matrix = [[(entry * scale).numer() for entry in row] for row in entries]
        content = matrices.content(matrix, fmpz_poly())
        if not content:
            return Step(matrix, content, fmpz_poly([1]))
        top, bottom = content * denominator.denom(), denominator.numer() * scale
        common = top.gcd(bottom)
        return Step(matrices.divide(matrix, content), top / common, bottom / common)

    @staticmethod
    def undefined(size: int) -> Step:
        return Step(matrices.identity(size, fmpz_poly([1])), fmpz_poly([1]), fmpz_poly())

    @property
    def size(self) -> int:
        return len(self.matrix)

    @cached_property
    def determinant(self) -> fmpz_poly:
        """The determinant of the integer matrix. Above size 2 it may have the wrong sign."""
        return matrices.determinant(self.matrix)

    @cached_property
    def first_pole(self) -> float:
        """The first n at which T(n) is undefined, or infinity."""
        return first_root(self.denominator)

    @cached_property
    def first_zero(self) -> float:
        """The first n at which T(n) is the zero matrix, or infinity."""
        return first_root(self.numerator)

    @cached_property
    def first_singular(self) -> float:
        """The first n at which the integer matrix has no inverse, or infinity."""
        return first_root(self.determinant)

    def remembered(self, name: str, key: object, make: Callable[[], Fact]) -> Fact:
        """Return ``make()``, or what it gave the last time for this name if the key is the same.

        A walk is examined several times: for its initial values, its delta and its limit's name.
        """
        known = self._facts.get(name)
        if known is None or known[0] != key:
            known = self._facts[name] = key, make()
        return cast(Fact, known[1])

    @cached_property
    def _facts(self) -> dict[str, tuple[object, object]]:
        return {}

    def bound_bits(self, n: int) -> int:
        """Return a bound on the bits that one step before the n-th adds to a product."""
        scalars = [self.numerator, self.denominator]
        return self.size.bit_length() + matrices.bound_bits([*self.matrix, scalars], n)

    def product_bits(self, depth: int) -> int:
        """Return a bound on the bits of the whole product to this depth."""
        return depth * self.bound_bits(depth) * self.size**2

    def is_like(self, other: Step) -> bool:
        """Tell whether the two are equal but for signs, which p/q does not show."""
        scalars = (self.numerator, other.numerator), (self.denominator, other.denominator)
        negated = matrices.entrywise(fmpz_poly.__neg__, other.matrix)
        return self.matrix in (other.matrix, negated) and all(x in (y, -y) for x, y in scalars)

    def at(self, n: int) -> fmpz_mat:
        """Evaluate the integer matrix at n."""
        return fmpz_mat([[entry(n) for entry in row] for row in self.matrix])

    def inverse_transpose(self) -> Step:
        """Return the step whose walk is the inverse transpose of this one's, up to a scalar.

        Its denominator vanishes wherever T has a pole or no inverse.
        """
        adjugate, determinant = matrices.adjugate(self.matrix)
        if not determinant:
            return Step.undefined(self.size)
        adjugate = matrices.divide(adjugate, matrices.content(adjugate, fmpz_poly()))
        forbidden = determinant * self.numerator * self.denominator
        return Step(matrices.transpose(adjugate), fmpz_poly([1]), forbidden)


def first_root(polynomial: fmpz_poly) -> float:
    """Return the least integer root that is not negative, or infinity."""
    if polynomial[0] == 0:
        return 0
    if _has_one_sign(polynomial):
        return inf
    # A step's roots are mostly small, and trying those costs far less than factoring.
    if small := next((n for n in range(1, _SMALL_ROOTS + 1) if not polynomial(n)), None):
        return small
    if _has_one_sign(polynomial(fmpz_poly([_SMALL_ROOTS, 1]))):
        return inf
    return min((int(root) for root, _ in polynomial.roots() if root > 0), default=inf)


def _has_one_sign(polynomial: fmpz_poly) -> bool:
    coefficients = polynomial.coeffs()
    return bool(min(coefficients) >= 0 or max(coefficients) <= 0)
