"""Checks the arguments of matrix products in residues, and streams them through a device."""

import math

import numpy as np

from modulon.device import arrays, memory, pieces
from modulon.device.array_types import Array, ArrayLike, OutArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import Device, DeviceName
from modulon.device.streaming import is_ready, map_rows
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
        count, fault = math.prod(left[:-2]), operands.new_fault(call.device)
        if 0 in (*left, *right):
            arrays.assign(target, np.zeros(target.shape, np.uint32))
        else:
            sources = [pieces.on_device_or_host(array, call.device) for array in read.values()]
            products = target.reshape(count, *target.shape[-2:])
            for block, stacks in pieces.flat_blocks(sources, item_axes=2):
                position = Position(block.start, count // len(moduli))
                _stream(call.device, moduli, position, [*stacks, products[block]], fault)
        if check:
            operands.raise_if_faulty(fault, read, moduli)
        return call.result(target, out)


def _stream(
    device: Device, moduli: Moduli, position: Position, stacks: list[Array], fault: Array
) -> None:
    """Multiply two stacks of matrices into a third. Each is on the device or on the host."""
    backend, (lefts, rights, products) = backend_for(device), stacks
    if all(is_ready(stack, device) for stack in stacks):
        backend.matmul(moduli, position, lefts, rights, products, fault)
        return

    def compute(rows: Array, results: Array, first: int) -> None:
        for piece in memory.cut(len(rows), rights.nbytes // len(rights)):
            others = arrays.move(rights[first + piece.start : first + piece.stop], device)
            here = position._replace(first=position.first + first + piece.start)
            backend.matmul(moduli, here, rows[piece], others, results[piece], fault)

    map_rows(device, compute, lefts, products)
