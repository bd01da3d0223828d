"""Carries initial values from a start near the origin to a far one, where LLL would miss them.

If U leads the walk from one start to a limit, then U W mostly leads the parallel walk from another
start there too, where W is the field's matrix from the first start to the second.
"""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

from flint import fmpq, fmpq_mat, fmpq_poly, fmpz_mat

from modulon.cmf.fields.column_keys import Rows
from modulon.cmf.fields.trajectory import MAX_UNIT_STEPS, Rule, product_from, step_along
from modulon.cmf.walks.steps import Step

Point: TypeAlias = tuple[fmpq, ...]
Integers: TypeAlias = Any
"""An integer, or a NumPy array of int64 with an entry for each start."""

MAX_ROW_BITS = 14_000  # Python neither prints nor parses an integer of over 4,300 digits
# An offset of more bits is over MAX_UNIT_STEPS away from each of its nearer ones.
_MOST_BITS = MAX_UNIT_STEPS.bit_length() + 1


def nearer_offsets(offsets: Sequence[Integers]) -> list[tuple[list[Integers], Integers]]:
    """Return three offsets that are nearer to the origin, each with whether it is to be used.

    `offsets` has ceil(start) - 1 for each axis. The nearer ones keep no bit, one bit and two bits
    of the largest. An offset of two bits or fewer is near enough, and uses none.
    """
    either = reduce(operator.or_, map(abs, offsets))
    length = sum((either >> k) != 0 for k in range(_MOST_BITS + 1))
    is_far = (length > 2) & (length <= _MOST_BITS)
    found = []
    for n_kept in range(3):
        nearer = [x >> ((length - n_kept) * is_far) for x in offsets]
        distance = sum(abs(x - y) for x, y in zip(offsets, nearer, strict=True))
        found.append((nearer, is_far & (distance <= MAX_UNIT_STEPS)))
    return found


def nearer_starts(start: Point) -> list[Point]:
    """Return the starts from which rows are carried to this one, from the origin outwards."""
    offsets = [int(x.ceil()) - 1 for x in start]
    return [
        tuple(x - old + new for x, old, new in zip(start, offsets, nearer, strict=True))
        for nearer, is_used in nearer_offsets(offsets)
        if is_used
    ]


def matrix_along(rule: Rule, start: Point, offsets: Sequence[int]) -> fmpz_mat | None:
    """Return the matrix from a point to the one so far on, up to a factor; None at a pole."""
    product = product_from(rule, [fmpq_poly([x]) for x in start], offsets)
    step = Step.of(*product) if product else step_along(rule, start, offsets)
    return step.at(0) if min(step.first_pole, step.first_zero) > 0 else None


def carried(rows: Rows, way: fmpz_mat, inverse_transpose: bool) -> Rows | None:
    """Multiply rows by the matrix of the way, or by its inverse transpose.

    The result has no common factor, and its second row leads with a positive entry. It is None if
    the matrix is singular, or an entry has more than MAX_ROW_BITS bits.
    """
    if not way.det():
        return None
    matrix = fmpq_mat(way).inv().transpose().numer_denom()[0] if inverse_transpose else way
    top, bottom = ([*map(int, row)] for row in (fmpz_mat([*map(list, rows)]) * matrix).tolist())
    common = math.gcd(*top, *bottom) * (1 if next(filter(None, bottom)) > 0 else -1)
    top, bottom = ([x // common for x in row] for row in (top, bottom))
    is_short = max(map(int.bit_length, top + bottom)) <= MAX_ROW_BITS
    return (tuple(top), tuple(bottom)) if is_short else None
