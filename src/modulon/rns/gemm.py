"""Batched matrix products modulo each prime, on any device."""

import math
from typing import Any

import numpy as np

from modulon.device import arrays, cpu
from modulon.device.arrays import Call
from modulon.device.base import Device, record_kernel
from modulon.device.gpu import Array, Gpu
from modulon.device.streaming import map_rows
from modulon.rns import arithmetic_gpu, elementwise, operands, pieces, reference
from modulon.rns.moduli import Moduli

_LARGEST_SMALL = 20  # As in gemm.cpp.
_ROWS_AT_ONCE = 4  # Likewise.
_PRODUCTS_PER_GRAIN = 1 << 20


def matmul(
    moduli: Moduli, a: Any, b: Any, out: Any, device: str | Device | None, check: bool
) -> Any:
    """The products of a caller's arrays."""
    with Call(a, device) as call:
        read = {
            "a": operands.read_words(call, a, "a", moduli),
            "b": operands.read_words(call, b, "b", moduli),
        }
        left, right = read["a"].shape, read["b"].shape
        if min(len(left), len(right)) < 3 or left[:-2] != right[:-2] or left[-1] != right[-2]:
            raise ValueError(
                f"cannot multiply shapes {left} and {right}: "
                "they must be (K, ..., rows, inner) and (K, ..., inner, columns)"
            )
        target = operands.output(call, out, (*left[:-1], right[-1]), np.uint32)
        if out is not None and any(arrays.overlap(array, target) for array in read.values()):
            if check:
                elementwise.require_reduced(call.device, moduli, read)
            target = operands.output(call, None, target.shape, np.uint32)
        count, fault = math.prod(left[:-2]), pieces.zeros(call.device, 1)
        lefts, rights, products = (
            pieces.within_reach(array, call.device).reshape(count, *array.shape[-2:])
            for array in (*read.values(), target)
        )
        if not (lefts.size and rights.size):
            arrays.assign(target, np.zeros(target.shape, np.uint32))
        elif all(pieces.resident(array, call.device) for array in (lefts, rights, products)):
            multiply(call.device, moduli, (0, count // len(moduli)), lefts, rights, products, fault)
        else:
            _stream(call.device, moduli, lefts, rights, products, fault)
        if check:
            operands.report(fault, read, moduli)
        return call.result(target, out)


def _stream(
    device: Device, moduli: Moduli, lefts: Array, rights: Array, products: Array, fault: Array
) -> None:
    def compute(rows: Any, results: Any, first: int) -> None:
        for piece in pieces.cut(len(rows), rights.nbytes // len(rights)):
            others = arrays.move(rights[first + piece.start : first + piece.stop], device)
            place = first + piece.start, len(lefts) // len(moduli)
            multiply(device, moduli, place, rows[piece], others, results[piece], fault)

    map_rows(device, compute, lefts, products)


def multiply(
    device: Device,
    moduli: Moduli,
    place: tuple[int, int],
    left: Any,
    right: Any,
    product: Any,
    fault: Any,
) -> None:
    """Stacks of matrices on `device`, none empty.

    `place` is the index of the first in the whole batch, and how many that has for each prime.
    """
    if isinstance(device, Gpu):
        arithmetic_gpu.matmul(moduli, arithmetic_gpu.rows(*place), left, right, product, fault)
        return
    if device.kind == "python":
        record_kernel("python", "rns.matmul")
        for n, (a, b) in enumerate(zip(left, right, strict=True)):
            p = moduli.values[(place[0] + n) // place[1]]
            fault |= max(a.max(), b.max()) >= p
            product[n] = reference.matmul(a.tolist(), b.tolist(), p)
        return
    (count, n_rows, inner), n_columns = left.shape, right.shape[2]
    arguments = *place, moduli.montgomery, left, right, product, n_rows, inner, n_columns
    sides = sorted((n_rows, inner, n_columns))
    if sides[2] <= _LARGEST_SMALL and sides[0] * sides[1] >= 4:
        grain = 16 * max(_PRODUCTS_PER_GRAIN // (16 * n_rows * (inner + 8) * n_columns), 1)
        fault |= cpu.launch("rns_gemm.small", count, *arguments, grain=grain)
    else:
        grain = max(_PRODUCTS_PER_GRAIN // (_ROWS_AT_ONCE * (inner + 8) * (n_columns + 16)), 1)
        strips = count * math.ceil(n_rows / _ROWS_AT_ONCE)
        fault |= cpu.launch("rns_gemm.large", strips, *arguments, grain=grain)
