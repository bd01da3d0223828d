"""Lays out a tape: the slots of a walk, and the straight-line code that fills them."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.tape.circuit import HEADER, HEADER_PATH, Circuit, Line, Wire
from modulon.device import headers
from modulon.parallel.cached import cached_property

BEGIN, READ, FIRST_MOVE = HEADER["BEGIN"], HEADER["READ"], HEADER["FIRST_MOVE"]
WALKING, AT_A_POLE = HEADER["WALKING"], HEADER["AT_A_POLE"]
UNDECIDED, OUT_OF_RANGE = HEADER["UNDECIDED"], HEADER["OUT_OF_RANGE"]
_DOUBLES = dict(re.findall(r"#define (\w+) (0x\S+)", headers.read_source(HEADER_PATH)))
TINY, FLOOR = float.fromhex(_DOUBLES["TINY"]), float.fromhex(_DOUBLES["FLOOR"])
ROUNDOFF, SECOND_WORD = float.fromhex(_DOUBLES["ROUNDOFF"]), float.fromhex(_DOUBLES["SECOND_WORD"])

WireMatrix = Sequence[Sequence[Wire]]


class Layout(NamedTuple):
    """This gives three counts, then the first slot of each thing. tape.h explains them."""

    size: int
    n_axes: int
    n_coordinates: int

    point: int
    unit: int
    inverse_unit: int
    weight: int
    trajectory: int
    left: int
    rows: int
    errors: int
    moves: int
    tiny: int
    regular: int
    denominators: int
    entries: int
    bounds: int
    matrix: int
    product: int
    added_error: int
    constants: int

    lows: int = 0
    words: int = 1

    @staticmethod
    def of(size: int, n_axes: int, n_coordinates: int) -> Layout:
        square = size * size
        record = n_coordinates, 1, 1, 1, n_axes, n_axes, 2 * size, (square + size) // 2
        lengths = *record, 1, 1, 1, 3, square, square, square, square + 2 * size, size
        return Layout(size, n_axes, n_coordinates, *itertools.accumulate(lengths, initial=0))

    @property
    def precision(self) -> float:
        """This is the `roundoff` over that of one word."""
        return SECOND_WORD ** (self.words - 1)

    @property
    def roundoff(self) -> float:
        """One operation has at most this relative error."""
        return ROUNDOFF * self.precision

    @property
    def record_length(self) -> int:
        """This many doubles of a walk are kept from one launch to the next."""
        return self.moves + (self.words - 1) * (self.moves - self.rows)


@dataclass(frozen=True, eq=False)
class Tape:
    """A tape computes a walk's first and last matrices, and that of each unit step."""

    layout: Layout
    constants: list[Fraction]
    sections: list[list[Line]]
    n_roundings: int
    """No entry of a matrix has more roundings than this, as `Circuit.n_roundings` counts them."""

    def move(self, axis: int, up: bool) -> list[Line]:
        """Give the section of a unit step up or down an axis."""
        return self.sections[FIRST_MOVE + 2 * axis + (not up)]

    @cached_property
    def in_two_words(self) -> Tape:
        """This is the same tape, to be run in pairs of doubles."""
        return replace(self, layout=self.layout._replace(words=2))

    @cached_property
    def constant_words(self) -> NDArray[np.float64]:
        """The first row has the high words of the constants, and the second their low words."""
        highs = [*map(float, self.constants)]
        lows = [float(x - Fraction(high)) for x, high in zip(self.constants, highs, strict=True)]
        return np.array([highs, lows])

    @cached_property
    def n_lines(self) -> int:
        return sum(map(len, self.sections))

    @cached_property
    def n_operations(self) -> int:
        """A step that goes once along each axis takes about this many, with its error bound."""
        size, n_axes = self.layout[:2]
        count = self.n_lines // 2 + n_axes * size * (2 * size * size + 8 * size + 20)
        return count if self.layout.words == 1 else 8 * count

    @cached_property
    def code(self) -> NDArray[np.uint32]:
        """This is the `Code` of tape.h: a header, where each section starts, and the lines."""
        header = *self.layout, len(self.constants), self.n_roundings
        first = len(header) + len(self.sections) + 1
        lengths = (len(Line._fields) * len(lines) for lines in self.sections)
        lines = itertools.chain.from_iterable(itertools.chain(*self.sections))
        return np.array([*header, *itertools.accumulate(lengths, initial=first), *lines], np.uint32)


class Move(NamedTuple):
    """A move is a unit step up or down an axis: a matrix, and the denominator cleared from it."""

    matrix: WireMatrix
    factors: Sequence[Wire]
    """The denominator's factors, with repeats, are integer polynomials in scaled coordinates."""


class Recorder:
    """A recorder makes a tape from matrices of expressions in `point`."""

    def __init__(self, size: int, n_axes: int, n_coordinates: int) -> None:
        self.layout = layout = Layout.of(size, n_axes, n_coordinates)
        self.circuit = Circuit(layout.constants, layout.tiny, layout.inverse_unit)
        slots = self.circuit.slots
        self.unit = slots[layout.unit]
        self.scaled = slots[layout.point :][:n_coordinates]
        """These are the coordinates times `unit`, their common denominator, and so are exact."""
        self.point = [x * slots[layout.inverse_unit] for x in self.scaled]

    def finish(
        self, rows: WireMatrix, columns: WireMatrix, edges: Sequence[tuple[Move, Move | None]]
    ) -> Tape:
        """Make the tape. An edge has the move up from `point` along an axis, and the move back.

        A walk begins with two unit rows. The `rows` and the `columns` are its first and last
        matrices, filled out with zeros.
        """
        circuit, size = self.circuit, self.layout.size
        zeros = [circuit.zero] * size
        first, last = [*rows, *[zeros] * (size - 2)], [[*row, *zeros[2:]] for row in columns]
        unit_rows = [[circuit.wire(int(i == j)) for j in range(size)] for i in range(2)]
        sections = [self._matrix(first) | _placed(self.layout.rows, unit_rows), self._matrix(last)]
        forbidden = Move([zeros] * size, zeros[:1])  # its denominator is 0
        for up, down in edges:
            sections += [self._move(up, down), self._move(down or forbidden, up)]
        entries = range(self.layout.entries, self.layout.bounds)
        n_roundings = max(circuit.n_roundings(wires[k]) for wires in sections for k in entries)
        constants, code = circuit.assemble(sections)
        targets = (line.target + 1 for lines in code for line in lines)
        layout = self.layout._replace(lows=max(self.layout.constants + len(constants), *targets))
        return Tape(layout, constants, code, max(n_roundings, 1))

    def _matrix(self, matrix: WireMatrix) -> dict[int, Wire]:
        bounds = [[*map(self.circuit.bound, row)] for row in matrix]
        return _placed(self.layout.entries, matrix) | _placed(self.layout.bounds, bounds)

    def _move(self, move: Move, back: Move | None) -> dict[int, Wire]:
        circuit, others = self.circuit, back.factors if back else []
        distinct = {x.node: x for x in (*move.factors, *others)}.values()
        regular, own, opposite = (
            math.prod(factors, start=circuit.one)
            for factors in (map(circuit.margin, distinct), move.factors, others)
        )
        largest = sum(map(circuit.bound, move.factors), circuit.zero)
        denominators = _placed(self.layout.denominators, [[own, opposite, largest]])
        return {self.layout.regular: regular} | denominators | self._matrix(move.matrix)


def _placed(first: int, rows: WireMatrix) -> dict[int, Wire]:
    return dict(enumerate(itertools.chain(*rows), first))
