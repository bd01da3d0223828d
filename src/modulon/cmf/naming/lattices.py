"""Finds integer relations among balls by LLL, which sees only their leading bits."""

from collections.abc import Sequence

from flint import arb, fmpz, fmpz_mat

from modulon.cmf.precision import bit_length


def known_bits(numbers: Sequence[arb], if_exact: int) -> int:
    """Return how many binary places are known of the widest of some finite balls."""
    radius = max(x.rad() for x in numbers)
    return -bit_length(radius) if radius > 0 else if_exact


def fixed_point(numbers: Sequence[arb], bits: int) -> list[fmpz]:
    """Return the floor of each midpoint times 2^bits."""
    scale = arb((1, bits))
    return [(x.mid() * scale).mid().floor().fmpz() for x in numbers]


def relations(numbers: Sequence[arb], seen_bits: int) -> list[list[int]]:
    """Reduce on `seen_bits` places, and return the rows that are relations on all known places."""
    indices = range(len(numbers))
    lattice: list[list[int | fmpz]] = [
        [*(int(i == j) for j in indices), x] for i, x in enumerate(fixed_point(numbers, seen_bits))
    ]
    rows = ([int(x) for x in row[:-1]] for row in fmpz_mat(lattice).lll().tolist())
    return [row for row in rows if dot(row, numbers).contains(0)]


def dot(integers: Sequence[int | fmpz], numbers: Sequence[arb]) -> arb:
    return sum((k * x for k, x in zip(integers, numbers, strict=True)), arb(0))


def echelon(rows: Sequence[Sequence[int]]) -> list[list[int]]:
    """Combine independent rows so that each ends in more zeros than the one before it."""
    reduced = fmpz_mat([[*reversed(row)] for row in rows]).rref()[0]
    return [[int(x) for x in reversed(row)] for row in reduced.tolist()]
