"""Whether a walk converges: decided exactly for 2 x 2 steps, judged from its values otherwise."""

from __future__ import annotations

from collections.abc import Iterable

from flint import arb, fmpz_poly

from modulon.cmf import matrices
from modulon.cmf.walks import Walk

_PREVIOUS = fmpz_poly([-1, 1])


def oscillates(walk: Walk) -> bool:
    """True if p/q of a 2 x 2 walk that reads one column has no limit, finite or infinite.

    That column obeys c(n+1) = a(n) c(n) + b(n) c(n-1), and the continued fraction of a and b
    converges or not by the leading term of the rational function 1 + 4 b(n) / (a(n) a(n-1)):
      positive   it converges unless the function grows faster than n^2 (Stern and Stolz);
      negative   it converges only if the function is no further below zero than -1 / (4 n^2).
    """
    matrix, determinant = walk.step.matrix, walk.step.determinant
    x, y = walk.columns[0, 0], walk.columns[1, 0]
    if x:  # change to a basis whose last vector is the column
        matrix = matrices.multiply(matrix, [[0, x], [1, y]])
        matrix = matrices.multiply([[-y, x], [1, 0]], matrix)
        determinant = determinant * x * x
    (top_left, top_right), (_, bottom_right) = matrix
    before = top_right(_PREVIOUS)
    a = bottom_right * before + top_right * top_left(_PREVIOUS)
    if not a:
        return True
    bottom = a * a(_PREVIOUS)
    top = bottom - 4 * top_right * (before * determinant)(_PREVIOUS)
    growth, lead = top.degree() - bottom.degree(), top.leading_coefficient()
    if lead >= 0:
        return bool(growth > 2)
    return bool(growth > -2 or (growth == -2 and -4 * lead > bottom.leading_coefficient()))


def runs_away(value: arb, halfway: arb, gap: arb) -> bool:
    """True if p/q grows at least as log N does, from its moves by depths 3N/2 and 2N.

    Under logarithmic growth the second move is log(4/3) / log(3/2) = 0.7095 times the first.
    """
    growing = abs(value + gap) > 1.02 * abs(value)
    return bool(growing and abs(gap - halfway) > 0.7 * abs(halfway))


def wanders(value: arb, gap: arb) -> bool:
    """True if not even the leading digit of p/q has settled."""
    return not abs(gap) < (abs(value) / 4).max(1)


def is_doubtful(value: arb, moves: Iterable[arb]) -> bool:
    """True unless every later value is within a hundredth of this one (or of 1, if larger)."""
    return not all(100 * abs(move) < abs(value).max(1) for move in moves)
