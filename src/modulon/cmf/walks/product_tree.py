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
    return multiply([primitive(x) if _is_long(x) else x for x in factors])


def _pair_up(factors: Sequence[Factor]) -> list[Factor]:
    products: list[Factor] = [*map(operator.mul, factors[::2], factors[1::2])]
    return [*products, factors[-1]] if len(factors) % 2 else products


def _is_long(matrix: fmpz_mat) -> bool:
    return matrix.entries()[-1].bit_length() >= 2000  # below this a gcd costs more than it saves


def primitive(matrix: fmpz_mat) -> fmpz_mat:
    """Divide a matrix that is not 0 by the common factor of its entries."""
    return matrix / reduce(fmpz.gcd, matrix.entries(), fmpz(0))
