"""Records a field's formulas as straight-line code on integers.

A point's coordinates are X / u, for integers X and u. A wire's value is its node, a homogeneous
integer polynomial in X and u, over a constant and over u to the node's degree.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from flint import fmpq

from modulon.device import headers

_SLOTS = headers.constants("cmf/field_steps/kernels/unit_steps.hpp")
ZERO, ONE, UNIT = _SLOTS["ZERO_SLOT"], _SLOTS["ONE_SLOT"], _SLOTS["UNIT_SLOT"]
FIRST_COORDINATE = _SLOTS["FIRST_COORDINATE"]

Gate = tuple[int, int, int, bool]
"""The nodes a, b and c, and whether the gate is c - a b rather than c + a b."""


class Wire:
    """The value is node / (divisor * u^degree). The divisor holds the sign."""

    __slots__ = ("circuit", "divisor", "node", "origin")

    def __init__(self, circuit: Circuit, node: int, divisor: int = 1) -> None:
        self.circuit, self.node, self.divisor = circuit, node, divisor
        self.origin: tuple[Wire, int] | None = None  # if it is another wire plus an integer

    def __neg__(self) -> Wire:
        return Wire(self.circuit, self.node, -self.divisor)

    def __add__(self, other: Wire | int) -> Wire:
        if isinstance(other, Wire):
            return self.circuit.add(self, other)
        base, shift = self.origin or (self, 0)
        total = self.circuit.add(base, self.circuit.constant(shift + other))
        total.origin = base, shift + other
        return total

    def __sub__(self, other: Wire | int) -> Wire:
        return self + -other

    def __mul__(self, other: Wire | int | fmpq) -> Wire:
        circuit = self.circuit
        y = other if isinstance(other, Wire) else circuit.constant(other)
        return Wire(circuit, circuit.product(self.node, y.node), self.divisor * y.divisor)

    def __pow__(self, exponent: int) -> Wire:
        if exponent == 0:
            return Wire(self.circuit, ONE)
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root


class Circuit:
    """Gathers the gates of its wires. Equal expressions share their nodes."""

    def __init__(self, n_axes: int) -> None:
        self.n_inputs = FIRST_COORDINATE + n_axes
        self.degrees = [int(node >= UNIT) for node in range(self.n_inputs)]
        self.norms = [int(node != ZERO) for node in range(self.n_inputs)]
        """For each node, a bound on the sum of its coefficients' magnitudes."""
        self.gates: dict[int, Gate] = {}
        self._node_of: dict[Gate | int, int] = {0: ZERO, 1: ONE}

    def point(self) -> list[Wire]:
        return [Wire(self, node) for node in range(FIRST_COORDINATE, self.n_inputs)]

    def constant(self, value: int | fmpq) -> Wire:
        top, bottom = int(value.numerator), int(value.denominator)
        return Wire(self, self.integer(abs(top)), -bottom if top < 0 else bottom)

    def integer(self, value: int) -> int:
        """Give the node of an integer that is not negative. Its norm is its value."""
        node = self._node_of.setdefault(value, len(self.norms))
        if node == len(self.norms):
            self.degrees.append(0)
            self.norms.append(value)
        return node

    def product(self, a: int, b: int) -> int:
        low, high = (a, b) if a < b else (b, a)
        if low in (ZERO, ONE):
            return high if low == ONE else ZERO
        if not self.degrees[a] and not self.degrees[b]:
            return self.integer(self.norms[a] * self.norms[b])
        return self._gate((low, high, ZERO, False))

    def add(self, x: Wire, y: Wire) -> Wire:
        if ZERO in (x.node, y.node):
            rest = y if x.node == ZERO else x
            return Wire(self, rest.node, rest.divisor)
        degree = max(self.degrees[x.node], self.degrees[y.node])
        divisor = math.lcm(x.divisor, y.divisor)
        c, term = self.over(x, degree, divisor), self.over(y, degree, divisor)
        if not degree:
            top = sum(self.norms[w.node] * (divisor // w.divisor) for w in (x, y))
            return self.constant(fmpq(top, divisor))
        if not self._is_product(term) and self._is_product(c):
            x, y, c, term = y, x, term, c
        a, b = self.gates[term][:2] if self._is_product(term) else (ONE, term)
        node = self._gate((a, b, c, (x.divisor < 0) != (y.divisor < 0)))
        return Wire(self, node, -divisor if x.divisor < 0 else divisor)

    def over(self, x: Wire, degree: int, divisor: int) -> int:
        """Give the node of x times divisor * u^degree, up to its sign."""
        scale = self.integer(divisor // abs(x.divisor))
        for _ in range(degree - self.degrees[x.node]):
            scale = self.product(scale, UNIT)
        return self.product(x.node, scale)

    def negative(self, node: int) -> int:
        if node == ZERO:
            return ZERO
        a, b = self.gates[node][:2] if self._is_product(node) else (ONE, node)
        return self._gate((a, b, ZERO, True))

    def needed(self, outputs: Sequence[int]) -> set[int]:
        """Return these nodes, and all from which they are made."""
        nodes = set(outputs)
        for node, gate in reversed(self.gates.items()):
            if node in nodes:
                nodes.update(gate[:3])
        return nodes

    def _is_product(self, node: int) -> bool:
        return node in self.gates and self.gates[node][2:] == (ZERO, False)

    def _gate(self, gate: Gate) -> int:
        node = self._node_of.setdefault(gate, len(self.norms))
        if node == len(self.norms):
            a, b, c, _ = self.gates[node] = gate
            self.degrees.append(self.degrees[a] + self.degrees[b])
            self.norms.append(self.norms[a] * self.norms[b] + self.norms[c])
        return node
