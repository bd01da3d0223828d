"""Launches matrix products on a GPU, with a kernel specialised for each small shape."""

import functools
import math
from typing import NamedTuple

from modulon.device.array_types import DeviceArray, on_gpu
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target
from modulon.rns.backends.protocol import Run

_THREADS = 256
_LARGE_TILE = 4
_LARGE = Program("rns/kernels/gemm_large.cu", {"THREADS": _THREADS, "TILE": _LARGE_TILE})
_LARGEST_SMALL = 24
_STAGED_WORDS = 6144  # 24 KiB, so that several groups fit a multiprocessor.


class _Tiling(NamedTuple):
    """The entries that a thread computes, and the matrices that a group does."""

    rows: int
    columns: int
    matrices: int
    """This is a multiple of 4, so that every group's words begin on 16 bytes."""

    def threads(self, rows: int, columns: int) -> int:
        return self.matrices * groups_for(rows, self.rows) * groups_for(columns, self.columns)


# These are the fastest that were measured on an H100.
_SQUARE_TILINGS = {
    4: _Tiling(1, 4, 64),
    6: _Tiling(3, 2, 32),
    8: _Tiling(2, 4, 16),
    10: _Tiling(5, 2, 16),
    16: _Tiling(4, 4, 8),
    20: _Tiling(5, 4, 8),
}


def programs(target: Target) -> list[Program]:
    shapes = [(m, m, m) for m in range(2, 21)] + [(1, 24, 1), (24, 1, 24), (24, 24, 24)]
    return [_LARGE, *(_small(*shape)[0] for shape in shapes)]


def _tile_length(length: int) -> int:
    """Long tiles save loads, and tiles that overhang waste products."""
    return min(range(1, 6), key=lambda tile: groups_for(length, tile) * (tile + 0.5))


def _tiling(rows: int, inner: int, columns: int) -> _Tiling:
    if rows == inner == columns and rows in _SQUARE_TILINGS:
        return _SQUARE_TILINGS[rows]
    one = _Tiling(_tile_length(rows), _tile_length(columns), 1)
    per_matrix = one.threads(rows, columns)
    words = rows * max(inner, columns) + inner * columns
    most = max(min(_THREADS // per_matrix, _STAGED_WORDS // words), 4)

    def idle_share(matrices: int) -> tuple[float, int]:
        threads = matrices * per_matrix
        return round(math.ceil(threads / 32) * 32 / threads, 1), abs(threads - 128)

    return one._replace(matrices=min(range(4, most + 1, 4), key=idle_share))


@functools.cache
def _small(rows: int, inner: int, columns: int) -> tuple[Program, _Tiling]:
    tiling = _tiling(rows, inner, columns)
    sizes = {"ROWS": rows, "INNER": inner, "COLUMNS": columns, "MATRICES": tiling.matrices}
    tile = {"TILE_ROWS": tiling.rows, "TILE_COLUMNS": tiling.columns}
    return Program("rns/kernels/gemm_small.cu", {**sizes, **tile}), tiling


def matmul(run: Run, product: DeviceArray, prime_arguments: dict[str, object]) -> None:
    """Multiply two stacks of matrices. `prime_arguments` tell the kernel each matrix's prime."""
    gpu, left, right = product.device, on_gpu(run.left), on_gpu(run.right)
    (count, n_rows, inner), n_columns = left.shape, right.shape[2]
    arguments = dict(prime_arguments, left=left, right=right, product=product, fault=run.fault)
    launch = functools.partial(gpu.launch, shared_bytes=0, record=True, **arguments)
    if max(n_rows, inner, n_columns) <= _LARGEST_SMALL:
        program, tiling = _small(n_rows, inner, n_columns)
        groups, threads = groups_for(count, tiling.matrices), tiling.threads(n_rows, n_columns)
        if threads <= gpu.group_limit(program, "multiply"):
            aligned = (left.address | right.address | product.address) % 16 == 0
            launch(program, "multiply", groups, threads, aligned=aligned)
            return
    tiles = count * _Tiling(_LARGE_TILE, _LARGE_TILE, 1).threads(n_rows, n_columns)
    groups = groups_for(tiles, _THREADS)
    launch(_LARGE, "multiply", groups, _THREADS, n_rows=n_rows, inner=inner, n_columns=n_columns)
