"""Transforms and products on the CPU."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from modulon.device import cores, cpu, headers
from modulon.device.array_types import Array, DeviceArray, HostArray, on_host
from modulon.device.base import Device
from modulon.field.modular import montgomery_constants
from modulon.field.prime_fields import GOLDILOCKS, Field
from modulon.ntt import plan
from modulon.ntt.backends import convolution, stockham
from modulon.ntt.backends.protocol import Lines
from modulon.ntt.plan import Pass, Twiddles

_LIMITS = headers.constants("ntt/kernels/butterflies.hpp")
_TILE_BYTES = headers.constants("ntt/kernels/tile.hpp")["TILE_BYTES"]
# A grain starts by making its own table of roots, so it should not be small.
_GRAIN_BYTES = (1 << 17, 1 << 20)
_ELEMENTWISE_GRAIN = 1 << 16
_MAX_ONE_THREAD_ELEMENTS = 1 << 14


@dataclass
class CpuBackend:
    """It meets `Kernels`, and through them `Backend`."""

    device: Device

    transform = stockham.transform
    multiply = convolution.multiply

    def pass_lengths(self, field: Field, log_size: int, n_columns: int) -> tuple[int, ...]:
        return _pass_lengths(field, log_size, n_columns)

    def run_pass(self, step: Pass, source: Array, target: Array, fault: DeviceArray | None) -> None:
        _launcher(step, target.shape, source.shape[1], cores.threads())(source, target)

    def resize(self, source: Array, target: Array, lines: Lines, prime: int | None) -> None:
        cpu.launch(
            "ntt_products.resize",
            target.size,
            grain=_ELEMENTWISE_GRAIN,
            record=False,
            source=source,
            source_bytes=source.dtype.itemsize,
            target=target,
            target_bytes=target.dtype.itemsize,
            source_pitch=lines.source_pitch,
            target_pitch=lines.target_pitch,
            length=lines.length,
            modulus=None if prime is None else _modulus(prime),
        )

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

    def clear(self, target: Array) -> None:
        on_host(target).fill(0)

    def combine(
        self, residues: Array, target: Array, lines: Lines, crt: NDArray[np.uint32]
    ) -> None:
        cpu.launch(
            "ntt_products.combine",
            lines.n_lines * lines.length,
            grain=_ELEMENTWISE_GRAIN,
            record=False,
            residues=residues,
            target=target,
            target_bytes=target.dtype.itemsize,
            prime_pitch=residues[0].size,
            source_pitch=lines.source_pitch,
            target_pitch=lines.target_pitch,
            length=lines.length,
            crt=crt,
        )

    def schoolbook(self, f: Array, g: Array, target: Array, weights: NDArray[np.uint32]) -> None:
        cpu.launch(
            "ntt_products.schoolbook",
            target.size,
            grain=_ELEMENTWISE_GRAIN // 8,
            f=f,
            g=g,
            target=target,
            word_bytes=target.dtype.itemsize,
            f_rows=f.shape[1],
            g_rows=g.shape[1],
            width=target.shape[2],
            weights=weights,
        )


def prepare_small_call(
    field: Field,
    source_rows: int,
    transforms: Sequence[tuple[tuple[int, int, int], bool, int]],
    result_shape: tuple[int, ...],
) -> Callable[[HostArray], HostArray] | None:
    """Plan `transforms`, one after another on one thread, for data that passes `size_of`.

    Each is its target's shape, whether it is an inverse, and its offset. Returns None if the work
    is worth more threads, a source would have to be padded, or a third pass would need scratch.
    """
    if math.prod(result_shape) > _MAX_ONE_THREAD_ELEMENTS:
        return None
    prepared, dtype = [], field.dtype
    for shape, inverse, offset in transforms:
        batch, size, width = shape
        lengths = _pass_lengths(field, size.bit_length() - 1, batch * width)
        if len(lengths) > 2 or source_rows < size >> lengths[0]:
            return None
        steps = zip(plan.passes(field, lengths, inverse, offset), (source_rows, size), strict=False)
        prepared.append((shape, [_launcher(step, shape, rows, 1) for step, rows in steps]))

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
def _modulus(p: int) -> NDArray[np.uint32] | None:
    return None if p == GOLDILOCKS else montgomery_constants([p])


@lru_cache(maxsize=512)
def _pass_lengths(field: Field, log_size: int, n_columns: int) -> tuple[int, ...]:
    count = -(-log_size // _LIMITS[f"{_kind_of(field).upper()}_MAX_LOG_LENGTH"])
    # One pass over a few columns would leave most lanes idle.
    few_columns = n_columns < 8 and log_size >= 8
    return plan.even_split(log_size, max(count, 2 if few_columns else 1))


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
