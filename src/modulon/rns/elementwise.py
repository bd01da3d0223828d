"""Arithmetic on each residue, on any device."""

from enum import IntEnum
from typing import Any

import numpy as np

from modulon.device import arrays, cpu, memory, pieces
from modulon.device.array_types import Array
from modulon.device.arrays import Call
from modulon.device.base import Device, record_reference
from modulon.device.gpu import Gpu
from modulon.device.streaming import map_rows
from modulon.errors import InputError
from modulon.rns import operands, reference
from modulon.rns.backends import gpu
from modulon.rns.moduli import Moduli, Words


class Operation(IntEnum):
    """Numbered as in elementwise.cu and elementwise.cpp."""

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    MONTGOMERY_MULTIPLY = 3
    NEGATE = 4
    TO_MONTGOMERY = 5
    FROM_MONTGOMERY = 6
    POWER = 7
    NEGATIVE_POWER = 8
    REDUCE = 9
    MONTGOMERY_REDUCE = 10


_GRAIN = 1 << 16
_POWERS = (Operation.POWER, Operation.NEGATIVE_POWER)
_REDUCTIONS = (Operation.REDUCE, Operation.MONTGOMERY_REDUCE)
_MONTGOMERY = frozenset(operation for operation in Operation if "MONTGOMERY" in operation.name)


