"""Keeps the matrices U that take one fraction's minimal solution, and so its limit, to the other's.

Every U does so, unless the ratio of the two solutions is only a power n^g. A U can change g by an
integer, and with it which solution is the smaller. Thus one relates PCF(1, 9n^2) to PCF(5, 9n^2),
whose limits hold pi/sqrt(3) - log(2) and pi/sqrt(3) + log(2).

In bases that keep the two solutions apart, a U of determinant 1 grows like n^((g1 + g2)/2) if it
takes the minimal solution to a larger one, and otherwise like n^(|g1 - g2|/2).
"""

from fractions import Fraction
from itertools import chain

from flint import fmpz_mat, fmpz_poly

from modulon.cmf.equivalences.systems import System
from modulon.cmf.walks import matrices
from modulon.cmf.walks.matrices import Matrix


def may_be_exchanged(system: System) -> bool:
    """Tell whether a fraction converges like a rational power of n."""
    infinity = system.infinity
    is_power = infinity.convergence == "power" and infinity.mixes
    return is_power and bool(infinity.rational_exponent)


def kept(
    basis: list[list[fmpz_poly]],
    systems: tuple[System, System],
    folds: tuple[int, int],
    degree: int,
) -> list[list[fmpz_poly]]:
    """Return a basis of those U that keep the minimal solution. `degree` is that of det U."""
    first, second = map(_separating_basis, systems, folds)
    inverse = matrices.adjugate(first)[0]
    degree += matrices.determinant(first).degree() + matrices.determinant(second).degree()
    one, other = (system.infinity.rational_exponent or Fraction(0) for system in systems)
    images = [
        [*chain(*matrices.multiply(matrices.multiply(inverse, [u[:2], u[2:]]), second))]
        for u in basis
    ]
    highest = max((entry.degree() for entry in chain(*images)), default=0)
    too_high = range(int(degree + abs(one - other)) // 2 + 1, highest + 1)
    rows = [[image[j][power] for image in images] for power in too_high for j in range(4)]
    if not rows:
        return basis
    kernel, nullity = fmpz_mat(rows).nullspace()
    return [
        [
            sum((u[j] * x for u, x in zip(basis, weights, strict=True)), fmpz_poly())
            for j in range(4)
        ]
        for weights in kernel.transpose().tolist()[:nullity]
    ]


def _separating_basis(system: System, fold: int) -> Matrix[fmpz_poly]:
    """Return a basis in which the two solutions (x(n), 1) have different directions at infinity.

    If the ratio alternates, x grows like +-sqrt(b). Otherwise both x are -a/2 to first order.
    """
    (_, b), (denominator, a) = system.step
    n, zero = fmpz_poly([0, fold]), fmpz_poly()
    if system.infinity.leading == -1:
        return [[n ** b.degree(), zero], [zero, n ** ((b.degree() + denominator.degree()) // 2)]]
    top, bottom = (x.leading_coefficient() * n ** x.degree() for x in (a, denominator))
    return [[top, -top * n], [zero, 2 * bottom * n]]
