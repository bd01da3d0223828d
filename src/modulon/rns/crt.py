"""Between integers, residues, mixed-radix digits and estimates, on any device.

Residues are tables of a row for each prime, within reach of the device. Kernels set `fault`, a
word on the device, if they meet one that is not reduced.
"""

import functools
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon.bigint import limbs
from modulon.bigint.limbs import Limbs
from modulon.device import arrays, cpu, memory, pieces
from modulon.device.array_types import Array
from modulon.device.base import Device, KernelRun, record_kernel, record_reference
from modulon.device.gpu import Gpu
from modulon.device.streaming import is_ready
from modulon.rns import reference
from modulon.rns.backends import gpu_crt
from modulon.rns.moduli import Moduli, Words

# Past this the table of cofactors, 4 K**2 bytes, is far out of cache. As in crt.cpp.
MAX_CPU_PRIMES = 2048
_PRODUCTS_PER_GRAIN = 1 << 19
_TILE = 32  # The most numbers that a CPU kernel takes at once.
# The product tree spends as long on a prime as the CPU's kernel does on this many limbs of a tile.
_TREE_COST_IN_LIMBS = 400


class Estimate(IntEnum):
    """Numbered as in estimate.cuh."""

    SIGN = 0
    LOG_MAGNITUDE = 1
    RATIO = 2


