"""Checks the arguments of matrix products in residues, and streams them through a device."""

import math

import numpy as np

from modulon.device import arrays, staging
from modulon.device.array_types import Array, ArrayLike, OutArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import DeviceName
from modulon.errors import InputError
from modulon.rns import elementwise, operands
from modulon.rns.backends import backend_for, cpu_small_calls
from modulon.rns.backends.protocol import Position
from modulon.rns.moduli import Moduli


def matmul(
    moduli: Moduli,
    a: ArrayLike,
    b: ArrayLike,
    out: OutArray | None,
    device: DeviceName,
    check: bool,
) -> ResultArray:
    if (result := cpu_small_calls.matmul(moduli, a, b, out, device)) is not None:
        return result
    with Call(a, device) as call:
        read = {
            "a": operands.read_words(call, a, "a", moduli),
            "b": operands.read_words(call, b, "b", moduli),
        }
        left, right = read["a"].shape, read["b"].shape
        if not operands.can_multiply(left, right):
            raise InputError(
                f"cannot multiply shapes {left} and {right}: "
                "they must be (K, ..., rows, inner) and (K, ..., inner, columns)"
            )
        target = operands.output(call, out, (*left[:-1], right[-1]), np.uint32)
        if out is not None and any(arrays.overlap(array, target) for array in read.values()):
            if check:
                elementwise.require_reduced(call.device, moduli, read)
            target = operands.output(call, None, target.shape, np.uint32)
        per_prime, fault = math.prod(left[1:-2]), operands.new_fault(call.device)

        def compute(first: int, stacks: list[Array], products: Array) -> None:
            position = Position(first, per_prime)
            backend_for(call.device).matmul(moduli, position, stacks[0], stacks[1], products, fault)

        if left[-1]:
            staging.map_items(call.device, compute, [*read.values()], target, item_axes=2)
        else:
            arrays.assign(target, np.zeros(target.shape, np.uint32))
        if check:
            operands.raise_if_faulty(fault, read, moduli)
        return call.result(target, out)
