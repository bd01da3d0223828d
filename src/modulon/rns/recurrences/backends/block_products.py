"""Makes block products: the exact products of runs of steps, as tensor cores take them."""

import functools
import math
from typing import NamedTuple

import numpy as np

from modulon.device import headers
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target
from modulon.rns.backends.gpu_crt import has_tensor_cores
from modulon.rns.recurrences.backends.bounds import StepBounds
from modulon.rns.recurrences.walks import Walks

SEGMENT_WORDS = headers.constants("rns/recurrences/kernels/balanced.cuh")["SEGMENT"]
LIMB_BITS = headers.constants("bigint/kernels/limbs.cuh")["LIMB_BITS"]

_THREADS = 128
_SEGMENT_BITS = 32 * SEGMENT_WORDS
_MAX_BLOCK_STEPS = 256
# For each size of step, these are the segments in an entry of a block product, and the most limbs
# in an entry of the step. A thread then holds a step and a column of the product in its registers.
_CAPACITIES = {1: (4, 16), 2: (4, 16), 3: (3, 8), 4: (3, 4), 5: (2, 3), 6: (2, 2)}
# Entries are rounded up to one of these lengths, so that few programs serve a whole sweep.
_ENTRY_LIMBS = (1, 2, 3, 4, 6, 8, 12, 16)

EVALUATE = Program("rns/recurrences/kernels/evaluate.cu", {"THREADS": _THREADS})


class BlockPlan(NamedTuple):
    """This says how a batch's steps become block products."""

    size: int
    n_segments: int
    """An entry of a block product has this many segments."""
    program: Program | None = None
    """This multiplies the steps of a block. It is None if each step is a block of its own."""
    degree: int = 0
    limbs_after: tuple[int, ...] = (0,)
    """A block product needs these numbers of limbs after each of its steps."""

    @property
    def n_steps(self) -> int:
        return len(self.limbs_after)

    @property
    def nbytes(self) -> int:
        return self.size**2 * self.n_segments * 4 * SEGMENT_WORDS


