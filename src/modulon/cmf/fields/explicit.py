"""Fields given by a matrix of expressions for each axis."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, combinations
from typing import TYPE_CHECKING, TypeAlias

from flint import fmpq, fmpq_mat, fmpq_mpoly, fmpq_poly

from modulon.cmf.expressions import grammar, rational
from modulon.cmf.expressions.grammar import Expression, quote
from modulon.cmf.expressions.rational import RationalFunction
from modulon.cmf.fields.trajectory import Polynomial, Quotient, univariate
from modulon.cmf.walks import matrices
from modulon.cmf.walks.matrices import Matrix, entrywise
from modulon.errors import InputError, InputTypeError

if TYPE_CHECKING:
    import sympy

    from modulon.device.array_types import HostArray

MatrixLike: TypeAlias = "Sequence[Sequence[Expression]] | sympy.Matrix | HostArray"
"""What a caller may pass as a matrix."""

MAX_SIZE = 64


class ExplicitRule:
    """The rule of a field that holds the matrix of a step forward along each axis."""

    def __init__(
        self, functions: dict[str, Matrix[RationalFunction]], parameters: Sequence[str]
    ) -> None:
        self.axes = tuple(functions)
        self.parameters = tuple(parameters)
        self.size = len(functions[self.axes[0]])
        self._functions = functions
        self._forward = [*map(over_one_denominator, functions.values())]

    @staticmethod
    def read(given: Mapping[object, object]) -> ExplicitRule:
        """Read a matrix for each axis. Names that are not axes are parameters."""
        tables = {str(axis): rows_of(rows, f"the matrix of {axis}") for axis, rows in given.items()}
        if not tables:
            raise InputError("a field needs a matrix for at least one axis")
        size = len(next(iter(tables.values())))
        names: set[str] = set()
        if not 1 <= size <= MAX_SIZE:
            raise InputError(f"a field's matrices must have from 1 to {MAX_SIZE} rows, not {size}")
        for axis, rows in tables.items():
            if not grammar.NAME.fullmatch(axis):
                raise InputError(f"an axis needs a name such as x or y0, not {quote(axis)}")
            if len(rows) != size or any(len(row) != size for row in rows):
                raise InputError(f"the matrix of {axis} must have {size} rows of {size} entries")
            names.update(*map(grammar.names, chain(*rows)))
        parameters = sorted(names - set(tables))
        if len(tables) + len(parameters) > rational.MAX_VARIABLES:
            raise InputError(
                f"a field may have at most {rational.MAX_VARIABLES} axes and parameters"
            )
        context = rational.ring([*tables, *parameters])
        function = partial(rational.function, context=context)
        functions = {axis: entrywise(function, rows) for axis, rows in tables.items()}
        return ExplicitRule(functions, parameters)

    def unit_step(self, axis: int, sign: int, point: Sequence[Polynomial]) -> Quotient[Polynomial]:
        if sign < 0:
            point = [x - 1 if k == axis else x for k, x in enumerate(point)]
        entries, denominator = _composed(self._forward[axis], point)
        if sign > 0 or not denominator:
            return Quotient(entries, denominator)
        adjugate, determinant = matrices.inverse(entries)
        return Quotient([[x * denominator for x in row] for row in adjugate], determinant)

    def substitute(self, values: dict[str, fmpq]) -> ExplicitRule:
        parameters = [name for name in self.parameters if name not in values]
        context = rational.ring([*self.axes, *parameters])

        def bind(function: RationalFunction) -> RationalFunction:
            top, bottom = (part.project_to_context(context) for part in function.substitute(values))
            return RationalFunction(top, bottom)

        functions = {}
        for axis, matrix in self._functions.items():
            try:
                functions[axis] = entrywise(bind, matrix)
            except InputError:
                given = ", ".join(f"{name} = {value}" for name, value in values.items())
                raise InputError(f"the matrix of {axis} divides by zero at {given}") from None
        return ExplicitRule(functions, parameters)

    def describe(self) -> dict[str, Matrix[str]]:
        return {axis: entrywise(str, matrix) for axis, matrix in self._functions.items()}

    def check_conservation(self) -> None:
        """Test M_i(v) M_j(v + e_i) = M_j(v) M_i(v + e_j) exactly, at a random point v.

        Its coordinates have 192 bits, so a false identity of any allowed degree passes with a
        chance below 2^-160. Multiplying the polynomials out would take minutes for large fields.
        """
        draw = random.Random(str(self.describe())).getrandbits
        point = [fmpq(draw(192)) for _ in self.axes + self.parameters]

        def matrix(axis: int, after: int | None = None) -> fmpq_mat:
            at = [x + 1 if k == after else x for k, x in enumerate(point)]
            entries, denominator = self._forward[axis]
            return fmpq_mat([[entry(*at) for entry in row] for row in entries]) / denominator(*at)

        here = [matrix(axis) for axis in range(len(self.axes))]
        for i, j in combinations(range(len(self.axes)), 2):
            if here[i] * matrix(j, after=i) != here[j] * matrix(i, after=j):
                free = f" (its parameters: {', '.join(self.parameters)})" if self.parameters else ""
                raise InputError(
                    f"the field is not conservative: steps along {self.axes[i]} and "
                    f"{self.axes[j]} give different products in the two orders{free}"
                )


def rows_of(matrix: object, name: str) -> Matrix[object]:
    """Return a list of rows, from nested sequences or a matrix of SymPy or NumPy."""
    rows = matrix.tolist() if hasattr(matrix, "tolist") else matrix
    if not isinstance(rows, list | tuple) or not all(isinstance(r, list | tuple) for r in rows):
        raise InputTypeError(f"{name} must be a list of rows, not {grammar.abbreviated(matrix)}")
    return [list(row) for row in rows]


def _composed(matrix: Quotient[fmpq_mpoly], point: Sequence[Polynomial]) -> Quotient[Polynomial]:
    """Evaluate the matrix at a point whose coordinates are polynomials."""
    first = point[0]
    if isinstance(first, fmpq_poly):
        n = rational.LINE.gen(0)
        return univariate(_composed(matrix, [x[0] + x[1] * n for x in point]))
    context = first.context()
    entries = [[entry.compose(*point, ctx=context) for entry in row] for row in matrix.entries]
    return Quotient(entries, matrix.denominator.compose(*point, ctx=context))


def over_one_denominator(matrix: Matrix[RationalFunction]) -> Quotient[fmpq_mpoly]:
    common = matrix[0][0].denominator
    for _, bottom in chain(*matrix):
        common = common * (bottom / common.gcd(bottom))
    entries = [[top * (common / bottom) for top, bottom in row] for row in matrix]
    return Quotient(entries, common)
