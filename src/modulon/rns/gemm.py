"""Batched matrix products modulo each prime, on any device."""

import functools
import math
from typing import Any

import numpy as np

from modulon.device import arrays, cpu, memory, pieces
from modulon.device.array_types import Array
from modulon.device.arrays import Call
from modulon.device.base import Device, record_reference
from modulon.device.gpu import Gpu
from modulon.device.streaming import is_ready, map_rows
from modulon.errors import InputError
from modulon.rns import elementwise, operands, reference
from modulon.rns.backends import gpu
from modulon.rns.moduli import Moduli

_LARGEST_SMALL = 20  # As in gemm.cpp.
_ROWS_AT_ONCE = 4  # Likewise.
_PRODUCTS_PER_GRAIN = 1 << 20


def matmul(
    moduli: Moduli, a: Any, b: Any, out: Any, device: str | Device | None, check: bool
) -> Any:
    """The products of a caller's arrays."""
    if (result := _at_once(moduli, a, b, out, device)) is not None:
        return result
    with Call(a, device) as call:
        read = {
            "a": operands.read_words(call, a, "a", moduli),
            "b": operands.read_words(call, b, "b", moduli),
        }
        left, right = read["a"].shape, read["b"].shape
        if not _conform(left, right):
            raise InputError(
                f"cannot multiply shapes {left} and {right}: "
                "they must be (K, ..., rows, inner) and (K, ..., inner, columns)"
            )
        target = operands.output(call, out, (*left[:-1], right[-1]), np.uint32)
        if out is not None and any(arrays.overlap(array, target) for array in read.values()):
            if check:
                elementwise.require_reduced(call.device, moduli, read)
            target = operands.output(call, None, target.shape, np.uint32)
        count, fault = math.prod(left[:-2]), pieces.zeros(call.device, 1)
        if 0 in (*left, *right):
            arrays.assign(target, np.zeros(target.shape, np.uint32))
        else:
            sources = [pieces.within_reach(array, call.device) for array in read.values()]
            products = target.reshape(count, *target.shape[-2:])
            for block, stacks in pieces.flat_blocks(sources, item_axes=2):
                place = block.start, count // len(moduli)
                _stream(call.device, moduli, place, [*stacks, products[block]], fault)
        if check:
            operands.report(fault, read, moduli)
        return call.result(target, out)


def _conform(left: tuple[int, ...], right: tuple[int, ...]) -> bool:
    return len(left) == len(right) >= 3 and left[:-2] == right[:-2] and left[-1] == right[-2]


def _at_once(moduli: Moduli, a: Any, b: Any, out: Any, device: str | Device | None) -> Any:
    """The usual call on the CPU. None for any other, and for one that has an error to name."""
    if not (operands.are_plain(moduli, device, a, b) and _conform(a.shape, b.shape)):
        return None
    shape = (*a.shape[:-1], b.shape[-1])
    if out is None:
        out = np.empty(shape, np.uint32)
    elif not operands.is_plain_output(out, shape, a, b):
        return None
    per_prime = math.prod(shape[1:-2])
    return None if _on_cpu(moduli, len(a) * per_prime, (0, per_prime), a, b, out) else out


def _stream(
    device: Device, moduli: Moduli, place: tuple[int, int], stacks: list[Array], fault: Array
) -> None:
    """`multiply` for two stacks of operands and one of products, which need only be in reach."""
    lefts, rights, products = stacks
    if all(is_ready(stack, device) for stack in stacks):
        multiply(device, moduli, place, lefts, rights, products, fault)
        return

    def compute(rows: Any, results: Any, first: int) -> None:
        for piece in memory.cut(len(rows), rights.nbytes // len(rights)):
            others = arrays.move(rights[first + piece.start : first + piece.stop], device)
            here = place[0] + first + piece.start, place[1]
            multiply(device, moduli, here, rows[piece], others, results[piece], fault)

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
        gpu.matmul(moduli, gpu.rows(*place), left, right, product, fault)
        return
    if device.kind == "python":
        record_reference("rns.matmul")
        for n, (a, b) in enumerate(zip(left, right, strict=True)):
            p = moduli.values[(place[0] + n) // place[1]]
            fault |= max(a.max(), b.max()) >= p
            product[n] = reference.matmul(a.tolist(), b.tolist(), p)
        return
    fault |= _on_cpu(moduli, len(left), place, left, right, product)


def _on_cpu(
    moduli: Moduli, count: int, place: tuple[int, int], left: Any, right: Any, product: Any
) -> bool:
    """True if a residue is not reduced."""
    sides = *left.shape[-2:], right.shape[-1]
    kernel, items_each, grain = _cpu_kernel(*sides)
    arguments = *place, moduli.montgomery, left, right, product, *sides
    return cpu.launch(kernel, count * items_each, *arguments, grain=grain)


@functools.lru_cache(maxsize=256)
def _cpu_kernel(n_rows: int, inner: int, n_columns: int) -> tuple[str, int, int]:
    """Its name, how many of its items make one product, and its grain."""
    sides = sorted((n_rows, inner, n_columns))
    if sides[2] <= _LARGEST_SMALL and sides[0] * sides[1] >= 4:
        vectors = _PRODUCTS_PER_GRAIN // (16 * n_rows * (inner + 8) * n_columns)
        return "rns_gemm.small", 1, 16 * max(vectors, 1)
    strips = _PRODUCTS_PER_GRAIN // (_ROWS_AT_ONCE * (inner + 8) * (n_columns + 16))
    return "rns_gemm.large", math.ceil(n_rows / _ROWS_AT_ONCE), max(strips, 1)
