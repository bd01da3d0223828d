"""The class of conservative matrix fields, and the fields that are known by name."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from importlib import resources
from operator import attrgetter
from typing import TYPE_CHECKING, Unpack

from flint import fmpq, fmpz_poly

from modulon.arguments import whole_number
from modulon.cmf import field_steps
from modulon.cmf.digits.limit import LimitOf
from modulon.cmf.expressions import grammar, rational
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.expressions.grammar import Expression, abbreviated, as_text, quote
from modulon.cmf.expressions.rational import RationalFunction
from modulon.cmf.expressions.typeset import latex
from modulon.cmf.fields import targets
from modulon.cmf.fields.continued_fractions import TrajectoryFormula, trajectory_formula
from modulon.cmf.fields.explicit import ExplicitRule, MatrixLike
from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.fields.positions import Position, axis_index, coordinates, whole
from modulon.cmf.fields.reading import Reading, ReadingOptions
from modulon.cmf.fields.trajectory import Rule, step_along
from modulon.cmf.growth.asymptotics import Asymptotics, asymptotics_of
from modulon.cmf.naming import names
from modulon.cmf.recurrences import scalar
from modulon.cmf.recurrences.factored import factored_expression
from modulon.cmf.shards.shards import Shard, shards_of
from modulon.cmf.shards.starts import explained
from modulon.cmf.walks import measure, products
from modulon.cmf.walks.results import Delta, WalkError, required
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import Walk, check_product, checked_depth
from modulon.device.base import Device, DeviceName
from modulon.errors import InputError, InputTypeError

if TYPE_CHECKING:
    import sympy

MAX_WRITTEN_ORDER = 12  # an entry of a pFq field has some 2^p terms
# From so many unit steps, the native step of a pFq field repays the millisecond in which its code
# is recorded. For other fields it saves a few milliseconds at best, and a long one is far slower.
_NATIVE_UNIT_STEPS = 16


class CMF:
    """A conservative matrix field.

    It has a square matrix of rational functions for each axis, and their product along a path of
    unit steps depends only on the ends of the path.

    Parameters
    ----------
    matrices : mapping
        For each axis, the matrix of one step forward, as rows of expressions or a SymPy matrix.
        A CMF of ramanujantools is accepted too. Names that are not axes are parameters.
    parameters : mapping, optional
        Rational values for parameters. Every parameter needs one before a walk.

    Raises
    ------
    ValueError
        If a matrix cannot be read, or the field is not conservative. That is checked exactly, at
        a random point whose coordinates have 192 bits.

    Notes
    -----
    The methods that walk share these arguments:

    - `start` and `trajectory` are each a mapping from the axes, or a sequence in their order. A
      start is rational, and a trajectory is made of integers.
    - `depth` is how many times the trajectory is taken, up to 10,000,000.
    - `device` multiplies the steps. The default and ``"auto"`` are the CPU.

    From the walk's product P they read p = U[0] P F[:, 0] and q = U[1] P F[:, 1]. By default those
    are the first two entries of the last column. These keywords choose another reading:

    - `initial_values` is U, of two rows. By default it is the first two unit rows.
    - `projection` is F, of two columns. By default both are the last unit vector.
    - `column` is short for the projection onto that column of P.
    - ``inverse_transpose=True`` reads the inverse transpose of P instead.

    If a walk meets a pole, freezes or has q = 0, and its start lies on one of the hyperplanes that
    bound the `shards`, the message names them and offers a start that lies on none.

    Examples
    --------
    >>> field = known("zeta3")
    >>> field.convergent(start={"x": 1, "y": 1}, trajectory={"x": 1, "y": 1}, depth=1)
    Fraction(-21, 125)
    >>> round(field.delta((1, 1), (1, 1), 1000, limit="1/zeta(3) - 1"), 6)
    0.085199
    """

    def __init__(
        self,
        matrices: Mapping[str, MatrixLike] | CMF,
        parameters: Mapping[str, Expression] | None = None,
    ) -> None:
        self._rule = rule_of(matrices)
        if not isinstance(parameters, Mapping | None):
            raise InputTypeError("parameters must map each name to its value")
        values = {str(name): rational.number(value) for name, value in (parameters or {}).items()}
        for name in values.keys() - self._rule.parameters:
            offered = ", ".join(self._rule.parameters) or "none"
            raise InputError(f"unknown parameter {quote(name)}: the field has {offered}")
        if values:
            self._rule = self._rule.substitute(values)

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the axes, in the order of a position's coordinates."""
        return self._rule.axes

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameters that have no value yet."""
        return self._rule.parameters

    @property
    def size(self) -> int:
        """The number of rows of each matrix."""
        return self._rule.size

    def matrix(self, axis: str) -> list[list[str]]:
        """Write out the matrix of one step forward along an axis.

        Parameters
        ----------
        axis : str
            One of `axes`.

        Returns
        -------
        list of list of str
            The rows, whose entries are text that SymPy reads.

        Raises
        ------
        ValueError
            If there is no such axis, or the field is a pFq field of more than 12 rows.

        Examples
        --------
        >>> known("pi").matrix("x")
        [['x', '-x'], ['-y', '2*x + y + 1']]
        """
        if isinstance(self._rule, HypergeometricRule) and self.size > MAX_WRITTEN_ORDER:
            raise InputError(
                f"a pFq field is written out only up to {MAX_WRITTEN_ORDER} rows; "
                "a walk of depth 1 gives its matrix at a point"
            )
        point = rational.ring(self.axes + self.parameters).gens()
        entries, denominator = self._rule.unit_step(axis_index(self.axes, axis), 1, point)
        return [[str(RationalFunction.reduced(x, denominator)) for x in row] for row in entries]

    def subs(self, **parameters: Expression) -> CMF:
        """Give values to some of the field's parameters.

        Parameters
        ----------
        **parameters : str or number
            A rational value for each.

        Returns
        -------
        CMF
            A new field.

        Raises
        ------
        ValueError
            If the field has no such parameter, or a matrix divides by zero at those values.

        Examples
        --------
        >>> pfq(2, 1).subs(z="1/2")
        <CMF of 2 x 2 matrices, axes x0, x1, y0>
        """
        return CMF(self, parameters)

    def walk(
        self, start: Position, trajectory: Position, depth: int, *, device: DeviceName = None
    ) -> list[list[Fraction]]:
        """Compute the exact product of the steps from `start` to start + depth * trajectory.

        Returns
        -------
        list of list of Fraction
            The rows of the product. No scalar is divided out, and depth 0 gives the identity.

        Raises
        ------
        WalkError
            If the walk meets a pole, or the product would be too large.

        Examples
        --------
        >>> known("zeta3").walk((1, 1), (1, 1), 1)[1]
        [Fraction(48, 1), Fraction(125, 1)]
        """
        depth, step = checked_depth(depth, least=0), step_of(self, start, trajectory)

        def rows(chosen: Device) -> list[list[Fraction]]:
            product = products.exact_product(step, depth, chosen)
            return [[rational.coprime_fraction(x.p, x.q) for x in row] for row in product.tolist()]

        with self._explaining(start, trajectory):
            check_product(step, depth)
            return measure.alone(rows, depth, device)

    def convergent(
        self,
        start: Position,
        trajectory: Position,
        depth: int,
        *,
        device: DeviceName = None,
        **reading: Unpack[ReadingOptions],
    ) -> Fraction:
        """Compute the walk's value p/q exactly.

        Returns
        -------
        Fraction
            p/q in lowest terms. It can be printed at any size.

        Raises
        ------
        WalkError
            If the walk meets a pole, q is 0, or the product would be too large.

        Examples
        --------
        >>> known("zeta3").convergent((1, 1), (1, 1), 1, column=0)
        Fraction(-1, 6)
        """
        walk, depth = self._walk(start, trajectory, None, reading), checked_depth(depth, least=0)
        [result] = measure.alone(partial(measure.convergents, [walk], depth), depth, device)
        with self._explaining(start, trajectory):
            return required(result.value, result)

    def delta(
        self,
        start: Position,
        trajectory: Position,
        depth: int,
        limit: Expression | None = None,
        *,
        device: DeviceName = None,
        **reading: Unpack[ReadingOptions],
    ) -> float:
        """Compute how close the walk's value p/q is to its limit, for the size of q.

        Parameters
        ----------
        limit : str, number or SymPy expression, optional
            The limit. A decimal is trusted to one unit in its last place. Without a limit, the
            value at twice the depth stands in for it, which gives the blind delta.

        Returns
        -------
        float
            The delta with |p/q - limit| = q^-(1 + delta). A walk larger than 2 x 2 that oscillates
            widely has a blind delta too, of about -1.

        Raises
        ------
        WalkError
            If the walk has no delta, or does not tend to the limit given.

        Examples
        --------
        >>> round(known("zeta3").delta((1, 1), (3, 2), 1000), 6)
        -0.026227
        """
        found = self.measure(start, trajectory, depth, limit, device=device, **reading)
        if limit is None and found.blind_delta is not None:
            return found.blind_delta
        return required(found.delta, found)

    def measure(
        self,
        start: Position,
        trajectory: Position,
        depth: int,
        limit: Expression | None = None,
        *,
        device: DeviceName = None,
        **reading: Unpack[ReadingOptions],
    ) -> Delta:
        """Compute delta together with the status, the convergence rate and the limit's digits.

        Parameters
        ----------
        limit : str, number or SymPy expression, optional
            As for `delta`.

        Returns
        -------
        Delta
            A walk that has no delta does not raise: its `status` says why.

        Examples
        --------
        >>> found = known("zeta3").measure((1, 1), (1, 1), 1000)
        >>> found.status, found.q_bits, found.value[:12]
        ('ok', 9378, '-0.168092627')
        """
        walk, depth = self._walk(start, trajectory, limit, reading), checked_depth(depth, least=1)
        [found] = measure.alone(partial(measure.deltas, [walk], depth), depth, device)
        if found.status == "ok":
            return found
        error = self._explained(start, trajectory, WalkError(found.status, found.message))
        return replace(found, message=error.message)

    def initial_values(
        self,
        start: Position,
        trajectory: Position,
        depth: int,
        target: Expression,
        *,
        device: DeviceName = None,
        **reading: Unpack[ReadingOptions],
    ) -> list[list[int]] | None:
        """Find initial values with which the walk tends to a given constant.

        They are looked for in this walk and in parallel ones that start nearer to the origin.
        Unlike a search, it tries no reading but the one that it is given.

        Parameters
        ----------
        target : str, number or SymPy expression
            The constant, such as ``"zeta(3)"``.

        Returns
        -------
        list of list of int, or None
            Two integer rows, to pass as ``initial_values=``. It is None unless rows are found and
            the walk is confirmed to tend to the target with them.

        Raises
        ------
        ValueError
            If the projection has two different columns.
        WalkError
            If the walk meets a pole, or the product would be too large.

        Examples
        --------
        >>> known("zeta3").initial_values((1, 1), (1, 1), 100, "zeta(3)")
        [[0, 1], [1, 1]]
        """
        walk, depth = self._walk(start, trajectory, None, reading), checked_depth(depth, least=1)
        with self._explaining(start, trajectory):
            check_product(walk.step, depth)
        readings = [Reading.of(self.size, reading)]
        finder = targets.TargetFinder(self._rule, Limit.of(target), depth, readings)
        point, direction = line_of(self, start, trajectory)
        line = targets.Line(tuple(point), tuple(direction), walk)

        def rows(chosen: Device) -> list[list[int]] | None:
            found = finder.find([line], chosen)[0] if walk.is_endless else None
            return found.reading.initial_values if isinstance(found, targets.Found) else None

        return measure.alone(rows, depth, device)

    def limit(
        self,
        start: Position,
        trajectory: Position,
        digits: int = 50,
        **reading: Unpack[ReadingOptions],
    ) -> str:
        """Compute the limit of the walk's value in decimal.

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
            If the walk has no limit, or that many digits are out of reach.

        Examples
        --------
        >>> known("zeta3").limit((1, 1), (1, 1), digits=20)
        '-0.16809262741929253131'
        """
        with self._explaining(start, trajectory):
            return LimitOf(self._host_walk(start, trajectory, reading)).decimal(digits)

    def identify(
        self,
        start: Position,
        trajectory: Position,
        constants: Sequence[Expression] | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> str | None:
        """Find an expression for the walk's limit, with as many digits as that takes.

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
            If the walk has no limit.

        Examples
        --------
        >>> known("zeta3").identify((1, 1), (1, 1), initial_values=[[0, 1], [1, 1]])
        'zeta(3)'
        """
        chosen = names.chosen_constants(constants)
        walk = self._host_walk(start, trajectory, reading)
        with self._explaining(start, trajectory):
            name = names.name_of_limit(LimitOf(walk), chosen)
        return name.text if name else None

    def asymptotics(
        self,
        start: Position,
        trajectory: Position,
        depth: int | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Asymptotics:
        """Work out how the walk converges, and the number that its delta tends to.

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
            If the walk has no limit, or ends.

        Examples
        --------
        >>> growth = known("zeta3").asymptotics((1, 1), (1, 1))
        >>> growth.convergence, round(growth.rate, 4), round(growth.delta, 2)
        ('exponential', 7.051, 0.08)
        """
        with self._explaining(start, trajectory):
            return asymptotics_of(self._host_walk(start, trajectory, reading), depth)

    def pcf(
        self, start: Position, trajectory: Position, **reading: Unpack[ReadingOptions]
    ) -> TrajectoryFormula:
        """Turn a walk through a 2 x 2 field into a deflated continued fraction.

        Unlike the other methods, it does not read the last column by default. Without a `column`
        or a `projection` it tries both columns, and takes the one whose fraction has the lower
        degrees, or the last if they tie. The result's ``column`` says which it took.

        Returns
        -------
        formula : PCF
            Its terms are integer polynomials, unless only rational terms can follow the walk from
            its first step.
        mobius : list of list of int
            [[p, q], [r, s]]. If x is the formula's convergent at any depth N, the walk's value at
            depth N + 1, read from that column, is (p x + q)/(r x + s).

        Raises
        ------
        WalkError
            If the field is not 2 x 2, or the walk meets a pole, freezes, or repeats a value, or
            the fraction is too large for a `PCF`.

        Examples
        --------
        >>> found = known("zeta3").pcf((1, 1), (1, 1))
        >>> formula, mobius = found
        >>> formula, mobius, found.column
        (PCF('34*n**3 + 51*n**2 + 27*n + 5', '-n**6'), [[1, -6], [0, 6]], 0)
        """
        any_column = reading.get("column") is None and reading.get("projection") is None
        walk = self._host_walk(start, trajectory, reading)
        with self._explaining(start, trajectory):
            return trajectory_formula(walk, any_column=any_column)

    def recurrence(
        self, start: Position, trajectory: Position, **reading: Unpack[ReadingOptions]
    ) -> list[sympy.Expr]:
        """Find the linear recurrence that a column of the walk's product obeys.

        Returns
        -------
        list of SymPy expressions
            Factored integer polynomials c_j in ``Symbol("n")``, with sum c_j(n) w(n + j) = 0 for
            every n >= 0. Here w(n) is the last column, or the one that the keywords choose, of the
            exact product at depth n. The order is the least possible, and at most `size`. The c_j
            have no common factor, and the last has a positive leading coefficient. One of over
            two million bits is not factored.

        Raises
        ------
        WalkError
            If the walk meets a pole, the projection has two different columns, or the recurrence
            would be too large.

        Examples
        --------
        >>> known("pi").recurrence((1, 1), (1, 0))
        [(n + 2)*(2*n + 3), -3*n - 8, 1]
        """
        return [*map(factored_expression, recurrence_terms(self, start, trajectory, reading))]

    def shards(self, shift: Position | None = None, symmetric: bool = False) -> list[Shard]:
        """List the regions into which the field's poles and singular points cut a lattice.

        Parameters
        ----------
        shift : mapping or sequence, optional
            A rational point, written as a start is. The lattice is the points that differ from it
            by integers. By default it is the origin.
        symmetric : bool
            Whether to keep only one of the shards that a symmetry of the field exchanges.

        Returns
        -------
        list of Shard
            Each has a ``start`` inside it, and ``contains(trajectory)`` tells whether a walk in
            that direction stays inside for ever.

        Raises
        ------
        ValueError
            If the shift cannot be read, or the field has too many shards to list.

        Examples
        --------
        >>> field = pfq(2, 1, z=-1)
        >>> len(field.shards()), len(field.shards(symmetric=True))
        (18, 12)
        """
        point = coordinates(self.axes, [0] * len(self.axes) if shift is None else shift, "shift")
        return shards_of(self._rule, point, symmetric=symmetric)

    def _walk(
        self, start: Position, trajectory: Position, limit: object, reading: ReadingOptions
    ) -> Walk:
        known_limit = Limit.optional(limit)
        return Reading.of(self.size, reading).walk(step_of(self, start, trajectory), known_limit)

    def _host_walk(self, start: Position, trajectory: Position, reading: ReadingOptions) -> Walk:
        """Make the walk for a method that takes no device, and needs the step only up to signs."""
        point, direction = line_of(self, start, trajectory)
        is_long = sum(map(abs, direction)) >= _NATIVE_UNIT_STEPS
        is_native = is_long and isinstance(self._rule, HypergeometricRule)
        make_step = field_steps.one_step if is_native else step_along
        return Reading.of(self.size, reading).walk(make_step(self._rule, point, direction))

    def _explained(self, start: Position, trajectory: Position, error: WalkError) -> WalkError:
        """Add to an error the hyperplanes on which the walk starts, and a start that is on none."""
        point, direction = line_of(self, start, trajectory)
        return explained(self._rule, point, error, direction)

    @contextmanager
    def _explaining(self, start: Position, trajectory: Position) -> Iterator[None]:
        try:
            yield
        except WalkError as error:
            raise self._explained(start, trajectory, error) from None

    def __reduce__(self) -> tuple[object, ...]:
        return from_description, (description(self),)

    def __repr__(self) -> str:
        free = f", parameters {', '.join(self.parameters)}" if self.parameters else ""
        return f"<CMF of {self.size} x {self.size} matrices, axes {', '.join(self.axes)}{free}>"

    def _repr_latex_(self) -> str | None:
        rule = self._rule
        if isinstance(rule, HypergeometricRule) and self.size > 3:  # too long to write out
            axes = [*map(latex, self.axes)]
            upper, lower = ", ".join(axes[: rule.p]), ", ".join(axes[rule.p :])
            return f"${{}}_{{{rule.p}}}F_{{{rule.q}}}({upper}; {lower}; {latex(str(rule.z))})$"
        lines = []
        for axis in self.axes:
            body = r" \\ ".join(" & ".join(map(latex, row)) for row in self.matrix(axis))
            lines.append(rf"M_{{{latex(axis)}}} &= \begin{{pmatrix}} {body} \end{{pmatrix}}")
        return r"$\displaystyle \begin{aligned} " + r" \\ ".join(lines) + r" \end{aligned}$"


def pfq(p: int, q: int, z: Expression = "z") -> CMF:
    """Make the field of the hypergeometric function pFq.

    Parameters
    ----------
    p, q : int
        The numbers of upper and lower parameters, each from 0 to 64.
    z : str or number
        The argument: a rational number other than 0, or the name of a parameter.

    Returns
    -------
    CMF
        Its axes are x0 ... x(p-1) and y0 ... y(q-1). Its matrices have max(p, q + 1) rows, or one
        fewer if p = q + 1 and z = 1.

    Raises
    ------
    ValueError
        If there is no such field.

    Examples
    --------
    >>> pfq(3, 2, z=1)
    <CMF of 2 x 2 matrices, axes x0, x1, x2, y0, y1>
    """
    text = as_text(z)
    argument = text if grammar.NAME.fullmatch(text) else rational.number(z)
    return _from_rule(HypergeometricRule(p, q, argument))


def known(name: str, /, **parameters: Expression) -> CMF:
    """Return a published field by its name.

    Parameters
    ----------
    name : str
        The name that ramanujantools gives it, such as ``"zeta3"``, ``"pi"`` or ``"e"``, or that of
        a pFq field, such as ``"2F1"`` or ``"4F3_z1"``.
    **parameters : str or number
        Rational values for the field's parameters.

    Returns
    -------
    CMF

    Raises
    ------
    ValueError
        If the name or a parameter is unknown. The message lists those that are known.

    Examples
    --------
    >>> known("2F1", z=-1)
    <CMF of 2 x 2 matrices, axes x0, x1, y0>
    """
    if not isinstance(name, str):
        raise InputTypeError(f"the name of a field is text, not {abbreviated(name)}")
    if match := re.fullmatch(r"([0-9]{1,3})[Ff]([0-9]{1,3})(_z1)?", name):
        return CMF(pfq(int(match[1]), int(match[2]), 1 if match[3] else "z"), parameters)
    if name not in _catalogue():
        raise InputError(
            f"unknown field {quote(name)}: use {', '.join(_catalogue())}, or a name such as 2F1"
        )
    return CMF(_catalogue()[name], parameters)


def step_of(field: CMF, start: Position, trajectory: Position) -> Step:
    return step_along(field._rule, *line_of(field, start, trajectory))


def recurrence_terms(
    field: CMF, start: Position, trajectory: Position, options: ReadingOptions
) -> list[fmpz_poly]:
    """Return the polynomials of `CMF.recurrence` as FLINT's."""
    reading, step = Reading.of(field.size, options), step_of(field, start, trajectory)
    exact = scalar.inverse_transpose(step) if reading.inverse_transpose else step
    with field._explaining(start, trajectory):
        return scalar.recurrence_of(Walk(exact, reading.rows, reading.columns))


