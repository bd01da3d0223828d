"""Residue arithmetic by the GPU's kernels. The files beside this one launch the larger topics."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from modulon.bigint.limbs import Limbs
from modulon.device.array_types import Array, DeviceArray, on_gpu
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target
from modulon.device.staging import Columns
from modulon.rns.backends import gpu_crt, gpu_gemm, gpu_walks
from modulon.rns.backends.protocol import (
    OPERATION_NUMBERS,
    QUANTITY_NUMBERS,
    REDUCTIONS,
    Batch,
    Elementwise,
    Position,
    Quantity,
    Route,
)
from modulon.rns.moduli import Moduli

_THREADS = 256
_ITEMS = 8
_ELEMENTWISE = Program("rns/kernels/elementwise.cu", {"THREADS": _THREADS, "ITEMS": _ITEMS})
_SATURATE = Program("rns/kernels/saturate.cu", {"THREADS": _THREADS})
_GARNER = {threads: Program("rns/kernels/garner.cu", {"THREADS": threads}) for threads in (32, 128)}
_ESTIMATE_THREADS = 128
_ESTIMATE = Program("rns/kernels/estimate.cu", {"THREADS": _ESTIMATE_THREADS})


def programs(target: Target) -> list[Program]:
    return [_ELEMENTWISE, *_GARNER.values(), _ESTIMATE, _SATURATE]


class GpuBackend:
    max_decoded_primes = gpu_crt.MAX_PRIMES
    max_product_bits = math.inf
    product_bytes: int | None = None
    min_lanes = 1 << 18

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def elementwise(
        self,
        task: Elementwise,
        position: Position,
        left: Array,
        right: Array,
        target: Array | None,
        fault: Array,
    ) -> None:
        gpu, name = self._gpu, "map_residues"
        operands = {"exponents": task.exponents, "left": left, "right": right, "fault": fault}
        if task.operation in REDUCTIONS:
            name = "reduce_words"
            operands = {"reciprocals": task.moduli.on(gpu, "reciprocals"), "words": left}
        gpu.launch(
            _ELEMENTWISE,
            name,
            groups_for(left.size, _THREADS * _ITEMS),
            _THREADS,
            shared_bytes=0,
            record=True,
            operation=OPERATION_NUMBERS[task.operation],
            count=left.size,
            rows=_prime_rows(position),
            moduli=task.moduli.on(gpu, "montgomery"),
            target=target,
            **operands,
        )

    def matmul(
        self,
        moduli: Moduli,
        position: Position,
        left: Array,
        right: Array,
        product: Array,
        fault: Array,
    ) -> None:
        gpu_gemm.matmul(
            moduli, _prime_rows(position), on_gpu(left), on_gpu(right), on_gpu(product), fault
        )

    def encode(self, moduli: Moduli, numbers: Limbs, residues: Columns) -> None:
        gpu_crt.encode(moduli, numbers, on_gpu(residues.flat), residues.stride)

    def decode(
        self, moduli: Moduli, residues: Columns, signed: bool, limbs: Array, fault: Array
    ) -> None:
        gpu_crt.decode(moduli, on_gpu(residues.flat), residues.stride, signed, on_gpu(limbs), fault)

    def mixed_radix(self, moduli: Moduli, residues: Columns, digits: Columns, fault: Array) -> None:
        gpu = self._gpu
        is_long = len(moduli) > 256 and gpu.group_limit(_GARNER[128], "mixed_radix") >= 128
        threads = 128 if is_long else 32
        launch = gpu.launcher(
            _GARNER[threads],
            "mixed_radix",
            residues.width,
            threads,
            residues=residues.flat,
            residue_stride=residues.stride,
            moduli=moduli.on(gpu, "montgomery"),
            weights=moduli.on(gpu, "garner_weights"),
            n_primes=len(moduli),
            digits=digits.flat,
            stride=digits.stride,
            fault=fault,
        )
        for first in range(0, len(moduli), threads):
            launch(first=first)

    def estimate(
        self,
        moduli: Moduli,
        quantity: Quantity,
        operands: Iterable[Columns],
        results: Array,
        fault: Array,
    ) -> None:
        gpu, count, digits = self._gpu, len(results), []
        gpu.require_fp64("a sign, logarithm or ratio of residues")
        for residues in operands:
            digits.append(gpu.empty(len(moduli) * count, np.uint32))
            self.mixed_radix(moduli, residues, Columns(digits[-1], count, count), fault)
        gpu.launch(
            _ESTIMATE,
            "estimate",
            groups_for(count, _ESTIMATE_THREADS),
            _ESTIMATE_THREADS,
            count=count,
            quantity=QUANTITY_NUMBERS[f"ESTIMATE_{quantity}"],
            digits=digits[0],
            divisors=digits[-1],
            places=moduli.on(gpu, "places"),
            n_primes=len(moduli),
            results=results,
        )

    def walk(
        self, route: Route, batch: Batch, moduli: Moduli, residues: Columns, alive: Array
    ) -> Array:
        code, pole_masks = route.code(exact=True), self._gpu.zeros(batch.n_walks, np.uint32)
        flat, stride, _ = residues
        gpu_walks.walk(batch, code, moduli, route.depth, route.snapshots, flat, stride, pole_masks)
        gpu_walks.clear_dead_walks(pole_masks, alive, residues, len(moduli), code.n_outputs)
        return pole_masks

    def score(
        self, route: Route, batch: Batch, pole_masks: Array, log_norms: Columns, ratios: Columns
    ) -> Array:
        return gpu_walks.score(route, batch, on_gpu(pole_masks), log_norms, ratios)

    def wait(self) -> None:
        self._gpu.wait()


def _prime_rows(position: Position) -> NDArray[np.uint64]:
    """The position as the struct `PrimeRows` of prime_rows.cuh."""
    return np.array([*position, (2**64 - 1) // position.per_prime], np.uint64)


def saturate(scores: DeviceArray, limit: float) -> DeviceArray:
    """Convert float64 scores to float32, held between -limit and limit."""
    gpu, target = scores.device, scores.device.empty(scores.shape, np.float32)
    gpu.require_fp64("narrowing scores")
    gpu.launch(
        _SATURATE,
        "saturate",
        groups_for(scores.size, _THREADS),
        _THREADS,
        record=False,
        count=scores.size,
        scores=scores,
        limit=limit,
        target=target,
    )
    return target
