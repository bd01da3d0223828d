"""Sorts a batch of walks into groups of like size, and chooses how each group is multiplied."""

import functools
from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from modulon.arguments import whole_number
from modulon.device import memory, rows
from modulon.device.array_types import DeviceArray, on_gpu
from modulon.device.gpu import Gpu
from modulon.rns.backends.gpu_crt import has_tensor_cores
from modulon.rns.recurrences.backends import block_products, bounds, residues, tensor_cores
from modulon.rns.recurrences.walks import MAX_INDEX, Walks

Group = tuple[NDArray[np.intp], DeviceArray]
Method = Literal["residues", "single steps", "block products"]

# On tensor cores a warp serves a column, so with fewer most of the GPU idles, and residues win.
_MIN_TENSOR_COLUMNS = 128
# Results of fewer bits in all take under 20 ms in single steps, which would not repay compiling
# the kernel of block products.
_MIN_BLOCK_PRODUCT_BITS = 1 << 28
_SMALL_BITS = 4096  # Below this, launches cost more than a smaller basis saves.
# The rest is for workspace and for the caller's next step: lowest terms take five times as much.
_RESULT_SHARE = 1 / 8


def methods(gpu: Gpu) -> list[Method]:
    """List the ways in which this GPU can multiply steps. All give the same integers."""
    tensor: list[Method] = ["single steps", "block products"]
    return ["residues", *tensor * has_tensor_cores(gpu.target)]


def products(walks: Walks, depth: int, method: Method | None = None) -> Iterator[Group]:
    """Give the exact result of each walk, in groups of like size that fit the GPU's free memory.

    A group is its members' places in the batch and their results, as [member][r][c][word]. Words
    are counted from a proven bound, so nothing wraps, and no result is the most negative value.
    Tests and benchmarks name a `method`. Steps too large for it take one earlier in `methods`.
    """
    depth = whole_number(depth, "depth", 0, MAX_INDEX)
    if not len(walks):
        return
    bits = bounds.bound_bits(walks, depth)
    gpu, input_bytes = walks.steps.device, sum(array.nbytes for array in walks.arrays) // len(walks)

    def multiply(alike: NDArray[np.intp], run: slice) -> Group:
        members = alike[run]
        indices = gpu.upload(members)
        group = Walks(*(on_gpu(rows.take_rows(array, indices)) for array in walks.arrays))
        return members, _multiply(group, depth, int(bits[members[0]]), method)

    for alike in _of_like_size(bits):
        walk_bytes = input_bytes + _result_bytes(walks, int(bits[alike[0]]))
        work = functools.partial(multiply, alike)
        yield from memory.in_runs(gpu, len(alike), walk_bytes, work, _RESULT_SHARE)


def _result_bytes(walks: Walks, bits: int) -> int:
    n_rows, _, n_columns = walks.shape
    return n_rows * n_columns * (bits // 8 + 16)


def _of_like_size(bits: NDArray[np.uint32]) -> Iterator[NDArray[np.intp]]:
    """Give the walks' numbers in groups of like size, each from its longest walk to its shortest.

    So the threads of a warp end together, and a launch ends on short work.
    """
    order = np.argsort(bits)
    ascending, stop = bits[order], len(bits)
    while stop:
        most = ascending[stop - 1]
        start = int(np.searchsorted(ascending, most // 3 * 2)) if most > _SMALL_BITS else 0
        if 16 * start < stop:  # A few short walks cost less than launches of their own.
            start = 0
        yield order[start:stop][::-1]
        stop = start


def _multiply(walks: Walks, depth: int, bits: int, method: Method | None) -> DeviceArray:
    gpu, steps = walks.steps.device, bounds.step_bounds(walks)
    # A MemoryError here halves the run, and one in the caller's `lowest_terms` would not. So check
    # that there is room for the results, for their lowest terms, and for as much again to work in.
    room = [gpu.empty(len(walks) * _result_bytes(walks, bits), np.uint8) for _ in range(3)]
    del room
    method = method or _fastest(walks, bits)
    if method != "residues":
        plan = block_products.longest_blocks(walks, steps, depth, method == "block products")
        if tensor_cores.fits(walks, plan):
            return tensor_cores.products(walks, depth, plan, bits)
    return residues.products(walks, depth, steps, bits)


def _fastest(walks: Walks, bits: int) -> Method:
    n_columns = len(walks) * walks.shape[2]
    if not has_tensor_cores(walks.steps.device.target) or n_columns < _MIN_TENSOR_COLUMNS:
        return "residues"
    return "single steps" if n_columns * bits < _MIN_BLOCK_PRODUCT_BITS else "block products"
