"""Products of many matrices on FLINT, by a balanced tree."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import TypeVar

from flint import arb_mat, fmpz, fmpz_mat

Factor = TypeVar("Factor", bound=fmpz_mat | arb_mat)


def multiply(factors: Sequence[Factor]) -> Factor:
    """Return the product of one or more matrices of integers or of balls."""
    while len(factors) > 1:
        factors = _pair_up(factors)
    return factors[0]


def multiply_primitive(factors: Sequence[fmpz_mat]) -> fmpz_mat:
    """Return the product up to a positive factor.

    Most of the size of a long product is a common factor of its entries. Taking it out of a few
    middle-sized products makes the top of the tree and the final gcd several times smaller.
    """
    while len(factors) > 20:
        factors = _pair_up(factors)
    return multiply([_primitive(factor) for factor in factors])


def _pair_up(factors: Sequence[Factor]) -> list[Factor]:
    products: list[Factor] = [*map(operator.mul, factors[::2], factors[1::2])]
    return [*products, factors[-1]] if len(factors) % 2 else products


def _primitive(matrix: fmpz_mat) -> fmpz_mat:
    entries = matrix.entries()
    if entries[-1].bit_length() < 2000:  # below this the gcd costs more than it saves
        return matrix
    return matrix / reduce(fmpz.gcd, entries, fmpz(0))
