"""Checks the arguments of arithmetic on residues, and streams them through a device."""

import functools
import math
from collections.abc import Callable

import numpy as np

from modulon.device import arrays, staging
from modulon.device.array_types import Array, ArrayLike, OutArray, ResultArray
from modulon.device.base import DeviceName
from modulon.errors import InputError
from modulon.rns import operands
from modulon.rns.backends import backend_for, cpu_small_calls
from modulon.rns.backends.protocol import REDUCTIONS, Elementwise, Operation, Run
from modulon.rns.moduli import Moduli
from modulon.rns.operands import ResidueCall

_Fill = Callable[[Run, Array], None]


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
    call = ResidueCall(moduli, out, device, check, **given)
    call.refuses_zero = operation == "NEGATIVE_POWER"
    with call:
        sources = call.read(np.uint64 if operation in REDUCTIONS else np.uint32)
        target = call.target(sources[0].shape)
        if exponents is not None:
            exponents = arrays.move(exponents, call.device)
        task = Elementwise(operation, exponent, exponents)
        fill = functools.partial(backend_for(call.device).elementwise, task)
        _stream(call, fill, [_safe_source(array, target) for array in sources], target, 0)
        return call.finish(target)


def _safe_source(array: Array, target: Array) -> Array:
    """Copy an operand if writing the target would spoil it."""
    is_shifted = arrays.overlap(array, target) and not arrays.same_memory(array, target)
    return arrays.duplicate(array) if is_shifted else array


def matmul(call: ResidueCall) -> ResultArray:
    with call:
        a, b = call.read(alike=False)
        if not operands.can_multiply(a.shape, b.shape):
            raise InputError(
                f"cannot multiply shapes {a.shape} and {b.shape}: "
                "they must be (K, ..., rows, inner) and (K, ..., inner, columns)"
            )
        target = call.target((*a.shape[:-1], b.shape[-1]))
        if call.overwrites_an_operand(target):
            target = operands.output(call, None, target.shape, np.uint32)
        if a.shape[-1]:
            _stream(call, backend_for(call.device).matmul, [a, b], target, 2)
        else:
            arrays.assign(target, np.zeros(target.shape, np.uint32))
        return call.finish(target)


def _stream(call: ResidueCall, fill: _Fill, sources: list[Array], target: Array, axes: int) -> None:
    """Fill the target a run of items at a time. The last `axes` axes of an array make an item."""
    per_prime = math.prod(target.shape[1 : target.ndim - axes])

    def compute(first: int, items: list[Array], results: Array) -> None:
        fill(Run(call.moduli, first, per_prime, items[0], items[-1], call.fault), results)

    staging.map_items(call.device, compute, sources, target, axes)
