"""Derives parametric steps, which are the symbolic work that many walks share.

A parametric step is a step, its denominator and its reading, as polynomials in a few variables. A
walk substitutes start + slope * n for each variable. A family has one parametric step, and a field
has one for each trajectory. A walk that shares nothing has its own, in n alone.
"""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mpoly, fmpz, fmpz_mat, fmpz_poly
from numpy.typing import NDArray

from modulon.cmf.expressions import rational
from modulon.cmf.expressions.rational import RationalFunction
from modulon.cmf.fields import trajectory
from modulon.cmf.fields.reading import Reading
from modulon.cmf.fields.trajectory import Quotient, Rule
from modulon.cmf.walks import matrices
from modulon.cmf.walks.walk import Walk, reads_one_column

_MAX_TERMS = 50_000
_TERMS_PER_WALK = 100  # this many take as long to derive as the step of one walk does


class ParametricStep(NamedTuple):
    """Holds polynomials for the entries of a step, its denominator, the rows and the columns.

    The last variable is the common denominator of a walk's starts. It makes the polynomials
    homogeneous in the starts, which can then be scaled to integers.
    """

    exponents: NDArray[np.uint16]
    """The table [term][variable], in descending order within each polynomial."""
    factors: list[int]
    """The coefficient of each term."""
    lengths: list[int]
    """The number of terms of each polynomial."""
    degree: int
    """The highest degree in the variables that move with n."""
    fixed_degree: int
    """The highest degree in the other variables."""
    norm_bits: int
    """The bit length of the largest sum of the magnitudes of one polynomial's factors."""


def of_family(a: RationalFunction, b: RationalFunction) -> ParametricStep:
    """Derive the step in the coefficients and in n, for which a walk substitutes 1 + n."""
    context = a.numerator.context()
    zero, common = context.constant(0), a.denominator * b.denominator
    entries = [[zero, b.numerator * a.denominator], [common, a.numerator * b.denominator]]
    top, bottom = (part.subs({"n": 0}) for part in a)
    is_n = [name == "n" for name in context.names()]
    step: Quotient[fmpq_mpoly] = Quotient(entries, common).reduced()
    rows, columns = [[bottom, top], [zero, bottom]], fmpz_mat([[0, 0], [1, 1]])
    return _parametric_step(step, rows, columns, moving=is_n, scaled=[not x for x in is_n])


def of_trajectory(
    rule: Rule, reading: Reading, direction: Sequence[int], n_walks: int
) -> ParametricStep | None:
    """Derive the step in the axes, or return None if the walks are sooner prepared one by one."""
    n_axes, allowed = len(rule.axes), min(_MAX_TERMS, _TERMS_PER_WALK * n_walks)
    if sum(map(abs, direction)) > trajectory.MAX_UNIT_STEPS or allowed < 4 * _TERMS_PER_WALK:
        return None
    general_start = [fmpq(1, 1009 + 2 * axis) for axis in range(n_axes)]
    sample = reading.walk(trajectory.step_along(rule, general_start, direction)).step
    degree = max(entry.degree() for row in sample.matrix for entry in row)
    if rule.size**2 * math.comb(max(degree, 1) + n_axes, n_axes) > allowed:
        return None
    step = trajectory.product_from(rule, rational.ring(rule.axes).gens(), direction)
    if step and reading.inverse_transpose:
        step = _inverse_transpose(step)
    if step is None:
        return None
    moving = [x != 0 for x in direction]
    return _parametric_step(step, reading.rows.tolist(), reading.columns, moving, [True] * n_axes)


def of_walk(walk: Walk) -> ParametricStep:
    """Convert one walk's step, in n alone. Of the denominator, only its first root is kept."""

    def polynomial(x: fmpz_poly) -> fmpq_mpoly:
        return rational.LINE.from_dict({(k,): c for k, c in enumerate(x.coeffs()) if c})

    pole = walk.step.first_pole
    denominator = polynomial(fmpz_poly([-int(pole), 1] if pole < 1 << 32 else [1]))
    step = Quotient([[*map(polynomial, row)] for row in walk.step.matrix], denominator)
    return _parametric_step(step, walk.rows.tolist(), walk.columns, moving=[True], scaled=[False])


def _inverse_transpose(step: Quotient[fmpq_mpoly]) -> Quotient[fmpq_mpoly] | None:
    """The result's denominator vanishes wherever the step may have a pole or no inverse."""
    adjugate, determinant = matrices.inverse(step.entries)
    if not determinant:
        return None
    adjugate = matrices.divide(adjugate, matrices.content(adjugate, determinant * 0))
    return Quotient(matrices.transpose(adjugate), determinant * step.denominator)


def _parametric_step(
    step: Quotient[fmpq_mpoly],
    initial_rows: Sequence[Sequence[fmpz | fmpq_mpoly]],
    projection: fmpz_mat,
    moving: list[bool],
    scaled: list[bool],
) -> ParametricStep:
    """`moving` marks the variables that move with n, and `scaled` those that have a denominator."""
    entries, one = step.entries, step.denominator**0
    width = 1 if reads_one_column(projection) else 2
    rows = [[one * x for x in row] for row in initial_rows]
    columns = [[one * x for x in row[:width]] for row in projection.tolist()]
    if len(columns) == 2 and width == 1:  # change to a basis whose last vector is that column
        [x], [y], zero = *columns, one * 0
        columns = [[zero], [one]]
        if x:
            basis, adjugate = [[zero, x], [one, y]], [[-y, x], [one, zero]]
            entries = matrices.multiply(adjugate, matrices.multiply(entries, basis))
            rows = matrices.multiply(rows, basis)
        else:
            rows = [[entry * y for entry in row] for row in rows]
    roots = [factor for factor, _ in step.denominator.factor_squarefree()[1]]

    exponents: list[list[int]] = []
    factors, lengths, norm = [], [], 0
    for matrix in (entries, [[math.prod(roots, start=one)]], rows, columns):
        polynomials = [[*x.terms()] for row in matrix for x in row]
        terms = [term for polynomial in polynomials for term in polynomial]
        scale = rational.common_denominator([factor for _, factor in terms])
        powers = [[*map(int, monomial)] for monomial, _ in terms]
        degrees = [sum(compress(monomial, scaled)) for monomial in powers]
        top = max(degrees, default=0)
        exponents += [[*own, top - degree] for own, degree in zip(powers, degrees, strict=True)]
        for polynomial in polynomials:
            integers = [int((factor * scale).p) for _, factor in polynomial]
            factors += integers
            lengths.append(len(integers))
            norm = max(norm, sum(map(abs, integers)))
    table, moves = np.array(exponents, np.uint16), np.array([*moving, False])
    degree, fixed_degree = (int(table[:, chosen].sum(axis=1).max()) for chosen in (moves, ~moves))
    return ParametricStep(table, factors, lengths, degree, fixed_degree, norm.bit_length())