def apply(
    moduli: Moduli,
    operation: Operation,
    given: dict[str, Any],
    out: Any,
    device: str | Device | None,
    check: bool,
    exponent: int = 0,
) -> Any:
    """The operation on a caller's one or two arrays, which are given by name."""
    if moduli.has_two and operation in _MONTGOMERY:
        raise InputError("Montgomery form needs odd primes, and this basis has 2")
    if (result := _at_once(moduli, operation, given, out, device, exponent)) is not None:
        return result
    dtype = np.uint64 if operation in _REDUCTIONS else np.uint32
    with Call(next(iter(given.values())), device) as call:
        read = {
            name: operands.read_words(call, x, name, moduli, dtype) for name, x in given.items()
        }
        shape, *others = (array.shape for array in read.values())
        if others and others[0] != shape:
            raise InputError(f"a has shape {shape} and b has shape {others[0]}; they must be equal")
        target = operands.output(call, out, shape, np.uint32)
        job = _Job(call.device, moduli, operation, target.size // len(moduli), exponent)
        zero = operation == Operation.NEGATIVE_POWER
        if check and dtype == np.uint32 and any(arrays.overlap(a, target) for a in read.values()):
            require_reduced(call.device, moduli, read, zero=zero)
        sources = [_safe_source(call.device, array, target) for array in read.values()]
        for block, flat in pieces.flat_blocks(sources):
            job.stream(block.start, flat, target.reshape(-1)[block])
        if check and dtype == np.uint32:
            operands.report(job.fault, read, moduli, zero=zero)
        return call.result(target, out)


def _at_once(
    moduli: Moduli,
    operation: Operation,
    given: dict[str, Any],
    out: Any,
    device: str | Device | None,
    exponent: int,
) -> Any:
    """The usual call on the CPU. None for any other, and for one that has an error to name."""
    if operation in _REDUCTIONS:
        return None
    a = given["a"]
    b = given.get("b", a)
    if not operands.are_plain(moduli, device, a, b) or a.shape != b.shape:
        return None
    job = moduli, operation, 0, a.size // len(a), _short_exponents(moduli, operation, exponent)
    if out is None:
        out = np.empty(a.shape, np.uint32)
    elif (out is a or out is b) and (a is b or not np.may_share_memory(a, b)):
        if _on_cpu(*job, a, b, None):  # A refused call must leave its operands as they were.
            return None
    elif not operands.is_plain_output(out, a.shape, a, b):
        return None
    return None if _on_cpu(*job, a, b, out) else out


def _on_cpu(
    moduli: Moduli, operation: Operation, first: int, per_prime: int, exponents: Any, *words: Any
) -> bool:
    """`words` are both operands and the target. True if a residue was refused."""
    head = int(operation), first, per_prime, moduli.montgomery, exponents
    grain = _GRAIN if exponents is None else _GRAIN // 16
    return cpu.launch("rns_elementwise.residues", words[0].size, *head, *words, grain=grain)


def _safe_source(device: Device, array: Array, target: Array) -> Array:
    """An operand, within reach, that writing the target will not spoil."""
    if arrays.overlap(array, target) and not arrays.same_memory(array, target):
        array = arrays.duplicate(array)
    return pieces.within_reach(array, device)


def require_reduced(
    device: Device, moduli: Moduli, given: dict[str, Array], *, zero: bool = False
) -> None:
    """A pass of its own, for operands that a refused call would otherwise have overwritten."""
    for name, array in given.items():
        operation = Operation.NEGATIVE_POWER if zero else Operation.NEGATE
        job = _Job(device, moduli, operation, array.size // len(moduli), -1)
        for block, (flat,) in pieces.flat_blocks([pieces.within_reach(array, device)]):
            for piece in memory.cut(flat.size, 4):
                job.run(block.start + piece.start, arrays.move(flat[piece], device), target=None)
        operands.report(job.fault, {name: array}, moduli, zero=zero)


class _Job:
    """An operation on an array with `per_prime` items in each row, to be run a piece at a time."""

    def __init__(
        self, device: Device, moduli: Moduli, operation: Operation, per_prime: int, exponent: int
    ) -> None:
        self.device, self.moduli, self.operation = device, moduli, operation
        self.per_prime, self.exponent = per_prime, exponent
        self.fault = pieces.zeros(device, 1)
        exponents = _short_exponents(moduli, operation, exponent)
        self.exponents = None if exponents is None else arrays.move(exponents, device)

    def stream(self, start: int, sources: list[Array], target: Array) -> None:
        """Flat arrays within reach, which begin at item `start` of the whole."""

        def compute(rows: Any, results: Any, first: int) -> None:
            others = [arrays.move(b[first : first + len(rows)], self.device) for b in sources[1:]]
            self.run(start + first, rows, *others, target=results)

        map_rows(self.device, compute, sources[0], target)

    def run(self, first: int, left: Any, right: Any = None, *, target: Any) -> None:
        moduli, operation = self.moduli, self.operation
        if isinstance(self.device, Gpu):
            rows = gpu.rows(first, self.per_prime)
            if operation in _REDUCTIONS:
                gpu.reduce(moduli, operation, rows, left, target)
            else:
                arguments = self.exponents, left, right, target, self.fault
                gpu.elementwise(moduli, operation, rows, left, arguments)
        elif self.device.kind == "python":
            self._by_reference(first, left, right, target)
        elif operation in _REDUCTIONS:
            head = len(left), int(operation), first, self.per_prime, moduli.montgomery
            words = moduli.reciprocals, left, target
            cpu.launch("rns_elementwise.double_words", *head, *words, grain=_GRAIN)
        else:
            place = first, self.per_prime
            self.fault |= _on_cpu(moduli, operation, *place, self.exponents, left, right, target)

    def _by_reference(self, first: int, left: Any, right: Any, target: Any) -> None:
        name = self.operation.name.lower().removeprefix("negative_")
        record_reference(f"rns.{name}")
        primes = self.moduli.primes[(first + np.arange(len(left))) // self.per_prime]
        bad = (left if right is None else np.maximum(left, right)) >= primes
        if self.operation == Operation.NEGATIVE_POWER:
            bad |= left == 0
        if self.operation not in _REDUCTIONS and bad.any():
            self.fault |= 1
        elif target is not None:
            others = [self.exponent] * len(left) if right is None else right.tolist()
            define = reference.ELEMENTWISE[name]
            target[:] = list(map(define, left.tolist(), others, primes.tolist()))


def _short_exponents(moduli: Moduli, operation: Operation, exponent: int) -> Words | None:
    """By Fermat's theorem. Only 0 becomes 0, so that powers of zero stay zero."""
    if operation not in _POWERS:
        return None
    return np.array([exponent and (exponent - 1) % (p - 1) + 1 for p in moduli.values], np.uint32)
