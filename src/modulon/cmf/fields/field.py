"""Conservative matrix fields."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cache, partial
from importlib import resources
from numbers import Number
from typing import Any, TypeVar, Unpack

from flint import fmpq

from modulon.cmf.fields import targets
from modulon.cmf.fields.explicit import ExplicitRule
from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.fields.reading import Reading, ReadingOptions
from modulon.cmf.fields.trajectory import Rule, step_along
from modulon.cmf.formulas import expressions, rational, typeset
from modulon.cmf.formulas.expressions import abbreviated, as_text, quote
from modulon.cmf.formulas.rational import RationalFunction
from modulon.cmf.naming.constants import Limit
from modulon.cmf.walks import measure, products
from modulon.cmf.walks.batches import map_batches
from modulon.cmf.walks.results import Delta
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import Walk, check_product, checked_depth
from modulon.device.base import Device
from modulon.errors import InputError, InputTypeError

Position = Mapping[Any, Any] | Sequence[Any]
Result = TypeVar("Result")

MAX_WRITTEN_ORDER = 12  # an entry of a pFq field has some 2^p terms


class CMF:
    """A square matrix of rational functions for each axis, whose product along a path of unit
    steps depends only on the ends of the path.

    `matrices` maps each axis to rows of expressions or to a SymPy matrix; ramanujantools' CMF is
    accepted too. Other names are parameters, which need values before a walk. A start or a
    trajectory is a mapping from the axes, or a sequence in their order.

    >>> field = known("zeta3")
    >>> field.convergent(start={"x": 1, "y": 1}, trajectory={"x": 1, "y": 1}, depth=1)
    Fraction(-21, 125)
    >>> round(field.delta((1, 1), (1, 1), 1000, limit="1/zeta(3) - 1"), 6)
    0.085199
    """

    def __init__(self, matrices: Any, parameters: Mapping[Any, Any] | None = None) -> None:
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
        """The matrix of one step forward along an axis."""
        if isinstance(self._rule, HypergeometricRule) and self.size > MAX_WRITTEN_ORDER:
            raise InputError(
                f"a pFq field is written out only up to {MAX_WRITTEN_ORDER} rows; "
                "a walk of depth 1 gives its matrix at a point"
            )
        point = rational.ring(self.axes + self.parameters).gens()
        entries, denominator = self._rule.unit_step(axis_index(self.axes, axis), 1, point)
        return [[str(RationalFunction.reduced(x, denominator)) for x in row] for row in entries]

    def subs(self, **parameters: Any) -> CMF:
        """The field with values for some of its parameters."""
        return CMF(self, parameters)

    def walk(
        self, start: Position, trajectory: Position, depth: int, *, device: str | None = None
    ) -> list[list[Fraction]]:
        """The exact product from `start` to start + depth * trajectory. A WalkError at a pole."""
        depth, step = checked_depth(depth, least=0), step_of(self, start, trajectory)
        check_product(step, depth)

        def rows(chosen: Device) -> list[list[Fraction]]:
            product = products.exact_product(step, depth, chosen)
            return [[*map(rational.fraction, row)] for row in product.tolist()]

        return _interruptibly(rows, depth, device)

    def convergent(
        self,
        start: Position,
        trajectory: Position,
        depth: int,
        *,
        device: str | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Fraction:
        """p/q: by default the first two entries of the last column of the walk.

        The keywords `initial_values`, `projection` or `column`, and `inverse_transpose` choose
        another reading, here and in the methods below.
        """
        walk, depth = self._walk(start, trajectory, None, reading), checked_depth(depth, least=0)
        [result] = _interruptibly(partial(measure.convergents, [walk], depth), depth, device)
        return result.checked()

    def delta(
        self,
        start: Position,
        trajectory: Position,
        depth: int,
        limit: Any = None,
        *,
        device: str | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> float:
        """The delta of p/q, blind without a limit. A WalkError if the walk has none.

        A larger walk that circles widely has a blind delta too, of about -1.
        """
        found = self.measure(start, trajectory, depth, limit, device=device, **reading)
        if limit is None and found.blind_delta is not None:
            return found.blind_delta
        return found.checked()

    def measure(
        self,
        start: Position,
        trajectory: Position,
        depth: int,
        limit: Any = None,
        *,
        device: str | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Delta:
        """Delta with its status, the convergence rate and the value of the limit."""
        walk, depth = self._walk(start, trajectory, limit, reading), checked_depth(depth, least=1)
        return _interruptibly(partial(measure.deltas, [walk], depth), depth, device)[0]

    def initial_values(
        self,
        start: Position,
        trajectory: Position,
        depth: int,
        target: Any,
        *,
        device: str | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> list[list[int]] | None:
        """Two integer rows with which p/q tends to the constant `target`; None if none is found."""
        walk, depth = self._walk(start, trajectory, None, reading), checked_depth(depth, least=1)
        check_product(walk.step, depth)
        find = partial(targets.initial_values, walk, depth, Limit.of(target))
        return _interruptibly(find, depth, device)

    def _walk(
        self, start: Position, trajectory: Position, limit: Any, reading: ReadingOptions
    ) -> Walk:
        known_limit = None if limit is None else Limit.of(limit)
        return Reading.of(self.size, reading).walk(step_of(self, start, trajectory), known_limit)

    def __reduce__(self) -> tuple[Any, tuple[dict[str, Any]]]:
        return described, (description(self),)

    def __repr__(self) -> str:
        free = f", parameters {', '.join(self.parameters)}" if self.parameters else ""
        return f"<CMF of {self.size} x {self.size} matrices, axes {', '.join(self.axes)}{free}>"

    def _repr_latex_(self) -> str | None:
        def latex(text: str) -> str:
            return typeset.latex(expressions.parse(text))

        if isinstance(self._rule, HypergeometricRule) and self.size > 3:  # too long to write out
            rule = self._rule
            upper, lower = (
                ", ".join(map(latex, axes)) for axes in (self.axes[: rule.p], self.axes[rule.p :])
            )
            return f"${{}}_{{{rule.p}}}F_{{{rule.q}}}({upper}; {lower}; {latex(str(rule.z))})$"
        lines = []
        for axis in self.axes:
            body = r" \\ ".join(" & ".join(map(latex, row)) for row in self.matrix(axis))
            lines.append(rf"M_{{{latex(axis)}}} &= \begin{{pmatrix}} {body} \end{{pmatrix}}")
        return r"$\displaystyle \begin{aligned} " + r" \\ ".join(lines) + r" \end{aligned}$"


def pfq(p: int, q: int, z: Any = "z") -> CMF:
    """The field of pFq, with axes x0 ... x(p-1), y0 ... y(q-1). `z` is a number or a name.

    >>> pfq(3, 2, z=1)
    <CMF of 2 x 2 matrices, axes x0, x1, x2, y0, y1>
    """
    text = as_text(z)
    return CMF(
        HypergeometricRule(p, q, text if expressions.NAME.fullmatch(text) else rational.number(z))
    )


def known(name: str, /, **parameters: Any) -> CMF:
    """A published field, such as "zeta3", "pi", "e" or "2F1", with values for its parameters."""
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
    require_values(field)
    direction = [whole(x) for x in coordinates(field.axes, trajectory, "trajectory")]
    return step_along(field._rule, coordinates(field.axes, start, "start"), direction)


def require_values(field: CMF) -> None:
    if field.parameters:
        raise InputError(f"the parameter {field.parameters[0]} needs a value before a walk")


def description(field: CMF) -> dict[str, Any]:
    """Plain data from which `described` makes the field again."""
    return field._rule.describe()


def described(data: Mapping[str, Any]) -> CMF:
    """The field of a table that holds either p, q and z, or a matrix for each axis."""
    if isinstance(data.get("p"), int):
        if data.keys() - {"z"} != {"p", "q"}:
            raise InputError(f"a pFq field has the keys p, q and z, not {', '.join(data)}")
        return pfq(**data)
    return CMF(data)


def axis_index(axes: Sequence[str], axis: Any) -> int:
    if isinstance(axis, Number) or str(axis) not in axes:
        raise InputError(f"unknown axis {abbreviated(axis)}: the field has {', '.join(axes)}")
    return axes.index(str(axis))


def by_axis(axes: Sequence[str], position: Any, name: str) -> list[Any]:
    """What a mapping or a sequence gives for each axis."""
    if isinstance(position, Mapping):
        values = {axis_index(axes, axis): value for axis, value in position.items()}
        if missing := [axis for k, axis in enumerate(axes) if k not in values]:
            raise InputError(f"the {name} has no value for the axis {missing[0]}")
        return [values[k] for k in range(len(axes))]
    if isinstance(position, str) or not hasattr(position, "__len__") or len(position) != len(axes):
        raise InputError(
            f"a {name} needs a value for each of {', '.join(axes)}, not {abbreviated(position)}"
        )
    return list(position)


def coordinates(axes: Sequence[str], position: Any, name: str) -> list[fmpq]:
    return [rational.number(value) for value in by_axis(axes, position, name)]


def whole(coordinate: fmpq) -> int:
    """A coordinate of a trajectory."""
    if coordinate.q != 1:
        raise InputError(f"a trajectory must be made of integers, and {coordinate} is a fraction")
    return int(coordinate.p)


def _interruptibly(work: Callable[[Device], Result], depth: int, device: str | None) -> Result:
    """A deep walk goes to a worker process, since Ctrl-C cannot stop one call of FLINT."""
    chosen = products.resolve(device)
    [result] = map_batches(lambda _: work(chosen), 1, depth, chosen)
    return result


def rule_of(given: Any) -> Rule:
    if isinstance(given, CMF):
        return given._rule
    if isinstance(given, HypergeometricRule):
        return given
    if type(given).__name__ == "pFq" and expressions.names(given.z) <= {str(given.z)}:
        return pfq(int(given.p), int(given.q), given.z)._rule
    matrices = getattr(given, "matrices", given)
    if not isinstance(matrices, Mapping):
        raise InputTypeError(f"a field maps each axis to its matrix, unlike {abbreviated(given)}")
    rule = ExplicitRule.read(matrices)
    rule.check_conservation()
    return rule


@cache
def _catalogue() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("fields.toml").read_text("utf-8"))
