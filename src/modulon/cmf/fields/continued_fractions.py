"""The continued fraction of a walk through a 2 x 2 field, as a `PCF`, and the choice of column."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from flint import fmpz_mat

from modulon.cmf.expressions.rational import polynomial_text
from modulon.cmf.fields.reading import Reading
from modulon.cmf.formulas.pcf import PCF
from modulon.cmf.growth.classes import class_and_rate
from modulon.cmf.recurrences.fractions import (
    FIRST_COLUMN,
    LAST_COLUMN,
    Deflated,
    fraction_of,
    normalised,
)
from modulon.cmf.walks import matrices
from modulon.cmf.walks.limits.roots import shifted
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk
from modulon.errors import InputError

_LAST_THEN_FIRST = LAST_COLUMN, FIRST_COLUMN


class _Pair(NamedTuple):
    formula: PCF
    mobius: list[list[int]]


class TrajectoryFormula(_Pair):
    """The continued fraction of a trajectory. It unpacks as ``formula, mobius``.

    Attributes
    ----------
    formula : PCF
        The fraction.
    mobius : list of list of int
        [[p, q], [r, s]]. If x is the fraction's convergent at depth N, the walk's value at depth
        N + 1 is (p x + q)/(r x + s).
    column : int or None
        The column of the product from which that value is read: 0 or 1. It is None for a
        projection that is not onto one of them.

    Examples
    --------
    >>> from modulon import cmf
    >>> cmf.known("e").pcf((1, 1), (1, 1))
    TrajectoryFormula(formula=PCF('4*n + 6', '1'), mobius=[[1, -5], [0, -2]], column=0)
    """

    column: int | None

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, column={self.column})"


def trajectory_formula(walk: Walk, *, any_column: bool) -> TrajectoryFormula:
    """Return the fraction that is one step behind the walk, or behind its simpler column."""
    candidates, errors = [], []
    for columns in _LAST_THEN_FIRST if any_column else [walk.columns]:
        reading = replace(walk, columns=columns)
        try:
            candidates.append((fraction_of(reading), reading))
        except WalkError as error:
            errors.append(error)
    if not candidates:
        raise errors[0]
    candidates.sort(key=lambda pair: (pair[0].lag, _degree(pair[0])))
    for fraction, reading in candidates:
        if found := _one_step_behind(fraction, reading):
            result = TrajectoryFormula(found[0], matrices.entrywise(int, found[1].tolist()))
            result.column = Reading(walk.rows, reading.columns, inverse_transpose=False).column
            return result
    raise WalkError(
        "error",
        "no continued fraction follows this walk from its start, since p/q repeats a value; "
        f"one does from start + {candidates[0][0].lag - 1} * trajectory",
    )


def simplest_fraction(walk: Walk) -> Deflated:
    """Return the fraction of least degree that `mobius` takes to the limit of a second-order walk.

    Its convergents may be those of another column. Where the error falls at least exponentially,
    every column that moves has one limit. A slower walk keeps its own, since the limits may differ.
    """
    candidates = [own := fraction_of(walk)]
    if not walk.is_fraction and _converges_fast(own):
        for columns in _LAST_THEN_FIRST:
            if columns != walk.columns:
                with suppress(WalkError):
                    candidates.append(fraction_of(replace(walk, columns=columns)))
    return min(candidates, key=_degree)


def simplest_formula(walk: Walk) -> PCF:
    """Return `simplest_fraction` as a `PCF`. The walk's limit is a Mobius image of its limit."""
    return _formula(simplest_fraction(walk))


def _formula(fraction: Deflated) -> PCF:
    return _checked(polynomial_text(fraction.a), polynomial_text(fraction.b))


def _checked(a: str, b: str, first: int | None = None) -> PCF:
    try:
        return PCF(a, b, first)
    except InputError as error:
        raise WalkError("error", f"the fraction is too large for a PCF: {error}") from None


def _degree(fraction: Deflated) -> int:
    return int(fraction.a.degree() + fraction.b.degree())


def _converges_fast(fraction: Deflated) -> bool:
    try:
        return class_and_rate(fraction.a, fraction.b).rate > 0
    except WalkError:  # it oscillates
        return False


def _one_step_behind(fraction: Deflated, walk: Walk) -> tuple[PCF, fmpz_mat] | None:
    """Return the fraction with a lag of 1 and its Mobius map, or None if there is no such one.

    A lag of 2 mostly says only that b(1) would be 0. Dividing a by a power of n, and b by that of
    n (n - 1), removes the root. The terms are then rational, and a(0) may have a pole.
    """
    if fraction.lag == 1:
        return _formula(fraction), fraction.mobius
    p, q = (walk.rows * walk.step.at(0) * walk.columns).entries()[::3]
    if fraction.lag > 2 or fraction.mobius[0, 0] * q != fraction.mobius[1, 0] * p:
        return None
    power = next(k for k, coefficient in enumerate(fraction.b.coeffs()) if coefficient)
    a, b = shifted(fraction.a, -1), shifted(fraction.b.right_shift(power), -1)
    a_text, b_text = (f"({polynomial_text(term)})/n**{power}" for term in (a, b))
    mobius = normalised(fraction.mobius * fmpz_mat([[0, b(1)], [1, 0]]))
    return _checked(a_text, b_text, first=0), mobius
