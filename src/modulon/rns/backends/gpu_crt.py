"""Launches encoding, reconstruction, Garner's digits and the estimates made from them."""

import functools

import numpy as np

from modulon.bigint.limbs import Limbs
from modulon.device import memory
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target
from modulon.rns.moduli import Moduli

MAX_PRIMES = 1 << 15
"""The most that `decode` takes: crt.cu sums a term for each in 64 bits."""

_THREADS = 128
_CARRY_THREADS = 32
_ENCODE_PRIMES = 4
_TILE = 16
_SLAB_PRIMES = 8192  # What the tensor cores' 32-bit sums can take.
_SLAB_BYTES = 96 << 20
_WORKSPACE_BYTES = 192 << 20

_CRT = Program(
    "rns/kernels/crt.cu",
    {
        "THREADS": _THREADS,
        "ENCODE_PRIMES": _ENCODE_PRIMES,
        "CARRY_THREADS": _CARRY_THREADS,
        "CARRY_LIMBS": 32,
    },
)
_SHAPE = {"LIMB_OCTETS": 2, "NUMBER_OCTETS": 8, "LIMB_WARPS": 4, "NUMBER_WARPS": 1}
_TENSOR = [
    Program("rns/kernels/crt_tensor.cu", {**_SHAPE, "ACCUMULATE": accumulate})
    for accumulate in (False, True)
]
_GARNER = {threads: Program("rns/kernels/garner.cu", {"THREADS": threads}) for threads in (32, 128)}
_ESTIMATE = Program("rns/kernels/estimate.cu", {"THREADS": _THREADS})


def has_tensor_cores(target: Target) -> bool:
    return target.capability >= 80


def programs(target: Target) -> list[Program]:
    return [_CRT, _ESTIMATE, *_GARNER.values(), *_TENSOR * has_tensor_cores(target)]


def _run(gpu: Gpu, kernel: str, n_threads: int, *arguments: object) -> None:
    groups = groups_for(n_threads, _THREADS)
    gpu.launch(_CRT, kernel, groups, _THREADS, *arguments, record=kernel in ("encode", "multiply"))


def _round_up(count: int, multiple: int) -> int:
    return groups_for(count, multiple) * multiple


def encode(moduli: Moduli, numbers: Limbs, residues: DeviceArray, stride: int) -> None:
    gpu, count = residues.device, len(numbers.words)
    key = "rns", "scales", numbers.width, moduli.key
    scales = gpu.table(key, lambda: moduli.times_radix(1, numbers.width + 1))
    _run(
        gpu,
        "encode",
        count * groups_for(len(moduli), _ENCODE_PRIMES),
        *(count, numbers.words, numbers.width, numbers.signed),
        *(moduli.on(gpu, "montgomery"), scales, len(moduli), residues, stride),
    )


def decode(
    moduli: Moduli,
    residues: DeviceArray,
    stride: int,
    signed: bool,
    limbs: DeviceArray,
    fault: DeviceArray,
) -> None:
    """Fill each row of `limbs` from a column of `residues`."""
    gpu = limbs.device
    number_bytes = 4 * _round_up(len(moduli), _TILE) + 8 * _padded_limbs(moduli)
    for piece in memory.cut(len(limbs), number_bytes, _WORKSPACE_BYTES):
        rows = limbs[piece]
        aligned = gpu.empty(rows.shape, np.uint32) if rows.address % 16 else rows
        _decode_piece(moduli, residues[piece.start :], stride, signed, aligned, fault)
        if aligned is not rows:
            gpu.copy(rows, aligned)


def _padded_limbs(moduli: Moduli) -> int:
    return _round_up(moduli.n_limbs, 8 * _SHAPE["LIMB_OCTETS"] * _SHAPE["LIMB_WARPS"])


