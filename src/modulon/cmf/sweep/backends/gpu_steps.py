"""Derives parametric steps, which are the symbolic work that many walks share.

A parametric step is a step, its denominator and its reading, as polynomials in a few variables. A
walk substitutes start + slope * n for each variable. A family has one parametric step. A walk that
shares nothing has its own, in n alone.
"""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from flint import fmpq_mpoly, fmpz, fmpz_poly
from numpy.typing import NDArray

from modulon.cmf.expressions import rational
from modulon.cmf.expressions.rational import RationalFunction
from modulon.cmf.fields.trajectory import Quotient
from modulon.cmf.walks.walk import Walk


class ParametricStep(NamedTuple):
    """Holds polynomials for the entries of a step, its denominator, the rows and the column.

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
    rows = [[bottom, top], [zero, bottom]]
    return _parametric_step(step, rows, moving=is_n, scaled=[not x for x in is_n])


def of_walk(walk: Walk) -> ParametricStep:
    """Convert one fraction's step, in n alone. Of the denominator, only its first root is kept."""

    def polynomial(x: fmpz_poly) -> fmpq_mpoly:
        return rational.LINE.from_dict({(k,): c for k, c in enumerate(x.coeffs()) if c})

    pole = walk.step.first_pole
    denominator = polynomial(fmpz_poly([-int(pole), 1] if pole < 1 << 32 else [1]))
    step = Quotient([[*map(polynomial, row)] for row in walk.step.matrix], denominator)
    return _parametric_step(step, walk.rows.tolist(), moving=[True], scaled=[False])


def _parametric_step(
    step: Quotient[fmpq_mpoly],
    initial_rows: Sequence[Sequence[fmpz | fmpq_mpoly]],
    moving: list[bool],
    scaled: list[bool],
) -> ParametricStep:
    """`moving` marks the variables that move with n, and `scaled` those that have a denominator."""
    entries, one = step.entries, step.denominator**0
    rows = [[one * x for x in row] for row in initial_rows]
    roots = [factor for factor, _ in step.denominator.factor_squarefree()[1]]

    exponents: list[list[int]] = []
    factors, lengths, norm = [], [], 0
    for matrix in (entries, [[math.prod(roots, start=one)]], rows, [[one * 0], [one]]):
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
