"""Translates bytecode to a recurrence, which puts all divisions off until the walk has ended."""

import functools
import math
from collections import Counter
from dataclasses import dataclass

from modulon.rns.programs.bytecode import Program, interpret
from modulon.rns.programs.circuit import Circuit, Recurrence, Wire


@dataclass(frozen=True)
class _Quotient:
    """A numerator over a product of powers of values that the program has inverted."""

    numerator: Wire
    denominator: Counter[Wire]

    def over(self, multiple: Counter[Wire]) -> Wire:
        """Give the numerator that goes with a multiple of the denominator."""
        return self.numerator * _product(self.numerator.circuit, multiple - self.denominator)

    def __add__(self, other: "_Quotient") -> "_Quotient":
        common = self.denominator | other.denominator
        return _Quotient(self.over(common) + other.over(common), common)

    def __sub__(self, other: "_Quotient") -> "_Quotient":
        common = self.denominator | other.denominator
        return _Quotient(self.over(common) - other.over(common), common)

    def __mul__(self, other: "_Quotient") -> "_Quotient":
        return _Quotient(self.numerator * other.numerator, self.denominator + other.denominator)

    def __neg__(self) -> "_Quotient":
        return _Quotient(-self.numerator, self.denominator)


def _product(circuit: Circuit, powers: Counter[Wire]) -> Wire:
    return math.prod((wire**exponent for wire, exponent in powers.items()), start=circuit.one)


@functools.lru_cache(maxsize=64)
def lower(program: Program, constants: tuple[int, ...], depth: int, exact: bool) -> Recurrence:
    """Express the walk of `program` as a matrix of numerators and their one denominator.

    A walk's own inputs are its shift; the direction and the constants are shared. The denominator
    has every inverted value as a factor, so it vanishes exactly when the program divides by zero.
    The code is good for up to `depth` steps, and unless it is `exact`, for floats too.
    """
    m, dim = program.m, program.dim
    circuit = Circuit(n_per_walk=dim, n_shared=dim + len(constants))
    x = map(circuit.variable, circuit.per_walk, circuit.shared[:dim])
    simple = {0: circuit.zero, 1: circuit.one}
    loaded = map(simple.get, constants, circuit.shared[dim:])
    common: Counter[Wire] = Counter()

    def invert(value: _Quotient) -> _Quotient:
        divisor = Counter([] if value.numerator is circuit.one else [value.numerator])
        common.update(divisor - common)
        return _Quotient(_product(circuit, value.denominator), divisor)

    entries = interpret(
        program,
        [_Quotient(wire, Counter()) for wire in x],
        [_Quotient(wire, Counter()) for wire in loaded],
        invert,
    )
    for entry in entries:
        common |= entry.denominator
    *step, denominator = circuit.tabulate(
        [*(entry.over(common) for entry in entries), _product(circuit, common)],
        depth if exact else 0,
    )

    product = [
        [circuit.state(circuit.one if i == j else circuit.zero) for j in range(m)] for i in range(m)
    ]
    for i, row in enumerate(product):
        for j, state in enumerate(row):
            circuit.step[state] = circuit.dot(row, step[j::m]) if depth > 1 else step[i * m + j]
    scale = None
    if common:
        scale = circuit.state(circuit.one)
        circuit.step[scale] = scale * denominator
    return circuit.finish([state for row in product for state in row], scale)
