"""Lays out the code of a field's unit steps, as kernels/unit_steps.hpp reads it."""

import math
from array import array
from itertools import accumulate, chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from modulon.cmf.field_steps import unit_steps
from modulon.cmf.field_steps.circuit import ONE, UNIT, Circuit
from modulon.cmf.field_steps.unit_steps import Edge, UnitStep
from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.fields.trajectory import Rule

MAX_SIZE = 24  # rows of a field's matrices


class _Section(NamedTuple):
    """The code of one unit step."""

    words: bytes = b""
    n_slots: int = 0


class _Recorded(NamedTuple):
    """What has been recorded of a field. It never changes, so threads may share it."""

    sections: dict[int, _Section]
    """The keys are twice the axis, plus 1 for a step down."""
    edges: dict[int, Edge]
    code: bytes | None


_recorded = WeakKeyDictionary[Rule, _Recorded]()


def code_for(rule: Rule, moves: NDArray[np.int64]) -> bytes | None:
    """Return code that has every unit step of these moves, or None if the field can have none.

    That is so if it is too large, has a parameter without a value, or has a singular matrix.
    """
    if rule.size > MAX_SIZE or rule.parameters:
        return None
    known = _recorded.get(rule)
    if known and (known.code is None or len(known.sections) == 2 * len(rule.axes)):
        return known.code
    extremes = moves if len(moves) < 3 else np.array([moves.min(0), moves.max(0)])
    numbers = {2 * axis + (x < 0) for row in extremes.tolist() for axis, x in enumerate(row) if x}
    if not known or not numbers <= known.sections.keys():
        known = _recorded[rule] = _extended(rule, known or _Recorded({}, {}, b""), numbers)
    return known.code


def _extended(rule: Rule, known: _Recorded, numbers: set[int]) -> _Recorded:
    sections, edges, n_axes = dict(known.sections), dict(known.edges), len(rule.axes)
    for number in numbers - sections.keys():
        circuit, axis, sign = Circuit(n_axes), number // 2, -1 if number % 2 else 1
        if isinstance(rule, HypergeometricRule):
            step = unit_steps.hypergeometric(rule, circuit, axis, sign)
        else:
            try:
                edges[axis] = edges.get(axis) or Edge(rule, axis)
            except (OverflowError, ZeroDivisionError):
                return _Recorded({}, {}, None)
            step = edges[axis].record(circuit, sign)
        sections[number] = _section(circuit, step)
    ordered = [sections.get(number, _Section()) for number in range(2 * n_axes)]
    header = [rule.size, n_axes, max(Circuit(n_axes).n_inputs, *(x.n_slots for x in ordered))]
    lengths = [len(x.words) // 8 for x in ordered[:-1]]
    header += accumulate(lengths, initial=len(header) + len(ordered))
    code = b"".join([array("q", header).tobytes(), *(x.words for x in ordered)])
    return _Recorded(sections, edges, code)


def _section(circuit: Circuit, step: UnitStep) -> _Section:
    """Clear the denominators of a unit step, which go into its scalar, and give its nodes slots."""
    wires = [*chain(*step.matrix)]
    degree = max(circuit.degrees[x.node] for x in wires)
    divisor = math.lcm(*(x.divisor for x in wires))
    entries = [circuit.over(x, degree, divisor) for x in wires]
    entries = [
        circuit.negative(node) if x.divisor < 0 else node
        for node, x in zip(entries, wires, strict=True)
    ]

    constant, unit_power, factors = step.constant / divisor, -degree, []
    for value, scalar, *exponents in step.factors:
        constant /= fmpq(value.divisor) ** scalar
        unit_power -= circuit.degrees[value.node] * scalar
        if circuit.degrees[value.node]:
            factors.append((value.node, scalar, *exponents))
        else:
            constant *= fmpq(circuit.norms[value.node]) ** scalar
    top, bottom = circuit.integer(abs(int(constant.p))), circuit.integer(int(constant.q))
    powers = ((top, 1), (bottom, -1), (UNIT, unit_power))
    factors += [(node, power, 0, 0) for node, power in powers if power and node != ONE]

    factor_nodes = [factor[0] for factor in factors]
    outputs = entries + factor_nodes
    first, needed = circuit.needed(factor_nodes), circuit.needed(outputs)
    constants = sorted(x for x in needed if x >= circuit.n_inputs and x not in circuit.gates)
    gates = sorted(needed & circuit.gates.keys(), key=lambda node: (node not in first, node))
    slots = {node: k for k, node in enumerate([*range(circuit.n_inputs), *constants, *gates])}
    width = max((circuit.norms[node].bit_length() for node in constants), default=0) // 64 + 1

    header = [len(constants), width, len(gates), len(first & circuit.gates.keys()), len(factors)]
    header.append(max(circuit.degrees[node] for node in outputs))
    header.append(max(circuit.norms[node] for node in outputs).bit_length())
    header.append(max((circuit.degrees[node] for node in factor_nodes), default=0))
    body: list[int] = []
    for a, b, c, subtracts in map(circuit.gates.__getitem__, gates):
        body += slots[b], slots[a], slots[c], subtracts
    for node, *exponents in factors:
        body += slots[node], *exponents
    body += [slots[node] for node in entries]
    limbs = b"".join(circuit.norms[node].to_bytes(8 * width, "little") for node in constants)
    return _Section(array("q", header).tobytes() + limbs + array("q", body).tobytes(), len(slots))
