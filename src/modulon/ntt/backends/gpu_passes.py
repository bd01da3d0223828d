"""Preparing one pass of a transform for a GPU: the shape of its tiles, and its twiddles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

from modulon.device import headers
from modulon.device.array_types import Array, DeviceArray
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target
from modulon.field.modular import montgomery_constants, shoup_quotients
from modulon.field.prime_fields import GOLDILOCKS, Field
from modulon.ntt.plan import Pass, Twiddles

THREADS = 256
_MAX_RADIX = headers.constants("ntt/kernels/butterflies.cuh")["MAX_RADIX"]
_MAX_LOG_LENGTH = 2 * (_MAX_RADIX.bit_length() - 1)  # a pass has two stages
_BANK_BYTES = 128
# A group reads at least this much of each row. Half as much was 13% slower.
_MIN_ROW_BYTES = 64
# A table of every twiddle saves a product per element, for as long as it stays in the L2 cache.
_MAX_LOG_FULL_TABLE = 20
# Whether neighbouring threads take neighbouring rows when they load, and when they store.
_LAYOUTS = ((False, False), (False, True), (True, True))

_TableGetter = Callable[[], DeviceArray]


def for_each_word_size(path: str) -> dict[int, Program]:
    """Specialise a source for each kind of field, by the bytes in an element."""
    return {size: Program(path, {"GOLDILOCKS": size == 8, "THREADS": THREADS}) for size in (4, 8)}


_TWIDDLES = for_each_word_size("ntt/kernels/twiddles.cu")


def sample_programs(target: Target) -> list[Program]:
    """List the programs of every length of pass, with the three layouts in turn."""
    max_shared = (227 if target.capability >= 90 else 64) << 10
    tiles = (
        _widest_tile(word_bytes, log_length, _LAYOUTS[log_length % 3], max_shared, 1024)
        for word_bytes in (4, 8)
        for log_length in range(_MAX_LOG_LENGTH + 1)
    )
    return [*_TWIDDLES.values(), *(tile.program for tile in tiles if tile)]


@dataclass(frozen=True)
class _Tile:
    """The columns that one group transforms, how its threads share them, and their program."""

    radix: int
    column_threads: int
    columns: int
    shared_bytes: int
    program: Program


@cache
def _widest_tile(
    word_bytes: int, log_length: int, by_rows: tuple[bool, bool], max_shared: int, max_threads: int
) -> _Tile | None:
    """Find the widest tile that fits a group, if any does. `by_rows` is one of the layouts."""
    log_threads = log_length // 2 if log_length > 3 else 0
    radix, threads = 1 << log_length - log_threads, 1 << log_threads
    least, banks = _MIN_ROW_BYTES // word_bytes, _BANK_BYTES // word_bytes
    least = max(min(least, max_threads // threads), 1)
    columns = max(THREADS // threads, _MIN_ROW_BYTES // word_bytes)
    while columns >= least:
        # This padding sends the threads of a warp to different banks when they read.
        padding = 1 if by_rows[0] else max(banks // threads, 1) if by_rows[1] else columns % banks
        pitch = columns * threads + padding
        shared_bytes = radix * pitch * word_bytes if log_threads else 0
        if shared_bytes <= max_shared and columns * threads <= max_threads:
            defines = {
                "GOLDILOCKS": word_bytes == 8,
                "LOG_RADIX": log_length - log_threads,
                "LOG_COLUMN_THREADS": log_threads,
                "COLUMNS": columns,
                "EXCHANGE_PITCH": pitch,
                "LOAD_BY_ROWS": by_rows[0],
                "STORE_BY_ROWS": by_rows[1],
                "MIN_GROUPS": 2 if radix == 32 else 3,
            }
            program = Program("ntt/kernels/transform.cu", defines)
            return _Tile(radix, threads, columns, shared_bytes, program)
        columns //= 2
    return None


def _tile_on(gpu: Gpu, word_bytes: int, log_length: int, by_rows: tuple[bool, bool]) -> _Tile:
    """Find the widest tile whose own kernel may have that many threads in a group."""
    widest = partial(_widest_tile, word_bytes, log_length, by_rows, gpu.max_shared_bytes)
    tile = widest(gpu.max_threads)
    assert tile is not None
    while (limit := gpu.group_limit(tile.program, "pass")) < tile.columns * tile.column_threads:
        if (narrower := widest(limit)) is None:
            break  # the launch will say why
        tile = narrower
    return tile


@cache
def max_log_length(word_bytes: int, max_shared: int, max_threads: int) -> int:
    """Return the logarithm of the longest pass whose tiles are wide enough in every layout."""
    least = min(_MIN_ROW_BYTES // word_bytes, max_threads // 2)

    def suits(log_length: int) -> bool:
        widest = partial(_widest_tile, word_bytes, log_length)
        tiles = (widest(by_rows, max_shared, max_threads) for by_rows in _LAYOUTS)
        return all(tile and tile.columns >= least for tile in tiles)

    return next(filter(suits, range(_MAX_LOG_LENGTH, 0, -1)))


@lru_cache(maxsize=256)
def field_struct(p: int) -> bytes:
    """Pack the struct Field of prime_fields.cuh."""
    return bytes(12) if p == GOLDILOCKS else montgomery_constants([p])[0, [0, 1, 3]].tobytes()


@lru_cache(maxsize=512)
def _roots_struct(p: int, root: int, radix: int) -> tuple[bytes, int]:
    """Pack the struct Roots for a transform in registers by `root`, and find the rows' `order`."""
    if p == GOLDILOCKS:
        fixed_root = pow(2, 192 // radix, p)
        order = next(k for k in range(1, radix + 1, 2) if pow(root, k, p) == fixed_root)
        return field_struct(p) + bytes(4 * _MAX_RADIX), order
    powers = np.array([pow(root, k, p) for k in range(_MAX_RADIX // 2)], np.uint32)
    return field_struct(p) + powers.tobytes() + shoup_quotients(powers, p).tobytes(), 1


def _fresh_table(
    gpu: Gpu, field: Field, twiddles: Twiddles, blocks: int, length: int, order: int = 1
) -> _TableGetter:
    """Return a function that fills a new table of twiddles at each call."""
    log_line_threads = min(length.bit_length() - 1, 5 if length > 32 else 2)
    launch = gpu.launcher(
        _TWIDDLES[field.dtype.itemsize],
        "twiddles",
        groups_for(blocks << log_line_threads, THREADS),
        THREADS,
        record=False,
        blocks=blocks,
        length=length,
        log_line_threads=log_line_threads,
        order=order,
        constants=field_struct(field.p),
        **twiddles._asdict(),
    )

    def fill() -> DeviceArray:
        table = gpu.empty((blocks, length), field.dtype)
        launch(table=table)
        return table

    return fill


def _table(gpu: Gpu, field: Field, twiddles: Twiddles, blocks: int, length: int) -> _TableGetter:
    """Return a function that gives a table of twiddles.

    The table is cached on the GPU, unless it depends on a coset's offset and has several
    twiddles for each block.
    """
    fill = _fresh_table(gpu, field, twiddles, blocks, length)
    if length > 1 and (twiddles.per_block, twiddles.per_row) != (1, 1):
        return fill
    return partial(gpu.table, ("ntt", field.p, twiddles, blocks, length), fill)


@lru_cache(maxsize=512)
def launcher(
    gpu: Gpu, step: Pass, target_shape: tuple[int, int, int], source_rows: int
) -> Callable[[Array, Array, DeviceArray | None], None]:
    """Prepare a pass, and return what launches it on a source, a target and a fault flag."""
    field, p, width = step.field, step.field.p, step.stride * target_shape[2]
    by_rows = width << step.log_blocks == 1, width == 1
    tile = _tile_on(gpu, field.dtype.itemsize, step.log_length, by_rows)
    radix, threads = tile.radix, tile.column_threads
    roots, order = _roots_struct(p, pow(step.root, threads, p), radix)

    twist = inner = outer = steps = None
    if step.twist != 1:
        powers = Twiddles(per_block=pow(step.twist, threads, p), per_row=step.twist)
        twist = _fresh_table(gpu, field, powers, radix, threads, order)
    if threads > 1:
        inner = _table(gpu, field, Twiddles(cross_ratio=step.root), radix, threads)()
    if (twiddles := step.twiddles) is not None:
        blocks = 1 << step.log_blocks
        if step.log_blocks + step.log_length <= _MAX_LOG_FULL_TABLE:
            outer = _table(gpu, field, twiddles, blocks, radix * threads)
        else:
            outer = _table(gpu, field, twiddles, blocks, threads)
            strides = pow(twiddles.per_row, threads, p), pow(twiddles.cross_ratio, threads, p)
            steps = _table(gpu, field, Twiddles(*strides), blocks, 1)

    n_columns = math.prod(target_shape) >> step.log_length
    launch = gpu.launcher(
        tile.program,
        "pass",
        groups_for(n_columns, tile.columns),
        tile.columns * threads,
        shared_bytes=tile.shared_bytes,
        inner=inner,
        n_columns=n_columns,
        width=width,
        log_blocks=step.log_blocks,
        n_rows=source_rows // step.stride >> step.log_blocks,
        order=order,
        is_first=step.stride == 1,
        roots=roots,
    )
    return lambda source, target, fault: launch(
        source=source,
        target=target,
        twist=twist and twist(),
        outer=outer and outer(),
        steps=steps and steps(),
        fault=fault,
    )