def line_of(field: CMF, start: Position, trajectory: Position) -> tuple[list[fmpq], list[int]]:
    """Check the start and the trajectory of a walk, and return their coordinates."""
    require_values(field)
    direction = [whole(x) for x in coordinates(field.axes, trajectory, "trajectory")]
    return coordinates(field.axes, start, "start"), direction


def require_values(field: CMF) -> None:
    """Refuse a field that has a parameter without a value."""
    if field.parameters:
        raise InputError(f"the parameter {field.parameters[0]} needs a value before a walk")


def description(field: CMF) -> Mapping[str, object]:
    """Return plain data from which `from_description` makes the field again."""
    return field._rule.describe()


def from_description(data: Mapping[str, object]) -> CMF:
    """Make the field of a table that holds either p, q and z, or a matrix for each axis."""
    if not isinstance(p := data.get("p"), int):
        return _from_rule(rule_of(data))
    if data.keys() - {"z"} != {"p", "q"}:
        raise InputError(f"a pFq field has the keys p, q and z, not {', '.join(data)}")
    return pfq(p, whole_number(data["q"], "q"), as_text(data.get("z", "z")))


def _from_rule(rule: Rule) -> CMF:
    field = CMF.__new__(CMF)
    field._rule = rule
    return field


def rule_of(given: object) -> Rule:
    """Return the rule of a field of ours or of ramanujantools, or of a mapping of matrices."""
    if isinstance(given, CMF):
        return given._rule
    if type(given).__name__ == "pFq":
        p, q, z = attrgetter("p", "q", "z")(given)
        if grammar.names(z) <= {str(z)}:
            return pfq(int(p), int(q), z)._rule
    matrices = getattr(given, "matrices", given)
    if not isinstance(matrices, Mapping):
        raise InputTypeError(f"a field maps each axis to its matrix, unlike {abbreviated(given)}")
    rule = ExplicitRule.read(matrices)
    rule.check_conservation()
    return rule


@cache
def _catalogue() -> dict[str, dict[str, list[list[str]]]]:
    return tomllib.loads(resources.files(__package__).joinpath("fields.toml").read_text("utf-8"))
