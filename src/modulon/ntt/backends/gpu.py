"""Transforms and products on a GPU. gpu_passes.py prepares the passes of a transform."""

from dataclasses import dataclass

from modulon.device.array_types import Array, DeviceArray, HostArray
from modulon.device.gpu import Gpu
from modulon.device.program import Program, Target
from modulon.field.prime_fields import Field
from modulon.ntt import plan
from modulon.ntt.backends import convolution, gpu_passes, stockham
from modulon.ntt.plan import Pass

_PRODUCTS = Program("ntt/kernels/products.cu", {"THREADS": gpu_passes.THREADS})
_POINTWISE = gpu_passes.for_each_word_size("ntt/kernels/pointwise.cu")


def programs(target: Target) -> list[Program]:
    return [_PRODUCTS, *_POINTWISE.values(), *gpu_passes.sample_programs(target)]


@dataclass
class GpuBackend:
    """A GPU's `Kernels`. Its `Backend` methods are the shared ones, which call those."""

    device: Gpu

    transform = stockham.transform
    multiply = convolution.multiply

    def pass_lengths(self, field: Field, log_size: int, n_columns: int) -> tuple[int, ...]:
        limits = self.device.max_shared_bytes, self.device.max_threads
        longest = gpu_passes.max_log_length(field.dtype.itemsize, *limits)
        return plan.even_split(log_size, max(-(-log_size // longest), 1))

    def run_pass(self, step: Pass, source: Array, target: Array, fault: DeviceArray | None) -> None:
        gpu_passes.launcher(self.device, step, target.shape, source.shape[1])(source, target, fault)

    def pointwise(self, field: Field, target: Array, factors: Array) -> None:
        self.device.launch_each(
            _POINTWISE[field.dtype.itemsize],
            "pointwise",
            target.size,
            record=False,
            target=target,
            factors=factors,
            count=target.size,
            field=gpu_passes.field_struct(field.p),
        )

    def launch(self, name: str, count: int, /, record: bool = True, **arguments: object) -> None:
        self.device.launch_each(_PRODUCTS, name, count, record=record, count=count, **arguments)

    def constant(self, table: HostArray) -> Array:
        return self.device.table(("ntt products", table.tobytes()), lambda: table)
