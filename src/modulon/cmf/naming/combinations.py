"""Names a number L with several constants: L, 1/L or both parts of a quotient combine them."""

from collections.abc import Iterator, Sequence

from flint import arb

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import forms, lattices
from modulon.cmf.naming.forms import Name
from modulon.cmf.naming.relations import Reach
from modulon.cmf.precision import magnitude_bits, working_precision

_UNSEEN_BITS = 48


def names(value: arb, constants: Sequence[Limit], reach: Reach) -> Iterator[Name]:
    """Give the name that each of the three forms has, from the cheapest form to the dearest."""
    size = len(constants) + 1
    for n_above, n_below in ((size, 1), (1, size), (size, size)):
        if name := _name(value, constants, n_above, n_below, reach):
            yield name


def relations_among(numbers: list[arb], reach: Reach) -> list[list[int]]:
    """Find the integer relations among balls that hold on a fifth more bits than LLL saw."""
    known_bits = lattices.known_bits(numbers, reach.working_bits)
    unseen_bits = max(_UNSEEN_BITS, known_bits // 5)
    seen_bits = min(known_bits - unseen_bits, reach.height_bits * len(numbers))
    if seen_bits < len(numbers) or max(map(magnitude_bits, numbers)) > reach.working_bits // 4:
        return []
    return lattices.relations(numbers, seen_bits)


def _name(
    value: arb, constants: Sequence[Limit], n_above: int, n_below: int, reach: Reach
) -> Name | None:
    """Look for a quotient whose parts use only so many of 1 and the constants."""
    with working_precision(reach.working_bits):
        basis = [arb(1), *(c.ball(reach.working_bits) for c in constants)]
        rows = relations_among(basis[:n_above] + [-value * c for c in basis[:n_below]], reach)
        pairs = [[0] * (2 * len(basis)) for _ in rows]
        for pair, row in zip(pairs, rows, strict=True):
            pair[: 2 * n_above : 2], pair[1 : 2 * n_below : 2] = row[:n_above], row[n_above:]
        # 1/pi is also pi/pi^2. The last row of the echelon form has the earliest constants.
        for pair in reversed(lattices.echelon(pairs)):
            if not lattices.dot(pair[1::2], basis).contains(0):
                return forms.quotient(constants, pair[::2], pair[1::2])
    return None
