"""Polynomial continued fractions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from typing import Any

from flint import fmpq, fmpq_poly, fmpz_mat

from modulon.cmf.formulas import expressions, rational, typeset
from modulon.cmf.formulas.rational import RationalFunction
from modulon.cmf.naming.constants import Limit
from modulon.cmf.walks import measure, products
from modulon.cmf.walks.batches import map_batches
from modulon.cmf.walks.results import Convergent, Delta, WalkError
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import Walk, checked_depth, pole
from modulon.errors import InputError, InputTypeError

_NEXT = fmpq_poly([1, 1])
_LAST_COLUMN = fmpz_mat([[0, 0], [1, 1]])


class PCF:
    """a(0) + b(1)/(a(1) + b(2)/(a(2) + ...)), where a and b are rational functions of n.

    They may be text, numbers or SymPy expressions. `first` is a number that stands in the place
    of a(0). `PCF(other)` takes ramanujantools' PCF, and has the convergents of its `limit`.

    >>> apery = PCF("34*n**3 + 51*n**2 + 27*n + 5", "-n**6")
    >>> apery.convergent(2)
    Fraction(312120, 62531)
    >>> round(apery.delta(1000, limit="6/zeta(3)"), 6)
    0.086101
    """

    def __init__(self, a: Any, b: Any = None, first: Any = None) -> None:
        if b is None:
            a, b, own_first = _terms(a)
            first = own_first if first is None else first
        self._a = rational.function(a, rational.LINE)
        self._b = rational.function(b, rational.LINE)
        if self._b.numerator.is_zero():
            raise InputError("b must not be zero for every n")
        self._first = None if first is None else rational.number(first)
        if self._first == _at_zero(self._a):
            self._first = None

    @property
    def a(self) -> str:
        return str(self._a)

    @property
    def b(self) -> str:
        return str(self._b)

    @property
    def first(self) -> str | None:
        """What stands in the place of a(0); None if that is a(0) itself."""
        return None if self._first is None else str(self._first)

    def convergent(self, depth: int, *, device: str | None = None) -> Fraction:
        """The fraction cut off after b(depth)/a(depth). A WalkError if it has no value."""
        return convergents([self], depth, device=device)[0].checked()

    def delta(self, depth: int, limit: Any = None, *, device: str | None = None) -> float:
        """The delta with |p/q - limit| = q^-(1 + delta). A WalkError if the walk has none.

        Without a limit, the convergent at twice the depth stands in for it.
        """
        return self.measure(depth, limit, device=device).checked()

    def measure(self, depth: int, limit: Any = None, *, device: str | None = None) -> Delta:
        """Delta with its status, the convergence rate and the value of the limit."""
        return deltas([self], depth, limit, device=device)[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PCF) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.a, self.b, self.first))

    def __reduce__(self) -> tuple[type[PCF], tuple[str, str, str | None]]:
        return PCF, (self.a, self.b, self.first)

    def __repr__(self) -> str:
        first = f", first={self.first!r}" if self.first else ""
        return f"PCF({self.a!r}, {self.b!r}{first})"

    def _repr_latex_(self) -> str:
        a, b = (typeset.latex(expressions.parse(term)) for term in (self.a, self.b))
        first = typeset.latex(expressions.parse(self.first)) if self.first else "a_0"
        return (
            rf"$\displaystyle {first}"
            r" + \cfrac{b_1}{a_1 + \cfrac{b_2}{a_2 + \ddots}}"
            rf", \qquad a_n = {a}, \qquad b_n = {b}$"
        )


def convergents(
    formulas: Iterable[Any], depth: int, *, device: str | None = None
) -> list[Convergent]:
    """The convergent of each formula, or the reason that it has none.

    A formula is a PCF, a pair (a, b) or a mapping with those keys.
    """
    depth, listed = checked_depth(depth, least=0), _listed(formulas)
    chosen = products.resolve(device)

    def work(batch: range) -> list[Convergent]:
        return measure.convergents([prepare(listed[k]) for k in batch], depth, chosen)

    return [*chain.from_iterable(map_batches(work, len(listed), depth, chosen))]


def deltas(
    formulas: Iterable[Any], depth: int, limit: Any = None, *, device: str | None = None
) -> list[Delta]:
    """The delta of each formula, or the reason that it has none.

    `limit` is one limit for all the formulas, or a list with a limit or None for each.
    """
    depth, listed = checked_depth(depth, least=1), _listed(formulas)
    chosen = products.resolve(device)
    if not isinstance(limit, list | tuple):
        limit = [None if limit is None else Limit.of(limit)] * len(listed)
    if len(limit) != len(listed):
        raise InputError(f"there are {len(listed)} formulas and {len(limit)} limits")

    def work(batch: range) -> list[Delta]:
        return measure.deltas([prepare(listed[k], limit[k]) for k in batch], depth, chosen)

    return [*chain.from_iterable(map_batches(work, len(listed), depth, chosen))]


def prepare(formula: Any, limit: Any = None) -> measure.Prepared:
    """The walk of a formula, or the reason that it has none."""
    try:
        pcf = formula if isinstance(formula, PCF) else PCF(formula)
        known = None if limit is None else Limit.of(limit)
    except (InputError, InputTypeError) as error:
        return WalkError("error", str(error))
    walk = fraction_walk(pcf._a, pcf._b, pcf._first)
    return replace(walk, limit=known) if isinstance(walk, Walk) else walk


def fraction_walk(
    a: RationalFunction, b: RationalFunction, first: fmpq | None = None
) -> measure.Prepared:
    a_top, a_bottom, b_top, b_bottom = map(rational.univariate, (*a, *b))
    if first is None and not a_bottom[0]:
        return pole(0)
    first, common = a_top[0] / a_bottom[0] if first is None else first, a_bottom * b_bottom
    entries = [[fmpq_poly(), b_top * a_bottom], [common, a_top * b_bottom]]
    step = Step.of([[entry(_NEXT) for entry in row] for row in entries], common(_NEXT))
    rows = fmpz_mat([[first.q, first.p], [0, first.q]])
    return Walk(step, rows, _LAST_COLUMN, is_fraction=True)


def _at_zero(a: RationalFunction) -> fmpq | None:
    top, bottom = (part(0) for part in a)
    return top / bottom if bottom else None


def _terms(formula: Any) -> tuple[Any, Any, Any]:
    """a, b, and what stands for a(0) if that is something else."""
    if isinstance(formula, PCF):
        return formula.a, formula.b, formula.first
    if hasattr(formula, "a_n") and hasattr(formula, "b_n"):
        # ramanujantools walks r0 w(n) + a_n w(n-1) + b_n w(n-2) = 0, where r0 need not be -1. It
        # begins with a_n at 0 whatever r0 is.
        divisor = -formula.recurrence.relation[0] if hasattr(formula, "recurrence") else 1
        if divisor == 1:
            return formula.a_n, formula.b_n, None
        first = _at_zero(rational.function(formula.a_n, rational.LINE))
        if first is None:
            raise pole(0)
        return formula.a_n / divisor, formula.b_n / divisor, first
    if isinstance(formula, Mapping) and "a" in formula and "b" in formula:
        return formula["a"], formula["b"], None
    if isinstance(formula, Sequence) and not isinstance(formula, str) and len(formula) == 2:
        return formula[0], formula[1], None
    raise InputTypeError(f"a formula needs both a and b, not {expressions.abbreviated(formula)}")


def _listed(formulas: Iterable[Any]) -> list[Any]:
    if isinstance(formulas, str | PCF | Mapping) or not isinstance(formulas, Iterable):
        raise InputTypeError("formulas must be a list of formulas; put a single one in brackets")
    return list(formulas)