def _decode_piece(
    moduli: Moduli,
    residues: DeviceArray,
    stride: int,
    signed: bool,
    limbs: DeviceArray,
    fault: DeviceArray,
) -> None:
    gpu, count, n_primes = limbs.device, len(limbs), len(moduli)
    padded_count, padded_limbs = (
        _round_up(count, 8 * _SHAPE["NUMBER_OCTETS"]),
        _padded_limbs(moduli),
    )
    weighted = gpu.empty((groups_for(n_primes, _TILE), padded_count, _TILE), np.uint32)
    quotients = gpu.zeros(count, np.uint32)
    _run(
        gpu,
        "weigh",
        padded_count * len(weighted),
        *(count, padded_count, residues, stride),
        *(moduli.on(gpu, table) for table in ("montgomery", "crt_weights", "reciprocals")),
        *(n_primes, weighted, quotients, fault),
    )

    # The cofactors take 4 K**2 bytes. If that is too many to keep, they are made a slab at a time.
    sums = gpu.empty((padded_limbs, padded_count), np.uint64)
    slab = min(_SLAB_PRIMES, _SLAB_BYTES // (4 * padded_limbs) // _TILE * _TILE)
    for first in range(0, n_primes, slab):
        build = functools.partial(_cofactors, gpu, moduli, first, min(slab, n_primes - first))
        key = "rns", "cofactors", padded_limbs, moduli.key
        _multiply(
            count,
            weighted[first // _TILE :],
            gpu.table(key, build) if n_primes <= slab else build(),
            sums,
            accumulate=first > 0,
        )

    landmarks = moduli.on(gpu, "landmarks")
    gpu.launch(
        _CRT,
        "carry",
        groups_for(count, _CARRY_THREADS),
        _CARRY_THREADS,
        *(count, padded_count, sums, quotients, signed),
        *(landmarks[2 + signed], landmarks[1], moduli.n_limbs, limbs),
        record=False,
    )


def _cofactors(gpu: Gpu, moduli: Moduli, first: int, count: int) -> DeviceArray:
    padded_limbs = _padded_limbs(moduli)
    table = gpu.zeros((groups_for(count, _TILE), 1 + padded_limbs, _TILE), np.uint32)
    rows = moduli.on(gpu, "montgomery")[first:], moduli.on(gpu, "reciprocals")[first:]
    modulus = moduli.on(gpu, "landmarks")[0]
    _run(gpu, "cofactors", count, count, *rows, modulus, moduli.n_limbs, padded_limbs, table)
    return table


def _multiply(
    count: int, weighted: DeviceArray, table: DeviceArray, sums: DeviceArray, accumulate: bool
) -> None:
    gpu, (padded_limbs, padded_count) = sums.device, sums.shape
    arguments = count, padded_count, weighted, table, len(table), padded_limbs
    if not has_tensor_cores(gpu.target):
        _run(gpu, "multiply", count * padded_limbs // 4, *arguments, accumulate, sums)
        return
    across = padded_limbs // (8 * _SHAPE["LIMB_OCTETS"] * _SHAPE["LIMB_WARPS"])
    down = groups_for(count, 8 * _SHAPE["NUMBER_OCTETS"] * _SHAPE["NUMBER_WARPS"])
    threads = 32 * _SHAPE["LIMB_WARPS"] * _SHAPE["NUMBER_WARPS"]
    gpu.launch(_TENSOR[accumulate], "multiply", across * down, threads, *arguments, sums)


def digits(
    moduli: Moduli,
    count: int,
    residues: DeviceArray,
    residue_stride: int,
    found: DeviceArray,
    stride: int,
    fault: DeviceArray,
) -> None:
    gpu = found.device
    threads = 128 if len(moduli) > 256 and gpu.group_limit(_GARNER[128], "digits") >= 128 else 32
    tables = moduli.on(gpu, "montgomery"), moduli.on(gpu, "garner_weights")
    for first in range(0, len(moduli), threads):
        arguments = residues, residue_stride, *tables, first, len(moduli), found, stride, fault
        gpu.launch(_GARNER[threads], "digits", count, threads, *arguments)


def estimate(
    moduli: Moduli, what: int, digits: DeviceArray, divisors: DeviceArray, results: DeviceArray
) -> None:
    gpu, count = results.device, len(results)
    gpu.require_fp64("a sign, logarithm or ratio of residues")
    arguments = count, what, digits, divisors, moduli.on(gpu, "places"), len(moduli), results
    gpu.launch(_ESTIMATE, "estimate", groups_for(count, _THREADS), _THREADS, *arguments)
