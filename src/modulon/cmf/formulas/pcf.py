"""Polynomial continued fractions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TypeAlias

from flint import fmpq, fmpq_poly, fmpz_mat

from modulon.cmf.digits.limit import LimitOf
from modulon.cmf.expressions import grammar, rational, typeset
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.expressions.grammar import Expression
from modulon.cmf.expressions.rational import RationalFunction
from modulon.cmf.growth.asymptotics import Asymptotics, asymptotics_of
from modulon.cmf.naming import names
from modulon.cmf.recurrences.fractions import LAST_COLUMN, polynomial_walk
from modulon.cmf.walks import measure
from modulon.cmf.walks.results import Convergent, Delta, WalkError, required
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import Walk, checked_depth, pole
from modulon.device.base import Device, DeviceName
from modulon.errors import InputError, InputTypeError

FormulaLike: TypeAlias = "PCF | Sequence[Expression] | Mapping[str, object]"
"""A `PCF` of ours or of ramanujantools, a pair (a, b), or a mapping with the keys a and b."""

_NEXT = fmpq_poly([1, 1])


class PCF:
    """The polynomial continued fraction a(0) + b(1)/(a(1) + b(2)/(a(2) + ...)).

    Its methods take ``device=``, the device that multiplies the steps. The default and ``"auto"``
    are the CPU. Every device gives the same p and q.

    Parameters
    ----------
    a, b : str, number or SymPy expression
        Rational functions of n. Text is parsed, and never run as code. Without `b`, `a` is a whole
        formula: a pair (a, b), a mapping with those keys, a `PCF`, or a PCF of ramanujantools,
        whose ``limit`` method then has the same convergents.
    first : str or number, optional
        A rational number that stands in the place of a(0).

    Raises
    ------
    ValueError
        If a term cannot be read or is too large, or if b is 0 for every n.

    Examples
    --------
    >>> apery = PCF("34*n**3 + 51*n**2 + 27*n + 5", "-n**6")
    >>> apery.convergent(2)
    Fraction(312120, 62531)
    >>> round(apery.delta(1000, limit="6/zeta(3)"), 6)
    0.086101
    """

    def __init__(
        self,
        a: Expression | FormulaLike,
        b: Expression | None = None,
        first: Expression | None = None,
    ) -> None:
        a_term, b_term, own_first = _terms(a) if b is None else (a, b, None)
        self._a = rational.function(a_term, rational.LINE)
        self._b = rational.function(b_term, rational.LINE)
        if self._b.numerator.is_zero():
            raise InputError("b must not be zero for every n")
        self._first = own_first if first is None else rational.number(first)
        if self._first == _at_zero(self._a):
            self._first = None

    @property
    def a(self) -> str:
        """The partial denominator a(n), as text that SymPy reads."""
        return str(self._a)

    @property
    def b(self) -> str:
        """The partial numerator b(n), as text that SymPy reads."""
        return str(self._b)

    @property
    def first(self) -> str | None:
        """The number that stands in the place of a(0), or None if that is a(0) itself."""
        return None if self._first is None else str(self._first)

    def convergent(self, depth: int, *, device: DeviceName = None) -> Fraction:
        """Compute the fraction cut off after b(depth)/a(depth), exactly.

        Parameters
        ----------
        depth : int
            The number of steps, from 0 to 10,000,000.

        Returns
        -------
        Fraction
            p/q in lowest terms. It can be printed at any size.

        Raises
        ------
        WalkError
            If a term has a pole up to that depth, q is 0, or the product would be too large.

        Examples
        --------
        >>> PCF("2n + 1", "n^2").convergent(4)
        Fraction(555, 436)
        """
        [found] = convergents([self], depth, device=device)
        return required(found.value, found)

    def delta(
        self, depth: int, limit: Expression | None = None, *, device: DeviceName = None
    ) -> float:
        """Compute how close the convergent p/q is to the limit, for the size of q.

        Parameters
        ----------
        depth : int
            The number of steps, from 1 to 10,000,000.
        limit : str, number or SymPy expression, optional
            The limit, such as ``"4/pi"``. A decimal is trusted to one unit in its last place.
            Without a limit, the convergent at twice the depth stands in for it.

        Returns
        -------
        float
            The delta with |p/q - limit| = q^-(1 + delta).

        Raises
        ------
        WalkError
            If the walk has no delta, or does not tend to the limit given.

        Examples
        --------
        >>> round(PCF("2n + 1", "n^2").delta(1000, limit="4/pi"), 6)
        -0.202193
        """
        found = self.measure(depth, limit, device=device)
        return required(found.delta, found)

    def measure(
        self, depth: int, limit: Expression | None = None, *, device: DeviceName = None
    ) -> Delta:
        """Compute delta together with the status, the convergence rate and the limit's digits.

        Parameters
        ----------
        depth, limit
            As for `delta`.

        Returns
        -------
        Delta
            A walk that has no delta does not raise: its `status` says why.

        Examples
        --------
        >>> PCF("2n + 1", "n^2").measure(100).value[:12]
        '1.2732395447'
        >>> PCF("n + 1", "n - 3").measure(100).status
        'rational'
        """
        return deltas([self], depth, limit, device=device)[0]

    def limit(self, digits: int = 50) -> str:
        """Compute the limit in decimal, however slowly the fraction converges.

        Parameters
        ----------
        digits : int
            The number of significant digits.

        Returns
        -------
        str
            The digits are cut and not rounded, so each is a digit of the limit. A limit of 0 is
            ``"0"``.

        Raises
        ------
        WalkError
            If the fraction has no limit, or that many digits are out of reach.

        Examples
        --------
        >>> PCF("6", "(2n - 1)^2").limit(digits=30)
        '6.14159265358979323846264338327'
        """
        return LimitOf(walk_of(self)).decimal(digits)

    def identify(self, constants: Sequence[Expression] | None = None) -> str | None:
        """Find an expression for the limit, with as many digits as that takes.

        Parameters
        ----------
        constants : list, optional
            The constants that the name may use, as for `cmf.identify`.

        Returns
        -------
        str or None
            Text that SymPy reads, or None if no name was found.

        Raises
        ------
        WalkError
            If the fraction has no limit.

        Examples
        --------
        >>> PCF("8n", "(2n - 1)^4").identify()
        '1/Catalan - 1'
        """
        chosen = names.chosen_constants(constants)
        name = names.name_of_limit(LimitOf(walk_of(self)), chosen)
        return name.text if name else None

    def asymptotics(self, depth: int | None = None) -> Asymptotics:
        """Work out how the fraction converges, and the number that its delta tends to.

        Parameters
        ----------
        depth : int, optional
            How far the growth of q is measured. A greater depth lowers ``delta_error``.

        Returns
        -------
        Asymptotics

        Raises
        ------
        WalkError
            If the fraction has no limit, or ends.

        Examples
        --------
        >>> growth = PCF("34n^3 + 51n^2 + 27n + 5", "-n^6").asymptotics()
        >>> growth.convergence, growth.factorial_reduction, round(growth.delta, 2)
        ('exponential', True, 0.08)
        """
        return asymptotics_of(walk_of(self), depth)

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
        first = typeset.latex(self.first) if self.first else "a_0"
        return (
            rf"$\displaystyle {first}"
            r" + \cfrac{b_1}{a_1 + \cfrac{b_2}{a_2 + \ddots}}"
            rf", \qquad a_n = {typeset.latex(self.a)}, \qquad b_n = {typeset.latex(self.b)}$"
        )


def convergents(
    formulas: Iterable[FormulaLike], depth: int, *, device: DeviceName = None
) -> list[Convergent]:
    """Compute the convergents of many continued fractions, on all cores or on a GPU.

    Parameters
    ----------
    formulas : iterable
        Each is a `PCF`, a pair (a, b), or a mapping with those keys.
    depth : int
        The number of steps, from 0 to 10,000,000.
    device : str, optional
        The device that multiplies the steps. The default and ``"auto"`` are the CPU.

    Returns
    -------
    list of Convergent
        One for each formula, in order. A bad formula does not raise: its `status` says why.

    Examples
    --------
    >>> [(x.status, x.value) for x in convergents([("2n + 1", "n^2"), ("1/n", 1)], 4)]
    [('ok', Fraction(555, 436)), ('pole', None)]
    """
    depth, listed = checked_depth(depth, least=0), _listed(formulas)

    def work(batch: range, chosen: Device) -> list[Convergent]:
        return measure.convergents([prepare(listed[k]) for k in batch], depth, chosen)

    return measure.in_batches(work, len(listed), depth, device)


def deltas(
    formulas: Iterable[FormulaLike],
    depth: int,
    limit: Expression | Sequence[Expression | None] | None = None,
    *,
    device: DeviceName = None,
) -> list[Delta]:
    """Compute the deltas of many continued fractions, on all cores or on a GPU.

    Parameters
    ----------
    formulas : iterable
        Each is a `PCF`, a pair (a, b), or a mapping with those keys.
    depth : int
        The number of steps, from 1 to 10,000,000.
    limit : str, number, SymPy expression or list, optional
        One limit for all the formulas, or a list with a limit or None for each. Where there is
        none, the convergent at twice the depth stands in for it.
    device : str, optional
        The device that multiplies the steps. The default is the CPU, and ``"auto"`` takes a GPU
        for a batch that is large enough to repay it.

    Returns
    -------
    list of Delta
        One for each formula, in order. A bad formula does not raise: its `status` says why.

    Raises
    ------
    ValueError
        If the one limit cannot be read, or the list of limits has another length.

    Examples
    --------
    >>> found = deltas([("2n + 1", "n^2"), (1, -2)], 1000, limit=["4/pi", None])
    >>> [x.status for x in found], round(found[0].delta, 6)
    (['ok', 'not_converging'], -0.202193)
    """
    depth, listed = checked_depth(depth, least=1), _listed(formulas)
    limits = limit if isinstance(limit, list | tuple) else [Limit.optional(limit)] * len(listed)
    if len(limits) != len(listed):
        raise InputError(f"there are {len(listed)} formulas and {len(limits)} limits")
    return measure.numbered_deltas(
        lambda k: prepare(listed[k], limits[k]), len(listed), depth, device
    )


def as_formula(formula: FormulaLike) -> PCF:
    return formula if isinstance(formula, PCF) else PCF(formula)


def prepare(formula: FormulaLike, limit: object = None) -> measure.Prepared:
    """Return the walk of a formula, or the reason that it has none."""
    try:
        pcf = as_formula(formula)
        known = Limit.optional(limit)
    except (InputError, InputTypeError) as error:
        return WalkError("error", str(error))
    walk = fraction_walk(pcf._a, pcf._b, pcf._first)
    return replace(walk, limit=known) if known and isinstance(walk, Walk) else walk


def walk_of(formula: PCF) -> Walk:
    """Return the walk of a formula, or raise the `WalkError` of a pole at a(0)."""
    walk = fraction_walk(formula._a, formula._b, formula._first)
    if isinstance(walk, WalkError):
        raise walk
    return walk


def fraction_walk(
    a: RationalFunction, b: RationalFunction, first: fmpq | None = None
) -> measure.Prepared:
    """Return the walk whose step T(n) is [[0, b(n + 1)], [1, a(n + 1)]], or a pole at a(0)."""
    if first is None and a.denominator.is_one() and b.denominator.is_one():
        a_term, b_term = rational.univariate(a.numerator), rational.univariate(b.numerator)
        if a_term.denom() == b_term.denom() == 1:  # the usual case, in which nothing cancels
            return polynomial_walk(a_term.numer(), b_term.numer())
    a_top, a_bottom, b_top, b_bottom = map(rational.univariate, (*a, *b))
    if first is None and not a_bottom[0]:
        return pole(0)
    first, common = a_top[0] / a_bottom[0] if first is None else first, a_bottom * b_bottom
    entries = [[fmpq_poly(), b_top * a_bottom], [common, a_top * b_bottom]]
    step = Step.of([[entry(_NEXT) for entry in row] for row in entries], common(_NEXT))
    rows = fmpz_mat([[first.q, first.p], [0, first.q]])
    return Walk(step, rows, LAST_COLUMN, is_fraction=True)


def _at_zero(a: RationalFunction) -> fmpq | None:
    """Return a(0), or None at a pole."""
    top, bottom = (part(0) for part in a)
    return top / bottom if bottom else None


def _terms(formula: object) -> tuple[object, object, fmpq | None]:
    """Return a, b, and what stands for a(0) if that is something else."""
    if isinstance(formula, PCF):
        return formula.a, formula.b, formula._first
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
    raise InputTypeError(f"a formula needs both a and b, not {grammar.abbreviated(formula)}")


def _listed(formulas: Iterable[FormulaLike]) -> list[FormulaLike]:
    if isinstance(formulas, str | PCF | Mapping) or not isinstance(formulas, Iterable):
        raise InputTypeError("formulas must be a list of formulas; put a single one in brackets")
    return list(formulas)
