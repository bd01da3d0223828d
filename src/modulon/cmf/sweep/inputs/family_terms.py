"""Computes a(n) and b(n) for many members of a family at once, as arrays of integers.

A member whose terms are not integer polynomials is inflated until they are. That multiplies p and
q alike, so it changes neither the convergents nor whether the member has factorial reduction.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from flint import fmpq_mpoly
from numpy.typing import NDArray

from modulon.cmf.expressions import rational
from modulon.cmf.expressions.rational import RationalFunction
from modulon.cmf.sweep.inputs.spaces import Coordinates, Integers

_LARGEST = 2.0**61  # sums are bounded in doubles, whose rounding this leaves room for


class Term(NamedTuple):
    """A factor times a power of n and powers of the coefficients' numerators and denominators."""

    factor: int
    power: int
    exponents: tuple[int, ...]


class Members(NamedTuple):
    """The terms of some members, as int64 of shape (members, powers of n), lowest power first."""

    a: Integers
    b: Integers
    fit: NDArray[np.bool_]
    """It is false for a bad row, and for a member with a number that is too large."""


class FamilyTerms:
    """The terms of a family, as integer polynomials in n and the parts of its coefficients."""

    def __init__(self, a: RationalFunction, b: RationalFunction) -> None:
        n, *others = a.numerator.context().gens()
        earlier = (a.denominator * b.denominator).compose(n - 1, *others)
        top_a, top_b = a.numerator * b.denominator, b.numerator * a.denominator * earlier
        scale = rational.common_denominator([*top_a.coeffs(), *top_b.coeffs()])
        pairs = zip(top_a.degrees()[1:], top_b.degrees()[1:], strict=True)
        degrees = [max(0, int(in_a), -(-int(in_b) // 2)) for in_a, in_b in pairs]
        self.a = _homogeneous(top_a * scale, degrees)
        self.b = _homogeneous(top_b * scale**2, [2 * degree for degree in degrees])
        self.widths = [1 + max((x.power for x in terms), default=0) for terms in (self.a, self.b)]
        """The numbers of coefficients of a and b, as polynomials in n."""
        self.has_small_factors = all(abs(x.factor) < _LARGEST for x in self.a + self.b)

    def of(self, members: Coordinates) -> Members:
        """Compute the terms of some members. The family must have small factors."""
        parts = np.ascontiguousarray(np.hstack(members).T)
        (a, a_fits), (b, b_fits) = map(partial(_evaluated, parts), (self.a, self.b), self.widths)
        return Members(a, b, a_fits & b_fits & members.denominators.all(axis=1))


def _homogeneous(polynomial: fmpq_mpoly, degrees: list[int]) -> list[Term]:
    """List the terms of the polynomial times each coefficient's denominator to its degree."""
    terms = []
    for (power, *own), factor in polynomial.terms():
        rest = (degree - exponent for degree, exponent in zip(degrees, own, strict=True))
        terms.append(Term(int(factor.p), int(power), tuple(map(int, (*own, *rest)))))
    return terms


@np.errstate(over="ignore", invalid="ignore")
def _evaluated(
    parts: Integers, terms: list[Term], width: int
) -> tuple[Integers, NDArray[np.bool_]]:
    """Return the sums, and which are right. An int64 may wrap, so its size is bounded apart."""
    count, sizes = parts.shape[1], np.abs(parts, dtype=float)
    sums = np.zeros((width, count), np.int64)
    bound, are_ones = np.zeros(count), (parts == 1).all(axis=1)
    for factor, power, exponents in terms:
        value, size = np.full(count, factor), np.full(count, float(abs(factor)))
        for k, exponent in enumerate(exponents):
            if exponent and not are_ones[k]:
                value *= parts[k] ** exponent
                size *= sizes[k] ** exponent
        sums[power] += value
        bound += size
    return sums.T, bound < _LARGEST
