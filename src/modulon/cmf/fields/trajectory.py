"""The step of a walk through a field: the product of unit steps along a trajectory."""

from __future__ import annotations

import random
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from flint import fmpq, fmpq_mpoly, fmpq_poly

from modulon.cmf.expressions import rational
from modulon.cmf.walks import matrices
from modulon.cmf.walks.matrices import Entry, Matrix
from modulon.cmf.walks.steps import Step
from modulon.errors import InputError

MAX_UNIT_STEPS = 1000

_LONGEST_RUN = 32  # so many unit steps, which are sparse, are best multiplied one at a time
_PLANE = rational.ring(["n", "e"])

Polynomial = TypeVar("Polynomial", fmpq_poly, fmpq_mpoly)
"""Points on a line have coordinates of type fmpq_poly, which is the faster."""


class Quotient(NamedTuple, Generic[Entry]):
    """A matrix of rational functions. A denominator of zero means that it is undefined."""

    entries: Matrix[Entry]
    denominator: Entry

    def reduced(self: Quotient[matrices.Polynomial]) -> Quotient[matrices.Polynomial]:
        """Cancel what the denominator has in common with every entry."""
        if not self.denominator:
            return self
        common = matrices.content(self.entries, self.denominator)
        return Quotient(matrices.divide(self.entries, common), self.denominator / common)


def univariate(matrix: Quotient[fmpq_mpoly]) -> Quotient[fmpq_poly]:
    """Convert a matrix in which only the first variable of its ring occurs."""
    entries = matrices.entrywise(rational.univariate, matrix.entries)
    return Quotient(entries, rational.univariate(matrix.denominator))


class Rule(Hashable, Protocol):
    """The part of a field that makes its matrices. It never changes, so it may key a cache."""

    axes: tuple[str, ...]
    parameters: tuple[str, ...]  # those that have no value yet
    size: int

    def unit_step(self, axis: int, sign: int, point: Sequence[Polynomial]) -> Quotient[Polynomial]:
        """Return the matrix of one step from a point, which lists the axes and then parameters."""

    def substitute(self, values: dict[str, fmpq]) -> Rule:
        """Return the rule with values for some of its parameters."""

    def describe(self) -> Mapping[str, object]:
        """Return the field as a search file writes it."""


def step_along(rule: Rule, start: Sequence[fmpq], trajectory: Sequence[int]) -> Step:
    """Return T(n), the matrix that leads from start + n * trajectory to the next such point."""
    if sum(map(abs, trajectory)) > MAX_UNIT_STEPS:
        raise InputError(f"a trajectory may have at most {MAX_UNIT_STEPS} unit steps")
    line = [fmpq_poly([s, t]) for s, t in zip(start, trajectory, strict=True)]
    product = product_from(rule, line, trajectory) or _as_a_limit(rule, start, trajectory)
    return Step.undefined(rule.size) if product is None else Step.of(*product)


def product_from(
    rule: Rule, start: Sequence[Polynomial], trajectory: Sequence[int]
) -> Quotient[Polynomial] | None:
    """Multiply the unit steps along a trajectory; None if no order is found that defines each."""
    # A path that exhausts the axes from one end seldom meets a pole that holds the whole line.
    axes = range(len(trajectory))
    from_last = _product(rule, start, trajectory, axes[::-1])
    return from_last or _product(rule, start, trajectory, axes)


def _product(
    rule: Rule, start: Sequence[Polynomial], trajectory: Sequence[int], order: range
) -> Quotient[Polynomial] | None:
    one = start[0] ** 0
    units = [Quotient(matrices.identity(rule.size, one), one)]
    for unit in _unit_steps(rule, start, trajectory, order):
        if not unit.denominator:
            return None
        units.append(unit)
    return _multiplied(units)


def _multiplied(factors: list[Quotient[Polynomial]]) -> Quotient[Polynomial]:
    """Multiply by a balanced tree, so that few gcds are taken of the largest polynomials."""
    if len(factors) == 1:
        return factors[0]
    split = len(factors) // 2 if len(factors) > _LONGEST_RUN else -1
    left, right = _multiplied(factors[:split]), _multiplied(factors[split:])
    entries = matrices.multiply(left.entries, right.entries)
    return Quotient(entries, left.denominator * right.denominator).reduced()


def _unit_steps(
    rule: Rule, start: Sequence[Polynomial], trajectory: Sequence[int], order: range
) -> Iterator[Quotient[Polynomial]]:
    """Give the unit steps, each along the first axis of the order on which one is left and defined.

    Where no step is defined, an undefined one is given.
    """
    point, left = list(start), list(trajectory)
    while axes := [axis for axis in order if left[axis]]:
        for axis in axes:
            sign = 1 if left[axis] > 0 else -1
            unit = rule.unit_step(axis, sign, point)
            if unit.denominator:
                break
        yield unit
        point[axis] += sign
        left[axis] -= sign


def _as_a_limit(
    rule: Rule, start: Sequence[fmpq], trajectory: Sequence[int]
) -> Quotient[fmpq_poly] | None:
    """Walk a parallel line a distance e away, where every step is defined, and let e go to 0.

    The poles of the unit steps cancel if the whole step is regular on the line. If it is not, the
    limit is infinite or depends on the side from which it is taken, so two sides must agree.
    """
    first = _limit_from(0, rule, start, trajectory)
    second = first and _limit_from(1, rule, start, trajectory)
    if first is None or second is None:
        return None
    for row, other in zip(first.entries, second.entries, strict=True):
        if [x * second.denominator for x in row] != [x * first.denominator for x in other]:
            return None
    return first


def _limit_from(
    side: int, rule: Rule, start: Sequence[fmpq], trajectory: Sequence[int]
) -> Quotient[fmpq_poly] | None:
    """Return the step's limit as e goes to 0 on the random side of this number; None at a pole."""
    n, e = _PLANE.gens()
    draw = random.Random(side).getrandbits
    point = [s + n * t + e * draw(48) for s, t in zip(start, trajectory, strict=True)]
    path = _unit_steps(rule, point, trajectory, range(len(point))[::-1])
    units: list[Quotient[fmpq_mpoly]] = [unit.reduced() for unit in path]
    if not all(unit.denominator for unit in units):
        return None

    # The product has a pole in e of this order at most, so higher powers vanish in the limit.
    orders = [min(power for _, power in unit.denominator.monoms()) for unit in units]
    pole, ignored = e ** sum(orders), e ** (sum(orders) + 1)
    entries, denominator = matrices.identity(rule.size, e**0), e**0
    for unit, order in zip(units, orders, strict=True):
        entries = matrices.multiply(entries, [[x % ignored for x in row] for row in unit.entries])
        entries = [[x % ignored for x in row] for row in entries]
        denominator *= unit.denominator / e**order % e
        entries, denominator = Quotient(entries, denominator).reduced()
    if any(x % pole for row in entries for x in row):
        return None
    return univariate(Quotient(matrices.divide(entries, pole), denominator))
