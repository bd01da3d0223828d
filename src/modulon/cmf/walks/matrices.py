"""Small square matrices of polynomials, as lists of rows, over any of FLINT's polynomial rings."""

from __future__ import annotations

from typing import Any

Matrix = list[list[Any]]


def identity(size: int, one: Any) -> Matrix:
    return [[one * int(row == column) for column in range(size)] for row in range(size)]


def transpose(matrix: Matrix) -> Matrix:
    return [list(column) for column in zip(*matrix, strict=True)]


def multiply(left: Matrix, right: Matrix) -> Matrix:
    zero = left[0][0] * 0
    columns = [[(k, x) for k, x in enumerate(column) if x] for column in zip(*right, strict=True)]
    return [[sum([row[k] * x for k, x in column], zero) for column in columns] for row in left]


def content(matrix: Matrix, multiple: Any) -> Any:
    """The greatest common divisor of the entries and of `multiple`, which may be zero."""
    for row in matrix:
        for entry in row:
            multiple = multiple.gcd(entry)
            if multiple == 1:
                return multiple
    return multiple


def divide(matrix: Matrix, divisor: Any) -> Matrix:
    """The exact quotient of every entry."""
    return matrix if divisor == 1 else [[entry / divisor for entry in row] for row in matrix]


def bound_bits(matrix: Matrix, last: int) -> int:
    """A bound on the bits of the entries, integer polynomials, from 0 to `last`."""
    per_degree = (last + 1).bit_length()
    return max(int(x.height_bits() + x.degree() * per_degree + 1) for row in matrix for x in row)


def determinant(matrix: Matrix) -> Any:
    """The determinant, up to its sign."""
    if len(matrix) == 2:
        return matrix[0][0] * matrix[1][1] - matrix[0][1] * matrix[1][0]
    return _eliminate([list(row) for row in matrix])


def inverse(matrix: Matrix) -> tuple[Matrix, Any]:
    """Numerators and denominator of the inverse. The denominator is zero if there is none."""
    size = len(matrix)
    unit = identity(size, matrix[0][0] * 0 + 1)
    rows = [left + right for left, right in zip(matrix, unit, strict=True)]
    denominator = _eliminate(rows)
    return [row[size:] for row in rows], denominator


def _eliminate(rows: Matrix) -> Any:
    """Bareiss's fraction-free Gauss-Jordan elimination, in place. Returns the last pivot."""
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
