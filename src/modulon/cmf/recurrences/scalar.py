"""The linear recurrence that a column of a walk's product obeys."""

from flint import fmpz_poly

from modulon.cmf.walks.walk import Walk


def recurrence_of(walk: Walk) -> list[fmpz_poly]:
    """Return c_j with sum c_j(n) w(n + j) = 0, where w(n) is the walk's column at depth n."""
    raise NotImplementedError
