"""Takes walks on NVIDIA's tensor cores, where block products multiply the columns in turn.

Residues would pay for the result's whole length at every step, and then for the CRT. Here a step
pays for the length so far.
"""

import numpy as np

from modulon.device import headers, memory
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target
from modulon.rns.backends.gpu_crt import has_tensor_cores
from modulon.rns.recurrences.backends import block_products
from modulon.rns.recurrences.backends.block_products import SEGMENT_WORDS, BlockPlan
from modulon.rns.recurrences.walks import Walks

_TOEPLITZ = headers.constants("rns/recurrences/kernels/toeplitz.cuh")
TILE_WORDS = _TOEPLITZ["TILE"]

# This many products of bytes take some 0.2 s. Ctrl-C acts only between launches.
_LAUNCH_PRODUCTS = 5e13
_BLOCK_BYTES = 1 << 17  # A walk's block products take at most this much at a time.

_PROGRAM = Program("rns/recurrences/kernels/walk_tensor.cu", {"THREADS": 128})


def programs(target: Target) -> list[Program]:
    return [_PROGRAM] * has_tensor_cores(target)


def fits(walks: Walks, plan: BlockPlan) -> bool:
    """Say whether the kernel can take these walks' block products, and their rows."""
    gpu, (n_rows, size, _) = walks.steps.device, walks.shape
    shapes = (size, plan.n_segments), (n_rows, block_products.segments_of(walks.rows))
    return all(
        shared_bytes(height, size, n_segments) <= gpu.max_shared_bytes
        and size * n_segments <= _TOEPLITZ["MAX_SEGMENTS_SUMMED"]
        for height, n_segments in shapes
    )


def shared_bytes(n_rows: int, size: int, n_segments: int) -> int:
    """Count the shared memory that `lay_out` of toeplitz.cuh divides up."""
    entry_words = n_segments * SEGMENT_WORDS
    entries = SEGMENT_WORDS + n_rows * size * (entry_words + SEGMENT_WORDS)
    return 4 * (entries + size * (entry_words + _TOEPLITZ["STRIP_TILES"] * TILE_WORDS) + n_rows)


def products(walks: Walks, depth: int, plan: BlockPlan, bits: int) -> DeviceArray:
    """Give the results, which have at most `bits` bits, as [walk][r][c][word]."""
    gpu, (n_rows, size, n_columns) = walks.steps.device, walks.shape
    n_words = 4 * groups_for(bits + 2, 128)
    results = gpu.empty((len(walks), n_rows, n_columns, n_words), np.uint32)
    column_bytes = 4 * n_columns * max(n_rows, size) * (n_words + TILE_WORDS)
    block_bytes = min(groups_for(depth, plan.n_steps) * plan.nbytes, _BLOCK_BYTES)

    def work(run: slice) -> None:
        _walk(walks[run], depth, plan, results[run])

    memory.fill_in_runs(gpu, len(walks), column_bytes + max(block_bytes, plan.nbytes), work)
    return results


def _walk(walks: Walks, depth: int, plan: BlockPlan, results: DeviceArray) -> None:
    gpu, count, (n_rows, size, n_columns) = walks.steps.device, len(walks), walks.shape
    n_words, height = results.shape[3], max(n_rows, size)
    capacity = groups_for(n_words, TILE_WORDS) * TILE_WORDS
    words = gpu.empty((count, n_columns, height, capacity), np.uint32)
    length = block_products.write_columns(walks, words)
    lengths = gpu.upload(np.full(count * n_columns, length, np.uint32))
    layout = {"n_columns": n_columns, "height": height, "capacity": capacity}
    columns = {"columns": words, "lengths": lengths, **layout}

    def multiply(matrices: DeviceArray) -> None:
        _, n_matrices, n_new_rows, _, entry_words = matrices.shape
        shape = {"n_rows": n_new_rows, "size": size, "n_segments": entry_words // SEGMENT_WORDS}
        room = shared_bytes(**shape)
        launch = gpu.launcher(_PROGRAM, "multiply", len(lengths), 32, shared_bytes=room)
        launch(matrices=matrices, n_matrices=n_matrices, **shape, **columns)

    busy_warps = max(len(lengths), _TOEPLITZ["RESIDENT_WARPS"] * gpu.multiprocessors)
    affordable = int(_LAUNCH_PRODUCTS / (busy_warps * 4 * capacity * plan.nbytes))
    n_steps = plan.n_steps * max(min(affordable, _BLOCK_BYTES // plan.nbytes), 1)
    for stop in range(depth, 0, -n_steps):
        gpu.wait()
        multiply(block_products.of_steps(walks, plan, max(stop - n_steps, 0), stop))
    multiply(block_products.of_rows(walks))

    n_numbers = count * n_rows * n_columns
    gpu.launch_each(
        _PROGRAM,
        "to_twos_complement",
        32 * n_numbers,  # a warp for each
        record=False,
        count=n_numbers,
        **columns,
        n_rows=n_rows,
        n_words=n_words,
        results=results,
    )
