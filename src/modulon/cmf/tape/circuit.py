"""Records arithmetic on doubles as straight-line code in which every line is a fused multiply-add.

With no other operation, no compiler has anything left to contract, and so all of them round alike.
A circuit also records what bounds its own rounding errors: see `Circuit.bound`.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from flint import fmpq, fmpz

from modulon.device import headers

HEADER = headers.constants("cmf/tape/kernels/tape.h")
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


class _Gate(NamedTuple):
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

    Its first `n_fixed` slots belong to the caller; constants and temporaries follow them.
    """

    def __init__(self, n_fixed: int, tiny: int, rounded: int) -> None:
        """Slot `tiny` holds TINY. Slot `rounded` was rounded once, and the others are exact."""
        self._nodes: list[_Gate | Fraction | None] = [None] * n_fixed
        self._n_roundings = [int(node == rounded) for node in range(n_fixed)]
        self._numbers: dict[_Gate | Fraction, int] = {}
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
        return self._node(abs(number), number < 0)

    def _node(self, content: _Gate | Fraction, negative: bool = False) -> Wire:
        if content not in self._numbers:
            self._numbers[content] = len(self._nodes)
            self._nodes.append(content)
            if isinstance(content, _Gate):
                a, b, c = (self._n_roundings[operand] for operand in content[:3])
                self._n_roundings.append(max(a + b, c) + 1)
            else:
                self._n_roundings.append(int(float(content) != content))
        return Wire(self, self._numbers[content], negative)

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
        pending = [x.node]
        while pending:
            gate = self._nodes[node := pending.pop()]
            if node in self._bounds or not isinstance(gate, _Gate):
                continue
            gates = [operand for operand in gate[:3] if isinstance(self._nodes[operand], _Gate)]
            if missing := [operand for operand in gates if operand not in self._bounds]:
                pending += [node, *missing]
            else:
                a, b = (self._bounds.get(factor, factor) for factor in gate[:2])
                line = _Gate(a, b, self._bound_of_term(gate.c), ADD_MAGNITUDES)
                self._bounds[node] = self._node(line).node
        return Wire(self, self._bound_of_term(x.node))

    def _bound_of_term(self, node: int) -> int:
        if node in self._bounds:
            return self._bounds[node]
        if node == self.zero.node:
            return self._tiny
        return self._node(_Gate(node, self.one.node, self._tiny, ADD_MAGNITUDES)).node

    def margin(self, x: Wire) -> Wire:
        """Record a value that is above 0 only if the exact value of x is not 0."""
        if not self.n_roundings(x):
            return self._node(_Gate(self.zero.node, self.zero.node, x.node, MARGIN))
        share = self.wire(Fraction(self.n_roundings(x), 2**52))
        return self._node(_Gate(share.node, self.bound(x).node, x.node, MARGIN))

    def multiply(self, x: Wire, y: Wire) -> Wire:
        low, high = sorted((x.node, y.node))
        negative = x.negative != y.negative
        if self.zero.node in (low, high):
            return self.zero
        if self.one.node in (low, high):
            return Wire(self, low + high - self.one.node, negative)
        return self._node(_Gate(low, high, self.zero.node, MULTIPLY), negative)

    def add(self, x: Wire, y: Wire) -> Wire:
        if self.zero.node in (x.node, y.node):
            return y if x.node == self.zero.node else x
        if known := self._known_sums.get((x, y)):
            return known
        term, rest = (y, x) if self._factors(y) else (x, y)
        a, b = self._factors(term) or (term.node, self.one.node)
        kind = ADD if x.negative == y.negative else SUBTRACT
        total = self._node(_Gate(a, b, rest.node, kind), rest.negative)
        self._known_sums[total, -y] = x
        return total

    def _factors(self, x: Wire) -> tuple[int, int] | None:
        gate = self._nodes[x.node]
        return gate[:2] if isinstance(gate, _Gate) and gate.kind == MULTIPLY else None

    def assemble(
        self, sections: list[Mapping[int, Wire]]
    ) -> tuple[list[Fraction], list[list[Line]]]:
        """Give the constants, and for each section the code that gives some slots their values.

        A section may not read a slot that it writes.
        """
        needed = [self._ancestors(outputs) for outputs in sections]
        slots = {node: node for node in range(len(self.slots))}
        constants = []
        for node in sorted({self.zero.node, self.one.node}.union(*needed)):
            if isinstance(value := self._nodes[node], Fraction):
                slots[node] = len(slots)
                constants.append(value)
        code = zip(sections, needed, strict=True)
        return constants, [self._lines(outputs, nodes, dict(slots)) for outputs, nodes in code]

    def _ancestors(self, outputs: Mapping[int, Wire]) -> list[int]:
        """List the nodes that the outputs need, depth first, to keep few values alive at once."""
        order: dict[int, None] = {}
        pending = [wire.node for wire in reversed([*outputs.values()])]
        while pending:
            gate = self._nodes[pending[-1]]
            operands = gate[:3] if isinstance(gate, _Gate) else ()
            if missing := [node for node in operands if node not in order]:
                pending += missing
            else:
                order[pending.pop()] = None
        return [*order]

    def _lines(
        self, outputs: Mapping[int, Wire], nodes: list[int], slots: dict[int, int]
    ) -> list[Line]:
        gates = {node: gate for node in nodes if isinstance(gate := self._nodes[node], _Gate)}
        output_slots = {wire.node: slot for slot, wire in outputs.items() if not wire.negative}
        last_reader = {operand: node for node, gate in gates.items() for operand in gate[:3]}
        results = {wire.node for wire in outputs.values()}
        unused = itertools.count(len(slots))
        free: list[int] = []
        lines = []
        for node, (a, b, c, kind) in gates.items():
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
