"""Records arithmetic on doubles as straight-line code in which every line is a fused multiply-add.

With no other operation, no compiler has anything left to contract, and so all of them round alike.
A circuit also records what bounds its own rounding errors: see `Circuit.bound`.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from flint import fmpq, fmpz

from modulon.device import headers

HEADER_PATH = "cmf/tape/kernels/tape.h"
HEADER = headers.constants(HEADER_PATH)
"""These are the constants of tape.h, which explains them."""
MULTIPLY, ADD, SUBTRACT = HEADER["MULTIPLY"], HEADER["ADD"], HEADER["SUBTRACT"]
ADD_MAGNITUDES, MARGIN = HEADER["ADD_MAGNITUDES"], HEADER["MARGIN"]

Constant: TypeAlias = int | fmpz | fmpq | Fraction

_LEAST_CONSTANT = 2.0**-900  # its second word must not underflow


class Line(NamedTuple):
    """Slot `target` becomes what the `kind` of line makes of slots a, b and c."""

    target: int
    a: int
    b: int
    c: int
    kind: int


@dataclass(frozen=True, slots=True)
class Wire:
    """A wire is a node of a circuit, or its negative. Equal expressions share their nodes."""

    circuit: Circuit
    node: int
    negative: bool = False

    def __neg__(self) -> Wire:
        return Wire(self.circuit, self.node, not self.negative)

    def __add__(self, other: Wire | Constant) -> Wire:
        return self.circuit.add(self, self.circuit.wire(other))

    def __sub__(self, other: Wire | Constant) -> Wire:
        return self.circuit.add(self, -self.circuit.wire(other))

    def __mul__(self, other: Wire | Constant) -> Wire:
        return self.circuit.multiply(self, self.circuit.wire(other))

    def __pow__(self, exponent: int) -> Wire:
        if exponent == 0:
            return self.circuit.one
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root


class Circuit:
    """A circuit gathers the arithmetic that is done on its wires.

    Its first `n_fixed` nodes are slots that belong to the caller. Any other node is a constant or
    a gate, which is a `Line` that has the numbers of nodes until `assemble` gives them slots.
    """

    def __init__(self, n_fixed: int, tiny: int, rounded: int) -> None:
        """Slot `tiny` holds TINY. Slot `rounded` was rounded once, and the others are exact."""
        self._gates: dict[int, Line] = {}
        self._constants: dict[int, Fraction] = {}
        self._n_roundings = [int(node == rounded) for node in range(n_fixed)]
        self._node_of: dict[tuple[int, ...] | Fraction, int] = {}
        self._known_sums: dict[tuple[Wire, Wire], Wire] = {}
        self._bounds: dict[int, int] = {}
        self._tiny = tiny
        self.slots = [Wire(self, node) for node in range(n_fixed)]
        self.zero, self.one = self.wire(0), self.wire(1)

    def wire(self, value: Wire | Constant) -> Wire:
        """Give a constant its wire, or raise OverflowError if a double cannot hold it.

        Constants are told apart by their exact values, so two that round alike never cancel.
        """
        if isinstance(value, Wire):
            return value
        number = Fraction(int(value.numerator), int(value.denominator))
        if abs(float(number)) < _LEAST_CONSTANT and number:
            raise OverflowError("a constant is outside the range of doubles")
        magnitude = abs(number)
        if magnitude not in self._node_of:
            node = self._node_of[magnitude] = len(self._n_roundings)
            self._constants[node] = magnitude
            self._n_roundings.append(int(float(magnitude) != magnitude))
        return Wire(self, self._node_of[magnitude], number < 0)

    def _gate(self, a: int, b: int, c: int, kind: int) -> int:
        """Give the node of a gate, which is new unless an equal one has been recorded."""
        counts = self._n_roundings
        node = self._node_of.setdefault((a, b, c, kind), len(counts))
        if node == len(counts):
            self._gates[node] = Line(node, a, b, c, kind)
            counts.append(max(counts[a] + counts[b], counts[c]) + 1)
        return node

    def n_roundings(self, x: Wire) -> int:
        """Count the most roundings that any one term of a wire's expansion has gone through."""
        return self._n_roundings[x.node]

    def bound(self, x: Wire) -> Wire:
        """Record the same expression with every term made positive.

        With k its `n_roundings`, x errs by at most (1 + 2^-53)^k - 1 times this. Every line adds
        at least `tiny` to its bound, so that holds for a line that underflows too.
        """
        if x.node == self.zero.node:
            return self.zero
        for node, a, b, c, _ in self._needed_gates([x], self._bounds).values():
            factors = self._bounds.get(a, a), self._bounds.get(b, b)
            self._bounds[node] = self._gate(*factors, self._bound_of_term(c), ADD_MAGNITUDES)
        return Wire(self, self._bound_of_term(x.node))

    def _bound_of_term(self, node: int) -> int:
        if node in self._bounds:
            return self._bounds[node]
        if node == self.zero.node:
            return self._tiny
        return self._gate(node, self.one.node, self._tiny, ADD_MAGNITUDES)

    def margin(self, x: Wire) -> Wire:
        """Record a value that is above 0 only if the exact value of x is not 0."""
        share = self.wire(Fraction(self.n_roundings(x), 2**52))
        bound = self.bound(x) if self.n_roundings(x) else self.zero
        return Wire(self, self._gate(share.node, bound.node, x.node, MARGIN))

    def multiply(self, x: Wire, y: Wire) -> Wire:
        low, high = sorted((x.node, y.node))
        negative = x.negative != y.negative
        if self.zero.node in (low, high):
            return self.zero
        if self.one.node in (low, high):
            return Wire(self, low + high - self.one.node, negative)
        return Wire(self, self._gate(low, high, self.zero.node, MULTIPLY), negative)

    def add(self, x: Wire, y: Wire) -> Wire:
        if self.zero.node in (x.node, y.node):
            return y if x.node == self.zero.node else x
        if known := self._known_sums.get((x, y)):
            return known
        term, rest = (y, x) if self._factors(y) else (x, y)
        a, b = self._factors(term) or (term.node, self.one.node)
        kind = ADD if x.negative == y.negative else SUBTRACT
        total = Wire(self, self._gate(a, b, rest.node, kind), rest.negative)
        self._known_sums[total, -y] = x  # so that (x + y) - y is x, with no rounding
        return total

    def _factors(self, x: Wire) -> tuple[int, int] | None:
        gate = self._gates.get(x.node)
        return (gate.a, gate.b) if gate and gate.kind == MULTIPLY else None

    def assemble(self, sections: list[dict[int, Wire]]) -> tuple[list[Fraction], list[list[Line]]]:
        """Give the constants, and for each section the code that gives some slots their values.

        A section may not read a slot that it writes.
        """
        needed = [self._needed_gates([*outputs.values()]) for outputs in sections]
        read = {node for gates in needed for _, *nodes, _ in gates.values() for node in nodes}
        read.update(wire.node for outputs in sections for wire in outputs.values())
        constants = sorted({self.zero.node, self.one.node} | (read & self._constants.keys()))
        slots = {node: slot for slot, node in enumerate([*range(len(self.slots)), *constants])}
        code = [self._lines(*both, dict(slots)) for both in zip(sections, needed, strict=True)]
        return [self._constants[node] for node in constants], code

    def _needed_gates(self, wires: Sequence[Wire], known: Container[int] = ()) -> dict[int, Line]:
        """List the gates between the `known` nodes and the wires, each after its operands.

        The order is depth first, to keep few values alive at once.
        """
        order: dict[int, Line] = {}
        pending = [(wire.node, False) for wire in reversed(wires)]
        while pending:
            node, is_ready = pending.pop()
            if is_ready:
                order[node] = self._gates[node]
            elif (gate := self._gates.get(node)) and node not in order and node not in known:
                pending += [(node, True), (gate.a, False), (gate.b, False), (gate.c, False)]
        return order

    def _lines(
        self, outputs: dict[int, Wire], gates: dict[int, Line], slots: dict[int, int]
    ) -> list[Line]:
        """Give each gate a slot. A temporary's slot is reused once its last reader has run."""
        output_slots = {wire.node: slot for slot, wire in outputs.items() if not wire.negative}
        last_reader = {read: node for node, *operands, _ in gates.values() for read in operands}
        results = {wire.node for wire in outputs.values()}
        unused = itertools.count(len(slots))
        free: list[int] = []
        lines = []
        for node, a, b, c, kind in gates.values():
            for operand in dict.fromkeys((a, b, c)):
                if operand in gates and operand not in results and last_reader[operand] == node:
                    free.append(slots[operand])
            slots[node] = (
                output_slots[node] if node in output_slots else free.pop() if free else next(unused)
            )
            lines.append(Line(slots[node], slots[a], slots[b], slots[c], kind))
        one, zero = slots[self.one.node], slots[self.zero.node]
        return lines + [
            Line(slot, slots[wire.node], one, zero, SUBTRACT if wire.negative else MULTIPLY)
            for slot, wire in outputs.items()
            if slots[wire.node] != slot
        ]
