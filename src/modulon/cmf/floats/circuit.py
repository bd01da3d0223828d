"""Records arithmetic on doubles as straight-line code in which every line is a fused multiply-add.

With no other operation, no compiler has anything left to contract, and so all of them round alike.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, SupportsFloat


class Line(NamedTuple):
    """Slot `target` becomes c + a b, or c - a b if `subtracts`."""

    target: int
    a: int
    b: int
    c: int
    subtracts: bool


class _Gate(NamedTuple):
    a: int
    b: int
    c: int
    subtracts: bool


@dataclass(frozen=True, slots=True)
class Wire:
    """A node of a circuit, or its negative. Equal expressions share their nodes."""

    circuit: Circuit
    node: int
    negative: bool = False

    def __neg__(self) -> Wire:
        return Wire(self.circuit, self.node, not self.negative)

    def __add__(self, other: Wire | SupportsFloat) -> Wire:
        return self.circuit.add(self, self.circuit.wire(other))

    def __sub__(self, other: Wire | SupportsFloat) -> Wire:
        return self.circuit.add(self, -self.circuit.wire(other))

    def __mul__(self, other: Wire | SupportsFloat) -> Wire:
        return self.circuit.multiply(self, self.circuit.wire(other))

    def __pow__(self, exponent: int) -> Wire:
        if exponent == 0:
            return self.circuit.one
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root


class Circuit:
    """Its first `n_fixed` slots belong to the caller; constants and temporaries follow them."""

    def __init__(self, n_fixed: int) -> None:
        self._nodes: list[_Gate | float | None] = [None] * n_fixed
        self._numbers: dict[_Gate | float, int] = {}
        self._known_sums: dict[tuple[Wire, Wire], Wire] = {}
        self.slots = [Wire(self, node) for node in range(n_fixed)]
        self.zero, self.one = self.wire(0), self.wire(1)

    def wire(self, value: Wire | SupportsFloat) -> Wire:
        """Raises OverflowError for a constant that a double cannot hold."""
        if isinstance(value, Wire):
            return value
        number = float(value)
        if not math.isfinite(number) or (value and not number):
            raise OverflowError("a constant is outside the range of doubles")
        return self._node(abs(number), number < 0)

    def _node(self, content: _Gate | float, negative: bool) -> Wire:
        if content not in self._numbers:
            self._numbers[content] = len(self._nodes)
            self._nodes.append(content)
        return Wire(self, self._numbers[content], negative)

    def multiply(self, x: Wire, y: Wire) -> Wire:
        low, high = sorted((x.node, y.node))
        negative = x.negative != y.negative
        if self.zero.node in (low, high):
            return self.zero
        if self.one.node in (low, high):
            return Wire(self, low + high - self.one.node, negative)
        return self._node(_Gate(low, high, self.zero.node, False), negative)

    def add(self, x: Wire, y: Wire) -> Wire:
        if self.zero.node in (x.node, y.node):
            return y if x.node == self.zero.node else x
        if known := self._known_sums.get((x, y)):
            return known
        term, rest = (y, x) if self._factors(y) else (x, y)
        a, b = self._factors(term) or (term.node, self.one.node)
        total = self._node(_Gate(a, b, rest.node, x.negative != y.negative), rest.negative)
        self._known_sums[total, -y] = x
        return total

    def _factors(self, x: Wire) -> tuple[int, int] | None:
        gate = self._nodes[x.node]
        return gate[:2] if isinstance(gate, _Gate) and gate.c == self.zero.node else None

    def assemble(self, sections: list[Mapping[int, Wire]]) -> tuple[list[float], list[list[Line]]]:
        """The constants, and for each section the code that gives some slots their values.

        A section may not read a slot that it writes.
        """
        needed = [self._ancestors(outputs) for outputs in sections]
        slots = {node: node for node in range(len(self.slots))}
        constants = []
        for node in sorted({self.zero.node, self.one.node}.union(*needed)):
            if isinstance(value := self._nodes[node], float):
                slots[node] = len(slots)
                constants.append(value)
        code = zip(sections, needed, strict=True)
        return constants, [self._lines(outputs, nodes, dict(slots)) for outputs, nodes in code]

    def _ancestors(self, outputs: Mapping[int, Wire]) -> list[int]:
        """The nodes that the outputs need, depth first: that keeps few values alive at once."""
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
        homes = {wire.node: slot for slot, wire in outputs.items() if not wire.negative}
        last_reader = {operand: node for node, gate in gates.items() for operand in gate[:3]}
        results = {wire.node for wire in outputs.values()}
        unused = itertools.count(len(slots))
        free: list[int] = []
        lines = []
        for node, (a, b, c, subtracts) in gates.items():
            for operand in dict.fromkeys((a, b, c)):
                if operand in gates and operand not in results and last_reader[operand] == node:
                    free.append(slots[operand])
            slots[node] = homes[node] if node in homes else free.pop() if free else next(unused)
            lines.append(Line(slots[node], slots[a], slots[b], slots[c], subtracts))
        one, zero = slots[self.one.node], slots[self.zero.node]
        return lines + [
            Line(slot, slots[wire.node], one, zero, wire.negative)
            for slot, wire in outputs.items()
            if slots[wire.node] != slot
        ]
