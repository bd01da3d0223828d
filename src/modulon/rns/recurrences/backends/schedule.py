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
from modulon.device.program import Program, Target
from modulon.rns.backends import gpu_crt
from modulon.rns.backends.gpu_crt import has_tensor_cores
from modulon.rns.recurrences.backends import block_products, bounds, gcd, residues, tensor_cores
from modulon.rns.recurrences.walks import MAX_INDEX, Walks

Group = tuple[NDArray[np.intp], DeviceArray]
Method = Literal["residues", "single steps", "block products"]

# On tensor cores a warp serves a column, so with fewer most of the GPU idles, and residues win.
_MIN_TENSOR_COLUMNS = 128
# Large steps go there even then, since residues need new tables for each size of result. A warp's
# work is the words of a column times the segments of all the steps. So much should take 0.2 s.
_MAX_LONE_WARP_WORK = 1 << 29
# Results of fewer bits in all take under 20 ms in single steps, which would not repay compiling
# the kernel of block products.
_MIN_BLOCK_PRODUCT_BITS = 1 << 28
# Shorter blocks save too few of the tensor cores' products to repay their own, or their kernel.
_MIN_BLOCK_STEPS = 4
_SMALL_BITS = 4096  # Below this, launches cost more than a smaller basis saves.
# The rest is for workspace and for the caller's next step: lowest terms take five times as much.
_RESULT_SHARE = 1 / 8


def methods(gpu: Gpu) -> list[Method]:
    """List the ways in which this GPU can multiply steps. All give the same integers."""
    tensor: list[Method] = ["single steps", "block products"]
    return ["residues", *tensor * has_tensor_cores(gpu.target)]


def foreseen_programs(target: Target, size: int) -> list[Program]:
    """List what most batches of steps of this size need, for products and for lowest terms."""
    common = [*bounds.programs_for(size), block_products.EVALUATE, *gcd.programs(target)]
    in_residues = [*residues.programs(target), *gpu_crt.programs(target)]
    return [*common, *rows.programs_for(4, 8), *(tensor_cores.programs(target) or in_residues)]


def products(
    walks: Walks, depth: int, method: Method | None = None, *, is_repeated: bool = False
) -> Iterator[Group]:
    """Give the exact result of each walk, in groups of like size that fit the GPU's free memory.

    A group is its members' places in the batch and their results, as [member][r][c][word]. Words
    are counted from a proven bound, so nothing wraps, and no result is the most negative value.
    Tests and benchmarks name a `method`. Steps too large for it take one earlier in `methods`.
    If the call `is_repeated` on many batches, even a small one repays the kernel of block products.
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
        return members, _multiply(group, depth, int(bits[members[0]]), method, is_repeated)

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


def _multiply(
    walks: Walks, depth: int, bits: int, method: Method | None, is_repeated: bool
) -> DeviceArray:
    gpu, steps = walks.steps.device, bounds.step_bounds(walks)
    # A MemoryError here halves the run, and one in the caller's `lowest_terms` would not. So check
    # that there is room for the results, for their lowest terms, and for as much again to work in.
    room = [gpu.empty(len(walks) * _result_bytes(walks, bits), np.uint8) for _ in range(3)]
    del room
    chosen = method or _fastest(walks, depth, bits, is_repeated)
    if chosen != "residues":
        plan = block_products.longest_blocks(walks, steps, depth, chosen == "block products")
        optional = plan.program if method is None else None
        if optional and (plan.n_steps < _MIN_BLOCK_STEPS or not gpu.is_ready(optional)):
            plan = block_products.longest_blocks(walks, steps, depth, in_blocks=False)
        if tensor_cores.fits(walks, plan):
            return tensor_cores.products(walks, depth, plan, bits)
    return residues.products(walks, depth, steps, bits)


def _fastest(walks: Walks, depth: int, bits: int, is_repeated: bool = False) -> Method:
    if not has_tensor_cores(walks.steps.device.target):
        return "residues"
    n_columns = len(walks) * walks.shape[2]
    if n_columns < _MIN_TENSOR_COLUMNS:
        n_segments = walks.shape[1] ** 2 * (depth + block_products.segments_for(bits))
        is_brief = bits // 32 * n_segments <= _MAX_LONE_WARP_WORK
        if not (is_brief and (is_repeated or residues.has_large_steps(walks))):
            return "residues"
    is_small = n_columns < _MIN_TENSOR_COLUMNS or n_columns * bits < _MIN_BLOCK_PRODUCT_BITS
    return "single steps" if is_small and not is_repeated else "block products"
