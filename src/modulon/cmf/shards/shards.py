"""Lists the shards of a field."""

from collections.abc import Sequence

from flint import fmpq

from modulon.cmf.fields.trajectory import Rule


class Shard:
    """The points of a lattice that lie on the same side of every hyperplane."""


def shards_of(rule: Rule, shift: Sequence[fmpq], *, symmetric: bool) -> list[Shard]:
    """List the shards of the lattice shift + Z^d, or one of each orbit of them."""
    raise NotImplementedError
