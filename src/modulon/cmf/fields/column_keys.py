"""The digits of a walk's column that have settled, as a key that walks with one limit share.

LLL sees the key and nothing else. So it runs once for each limit, and the rows that it proposes for
a walk do not depend on which walks came before.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from flint import arb, fmpz

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import relations
from modulon.cmf.precision import working_precision

Rows: TypeAlias = tuple[tuple[int, ...], ...]

# With fewer bits of the column for each number in the relation, even small rows would be missed.
_LEAST_BITS_PER_NUMBER = 24
_ERROR_PER_CHANGE = 16  # the error is taken to be so many times what the last quarter changed
_BITS_STEP = 8  # bits are rounded down, so that walks which converge about as fast share a key
_DROPPED_BITS = _BITS_STEP + 4  # the most that this, the pivot and rounding the entries can cost
# Columns often hold simple numbers, so both thresholds are far from any: 1/phi and 1/phi^2.
_PIVOT_THOUSANDTHS, _ROUNDING_MILLIONTHS = 618, 381_966


class ColumnKey(NamedTuple):
    """The column over its pivot is `entries` / 2^bits, to within 2^(1 - bits)."""

    bits: int
    entries: tuple[int, ...]

    def balls(self) -> list[arb]:
        return [arb((x, -self.bits), (1, 1 - self.bits)) for x in self.entries]


def key_of(before: Sequence[fmpz], after: Sequence[fmpz]) -> ColumnKey | None:
    """Make the key of a column at 3/4 of the depth and at the depth; None if a pivot is 0."""
    least = _PIVOT_THOUSANDTHS * max(map(abs, after))
    pivot = next(k for k, x in enumerate(after) if 1000 * abs(x) >= least)
    early, late = before[pivot], after[pivot]
    if not (early and late):
        return None
    change = max(abs(x * early - y * late) for x, y in zip(after, before, strict=True))
    bits = relations.column_bits(len(after))
    if change:
        bits = min(bits, (abs(early * late) // (_ERROR_PER_CHANGE * change)).bit_length() - 1)
    bits = max(0, bits - bits % _BITS_STEP)
    offset, scale = _ROUNDING_MILLIONTHS * late, 10**6 << bits
    return ColumnKey(bits, tuple(int((x * scale + offset) // (10**6 * late)) for x in after))


def is_sharp(bits: int, size: int) -> bool:
    """Tell whether a key of so many bits would show small rows, if there were any."""
    return bits >= 2 * size * _LEAST_BITS_PER_NUMBER


@lru_cache(maxsize=4096)
def rows_for(target: Limit, key: ColumnKey) -> Rows | None:
    """Propose rows that lead a column to the target. A key of too few bits costs no LLL."""
    with working_precision(relations.column_bits(len(key.entries))):
        rows = relations.rows_leading_to(target, key.balls(), _DROPPED_BITS)
    return tuple(map(tuple, rows)) if rows else None
