"""Small square matrices of polynomials, as lists of rows, over any of FLINT's polynomial rings."""

import operator
from collections.abc import Callable
from functools import reduce
from itertools import chain
from typing import Protocol, Self, TypeAlias, TypeVar

from flint import fmpz_poly


class _Polynomial(Protocol):
    """The arithmetic that fmpz_poly, fmpq_poly and fmpq_mpoly share."""

    def __add__(self, other: Self | int, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __mul__(self, other: Self | int, /) -> Self: ...
    def __truediv__(self, other: Self, /) -> Self: ...
    def gcd(self, other: Self, /) -> Self: ...
    def is_one(self) -> bool: ...


Entry = TypeVar("Entry")
Image = TypeVar("Image")
Polynomial = TypeVar("Polynomial", bound=_Polynomial)
Matrix: TypeAlias = list[list[Entry]]


def identity(size: int, one: Entry) -> Matrix[Entry]:
    return [[operator.mul(one, int(i == j)) for j in range(size)] for i in range(size)]


def entrywise(function: Callable[[Entry], Image], matrix: Matrix[Entry]) -> Matrix[Image]:
    """Apply a function to every entry."""
    return [[*map(function, row)] for row in matrix]


def transpose(matrix: Matrix[Entry]) -> Matrix[Entry]:
    return [list(column) for column in zip(*matrix, strict=True)]


def multiply(left: Matrix[Polynomial], right: Matrix[Polynomial]) -> Matrix[Polynomial]:
    zero = left[0][0] * 0
    columns = [[(k, x) for k, x in enumerate(column) if x] for column in zip(*right, strict=True)]
    return [[sum([row[k] * x for k, x in column], zero) for column in columns] for row in left]


def content(matrix: Matrix[Polynomial], multiple: Polynomial) -> Polynomial:
    """Return the greatest common divisor of the entries and of `multiple`, which may be zero."""
    for entry in chain(*matrix):
        multiple = multiple.gcd(entry)
        if multiple.is_one():
            break
    return multiple


def divide(matrix: Matrix[Polynomial], divisor: Polynomial) -> Matrix[Polynomial]:
    """Divide every entry, which must leave no remainder."""
    return matrix if divisor.is_one() else [[entry / divisor for entry in row] for row in matrix]


def bound_bits(matrix: Matrix[fmpz_poly], last: int) -> int:
    """Return a bound on the bits of the entries' values from n = 0 to `last`."""
    per_degree = (last + 1).bit_length()
    return max(int(x.height_bits() + x.degree() * per_degree + 1) for row in matrix for x in row)


def determinant(matrix: Matrix[Polynomial]) -> Polynomial:
    """Return the determinant. For an odd size it has the wrong sign."""
    if len(matrix) == 2:
        return matrix[0][0] * matrix[1][1] - matrix[0][1] * matrix[1][0]
    return characteristic(matrix)[-1]


def characteristic(matrix: Matrix[Polynomial]) -> list[Polynomial]:
    """Return the terms of the characteristic polynomial, leading first, by Berkowitz's method."""
    terms = [matrix[0][0] * 0 + 1]
    for k, row in enumerate(matrix):
        # The block A of the first k rows and columns gains a row R, a column C and a corner.
        block = matrix[:k]
        left, right, sums = row[:k], [above[k] for above in block], [row[k]]
        for power in range(k):  # sums[power + 1] = R A^power C
            if power % 2:
                right = [_dot(right, above) for above in block]
            elif power:
                left = [_dot(left, column) for column in transpose(block)[:k]]
            sums.append(_dot(left, right))
        later = enumerate([*terms[1:], terms[0] * 0])
        terms = [terms[0], *(term - _dot(sums, terms[j::-1]) for j, term in later)]
    return terms


def adjugate(matrix: Matrix[Polynomial]) -> tuple[Matrix[Polynomial], Polynomial]:
    """Return the adjugate and the determinant, by the Cayley-Hamilton theorem.

    It divides nothing, and for dense polynomials is several times as fast as `inverse`.
    """
    one, *terms, last = characteristic(matrix)
    total = identity(len(matrix), one)
    for k, term in enumerate(terms, 1):
        product = multiply(total, matrix) if k > 1 else matrix
        total = [[-entry for entry in row] for row in product]
        for i, row in enumerate(total):
            row[i] += term * (-1) ** k
    return total, last * (-1) ** len(matrix)


def _dot(left: list[Polynomial], right: list[Polynomial]) -> Polynomial:
    """Add up the products as far as the shorter list goes."""
    total: Polynomial = reduce(operator.add, map(operator.mul, left, right))
    return total


def inverse(matrix: Matrix[Polynomial]) -> tuple[Matrix[Polynomial], Polynomial]:
    """Return the numerators and the denominator of the inverse. It is zero if there is none."""
    size = len(matrix)
    unit = identity(size, matrix[0][0] * 0 + 1)
    rows = [left + right for left, right in zip(matrix, unit, strict=True)]
    denominator = _eliminate(rows)
    return [row[size:] for row in rows], denominator


def _eliminate(rows: Matrix[Polynomial]) -> Polynomial:
    """Run Bareiss's fraction-free Gauss-Jordan elimination in place, and return the last pivot."""
    previous = rows[0][0] * 0 + 1
    for k in range(len(rows)):
        source = next((i for i in range(k, len(rows)) if rows[i][k]), None)
        if source is None:
            return previous * 0
        rows[k], rows[source] = rows[source], rows[k]
        pivot = rows[k][k]
        for row in rows[:k] + rows[k + 1 :]:
            for j in range(k + 1, len(row)):
                row[j] = (pivot * row[j] - row[k] * rows[k][j]) / previous
        previous = pivot
    return previous
