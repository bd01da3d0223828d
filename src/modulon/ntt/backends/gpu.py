"""Shapes the GPU's passes, makes their tables and launches the kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target
from modulon.field.modular import montgomery_constants, shoup_quotients
from modulon.field.prime_fields import GOLDILOCKS, Field
from modulon.ntt.backends.protocol import Lines
from modulon.ntt.plan import Pass, Twiddles, even_split

_THREADS = 256
_MAX_LOG_LENGTH = 10
_BANK_BYTES = 128
_MIN_GROUPS = {32: 2}
# A group reads at least this much of each row. Half as much was 13% slower.
_MIN_ROW_BYTES = 64
# A table of every twiddle saves a product per element, for as long as it stays in the L2 cache.
_MAX_LOG_FULL_TABLE = 20

_ELEMENTWISE = Program("ntt/kernels/elementwise.cu", {"THREADS": _THREADS})
_POWERS = {
    size: Program("ntt/kernels/powers.cu", {"GOLDILOCKS": size == 8, "THREADS": _THREADS})
    for size in (4, 8)
}

_Table = Callable[[], DeviceArray]


@dataclass(frozen=True)
class _Shape:
    """How a group shares out its tile, and the program that does so."""

    radix: int
    sharers: int
    columns: int
    shared_bytes: int
    program: Program


@cache
def _shape(
    word_bytes: int, log_length: int, by_rows: tuple[bool, bool], max_shared: int, max_threads: int
) -> _Shape | None:
    """The widest tile that fits a group, if any does. `by_rows` is for the loads and the stores."""
    log_sharers = log_length // 2 if log_length > 3 else 0
    radix, sharers = 1 << log_length - log_sharers, 1 << log_sharers
    least, banks = _MIN_ROW_BYTES // word_bytes, _BANK_BYTES // word_bytes
    least = max(min(least, max_threads // sharers), 1)
    columns = max(_THREADS // sharers, _MIN_ROW_BYTES // word_bytes)
    while columns >= least:
        # Padding that sends the threads of a warp to different banks when they read.
        padding = 1 if by_rows[0] else max(banks // sharers, 1) if by_rows[1] else columns % banks
        pitch = columns * sharers + padding
        shared_bytes = radix * pitch * word_bytes if log_sharers else 0
        if shared_bytes <= max_shared and columns * sharers <= max_threads:
            defines = {
                "GOLDILOCKS": word_bytes == 8,
                "LOG_RADIX": log_length - log_sharers,
                "LOG_SHARERS": log_sharers,
                "COLUMNS": columns,
                "EXCHANGE_PITCH": pitch,
                "LOAD_BY_ROWS": by_rows[0],
                "STORE_BY_ROWS": by_rows[1],
                "MIN_GROUPS": _MIN_GROUPS.get(radix, 3),
            }
            return _Shape(
                radix, sharers, columns, shared_bytes, Program("ntt/kernels/transform.cu", defines)
            )
        columns //= 2
    return None


def _shape_on(gpu: Gpu, word_bytes: int, log_length: int, by_rows: tuple[bool, bool]) -> _Shape:
    """The widest tile whose own kernel may have that many threads in a group."""
    widest = partial(_shape, word_bytes, log_length, by_rows, gpu.max_shared_bytes)
    shape = widest(gpu.max_threads)
    assert shape is not None
    while (limit := gpu.group_limit(shape.program, "pass")) < shape.columns * shape.sharers:
        if (narrower := widest(limit)) is None:
            break  # the launch will say why
        shape = narrower
    return shape


_LAYOUTS = ((False, False), (False, True), (True, True))


@cache
def _longest_pass(word_bytes: int, max_shared: int, max_threads: int) -> int:
    least = min(_MIN_ROW_BYTES // word_bytes, max_threads // 2)

    def suits(log_length: int) -> bool:
        shapes = (_shape(word_bytes, log_length, by, max_shared, max_threads) for by in _LAYOUTS)
        return all(shape and shape.columns >= least for shape in shapes)

    return next(filter(suits, range(_MAX_LOG_LENGTH, 0, -1)))


def programs(target: Target) -> list[Program]:
    """Every length of pass, with the three layouts in turn."""
    max_shared = (227 if target.capability >= 90 else 64) << 10
    shapes = (
        _shape(word_bytes, log_length, _LAYOUTS[log_length % 3], max_shared, 1024)
        for word_bytes in (4, 8)
        for log_length in range(_MAX_LOG_LENGTH + 1)
    )
    return [_ELEMENTWISE, *_POWERS.values(), *(shape.program for shape in shapes if shape)]


@lru_cache(maxsize=512)
def _constants(p: int, root: int = 1, radix: int = 1) -> tuple[NDArray[np.uint32], int]:
    """The kernels' `Field`, and the `order` of rows for a transform in registers by `root`."""
    words = np.zeros(35, np.uint32)
    if p == GOLDILOCKS:
        fixed_root = pow(2, 192 // radix, p)
        return words, next(k for k in range(1, radix + 1, 2) if pow(root, k, p) == fixed_root)
    roots = np.array([pow(root, k, p) for k in range(16)], np.uint32)
    modulus = montgomery_constants([p])[0, [0, 1, 3]]
    return np.concatenate([modulus, roots, shoup_quotients(roots, p)]), 1


def _filler(
    gpu: Gpu, field: Field, twiddles: Twiddles, blocks: int, length: int, order: int = 1
) -> _Table:
    log_sharers = min(length.bit_length() - 1, 5 if length > 32 else 2)
    groups = groups_for(blocks << log_sharers, _THREADS)
    arguments = blocks, length, log_sharers, order, *twiddles, _constants(field.p)[0]
    program = _POWERS[field.dtype.itemsize]
    launch = gpu.launcher(program, "twiddles", groups, _THREADS, *arguments, record=False)

    def fill() -> DeviceArray:
        table = gpu.empty((blocks, length), field.dtype)
        launch(table)
        return table

    return fill


def _table(gpu: Gpu, field: Field, twiddles: Twiddles, blocks: int, length: int) -> _Table:
    """Twiddles that stay on the card, unless they belong to one coset among many."""
    fill = _filler(gpu, field, twiddles, blocks, length)
    if length > 1 and (twiddles.per_block, twiddles.per_row) != (1, 1):
        return fill
    return partial(gpu.table, ("ntt", field.p, twiddles, blocks, length), fill)


@lru_cache(maxsize=512)
def _prepare(
    gpu: Gpu, step: Pass, target_shape: tuple[int, int, int], source_rows: int
) -> tuple[Callable[..., None], _Table | None, _Table | None, _Table | None]:
    """A pass's launch, and how to come by its `twist`, `outer` and `steps`."""
    field, p, width = step.field, step.field.p, step.stride * target_shape[2]
    by_rows = width << step.log_blocks == 1, width == 1
    shape = _shape_on(gpu, field.dtype.itemsize, step.log_length, by_rows)
    radix, sharers = shape.radix, shape.sharers
    constants, order = _constants(p, pow(step.root, sharers, p), radix)

    twist = inner = outer = steps = None
    if step.twist != 1:
        powers = Twiddles(per_block=pow(step.twist, sharers, p), per_row=step.twist)
        twist = _filler(gpu, field, powers, radix, sharers, order)
    if sharers > 1:
        inner = _table(gpu, field, Twiddles(cross=step.root), radix, sharers)()
    if (twiddles := step.twiddles) is not None:
        blocks = 1 << step.log_blocks
        if step.log_blocks + step.log_length <= _MAX_LOG_FULL_TABLE:
            outer = _table(gpu, field, twiddles, blocks, radix * sharers)
        else:
            outer = _table(gpu, field, twiddles, blocks, sharers)
            strides = pow(twiddles.per_row, sharers, p), pow(twiddles.cross, sharers, p)
            steps = _table(gpu, field, Twiddles(*strides), blocks, 1)

    n_columns = math.prod(target_shape) >> step.log_length
    filled = source_rows // step.stride >> step.log_blocks
    launch = gpu.launcher(
        shape.program,
        "pass",
        groups_for(n_columns, shape.columns),
        shape.columns * sharers,
        *(inner, n_columns, width, step.log_blocks, filled, order, step.stride == 1, constants),
        shared_bytes=shape.shared_bytes,
    )
    return launch, twist, outer, steps


class GpuKernels:
    """The `Kernels` of one GPU."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def split(self, field: Field, log_size: int, n_columns: int) -> tuple[int, ...]:
        gpu = self._gpu
        longest = _longest_pass(field.dtype.itemsize, gpu.max_shared_bytes, gpu.max_threads)
        return even_split(log_size, max(-(-log_size // longest), 1))

    def run_pass(self, step: Pass, source: Any, target: Any, fault: Any = None) -> None:
        launch, twist, outer, steps = _prepare(self._gpu, step, target.shape, source.shape[1])
        launch(source, target, twist and twist(), outer and outer(), steps and steps(), fault)

    def resize(self, source: Any, target: Any, lines: Lines, prime: int | None) -> None:
        arrays = source, source.dtype.itemsize, target, target.dtype.itemsize
        layout = lines.n_lines, lines.source_pitch, lines.target_pitch, lines.length
        modulus = (0, 0, 0, 0) if prime is None else _modulus(prime)
        _launch(self._gpu, _ELEMENTWISE, "resize", target.size, *arrays, *layout, *modulus)

    def pointwise(self, field: Field, target: Any, factors: Any) -> None:
        arguments = target, factors, target.size, _constants(field.p)[0]
        _launch(self._gpu, _POWERS[field.dtype.itemsize], "pointwise", target.size, *arguments)

    def combine(self, residues: Any, target: Any, lines: Lines, crt: NDArray[np.uint32]) -> None:
        arrays = residues, target, target.dtype.itemsize, residues[0].size
        layout = lines.n_lines, lines.source_pitch, lines.target_pitch, lines.length
        table = self._gpu.table(("ntt crt", crt.tobytes()), lambda: crt)
        count = lines.n_lines * lines.length
        _launch(self._gpu, _ELEMENTWISE, "combine", count, *arrays, *layout, table)

    def schoolbook(self, f: Any, g: Any, target: Any, weights: NDArray[np.uint32]) -> None:
        table = self._gpu.table(("ntt weights", weights.tobytes()), lambda: weights)
        shape = target.size, f.shape[1], g.shape[1], target.shape[2]
        arguments = f, g, target, target.dtype.itemsize, *shape, table
        groups = groups_for(target.size, _THREADS)
        self._gpu.launch(_ELEMENTWISE, "schoolbook", groups, _THREADS, *arguments)

    def take_rows(self, source: Any, indices: NDArray[np.int64]) -> NDArray[np.uint64]:
        rows = self._gpu.empty((len(indices), source.shape[1]), np.uint64)
        arguments = source, self._gpu.upload(indices), rows, *rows.shape
        _launch(self._gpu, _ELEMENTWISE, "take_rows", rows.size, *arguments)
        return self._gpu.download(rows)


def _launch(gpu: Gpu, program: Program, name: str, count: int, *arguments: object) -> None:
    gpu.launch(program, name, groups_for(count, _THREADS), _THREADS, *arguments, record=False)


@lru_cache(maxsize=256)
def _modulus(p: int) -> list[int]:
    return [int(word) for word in montgomery_constants([p])[0]]