@functools.lru_cache(maxsize=256)
def _block_program(
    entry_limbs: tuple[int, ...], n_segments: int, is_wide: bool, polynomial_words: int
) -> Program:
    size, most = math.isqrt(len(entry_limbs)), max(entry_limbs)
    registers = size * (n_segments * _SEGMENT_BITS // LIMB_BITS + most) + sum(entry_limbs) + 32
    choices = "".join(f"(e) == {e} ? {count} : " for e, count in enumerate(entry_limbs))
    defines = {
        "THREADS": _THREADS,
        "GROUPS": 4 if registers <= 128 else 3 if registers <= 168 else 2,
        "SIZE": size,
        "BLOCK_WORDS": n_segments * SEGMENT_WORDS,
        "MOST_LIMBS": most,
        "WIDE_COEFFICIENTS": is_wide,
        "POLYNOMIAL_WORDS": polynomial_words,
    }
    generated = f"#define ENTRY_LIMBS(e) ({choices}0)\n"
    return Program("rns/recurrences/kernels/block_products.cu", defines, generated)


def programs(target: Target) -> list[Program]:
    shapes = [((0, 3, 1, 2), 4, False, 0), ((2,) * 16, 3, False, 4), ((16,) * 4, 4, True, 0)]
    return [EVALUATE, *(_block_program(*shape) for shape in shapes * has_tensor_cores(target))]


def segments_for(bits: int) -> int:
    """Count the balanced segments that hold any number of at most 2^bits in magnitude."""
    return groups_for(bits + 2, _SEGMENT_BITS)


def segments_of(integers: DeviceArray) -> int:
    return segments_for(32 * integers.shape[-1])


def longest_blocks(walks: Walks, steps: StepBounds, depth: int, in_blocks: bool) -> BlockPlan:
    """Plan the longest blocks that provably fit, from the largest step that any walk can have.

    Each step is a block of its own if no two fit in one, or unless `in_blocks`.
    """
    size, step = walks.shape[1], steps.largest(depth)
    single = BlockPlan(size, segments_for(max(step).bit_length()))
    n_segments, most_limbs = _CAPACITIES.get(size, (0, 0))
    needed = [x and groups_for(x.bit_length() + 1, LIMB_BITS) for x in step]
    if not in_blocks or not 0 < max(needed) <= most_limbs:
        return single

    longest = min(count for count in _ENTRY_LIMBS if count >= max(needed))
    entry_limbs = tuple(longest if longest > 3 and count > 1 else count for count in needed)
    is_wide = any(entry.height_bits() > 31 for entry in steps.magnitudes)
    limbs_after: list[int] = []
    matrix = power = np.array(step, object).reshape(size, size)
    while len(limbs_after) < min(depth, _MAX_BLOCK_STEPS):
        bits = power.max().bit_length()
        if segments_for(bits) > n_segments:
            break
        limbs_after.append(max([4 * groups_for(bits + 1, 4 * LIMB_BITS), *limbs_after[-1:]]))
        power = power @ matrix
    if len(limbs_after) < 2:
        return single
    degree = max(map(len, steps.magnitudes)) - 1
    # Where entries are many and short, finding their coefficients would rival using them.
    polynomial_words = math.prod(walks.steps.shape[3:]) if size > 2 and longest <= 3 else 0
    program = _block_program(entry_limbs, n_segments, is_wide, polynomial_words)
    return BlockPlan(size, n_segments, program, degree, tuple(limbs_after))


def of_steps(walks: Walks, plan: BlockPlan, first: int, stop: int) -> DeviceArray:
    """Multiply steps `first` to before `stop` in blocks, last first: [walk][block][m][m][word]."""
    gpu, count, size = walks.steps.device, len(walks), plan.size
    n_blocks = groups_for(stop - first, plan.n_steps)
    blocks = gpu.empty((count, n_blocks, size, size, plan.n_segments * SEGMENT_WORDS), np.uint32)
    if plan.program is None:
        _evaluate(walks, walks.steps, blocks, blocks.shape[4], last=stop - 1)
        return blocks
    key = "rns", "limbs_after", plan.limbs_after
    gpu.launch_each(
        plan.program,
        "multiply_steps",
        count * n_blocks * size,
        record=True,
        **walks.arguments_for(walks.steps),
        degree=plan.degree,
        last=stop - 1,
        n_steps=stop - first,
        block_steps=plan.n_steps,
        limbs_after=gpu.table(key, lambda: np.array(plan.limbs_after, np.uint32)),
        blocks=blocks,
    )
    return blocks


def of_rows(walks: Walks) -> DeviceArray:
    """Give each walk's rows in the form of one block product."""
    n_words = segments_of(walks.rows) * SEGMENT_WORDS
    block = walks.steps.device.empty((len(walks), 1, *walks.shape[:2], n_words), np.uint32)
    _evaluate(walks, walks.rows, block, n_words)
    return block


def write_columns(walks: Walks, target: DeviceArray) -> int:
    """Write the columns to [walk][c][row][word], modulo its capacity, and return their length."""
    n_words = min(segments_of(walks.columns) * SEGMENT_WORDS, target.shape[3])
    _evaluate(walks, walks.columns, target, n_words)
    return n_words


def _evaluate(
    walks: Walks, source: DeviceArray, target: DeviceArray, n_words: int, last: int = 0
) -> None:
    """Evaluate the steps, the rows or the columns at n = start + last, and so on downwards.

    `target` is [walk][matrix][row][column][word], or for the columns [walk][column][row][word].
    """
    count, n_rows, n_columns = source.shape[:3]
    n_matrices = math.prod(target.shape[1:-3])
    strides = math.prod(target.shape[-2:]), target.shape[-1]
    row_stride, column_stride = strides[::-1] if target.ndim == 4 else strides
    walks.steps.device.launch_each(
        EVALUATE,
        "evaluate",
        count * n_matrices * n_rows * n_columns,
        record=False,
        **walks.arguments_for(source),
        n_rows=n_rows,
        n_columns=n_columns,
        last=last,
        n_matrices=n_matrices,
        matrices=target,
        n_words=n_words,
        matrix_stride=math.prod(target.shape[-3:]),
        row_stride=row_stride,
        column_stride=column_stride,
    )
