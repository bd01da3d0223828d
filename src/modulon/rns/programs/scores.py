"""The scores of a walk from its exact product, for the walks on which floats fail."""

import math
from collections.abc import Sequence

from modulon.rns import reference
from modulon.rns.programs.bytecode import interpret
from modulon.rns.programs.route import Route


def exact_scores(route: Route, shift: Sequence[int], depth: int) -> tuple[float, float]:
    """Compute `reference.scores` by a product tree on FLINT, for a walk with steps and no pole."""
    from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

    m, values = route.program.m, [*map(fmpq, route.constants)]

    def product(first: int, end: int) -> tuple[fmpz_mat, fmpz]:
        """Multiply the steps from `first` to `end`, into an integer matrix and its denominator."""
        if end - first == 1:
            x = [*map(fmpq, route.point(shift, first))]
            entries = interpret(route.program, x, values, lambda value: 1 / value)
            return fmpq_mat(m, m, entries).numer_denom()
        middle = (first + end) // 2
        (left, under_left), (right, under_right) = product(first, middle), product(middle, end)
        return left * right, under_left * under_right

    matrix, denominator = product(0, depth)
    square = int(sum(entry**2 for entry in matrix.entries()))
    log_norm = reference.log_magnitude(square) / 2 - reference.log_magnitude(int(denominator))
    above, below = int(matrix[0, 1]) if m > 1 else 0, int(matrix[0, 0])
    return log_norm, abs(reference.ratio(above, below)) if below else math.inf
