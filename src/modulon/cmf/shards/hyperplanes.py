"""The hyperplanes of a field: the linear factors of its denominators and determinants."""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple, TypeVar

from flint import fmpq, fmpz

from modulon.cmf.expressions.rational import common_denominator
from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.fields.trajectory import Rule
from modulon.cmf.shards.factors import factors_of

Coordinate = TypeVar("Coordinate", int, fmpq)


class Hyperplane(NamedTuple):
    """The points x with normal . x + offset = 0. It prints as that left side, as in "x0 - y0 + 1".

    The numbers have no common factor, and the first that is not zero is positive.
    """

    normal: tuple[int, ...]
    offset: int
    axes: tuple[str, ...]

    def slope(self, vector: Sequence[Coordinate]) -> Coordinate:
        """Return the linear part at a vector."""
        total: Coordinate = sum(map(operator.mul, self.normal, vector))
        return total

    def value(self, point: Sequence[Coordinate]) -> Coordinate:
        return self.slope(point) + self.offset

    def meets(self, shift: Sequence[fmpq]) -> bool:
        """Tell whether it holds a point of the lattice shift + Z^d."""
        value = sum((a * x for a, x in zip(self.normal, shift, strict=True) if a), fmpq())
        return ((value + self.offset) / math.gcd(*self.normal)).q == 1

    def __str__(self) -> str:
        terms = [f"{fmpz(a)}*{axis}" for a, axis in zip(self.normal, self.axes, strict=True) if a]
        text = " + ".join(["", *terms, *([str(fmpz(self.offset))] if self.offset else [])])
        return text.replace("+ -", "- ").replace(" 1*", " ").removeprefix(" + ")


def hyperplanes_of(rule: Rule, shift: Sequence[fmpq]) -> list[Hyperplane]:
    """List the hyperplanes that meet the lattice shift + Z^d. Parallel ones are neighbours.

    A parameter without a value is taken to be generic, so no hyperplane that has one is listed.
    It raises an `InputError` if the field is too large to factor.
    """
    return [hyperplane for hyperplane in _hyperplanes(rule) if hyperplane.meets(shift)]


def crosses_every_factor(rule: Rule, direction: Sequence[int]) -> bool:
    """Tell whether each unit step is sure to be regular at most points of any line this way."""
    if isinstance(rule, HypergeometricRule):  # its factors are all linear
        return all(hyperplane.slope(direction) for hyperplane in _hyperplanes(rule))
    for factor in factors_of(rule):
        degree = factor.total_degree()
        leading = {powers: c for powers, c in factor.terms() if sum(powers) == degree}
        if not factor.context().from_dict(leading)(*direction):
            return False
    return True


@lru_cache(maxsize=16)
def _hyperplanes(rule: Rule) -> list[Hyperplane]:
    found = _of_pfq(rule) if isinstance(rule, HypergeometricRule) else _linear_factors(rule)
    return sorted(found, key=_order)


def _order(hyperplane: Hyperplane) -> tuple[object, ...]:
    """Put those with the fewest axes first, and then follow the order of the axes."""
    support = [k for k, a in enumerate(hyperplane.normal) if a]
    return len(support), support, hyperplane


def _of_pfq(rule: HypergeometricRule) -> Iterator[Hyperplane]:
    upper, lower = range(rule.p), range(rule.p, rule.p + rule.q)

    def hyperplane(added: Sequence[int], subtracted: Sequence[int], offset: int) -> Hyperplane:
        normal = [0] * len(rule.axes)
        for k in (*added, *subtracted):
            normal[k] = 1 if k in added else -1
        return Hyperplane(tuple(normal), offset, rule.axes)

    for k in lower if rule.size == 1 else (*upper, *lower):  # x_i cancels from a 1 x 1 matrix
        yield hyperplane([k], [], 0)
    for i, j, offset in product(upper, lower, (0, 1)):
        yield hyperplane([i], [j], offset)
    if rule.p == rule.q + 1 and rule.z == 1:
        yield hyperplane(upper, lower, rule.q - 1)
        yield hyperplane(upper, lower, rule.q)


def _linear_factors(rule: Rule) -> Iterator[Hyperplane]:
    n_axes = len(rule.axes)
    for factor in factors_of(rule):
        if factor.total_degree() == 1 and not any(factor.degrees()[n_axes:]):
            monic = factor / factor.leading_coefficient()
            terms = (monic * common_denominator(monic.coeffs())).terms()
            by_axis = {(*powers[:n_axes], 1).index(1): int(c.p) for powers, c in terms}
            normal = tuple(by_axis.get(k, 0) for k in range(n_axes))
            yield Hyperplane(normal, by_axis.get(n_axes, 0), rule.axes)
