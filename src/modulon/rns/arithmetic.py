"""Checks the arguments of elementwise arithmetic, and streams them through a device."""

import numpy as np

from modulon.device import arrays, memory, staging
from modulon.device.array_types import Array, ArrayLike, OutArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import Device, DeviceName
from modulon.errors import InputError
from modulon.rns import operands
from modulon.rns.backends import backend_for, cpu_small_calls
from modulon.rns.backends.protocol import REDUCTIONS, Elementwise, Operation, Position
from modulon.rns.moduli import Moduli


def apply(
    moduli: Moduli,
    operation: Operation,
    out: OutArray | None,
    device: DeviceName,
    check: bool,
    exponent: int = 0,
    **given: ArrayLike,
) -> ResultArray:
    """Apply an operation to a caller's one or two arrays, which have the names that errors use."""
    if moduli.has_two and "MONTGOMERY" in operation:
        raise InputError("Montgomery form needs odd primes, and this basis has 2")
    exponents: Array | None = moduli.reduce_exponent(exponent) if "POWER" in operation else None
    a = given.get("a")
    result = cpu_small_calls.elementwise(
        moduli, operation, exponents, a, given.get("b", a), out, device
    )
    if result is not None:
        return result
    with Call(next(iter(given.values())), device) as call:
        dtype = np.uint64 if operation in REDUCTIONS else np.uint32
        read = operands.read_alike(call, given, moduli, dtype)
        target = operands.output(call, out, next(iter(read.values())).shape, np.uint32)
        zero = operation == "NEGATIVE_POWER"
        if check and any(arrays.overlap(array, target) for array in read.values()):
            require_reduced(call.device, moduli, read, zero=zero)
        if exponents is not None:
            exponents = arrays.move(exponents, call.device)
        task = Elementwise(moduli, operation, exponent, exponents)
        fault, per_prime = operands.new_fault(call.device), target.size // len(moduli)

        def compute(first: int, runs: list[Array], results: Array) -> None:
            position = Position(first, per_prime)
            backend_for(call.device).elementwise(task, position, runs[0], runs[-1], results, fault)

        sources = [_safe_source(array, target) for array in read.values()]
        staging.map_items(call.device, compute, sources, target)
        if check:
            operands.raise_if_faulty(fault, read, moduli, zero=zero)
        return call.result(target, out)


def _safe_source(array: Array, target: Array) -> Array:
    """Copy an operand if writing the target would spoil it."""
    is_shifted = arrays.overlap(array, target) and not arrays.same_memory(array, target)
    return arrays.duplicate(array) if is_shifted else array


def require_reduced(
    device: Device, moduli: Moduli, given: dict[str, Array], *, zero: bool = False
) -> None:
    """Refuse unreduced residues, and with `zero` zeros too, before a call overwrites them."""
    task, fault = Elementwise(moduli, "NEGATE"), operands.new_fault(device)
    if zero:
        exponents = arrays.move(moduli.reduce_exponent(-1), device)
        task = Elementwise(moduli, "NEGATIVE_POWER", -1, exponents)
    for name, array in given.items():
        for block, (flat,) in staging.flat_blocks([staging.on_device_or_host(array, device)], 0):
            for piece in memory.cut(flat.size, 4):
                position = Position(block.start + piece.start, array.size // len(moduli))
                words = arrays.move(flat[piece], device)
                backend_for(device).elementwise(task, position, words, words, None, fault)
        operands.raise_if_faulty(fault, {name: array}, moduli, zero=zero)
