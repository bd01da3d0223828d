"""Launches encoding and Chinese remaindering on a GPU. kernels/crt.cu explains the method."""

import functools

import numpy as np

from modulon.bigint.limbs import Limbs
from modulon.device import headers, memory
from modulon.device.array_types import Array, DeviceArray, on_gpu
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target
from modulon.device.staging import Columns
from modulon.rns.moduli import Moduli

MAX_PRIMES = 1 << 15
"""`decode` takes no more primes than this, since crt.cu sums a term for each in 64 bits."""

_CARRY_THREADS = 32
_ENCODE_PRIMES = 4
_TILE = headers.constants("rns/kernels/crt.cu")["TILE"]
_BLOCK_PRIMES = 8192  # The tensor cores' 32-bit sums can take no more.
_BLOCK_BYTES = 96 << 20
_WORKSPACE_BYTES = 192 << 20

_SIZES = {"ENCODE_PRIMES": _ENCODE_PRIMES, "CARRY_THREADS": _CARRY_THREADS, "CARRY_LIMBS": 32}
_CRT = Program("rns/kernels/crt.cu", {"THREADS": 128, **_SIZES})
_SHAPE = {"LIMB_FRAGMENTS": 2, "NUMBER_FRAGMENTS": 8, "LIMB_WARPS": 4, "NUMBER_WARPS": 1}
_GROUP_LIMBS = 8 * _SHAPE["LIMB_FRAGMENTS"] * _SHAPE["LIMB_WARPS"]
_GROUP_NUMBERS = 8 * _SHAPE["NUMBER_FRAGMENTS"] * _SHAPE["NUMBER_WARPS"]
_GROUP_THREADS = 32 * _SHAPE["LIMB_WARPS"] * _SHAPE["NUMBER_WARPS"]
_TENSOR = [
    Program("rns/kernels/crt_tensor.cu", {**_SHAPE, "ACCUMULATE": accumulate})
    for accumulate in (False, True)
]


def has_tensor_cores(target: Target) -> bool:
    return target.capability >= 80


def programs(target: Target) -> list[Program]:
    return [_CRT, *_TENSOR * has_tensor_cores(target)]


def _round_up(count: int, multiple: int) -> int:
    return groups_for(count, multiple) * multiple


def encode(moduli: Moduli, numbers: Limbs, residues: DeviceArray, stride: int) -> None:
    gpu, count = residues.device, len(numbers.words)
    key = "rns", "scales", numbers.width, moduli.key
    gpu.launch_each(
        _CRT,
        "encode",
        count * groups_for(len(moduli), _ENCODE_PRIMES),
        count=count,
        limbs=numbers.words,
        n_limbs=numbers.width,
        is_signed=numbers.signed,
        moduli=moduli.on(gpu, "montgomery"),
        scales=gpu.table(key, lambda: moduli.encoding_scales(numbers.width)),
        n_primes=len(moduli),
        residues=residues,
        stride=stride,
    )


def decode(moduli: Moduli, residues: Columns, signed: bool, limbs: Array, fault: Array) -> None:
    """Fill each row of `limbs` from a column of `residues`."""
    gpu = on_gpu(limbs).device
    number_bytes = 4 * _round_up(len(moduli), _TILE) + 8 * _padded_limbs(moduli)
    for piece in memory.cut(len(limbs), number_bytes, _WORKSPACE_BYTES):
        rows = on_gpu(limbs[piece])
        aligned = gpu.empty(rows.shape, np.uint32) if rows.address % 16 else rows
        columns = Columns(residues.flat[piece.start :], residues.stride, len(rows))
        _decode_piece(moduli, columns, signed, aligned, fault)
        if aligned is not rows:
            gpu.copy(rows, aligned)


def _padded_limbs(moduli: Moduli) -> int:
    return _round_up(moduli.n_limbs, _GROUP_LIMBS)


def _decode_piece(
    moduli: Moduli, residues: Columns, signed: bool, limbs: DeviceArray, fault: Array
) -> None:
    gpu, count, n_primes = limbs.device, len(limbs), len(moduli)
    padded_count, padded_limbs = _round_up(count, _GROUP_NUMBERS), _padded_limbs(moduli)
    weighted = gpu.empty((groups_for(n_primes, _TILE), padded_count, _TILE), np.uint32)
    quotients = gpu.zeros(count, np.uint32)
    gpu.launch_each(
        _CRT,
        "apply_weights",
        padded_count * len(weighted),
        record=False,
        count=count,
        padded_count=padded_count,
        residues=residues.flat,
        stride=residues.stride,
        moduli=moduli.on(gpu, "montgomery"),
        weights=moduli.on(gpu, "crt_weights"),
        reciprocals=moduli.on(gpu, "reciprocals"),
        n_primes=n_primes,
        weighted=weighted,
        quotients=quotients,
        fault=fault,
    )

    # The cofactors take 4 K**2 bytes. If that is too many to keep, they are made a block at a time.
    sums = gpu.empty((padded_limbs, padded_count), np.uint64)
    block = min(_BLOCK_PRIMES, _BLOCK_BYTES // (4 * padded_limbs) // _TILE * _TILE)
    key = "rns", "cofactors", padded_limbs, moduli.key
    for first in range(0, n_primes, block):
        build = functools.partial(_cofactors, gpu, moduli, first, min(block, n_primes - first))
        table = gpu.table(key, build) if n_primes <= block else build()
        _multiply(count, weighted[first // _TILE :], table, sums, accumulate=first > 0)
        del table  # The next block may need its memory.

    gpu.launch(
        _CRT,
        "propagate_carries",
        groups_for(count, _CARRY_THREADS),
        _CARRY_THREADS,
        record=False,
        count=count,
        padded_count=padded_count,
        sums=sums,
        quotients=quotients,
        is_signed=signed,
        largest=moduli.on(gpu, "largest_limbs")[int(signed)],
        negated=moduli.on(gpu, "negated_limbs"),
        n_limbs=moduli.n_limbs,
        limbs=limbs,
    )


def _cofactors(gpu: Gpu, moduli: Moduli, first: int, count: int) -> DeviceArray:
    """Make the table of M / p for `count` primes p, from number `first` on."""
    padded_limbs = _padded_limbs(moduli)
    table = gpu.zeros((groups_for(count, _TILE), 1 + padded_limbs, _TILE), np.uint32)
    gpu.launch_each(
        _CRT,
        "cofactors",
        count,
        record=False,
        n_primes=count,
        moduli=moduli.on(gpu, "montgomery")[first:],
        reciprocals=moduli.on(gpu, "reciprocals")[first:],
        modulus=moduli.on(gpu, "modulus_limbs"),
        n_limbs=moduli.n_limbs,
        padded_limbs=padded_limbs,
        table=table,
    )
    return table


def _multiply(
    count: int, weighted: DeviceArray, table: DeviceArray, sums: DeviceArray, accumulate: bool
) -> None:
    gpu, (padded_limbs, padded_count) = sums.device, sums.shape
    if has_tensor_cores(gpu.target):
        groups = padded_limbs // _GROUP_LIMBS * (padded_count // _GROUP_NUMBERS)
        launch = functools.partial(
            gpu.launch, _TENSOR[accumulate], "multiply", groups, _GROUP_THREADS
        )
    else:
        n_threads = count * padded_limbs // 4
        launch = functools.partial(
            gpu.launch_each, _CRT, "multiply", n_threads, accumulate=accumulate
        )
    launch(
        count=count,
        padded_count=padded_count,
        weighted=weighted,
        table=table,
        n_tiles=len(table),
        padded_limbs=padded_limbs,
        sums=sums,
    )
