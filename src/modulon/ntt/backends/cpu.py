"""Launches the CPU kernels."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon.device import cores, cpu
from modulon.field.modular import montgomery_constants
from modulon.field.prime_fields import GOLDILOCKS, Field
from modulon.ntt.backends.protocol import Lines
from modulon.ntt.plan import Pass, Twiddles, even_split

_MAX_LOG_LENGTH = {4: 11, 8: 10}  # by word size: MAX_LENGTH in lanes.hpp
_TILE_BYTES = 512  # as in tile.hpp
# A grain starts by making its own table of roots, so it should not be small.
_GRAIN_BYTES = (1 << 17, 1 << 20)
_ELEMENTWISE_GRAIN = 1 << 16


@lru_cache(maxsize=256)
def _modulus(p: int) -> NDArray[np.uint32]:
    return montgomery_constants([p])


def _packed(step: Pass) -> NDArray[np.uint64]:
    shape = step.log_length, step.log_blocks, step.root, step.twist
    return np.array([*shape, step.twiddles is not None, *(step.twiddles or Twiddles())], np.uint64)


def _for_field(field: Field, kernel: str) -> tuple[str, tuple[object, ...]]:
    """A kernel's name over `field`, and its last arguments."""
    if field.p == GOLDILOCKS:
        return f"goldilocks_{kernel}", ()
    return f"small_prime_{kernel}", (_modulus(field.p),)


@lru_cache(maxsize=512)
def launcher(
    step: Pass, target_shape: tuple[int, int, int], source_rows: int, n_threads: int
) -> Callable[[Any, Any], None]:
    """What runs a pass from a source to a target."""
    size, word_bytes = math.prod(target_shape), step.field.dtype.itemsize
    least, most = _GRAIN_BYTES
    grain_bytes = min(max(size * word_bytes // (4 * n_threads), least), most)
    tiles = max(grain_bytes // (_TILE_BYTES << step.log_length), 1)
    name, modulus = _for_field(step.field, "pass")
    kernel, count, grain = f"ntt.{name}", size >> step.log_length, tiles * _TILE_BYTES // word_bytes
    width, filled = step.stride * target_shape[2], source_rows // step.stride >> step.log_blocks
    arguments = width, filled, _packed(step), *modulus

    def launch(source: Any, target: Any) -> None:
        if cpu.launch(kernel, count, source, target, *arguments, grain=grain):
            raise MemoryError("there is no memory left for a transform's workspace")

    return launch


class CpuKernels:
    """The `Kernels` of the ``cpu`` device."""

    def split(self, field: Field, log_size: int, n_columns: int) -> tuple[int, ...]:
        count = -(-log_size // _MAX_LOG_LENGTH[field.dtype.itemsize])
        # One pass over a few columns would leave most lanes idle.
        few_columns = n_columns < 8 and log_size >= 8
        return even_split(log_size, max(count, 2 if few_columns else 1))

    def run_pass(self, step: Pass, source: Any, target: Any, fault: Any = None) -> None:
        launcher(step, target.shape, source.shape[1], cores.threads())(source, target)

    def resize(self, source: Any, target: Any, lines: Lines, prime: int | None) -> None:
        arrays = source, source.itemsize, target, target.itemsize
        layout = lines.source_pitch, lines.target_pitch, lines.length
        modulus = None if prime is None else _modulus(prime)
        _elementwise("resize", target.size, *arrays, *layout, modulus)

    def pointwise(self, field: Field, target: Any, factors: Any) -> None:
        name, modulus = _for_field(field, "pointwise")
        _elementwise(name, target.size, target, factors, *modulus)

    def combine(self, residues: Any, target: Any, lines: Lines, crt: NDArray[np.uint32]) -> None:
        arrays = residues, target, target.itemsize, residues[0].size
        layout = lines.source_pitch, lines.target_pitch, lines.length
        _elementwise("combine", lines.n_lines * lines.length, *arrays, *layout, crt)

    def schoolbook(self, f: Any, g: Any, target: Any, weights: NDArray[np.uint32]) -> None:
        arguments = f, g, target, target.itemsize, f.shape[1], g.shape[1], target.shape[2], weights
        grain = _ELEMENTWISE_GRAIN // 8
        cpu.launch("ntt_elementwise.schoolbook", target.size, *arguments, grain=grain)

    def take_rows(self, source: Any, indices: NDArray[np.int64]) -> NDArray[np.uint64]:
        return np.asarray(source[indices])


def _elementwise(name: str, count: int, *arguments: object) -> None:
    cpu.launch(f"ntt_elementwise.{name}", count, *arguments, grain=_ELEMENTWISE_GRAIN, record=False)