def _grain(products_per_number: int) -> int:
    return _TILE * max(_PRODUCTS_PER_GRAIN // (_TILE * products_per_number), 1)


def _put_columns(table: Any, piece: slice, columns: list[list[int]]) -> None:
    table[:, piece] = np.array(columns, np.uint32).T


def _columns(table: Array, moduli: Moduli, fault: Any) -> list[list[int]]:
    host = arrays.move(table, None)
    if (host >= moduli.primes[:, None]).any():
        arrays.assign(fault, np.ones(1, np.uint32))
    return list(host.T.tolist())


def encode(device: Device, moduli: Moduli, numbers: Limbs, residues: Array, piece: slice) -> None:
    """Fill a piece of `residues` from as many numbers."""
    count, n_primes = len(numbers.words), len(moduli)
    if device.kind == "python":
        record_reference("rns.encode")
        columns = [[x % p for p in moduli.values] for x in limbs.to_ints(numbers)]
        return _put_columns(residues, piece, columns)
    if device.kind == "cpu" and numbers.width > _TREE_COST_IN_LIMBS * min(count, _TILE):
        record_kernel(KernelRun("rns.remainder_tree", "cpu", "FLINT"))
        return _put_columns(residues, piece, list(map(moduli.tree.split, limbs.to_ints(numbers))))
    numbers = numbers.to(device)
    with pieces.writing_columns(device, residues, piece) as (target, stride):
        if isinstance(device, Gpu):
            gpu_crt.encode(moduli, numbers, target, stride)
        else:
            scales = _scales(moduli, numbers.width)
            arguments = numbers.words, numbers.width, numbers.signed + 0, moduli.montgomery, scales
            grain = _grain(n_primes * numbers.width)
            cpu.launch("rns_crt.encode", count, *arguments, n_primes, target, stride, grain=grain)
    return None


@functools.lru_cache(maxsize=32)
def _scales(moduli: Moduli, n_limbs: int) -> Words:
    return moduli.times_radix(1, n_limbs + 1)


def _has_kernel(device: Device, moduli: Moduli) -> bool:
    most = gpu_crt.MAX_PRIMES if isinstance(device, Gpu) else MAX_CPU_PRIMES
    return device.kind != "python" and len(moduli) <= most


def decode(
    device: Device, moduli: Moduli, residues: Array, signed: bool, fault: Any
) -> NDArray[np.object_]:
    """A Python integer for each column."""
    integers = np.empty(residues.shape[1], object)
    if not _has_kernel(device, moduli):
        residues = arrays.move(residues, None)
    # Pieces are small, because each is held three times over: as limbs, bytes and integers.
    for piece in memory.cut(len(integers), 8 * (len(moduli) + 24)):
        if _has_kernel(device, moduli):
            words = arrays.empty(device, (piece.stop - piece.start, moduli.n_limbs), np.uint32)
            _reconstruct(device, moduli, residues, piece, signed, words, fault)
            integers[piece] = limbs.to_ints(Limbs(words))
        else:
            integers[piece] = _on_host(device, moduli, residues, piece, signed, fault)
    return integers


def decode_limbs(
    device: Device, moduli: Moduli, residues: Array, signed: bool, target: Array, fault: Any
) -> None:
    """A row of `moduli.n_limbs` limbs for each column."""
    if not _has_kernel(device, moduli):
        residues = arrays.move(residues, None)
    in_place = is_ready(residues, device) and is_ready(target, device)
    for piece in memory.cut(len(target), 0 if in_place else 8 * len(moduli)):
        if _has_kernel(device, moduli):
            with pieces.writing_rows(device, target[piece]) as words:
                _reconstruct(device, moduli, residues, piece, signed, words, fault)
        else:
            integers = _on_host(device, moduli, residues, piece, signed, fault)
            arrays.assign(target[piece], limbs.from_ints(integers, 32 * moduli.n_limbs - 1).words)


def _on_host(
    device: Device, moduli: Moduli, residues: Any, piece: slice, signed: bool, fault: Any
) -> list[int]:
    columns = _columns(residues[:, piece], moduli, fault)
    if device.kind == "python":
        record_reference("rns.decode")
        return [reference.decode(column, moduli.values, signed) for column in columns]
    record_kernel(KernelRun("rns.product_tree", "cpu", "FLINT"))
    return [moduli.tree.combine(column, signed) for column in columns]


def _reconstruct(
    device: Device,
    moduli: Moduli,
    residues: Array,
    piece: slice,
    signed: bool,
    words: Any,
    fault: Any,
) -> None:
    source, stride = pieces.read_columns(device, residues, piece)
    if isinstance(device, Gpu):
        gpu_crt.decode(moduli, source, stride, signed, words, fault)
        return
    table = _cofactors(moduli)
    fault |= cpu.launch(
        "rns_crt.decode",
        len(words),
        *(source, stride, moduli.montgomery, moduli.crt_weights, moduli.reciprocals, len(moduli)),
        *(table, table.shape[1], int(signed), moduli.landmarks[2 + signed], moduli.landmarks[1]),
        *(moduli.n_limbs, words),
        grain=_grain(table.size),
    )


@functools.lru_cache(maxsize=8)
def _cofactors(moduli: Moduli) -> Words:
    table = np.zeros((moduli.n_limbs, len(moduli) + len(moduli) % 2), np.uint32)
    arguments = moduli.montgomery, moduli.reciprocals, moduli.landmarks[0], moduli.n_limbs, table
    cpu.launch("rns_crt.cofactors", len(moduli), *arguments, table.shape[1], grain=64, record=False)
    return table


def mixed_radix(device: Device, moduli: Moduli, residues: Array, digits: Array, fault: Any) -> None:
    """Garner's digits of each column."""
    for piece in memory.cut(residues.shape[1], 4 * len(moduli)):
        with pieces.writing_columns(device, digits, piece) as (target, stride):
            _digits(device, moduli, residues, piece, target, stride, fault)


def _digits(
    device: Device, moduli: Moduli, residues: Any, piece: slice, found: Any, stride: int, fault: Any
) -> None:
    count, n_primes = piece.stop - piece.start, len(moduli)
    if device.kind == "python":
        record_reference("rns.mixed_radix")
        for n, column in enumerate(_columns(residues[:, piece], moduli, fault)):
            found[n::stride] = reference.mixed_radix(column, moduli.values)
        return
    source = pieces.read_columns(device, residues, piece)
    if isinstance(device, Gpu):
        gpu_crt.digits(moduli, count, *source, found, stride, fault)
    else:
        arguments = *source, moduli.montgomery, moduli.garner_weights, n_primes, found, stride
        fault |= cpu.launch("rns_crt.digits", count, *arguments, grain=_grain(4 * n_primes**2))


def estimate(
    device: Device, moduli: Moduli, what: Estimate, operands: list[Any], results: Array, fault: Any
) -> None:
    """A result for each column, of one table or, for a ratio, of two."""
    for piece in memory.cut(len(results), 4 * len(moduli)):
        count = piece.stop - piece.start
        if device.kind == "python":
            values = [_on_host(device, moduli, table, piece, True, fault) for table in operands]
            define: Any = (reference.sign, reference.log_magnitude, reference.ratio)[what]
            arrays.assign(results[piece], np.array(list(map(define, *values))))
            continue
        digits = [arrays.empty(device, (len(moduli) * count,), np.uint32) for _ in operands]
        for table, found in zip(operands, digits, strict=True):
            _digits(device, moduli, table, piece, found, count, fault)
        with pieces.writing_rows(device, results[piece]) as target:
            if isinstance(device, Gpu):
                gpu_crt.estimate(moduli, what, digits[0], digits[-1], target)
            else:
                arguments = count, int(what), digits[0], digits[-1], moduli.places, len(moduli)
                grain = _grain(32 * len(moduli))
                cpu.launch("rns_floats.estimate", count, *arguments, target, grain=grain)
