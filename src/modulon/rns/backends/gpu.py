"""Residue arithmetic by the GPU's kernels. The gpu_*.py files launch the rest of them."""

import numpy as np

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
    Backend,
    Elementwise,
    Quantity,
    Run,
)
from modulon.rns.moduli import Moduli

_THREADS = 256
_ITEMS = 8
_ELEMENTWISE = Program("rns/kernels/elementwise.cu", {"THREADS": _THREADS, "ITEMS": _ITEMS})
_SATURATE = Program("rns/kernels/saturate.cu", {"THREADS": _THREADS})
_GARNER = {threads: Program("rns/kernels/garner.cu", {"THREADS": threads}) for threads in (32, 128)}
_ESTIMATE = Program("rns/kernels/estimate.cu", {"THREADS": 128})


def programs(target: Target) -> list[Program]:
    return [_ELEMENTWISE, *_GARNER.values(), _ESTIMATE, _SATURATE]


class GpuBackend(Backend):
    max_decoded_primes = gpu_crt.MAX_PRIMES
    min_lanes = 1 << 18

    decode = staticmethod(gpu_crt.decode)
    walk = staticmethod(gpu_walks.walk)
    score = staticmethod(gpu_walks.score)

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def elementwise(self, task: Elementwise, run: Run, target: Array | None) -> None:
        moduli, _, _, left, right, fault = run
        name, arguments = "map_residues", self._prime_arguments(run)
        arguments.update(operation=OPERATION_NUMBERS[task.operation], target=target)
        if task.operation in REDUCTIONS:
            name = "reduce_words"
            arguments.update(reciprocals=moduli.on(self._gpu, "reciprocals"), words=left)
        else:
            arguments.update(exponents=task.exponents, left=left, right=right, fault=fault)
        groups = groups_for(len(left), _THREADS * _ITEMS)
        self._gpu.launch(
            _ELEMENTWISE, name, groups, _THREADS, shared_bytes=0, record=True, **arguments
        )

    def matmul(self, run: Run, product: Array) -> None:
        gpu_gemm.matmul(run, on_gpu(product), self._prime_arguments(run))

    def _prime_arguments(self, run: Run) -> dict[str, object]:
        """Give what kernels need to find each item's prime. `rows` is in prime_rows.cuh."""
        moduli, first, per_prime, left, *_ = run
        rows = np.array([first, per_prime, (2**64 - 1) // per_prime], np.uint64)
        return {"count": len(left), "rows": rows, "moduli": moduli.on(self._gpu, "montgomery")}

    def encode(self, moduli: Moduli, numbers: Limbs, residues: Columns) -> None:
        gpu_crt.encode(moduli, numbers, on_gpu(residues.flat), residues.stride)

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
        self, moduli: Moduli, quantity: Quantity, digits: list[Array], results: Array
    ) -> None:
        gpu = self._gpu
        gpu.require_fp64("a sign, logarithm or ratio of residues")
        gpu.launch_each(
            _ESTIMATE,
            "estimate",
            len(results),
            count=len(results),
            quantity=QUANTITY_NUMBERS[f"ESTIMATE_{quantity}"],
            digits=digits[0],
            divisors=digits[-1],
            places=moduli.on(gpu, "places"),
            n_primes=len(moduli),
            results=results,
        )

    def wait(self) -> None:
        self._gpu.wait()


def saturate(scores: DeviceArray, limit: float) -> DeviceArray:
    """Convert float64 scores to float32, held between -limit and limit."""
    gpu, target = scores.device, scores.device.empty(scores.shape, np.float32)
    gpu.require_fp64("narrowing scores")
    count = scores.size
    gpu.launch_each(
        _SATURATE,
        "saturate",
        count,
        record=False,
        count=count,
        scores=scores,
        limit=limit,
        target=target,
    )
    return target
