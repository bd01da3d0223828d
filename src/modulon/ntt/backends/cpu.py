"""Transforms and products on the CPU."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from modulon.device import cores, cpu, headers
from modulon.device.array_types import Array, DeviceArray, HostArray
from modulon.device.base import Device
from modulon.field.modular import montgomery_constants
from modulon.field.prime_fields import GOLDILOCKS, Field
from modulon.ntt import crt, plan
from modulon.ntt.backends import convolution, stockham
from modulon.ntt.plan import Pass, Transform, Twiddles

_LIMITS = headers.constants("ntt/kernels/butterflies.hpp")
_TILE_BYTES = headers.constants("ntt/kernels/tile.hpp")["TILE_BYTES"]
# A grain starts by making its own table of roots, so it should not be small.
_GRAIN_BYTES = (1 << 17, 1 << 20)
_ELEMENTWISE_GRAIN, _SCHOOLBOOK_GRAIN = 1 << 16, 1 << 13
_MAX_ONE_THREAD_ELEMENTS = 1 << 14

SmallCall = Callable[[HostArray], HostArray]
SmallProduct = Callable[[HostArray, HostArray], HostArray | None]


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


def prepare_small_product(
    shape: tuple[int, int, int],
    g_rows: int,
    dtype: np.dtype[np.integer],
    modulus: int,
    result_shape: tuple[int, ...],
) -> SmallProduct | None:
    """Plan a product and its range check on one thread, for factors that pass `size_of`.

    `shape` is that of f. Both factors have the type `dtype`, whose size the product's words have
    too. Returns None if the work is worth more threads, or transforms over several primes. The
    planned function returns None if a coefficient is out of range.
    """
    (batch, f_rows, width), count = shape, math.prod(result_shape)
    if count > _SCHOOLBOOK_GRAIN:
        return None
    # Read as unsigned, a negative integer may be below the modulus.
    largest = min(modulus, 1 << 8 * dtype.itemsize - (dtype.kind == "i")) - 1
    words, field = (
        np.dtype(f"u{dtype.itemsize}"),
        convolution.own_field(modulus, f_rows + g_rows - 1),
    )
    if not convolution.is_short(
        cpu.device(), modulus, f_rows, g_rows, batch * width, field is not None
    ):
        return field and _small_product_by_transforms(
            field, shape, g_rows, words, largest, result_shape
        )
    head = struct.pack("6Q", words.itemsize, batch, f_rows, g_rows, width, largest)
    kernel, packed = "ntt_products.checked_schoolbook", head + crt.word_weights(modulus).tobytes()

    def run(f: HostArray, g: HostArray) -> HostArray | None:
        target = np.empty(result_shape, words)
        refused = cpu.launch(kernel, count, grain=count, f=f, g=g, target=target, packed=packed)
        return None if refused else target

    return run


def _small_product_by_transforms(
    field: Field,
    shape: tuple[int, int, int],
    g_rows: int,
    words: np.dtype[np.integer],
    largest: int,
    result_shape: tuple[int, ...],
) -> SmallProduct | None:
    """Plan one transform of both factors, and the inverse transform of their product."""
    batch, f_rows, width = shape
    length = f_rows + g_rows - 1
    size = 1 << (length - 1).bit_length()
    one, both = (batch, size, width), (2, batch, size, width)
    forward = prepare_small_call((2 * batch, size, width), [(Transform(field), size)], both)
    inverse = prepare_small_call(one, [(Transform(field, inverse=True), size)], one)
    if forward is None or inverse is None:
        return None
    check, pointwise = f"range.any_above_u{8 * words.itemsize}", CpuBackend(cpu.device()).pointwise

    def run(f: HostArray, g: HostArray) -> HostArray | None:
        padded = np.zeros(both, words)
        padded[0, :, :f_rows] = f.reshape(shape)
        padded[1, :, :g_rows] = g.reshape(batch, g_rows, width)
        if cpu.launch(
            check, padded.size, grain=padded.size, record=False, words=padded, largest=largest
        ):
            return None
        values = forward(padded.astype(field.dtype, copy=False))
        pointwise(field, values[0], values[1])
        return inverse(values[0])[:, :length].astype(words).reshape(result_shape)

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
