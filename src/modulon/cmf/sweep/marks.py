"""What a row says about its limit: the mark for a rational or quadratic one, and its name."""

from __future__ import annotations

import functools

from modulon.cmf import relations
from modulon.cmf.limits import Limit
from modulon.cmf.sweep.rows import Row


def mark(row: Row) -> None:
    """Fills in `kind`, and `identified` with it. The ranking needs this much."""
    if row["value"] and (found := _algebraic(row["value"])):
        row["kind"], row["identified"] = ("rational", "quadratic")[found[0] - 1], found[1]
    elif 4 * row["q_bits"] < row["depth"]:
        # Such a walk converges too slowly for LLL, but its q grows like a power of the depth. On
        # the way to an irrational number q grows exponentially: by 0.69 bits a step for PCF(1, 1).
        row["kind"] = "rational"


def name(row: Row, constants: tuple[Limit, ...]) -> None:
    """Fills in `identified` for a marked row, if its limit is a Mobius image of a constant."""
    if row["value"] and not row["kind"]:
        row["identified"] = _mobius(row["value"], constants)


# The walks of one field mostly share a few limits.
@functools.lru_cache(maxsize=1024)
def _algebraic(value: str) -> tuple[int, str] | None:
    return relations.algebraic(relations.ball_of(value))


@functools.lru_cache(maxsize=1024)
def _mobius(value: str, constants: tuple[Limit, ...]) -> str | None:
    return relations.mobius(relations.ball_of(value), constants)
