"""Recurrences as straight-line code without division, the form in which every walk runs.

A lane (one walk, one prime) keeps its values in numbered slots. It runs `setup` once, `warm_up` a
few times and `step` once per step. The same code runs on residues and, for scores, on floats.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from modulon.device import headers

_NUMBERS = headers.constants("rns/kernels/circuit.h")


class Op(IntEnum):
    COPY = _NUMBERS["OP_COPY"]  # a
    ADD = _NUMBERS["OP_ADD"]  # a + b
    SUB = _NUMBERS["OP_SUB"]  # a - b
    MUL = _NUMBERS["OP_MUL"]  # a * b
    DOT = _NUMBERS["OP_DOT"]  # a * b + c * d, with one reduction


Line = tuple[Op, int, int, int, int, int]
"""A line holds an operation, the slot it writes, and the slots a, b, c and d."""

_COST = {Op.ADD: 2, Op.SUB: 2, Op.MUL: 4, Op.DOT: 5}  # GPU instructions.


@dataclass(frozen=True, eq=False)
class Recurrence:
    """The code of a walk, and the slots that it uses.

    Slots 0 and 1 hold zero and one. A walk's own inputs follow, then those that all walks share.
    """

    n_per_walk: int
    n_shared: int
    n_slots: int
    setup: tuple[Line, ...]
    warm_up: tuple[Line, ...]
    warm_up_rounds: int
    step: tuple[Line, ...]
    first_output: int
    n_outputs: int
    scale: int
    """The outputs are divided by this slot, where a zero marks a pole. With no divisor it is 1."""

    @property
    def phases(self) -> dict[str, tuple[Line, ...]]:
        return {"setup": self.setup, "warm_up": self.warm_up, "step": self.step}

    def lines_run(self, depth: int) -> int:
        """Estimate the lines that a lane runs in a walk of this depth."""
        return self.n_slots + depth * len(self.step)

    @property
    def header(self) -> dict[str, int]:
        """These are the numeric fields of `Recurrence` in kernels/circuit.h, in order."""
        names = "n_per_walk n_shared n_slots warm_up_rounds first_output n_outputs scale"
        return {name: getattr(self, name) for name in names.split()}

    @functools.cached_property
    def words(self) -> NDArray[np.uint32]:
        """The interpreter reads the header, where each phase begins and ends, and the lines."""
        lines: list[Line] = []
        bounds = []
        for phase in self.phases.values():
            bounds += [len(lines), len(lines) + len(phase)]
            lines += phase
        return np.array([*self.header.values(), *bounds, *chain(*lines)], np.uint32)


class Wire:
    """A value in a circuit. Equal expressions are the same object, and 0 and 1 simplify."""

    def __init__(
        self, circuit: "Circuit", degree: int, op: Op | None = None, operands: Sequence["Wire"] = ()
    ) -> None:
        self.circuit, self.op, self.operands = circuit, op, operands
        self.degree = degree  # An upper bound, as a polynomial in the step's number.
        self.number = len(circuit.wires)
        circuit.wires.append(self)

    def __add__(self, other: "Wire") -> "Wire":
        if self.circuit.zero in (self, other):
            return other if self is self.circuit.zero else self
        if self.op == other.op == Op.MUL:
            return self.circuit.gate(Op.DOT, *self.operands, *other.operands)
        return self.circuit.gate(Op.ADD, self, other)

    def __sub__(self, other: "Wire") -> "Wire":
        return self if other is self.circuit.zero else self.circuit.gate(Op.SUB, self, other)

    def __neg__(self) -> "Wire":
        return self.circuit.zero - self

    def __mul__(self, other: "Wire") -> "Wire":
        if self.circuit.zero in (self, other):
            return self.circuit.zero
        if self.circuit.one in (self, other):
            return other if self is self.circuit.one else self
        return self.circuit.gate(Op.MUL, self, other)

    def __pow__(self, exponent: int) -> "Wire":
        result = self.circuit.one
        for bit in bin(exponent)[2:]:
            result = result * result * self if bit == "1" else result * result
        return result

    def times(self, factor: int) -> "Wire":
        """Multiply by a known integer, by doubling and adding."""
        result = self.circuit.zero
        for bit in bin(factor)[2:]:
            result = result + result + self if bit == "1" else result + result
        return result


class Circuit:
    """An arithmetic circuit with state, which `finish` turns into a `Recurrence`."""

    def __init__(self, n_per_walk: int, n_shared: int) -> None:
        self.wires: list[Wire] = []
        self.zero, self.one = Wire(self, 0), Wire(self, 0)
        self.per_walk = [Wire(self, 0) for _ in range(n_per_walk)]
        self.shared = [Wire(self, 0) for _ in range(n_shared)]
        self.step: dict[Wire, Wire] = {}
        """This maps each state to what it becomes in a step. All change at once."""
        self._setup: dict[Wire, Wire] = {}
        self._warm_up: dict[Wire, Wire] = {}
        self._warm_up_rounds = 0
        self._variables: dict[Wire, Wire] = {}
        self._gates: dict[tuple[Op, tuple[Wire, ...]], Wire] = {}

    def gate(self, op: Op, *operands: Wire) -> Wire:
        if (op, operands) not in self._gates:
            d = [operand.degree for operand in operands]
            degree = max(d) if op in (Op.ADD, Op.SUB) else max(sum(d[:2]), sum(d[2:]))
            self._gates[op, operands] = Wire(self, degree, op, operands)
        return self._gates[op, operands]

    def state(self, initial: Wire, degree: int = 0) -> Wire:
        wire = Wire(self, degree)
        self._setup[wire] = initial
        return wire

    def variable(self, start: Wire, direction: Wire) -> Wire:
        """Make a state that is start + t * direction in step t."""
        x = self.state(start, degree=1)
        self._variables[x] = direction
        self.step[x] = x + direction
        return x

    def dot(self, left: Sequence[Wire], right: Sequence[Wire]) -> Wire:
        """Make an inner product, with products taken in pairs so that they share reductions."""
        terms = sorted(
            (a * b for a, b in zip(left, right, strict=True)), key=lambda w: w.op != Op.MUL
        )
        pairs = [sum(terms[i : i + 2], self.zero) for i in range(0, len(terms), 2)]
        return sum(pairs, self.zero)

    def tabulate(self, polynomials: Sequence[Wire], depth: int) -> list[Wire]:
        """Compute polynomials from tables of backward differences, if `depth` steps repay those.

        A step then costs one addition per degree and no product. Nothing else may read the
        variables afterwards, and floats must not be used: their errors would grow without bound.
        """
        varying = [wire for wire in dict.fromkeys(polynomials) if wire.degree]
        direct = sum(_COST[gate.op] for gate in _gates_of(varying) if gate.op and gate.degree)
        tabulated = _COST[Op.ADD] * sum(wire.degree for wire in varying)
        rounds = 1 + max((wire.degree for wire in varying), default=0)
        if depth * (direct - tabulated) <= rounds * (direct + tabulated):
            return list(polynomials)

        # Warming up samples steps -rounds to -1, which fills the tables as they are before step 0.
        self._warm_up_rounds = rounds
        for x, direction in self._variables.items():
            self._setup[x] -= direction.times(rounds)
            self._warm_up[x] = self.step.pop(x)
        values = {}
        for polynomial in varying:
            table = [self.state(self.zero) for _ in range(polynomial.degree + 1)]
            sampled = polynomial
            for difference in table:
                self._warm_up[difference], sampled = sampled, sampled - difference
            value = table[-1]
            for difference in reversed(table[:-1]):
                self.step[difference] = value = difference + value
            values[polynomial] = value
        return [values.get(wire, wire) for wire in polynomials]

    def finish(self, outputs: Sequence[Wire], scale: Wire | None = None) -> Recurrence:
        """Generate the code for `outputs`, which are states that were made one after another."""
        fixed = [self.zero, self.one, *self.per_walk, *self.shared, *self._setup]
        slots = {wire: slot for slot, wire in enumerate(fixed)}
        setup, warm_up, step = (_assign(a, slots) for a in (self._setup, self._warm_up, self.step))
        return Recurrence(
            n_per_walk=len(self.per_walk),
            n_shared=len(self.shared),
            n_slots=max([len(fixed)] + [line[1] + 1 for line in setup + warm_up + step]),
            setup=setup,
            warm_up=warm_up,
            warm_up_rounds=self._warm_up_rounds,
            step=step,
            first_output=slots[outputs[0]],
            n_outputs=len(outputs),
            scale=slots[scale or self.one],
        )


def _gates_of(wires: Iterable[Wire]) -> list[Wire]:
    """List every gate that these wires depend on, operands first."""
    found: set[Wire] = set()
    pending = list(wires)
    while pending:
        if (wire := pending.pop()).op is not None and wire not in found:
            found.add(wire)
            pending += wire.operands
    return sorted(found, key=lambda wire: wire.number)


def _assign(changes: Mapping[Wire, Wire], fixed_slots: Mapping[Wire, int]) -> tuple[Line, ...]:
    """Generate code that gives all these states new values at once, reusing slots if it can."""
    changes = {state: new for state, new in changes.items() if new is not state}
    gates = _gates_of(changes.values())
    last_read = {operand: i for i, gate in enumerate(gates) for operand in gate.operands}
    last_read.update(dict.fromkeys(changes.values(), len(gates)))
    state_of = {new: state for state, new in changes.items()}
    slots = dict(fixed_slots)
    free: list[int] = []
    unused = iter(range(len(slots), 2**32))
    lines: list[Line] = []

    for i, gate in enumerate(gates):
        assert gate.op is not None
        a, b, c, d = ([slots[operand] for operand in gate.operands] + [0, 0])[:4]
        free += [slots[w] for w in dict.fromkeys(gate.operands) if w.op and last_read[w] == i]
        if gate in state_of and last_read.get(state_of[gate], i) <= i:
            slots[gate] = slots[state_of[gate]]
        else:
            slots[gate] = free.pop() if free else next(unused)
        lines.append((gate.op, slots[gate], a, b, c, d))
    for old in [new for new in state_of if new in changes]:
        slots[old] = next(unused)
        lines.append((Op.COPY, slots[old], fixed_slots[old], 0, 0, 0))
    for state, new in changes.items():
        if slots[new] != fixed_slots[state]:
            lines.append((Op.COPY, fixed_slots[state], slots[new], 0, 0, 0))
    return tuple(lines)
