"""Transforms and products on a GPU. gpu_passes.py prepares the passes of a transform."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from modulon.device.array_types import Array, DeviceArray, on_gpu
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target
from modulon.field.modular import montgomery_constants
from modulon.field.prime_fields import Field
from modulon.ntt import plan
from modulon.ntt.backends import convolution, gpu_passes, stockham
from modulon.ntt.backends.gpu_passes import THREADS
from modulon.ntt.backends.protocol import Lines
from modulon.ntt.plan import Pass

_PRODUCTS = Program("ntt/kernels/products.cu", {"THREADS": THREADS})
_POINTWISE = gpu_passes.for_each_word_size("ntt/kernels/pointwise.cu")


def programs(target: Target) -> list[Program]:
    return [_PRODUCTS, *_POINTWISE.values(), *gpu_passes.sample_programs(target)]


@dataclass
class GpuBackend:
    """It meets `Kernels`, and through them `Backend`."""

    device: Gpu

    transform = stockham.transform
    multiply = convolution.multiply

    def pass_lengths(self, field: Field, log_size: int, n_columns: int) -> tuple[int, ...]:
        limits = self.device.max_shared_bytes, self.device.max_threads
        longest = gpu_passes.max_log_length(field.dtype.itemsize, *limits)
        return plan.even_split(log_size, max(-(-log_size // longest), 1))

    def run_pass(self, step: Pass, source: Array, target: Array, fault: DeviceArray | None) -> None:
        gpu_passes.launcher(self.device, step, target.shape, source.shape[1])(source, target, fault)

    def resize(self, source: Array, target: Array, lines: Lines, prime: int | None) -> None:
        p, negative_inverse, one, r_squared = (0, 0, 0, 0) if prime is None else _modulus(prime)
        self.device.launch(
            _PRODUCTS,
            "resize",
            groups_for(target.size, THREADS),
            THREADS,
            record=False,
            source=source,
            source_bytes=source.dtype.itemsize,
            target=target,
            target_bytes=target.dtype.itemsize,
            p=p,
            negative_inverse=negative_inverse,
            one=one,
            r_squared=r_squared,
            **lines._asdict(),
        )

    def pointwise(self, field: Field, target: Array, factors: Array) -> None:
        self.device.launch(
            _POINTWISE[field.dtype.itemsize],
            "pointwise",
            groups_for(target.size, THREADS),
            THREADS,
            record=False,
            target=target,
            factors=factors,
            count=target.size,
            field=gpu_passes.field_struct(field.p),
        )

    def clear(self, target: Array) -> None:
        self.device.clear(on_gpu(target))

    def combine(
        self, residues: Array, target: Array, lines: Lines, crt: NDArray[np.uint32]
    ) -> None:
        self.device.launch(
            _PRODUCTS,
            "combine",
            groups_for(lines.n_lines * lines.length, THREADS),
            THREADS,
            record=False,
            residues=residues,
            target=target,
            target_bytes=target.dtype.itemsize,
            prime_pitch=residues[0].size,
            crt=self.device.table(("ntt crt", crt.tobytes()), lambda: crt),
            **lines._asdict(),
        )

    def schoolbook(self, f: Array, g: Array, target: Array, weights: NDArray[np.uint32]) -> None:
        self.device.launch(
            _PRODUCTS,
            "schoolbook",
            groups_for(target.size, THREADS),
            THREADS,
            f=f,
            g=g,
            target=target,
            word_bytes=target.dtype.itemsize,
            count=target.size,
            f_rows=f.shape[1],
            g_rows=g.shape[1],
            width=target.shape[2],
            weights=self.device.table(("ntt weights", weights.tobytes()), lambda: weights),
        )


@lru_cache(maxsize=256)
def _modulus(p: int) -> list[int]:
    return [int(word) for word in montgomery_constants([p])[0]]
