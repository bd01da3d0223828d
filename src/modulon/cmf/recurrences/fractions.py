"""The deflated continued fraction of a 2 x 2 walk."""

from typing import NamedTuple

from flint import fmpz_mat, fmpz_poly

from modulon.cmf.walks.walk import Walk


class Deflated(NamedTuple):
    """The fraction a(0) + b(1)/(a(1) + ...), with nothing left to divide out, and its walk."""

    a: fmpz_poly
    b: fmpz_poly
    mobius: fmpz_mat
    """It takes the convergent at depth N to the walk's value at depth N + `lag`."""
    lag: int


def fraction_of(walk: Walk) -> Deflated:
    """Turn a second-order walk into a continued fraction, or raise a `WalkError` that says why."""
    raise NotImplementedError
