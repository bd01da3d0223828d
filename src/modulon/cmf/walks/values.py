"""Exact values of p/q, and the differences between them in ball arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flint import arb, fmpq, fmpz, fmpz_mat

WORKING_BITS = 576
"""This precision holds all the digits of a `Delta.value`."""
WIDTH_BITS = 16
"""The width of an enclosure of the limit is known to this many bits."""

_NEGLIGIBLE_BITS = 540  # an error this far below p/q shows in no digit of a `Delta.value`
_GAP_BITS = 40
_SPARE_BITS = 24


class Value(NamedTuple):
    """The fraction p/q as it is given. An fmpq would take its gcd again."""

    p: fmpz
    q: fmpz

    @staticmethod
    def of(matrix: fmpz_mat) -> Value:
        """Read p and q from rows * product * columns, which has one column or two."""
        return Value(matrix[0, 0], matrix[1, matrix.ncols() - 1])

    def reduced(self) -> Value:
        """Return the fraction in lowest terms with q > 0, or as it is if q is 0."""
        if not self.q:
            return self
        fraction = fmpq(self.p, self.q)
        return Value(fraction.p, fraction.q)

    def ball(self) -> arb:
        return arb(self.p) / self.q

    def difference_to(self, later: Value) -> Difference:
        top = self.q * later.p - self.p * later.q
        return Difference(arb(top) / (arb(later.q) * self.q), arb(later.q))


class Difference(NamedTuple):
    """A later value of a walk, minus p/q. For the value at twice the depth it is called the gap."""

    distance: arb
    """It has a sign, and is NaN if the later q is 0."""
    q: arb
    """Only the sign of this later q matters."""


class Sample(NamedTuple):
    """A later value of a walk: the product to this depth, read with these columns."""

    depth: int
    columns: fmpz_mat


def are_accurate(differences: Sequence[Difference], value: Value) -> bool:
    """Whether more precision would change neither delta nor the digits of the limit.

    The first of the differences is the gap.
    """
    distances = [difference.distance for difference in differences]
    gap = distances[0]
    if not all(map(arb.is_finite, distances)) or gap.rel_accuracy_bits() < _GAP_BITS + _SPARE_BITS:
        return False
    width = max((distance - gap).abs_lower() for distance in distances)
    allowed = negligible_error(value, gap) + width * arb((1, -WIDTH_BITS))
    return all(distance.rad() < allowed * arb((1, -_SPARE_BITS)) for distance in distances)


def negligible_error(value: Value, gap: arb) -> arb:
    """Return an error in the limit that is too small to show in delta or in the limit's digits."""
    return (abs(gap) * arb((1, -_GAP_BITS))).min(abs(value.ball()) * arb((1, -_NEGLIGIBLE_BITS)))
