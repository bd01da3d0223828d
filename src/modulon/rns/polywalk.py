"""Exact products of polynomial matrices, applied to a column: sizing, walk and reconstruction.

Coefficients are inputs of the kernel, so walks whose matrices have the same shape share a launch.
"""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from modulon.device import arrays
from modulon.device.base import Device
from modulon.rns import crt, limbs, machine, moduli, pieces
from modulon.rns.circuit import Circuit, Recurrence
from modulon.rns.moduli import Moduli

Step = Sequence[Sequence[Sequence[int]]]
"""A square matrix of integer polynomials, each a list of coefficients from the constant up."""

Shape = tuple[int, ...]
"""For each entry of a step, row by row: how many coefficients it has, or `_ONE`."""

_ONE = -1


class Family(NamedTuple):
    """Walks of one shape. A walk's inputs are its start, its column and its coefficients."""

    shape: Shape
    inputs: list[list[int]]

    @property
    def size(self) -> int:
        return math.isqrt(len(self.shape))

    def on(self, device: Device, depth: int) -> machine.Batch:
        own = limbs.from_ints([value for walk in self.inputs for value in walk])
        last_step = limbs.from_ints([depth - 1])
        return machine.Batch(device, len(self.inputs), own.to(device), last_step.to(device))


def walk_columns(
    steps: Sequence[Step],
    starts: Sequence[int],
    depth: int,
    columns: Sequence[Sequence[int]],
    gpu: Device,
) -> list[list[int]]:
    """For each walk, T(s) T(s + 1) ... T(s + depth - 1) times its column, exactly.

    Each basis is sized from a proven bound, so nothing wraps. `gpu` may also be the CPU.
    """
    if not 0 <= depth <= machine.MAX_DEPTH:
        raise ValueError(f"depth must be from 0 to {machine.MAX_DEPTH:,}, not {depth}")
    results: list[list[int]] = [[] for _ in steps]
    for family, members in families(steps, starts, columns):
        by_count = defaultdict(list)
        for position, bits in enumerate(bound_bits(gpu, family, depth)):
            by_count[moduli.roomy_count(bits)].append(position)
        for count, positions in _merge_neighbours(by_count):
            basis = moduli.standard(count)
            for piece in pieces.cut(len(positions), 4 * count * family.size):
                chosen = positions[piece]
                part = Family(family.shape, [family.inputs[position] for position in chosen])
                residues = walk_residues(part.on(gpu, depth), family.shape, basis, depth)
                integers = crt.decode(gpu, basis, residues, True, pieces.zeros(gpu, 1))
                for position, column in zip(chosen, integers.reshape(len(chosen), -1), strict=True):
                    results[members[position]] = column.tolist()
    return results


def families(
    steps: Sequence[Step], starts: Sequence[int], columns: Sequence[Sequence[int]]
) -> list[tuple[Family, list[int]]]:
    """The walks sorted by shape, each family with its members' places in the batch."""
    if not len(steps) == len(starts) == len(columns):
        raise ValueError(f"{len(steps)} steps have {len(starts)} starts and {len(columns)} columns")
    found: dict[Shape, tuple[Family, list[int]]] = {}
    for index, (step, start, column) in enumerate(zip(steps, starts, columns, strict=True)):
        if {len(step), *map(len, step)} != {len(column)} or not len(column):
            raise ValueError(f"step {index} is not a square matrix as high as its column")
        shape, inputs = [], [start, *column]
        for entry in (entry for row in step for entry in row):
            length = len(entry)
            while length and not entry[length - 1]:
                length -= 1
            shape.append(_ONE if length == 1 and entry[0] == 1 else length)
            inputs += entry[: max(shape[-1], 0)]
        family, members = found.setdefault(tuple(shape), (Family(tuple(shape), []), []))
        family.inputs.append(list(map(operator.index, inputs)))
        members.append(index)
    return list(found.values())


def _merge_neighbours(by_count: dict[int, list[int]]) -> list[tuple[int, list[int]]]:
    """Walks that need up to an eighth fewer primes join a larger basis: launches cost more."""
    groups: list[tuple[int, list[int]]] = []
    for count in sorted(by_count, reverse=True):
        if not groups or 8 * count < 7 * groups[-1][0]:
            groups.append((count, []))
        groups[-1][1].extend(by_count[count])
    return groups


def bound_bits(device: Device, family: Family, depth: int) -> list[int]:
    """For each walk, a number of bits that no entry of its result exceeds in magnitude.

    This is the walk of the inputs' absolute values, in wide floats. Nothing in it cancels or
    underflows, so each operation errs by a relative 2**-53 at most, and one more bit covers
    2**50 of them in a row.
    """
    count = len(family.inputs)
    magnitudes = Family(family.shape, [list(map(abs, walk)) for walk in family.inputs])
    log_norms, ratios = (arrays.empty(device, (2, count), np.float64) for _ in range(2))
    code, alive = _recurrence(family.shape, depth, exact=False), pieces.zeros(device, count)
    batch = magnitudes.on(device, depth)
    machine.shadow(batch, code, (depth, depth), alive, log_norms, ratios, count)
    bits = np.maximum(arrays.move(log_norms, None)[0], 0) / math.log(2)
    return [math.ceil(estimate) + 1 for estimate in bits.tolist()]


def walk_residues(batch: machine.Batch, shape: Shape, basis: Moduli, depth: int) -> Any:
    """The results modulo each prime, as [prime][walk][row] on the device. Does not wait."""
    width = batch.n_walks * math.isqrt(len(shape))
    residues = arrays.empty(batch.device, (len(basis), width), np.uint32)
    code = _recurrence(shape, depth, exact=True)
    machine.walk(batch, code, basis, depth, (0, 0), residues, width, None)
    return residues


@functools.lru_cache(maxsize=256)
def _recurrence(shape: Shape, depth: int, exact: bool) -> Recurrence:
    """The column meets the last step first, so n runs down from start + depth - 1."""
    size = math.isqrt(len(shape))
    circuit = Circuit(n_own=1 + size + sum(max(length, 0) for length in shape), n_shared=1)
    start, *inputs = circuit.own
    if exact:
        n = circuit.variable(start + circuit.shared[0], -circuit.one)
    else:  # The count is exact in floats, so n is rounded once and not at every step.
        n = start + circuit.variable(circuit.shared[0], -circuit.one)
    coefficients = iter(inputs[size:])
    entries = []
    for length in shape:
        value = circuit.one if length == _ONE else circuit.zero
        for coefficient in reversed([next(coefficients) for _ in range(length)]):
            value = value * n + coefficient
        entries.append(value)
    entries = circuit.tabulate(entries, depth if exact else 0)
    column = [circuit.state(value) for value in inputs[:size]]
    for i, state in enumerate(column):
        circuit.step[state] = circuit.dot(entries[i * size : (i + 1) * size], column)
    return circuit.finish(column)
