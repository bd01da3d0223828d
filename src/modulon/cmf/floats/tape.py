"""What the float kernels run: a walker's slots, and the code that fills them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.floats.circuit import Circuit, Line, Wire
from modulon.parallel.cached import cached_property

BEGIN, READ, FIRST_AXIS = range(3)  # the sections of a tape
WALKING, AT_A_POLE, UNDECIDED, UNFIT = range(4)  # the fates of a walk

Rows = Sequence[Sequence[Wire]]


class Layout(NamedTuple):
    """Three counts, then where each thing is among a walker's slots. tape.h explains them."""

    size: int
    n_axes: int
    n_coordinates: int

    point: int
    unit: int
    inverse_unit: int
    trajectory: int
    left: int
    offset: int
    rows: int
    way: int
    walls: int
    ahead: int
    behind: int
    constants: int

    @staticmethod
    def of(size: int, n_axes: int, n_coordinates: int) -> Layout:
        lengths = n_coordinates, 1, 1, n_axes, n_axes, 1, 2 * size, 1, 2, 2 * size, 2 * size
        return Layout(size, n_axes, n_coordinates, *itertools.accumulate(lengths, initial=0))

    @property
    def record_length(self) -> int:
        """How many of the first slots are kept from one launch to the next."""
        return self.way


@dataclass(frozen=True, eq=False)
class Tape:
    layout: Layout
    constants: list[float]
    sections: list[list[Line]]

    @cached_property
    def n_slots(self) -> int:
        targets = (line.target + 1 for lines in self.sections for line in lines)
        return max(self.layout.constants + len(self.constants), *targets)

    @cached_property
    def n_lines(self) -> int:
        return sum(map(len, self.sections))

    @cached_property
    def words(self) -> NDArray[np.uint32]:
        """The `Code` of tape.h: a header, where each section begins and ends, and the lines."""
        header = *self.layout, len(self.constants), self.n_slots
        first = len(header) + len(self.sections) + 1
        lengths = (len(Line._fields) * len(lines) for lines in self.sections)
        lines = itertools.chain.from_iterable(itertools.chain(*self.sections))
        return np.array([*header, *itertools.accumulate(lengths, initial=first), *lines], np.uint32)


class Move(NamedTuple):
    """One direction of an edge: a matrix, and the denominator that has been cleared from it.

    The denominator is made from scaled coordinates, so that it is exactly 0 where it vanishes.
    """

    matrix: Rows
    denominator: Wire


class Recorder:
    """Makes a tape from matrices of expressions in `point`."""

    def __init__(self, size: int, n_axes: int, n_coordinates: int) -> None:
        self.layout = layout = Layout.of(size, n_axes, n_coordinates)
        self.circuit = Circuit(layout.constants)
        slots = self.circuit.slots
        self.unit = slots[layout.unit]
        self.scaled = slots[layout.point :][:n_coordinates]
        """The coordinates times `unit`, their common denominator: integers, and so exact."""
        self.point = [x * slots[layout.inverse_unit] for x in self.scaled]
        self._rows = [slots[layout.rows + size * k :][:size] for k in range(2)]

    def finish(self, rows: Rows, columns: Rows, edges: Sequence[tuple[Move, Move | None]]) -> Tape:
        """An edge has the move up from `point` along an axis, and the move back down to it."""
        layout = self.layout
        (rest, _), (top, bottom) = self._rows_times(columns)
        p = rest + top * self.circuit.slots[layout.offset]
        sections = [_placed(layout.rows, rows), _placed(layout.ahead, [[p, bottom]])]
        for up, down in edges:
            outputs = _placed(layout.walls, [[up.denominator, (down or up).denominator]])
            outputs |= _placed(layout.ahead, self._rows_times(up.matrix))
            if down:
                outputs |= _placed(layout.behind, self._rows_times(down.matrix))
            sections.append(outputs)
        return Tape(layout, *self.circuit.assemble([*sections]))

    def _rows_times(self, matrix: Rows) -> Rows:
        columns, zero = [*zip(*matrix, strict=True)], self.circuit.zero
        return [
            [sum(map(Wire.__mul__, row, column), zero) for column in columns] for row in self._rows
        ]


def _placed(first: int, rows: Rows) -> dict[int, Wire]:
    return dict(enumerate(itertools.chain(*rows), first))
