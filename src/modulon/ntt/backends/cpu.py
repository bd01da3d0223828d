"""Transforms and products on the CPU."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from modulon.device import cores, cpu, headers
from modulon.device.array_types import Array, DeviceArray, HostArray
from modulon.device.base import Device
from modulon.field.modular import montgomery_constants
from modulon.field.prime_fields import GOLDILOCKS, Field
from modulon.ntt import plan
from modulon.ntt.backends import convolution, stockham
from modulon.ntt.plan import Pass, Transform, Twiddles

_LIMITS = headers.constants("ntt/kernels/butterflies.hpp")
_TILE_BYTES = headers.constants("ntt/kernels/tile.hpp")["TILE_BYTES"]
# A grain starts by making its own table of roots, so it should not be small.
_GRAIN_BYTES = (1 << 17, 1 << 20)
_ELEMENTWISE_GRAIN, _SCHOOLBOOK_GRAIN = 1 << 16, 1 << 13
_MAX_ONE_THREAD_ELEMENTS = 1 << 14

SmallCall = Callable[[HostArray], HostArray]


@lru_cache(maxsize=512)
def _pass_lengths(field: Field, log_size: int, n_columns: int) -> tuple[int, ...]:
    count = -(-log_size // _LIMITS[f"{_kind_of(field).upper()}_MAX_LOG_LENGTH"])
    # One pass over a few columns would leave most lanes idle.
    few_columns = n_columns < 8 and log_size >= 8
    return plan.even_split(log_size, max(count, 2 if few_columns else 1))


@dataclass
class CpuBackend:
    """The CPU's `Kernels`. Its `Backend` methods are the shared ones, which call those."""

    device: Device

    transform = stockham.transform
    multiply = convolution.multiply
    pass_lengths = staticmethod(_pass_lengths)

    def run_pass(self, step: Pass, source: Array, target: Array, fault: DeviceArray | None) -> None:
        _launcher(step, target.shape, source.shape[1], cores.threads())(source, target)

    def pointwise(self, field: Field, target: Array, factors: Array) -> None:
        cpu.launch(
            f"ntt_pointwise.{_kind_of(field)}_pointwise",
            target.size,
            grain=_ELEMENTWISE_GRAIN,
            record=False,
            target=target,
            factors=factors,
            modulus=_modulus(field.p),
        )

    def launch(self, name: str, count: int, /, record: bool = True, **arguments: object) -> None:
        grain = _SCHOOLBOOK_GRAIN if name == "schoolbook" else _ELEMENTWISE_GRAIN
        cpu.launch(f"ntt_products.{name}", count, grain=grain, record=record, **arguments)

    def constant(self, table: HostArray) -> Array:
        return table


def prepare_small_call(
    shape: tuple[int, int, int], steps: list[tuple[Transform, int]], result_shape: tuple[int, ...]
) -> SmallCall | None:
    """Plan transforms, one after another on one thread, for data that passes `size_of`.

    Each step is a transform and the rows of its target. Returns None if the work is worth more
    threads, a source would have to be padded, or a third pass would need scratch.
    """
    if math.prod(result_shape) > _MAX_ONE_THREAD_ELEMENTS:
        return None
    prepared, (batch, source_rows, width) = [], shape
    for transform, size in steps:
        lengths = _pass_lengths(transform.field, size.bit_length() - 1, batch * width)
        shape, dtype = (batch, size, width), transform.field.dtype
        if len(lengths) > 2 or source_rows < size >> lengths[0]:
            return None
        passes = zip(plan.passes(transform, lengths), (source_rows, size), strict=False)
        prepared.append((shape, [_launcher(step, shape, rows, 1) for step, rows in passes]))

    def run(data: HostArray) -> HostArray:
        for shape, launches in prepared:
            target = np.empty(shape, dtype)
            for launch in launches:
                launch(data, target)
                data = target
        return data.reshape(result_shape)

    return run


def _kind_of(field: Field) -> str:
    return "goldilocks" if field.p == GOLDILOCKS else "small_prime"


@lru_cache(maxsize=256)
def _modulus(p: int) -> bytes | None:
    return None if p == GOLDILOCKS else montgomery_constants([p]).tobytes()


@lru_cache(maxsize=512)
def _launcher(
    step: Pass, target_shape: tuple[int, int, int], source_rows: int, n_threads: int
) -> Callable[[Array, Array], None]:
    """Prepare a pass, and return what runs it from a source to a target."""
    size, word_bytes = math.prod(target_shape), step.field.dtype.itemsize
    least, most = _GRAIN_BYTES
    grain_bytes = min(max(size * word_bytes // (4 * n_threads), least), most)
    grain = max(grain_bytes // (_TILE_BYTES << step.log_length), 1) * _TILE_BYTES // word_bytes
    kernel, count = f"ntt.{_kind_of(step.field)}_pass", size >> step.log_length
    width, n_rows = step.stride * target_shape[2], source_rows // step.stride >> step.log_blocks
    head = step.log_length, step.log_blocks, step.root, step.twist, step.twiddles is not None
    packed = np.array([*head, *(step.twiddles or Twiddles())], np.uint64).tobytes()
    modulus = _modulus(step.field.p)

    def launch(source: Array, target: Array) -> None:
        if cpu.launch(
            kernel,
            count,
            grain=grain,
            source=source,
            target=target,
            width=width,
            n_rows=n_rows,
            step=packed,
            modulus=modulus,
        ):
            raise MemoryError("there is no memory left for a transform's workspace")

    return launch
