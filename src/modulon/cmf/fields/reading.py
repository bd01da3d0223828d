"""How p and q are read from the product of a walk through a field."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypedDict

from flint import fmpq_mat, fmpz_mat

from modulon.arguments import whole_number
from modulon.cmf.expressions import rational
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.expressions.grammar import abbreviated
from modulon.cmf.fields.explicit import MatrixLike, rows_of
from modulon.cmf.walks import matrices
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import Walk
from modulon.errors import InputError, InputTypeError
from modulon.io.text import Json


class ReadingOptions(TypedDict, total=False):
    """The keywords that choose a `Reading`, which the docstring of `CMF` describes."""

    initial_values: MatrixLike | None
    projection: MatrixLike | None
    column: int | None
    inverse_transpose: bool


class Reading(NamedTuple):
    """With P the product or its inverse transpose, p and q are the diagonal of rows P columns."""

    rows: fmpz_mat
    columns: fmpz_mat
    inverse_transpose: bool

    @staticmethod
    def of(size: int, options: ReadingOptions) -> Reading:
        if unknown := options.keys() - ReadingOptions.__annotations__.keys():
            raise InputTypeError(f"unexpected argument {min(unknown)!r}")
        if size < 2:
            raise InputError("p/q cannot be read from a field of 1 x 1 matrices")
        unit = matrices.identity(size, 1)
        rows, columns = options.get("initial_values"), options.get("projection")
        column, inverse_transpose = options.get("column"), options.get("inverse_transpose", False)
        if column is not None and columns is not None:
            raise InputError("give a column or a projection, not both")
        index = -1 if column is None else whole_number(column, "column", -size, size - 1)
        if not isinstance(inverse_transpose, bool):
            raise InputTypeError(
                f"inverse_transpose must be true or false, not {abbreviated(inverse_transpose)}"
            )
        one_column = [[x, x] for x in unit[index]]
        return Reading(
            _integers(unit[:2] if rows is None else rows, 2, size, "initial_values"),
            _integers(one_column if columns is None else columns, size, 2, "projection"),
            inverse_transpose,
        )

    def describe(self) -> ReadingOptions:
        """Return plain data from which `of` makes the reading again."""
        return {
            "initial_values": matrices.entrywise(str, self.rows.tolist()),
            "projection": matrices.entrywise(str, self.columns.tolist()),
            "inverse_transpose": self.inverse_transpose,
        }

    @property
    def initial_values(self) -> list[list[int]]:
        return matrices.entrywise(int, self.rows.tolist())

    @property
    def column(self) -> int | None:
        """The column of P that is read, or None if the projection is not onto one of them."""
        rows = matrices.entrywise(int, self.columns.tolist())
        is_unit = rows.count([1, 1]) == 1 and rows.count([0, 0]) == len(rows) - 1
        return rows.index([1, 1]) if is_unit else None

    def row_columns(self) -> dict[str, Json]:
        """Return what the row of a search says of a reading that was found for its target."""
        return {
            "initial_values": self.initial_values,
            "column": self.column,
            "inverse_transpose": self.inverse_transpose,
        }

    def as_in(self, row: Mapping[str, Json]) -> Reading:
        """Return this reading with what the row of a search has in place of its parts."""
        keys = ("initial_values", "column", "inverse_transpose")
        options: Json = {key: row[key] for key in keys if row.get(key) is not None}
        own = Reading.of(self.columns.nrows(), options)
        return Reading(
            own.rows if "initial_values" in options else self.rows,
            own.columns if "column" in options else self.columns,
            options.get("inverse_transpose", self.inverse_transpose),
        )

    def walk(self, step: Step, limit: Limit | None = None) -> Walk:
        step = step.inverse_transpose() if self.inverse_transpose else step
        return Walk(step, self.rows, self.columns, limit)


def readings_to_try(reading: Reading, size: int) -> list[Reading]:
    """List the readings in which a target is looked for, in order, from the one that is given.

    The inverse transpose of a 2 x 2 matrix has the matrix's own columns, turned by a right angle,
    so the other orientation is left out there.
    """
    given = reading.inverse_transpose
    orientations = [given] if size == 2 else [given, not given]
    indices = [k for k in reversed(range(size)) if k != reading.column]
    others = [Reading.of(size, {"column": k}).columns for k in indices]
    return [
        *(reading._replace(inverse_transpose=x) for x in orientations),
        *(Reading(reading.rows, columns, x) for x in orientations for columns in others),
    ]


def _integers(given: object, n_rows: int, n_columns: int, name: str) -> fmpz_mat:
    """Return the matrix with its denominators cleared, which leaves p/q as it is."""
    rows = rows_of(given, name)
    if len(rows) != n_rows or any(len(row) != n_columns for row in rows):
        raise InputError(f"{name} must have {n_rows} rows of {n_columns} numbers")
    return fmpq_mat(matrices.entrywise(rational.number, rows)).numer_denom()[0]
