"""Walks on NVIDIA's tensor cores: steps are merged into links, which multiply the columns in turn.

Residues would pay for the result's whole length at every step, and then for the CRT. Here a step
pays for the length so far.
"""

from typing import NamedTuple

import numpy as np

from modulon.device import memory
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target
from modulon.rns.backends.gpu_crt import has_tensor_cores
from modulon.rns.recurrences.backends import block_products
from modulon.rns.recurrences.backends.block_products import SEGMENT_WORDS, Linking
from modulon.rns.recurrences.walks import Walks

TILE_WORDS = 8 * SEGMENT_WORDS
LINK_DEFINES = {"STRIP_TILES": 4, "RESIDENT_WARPS": 16}
"""Those of link.cuh."""

_UNBALANCE_WARPS = 4
_MAX_SEGMENTS_SUMMED = 4095  # See link.cuh.
_LAUNCH_PRODUCTS = 5e13  # Of bytes: some 0.2 s, after which Ctrl-C is heard.
_LINK_BYTES = 1 << 17  # Of one walk at a time.

_PROGRAM = Program(
    "rns/recurrences/kernels/chain.cu", {**LINK_DEFINES, "UNBALANCE_WARPS": _UNBALANCE_WARPS}
)


def programs(target: Target) -> list[Program]:
    return [_PROGRAM] * has_tensor_cores(target)


class _Columns(NamedTuple):
    """The balanced numbers that the links multiply, as chain.cu lays them out."""

    words: DeviceArray
    lengths: DeviceArray


def fits(walks: Walks, linking: Linking) -> bool:
    """Whether the kernel can take these walks' links, and their rows."""
    gpu, (n_rows, size, _) = walks.gpu, walks.shape
    shapes = (size, linking.n_segments), (n_rows, block_products.segments_of(walks.rows))
    return all(
        shared_bytes(height, size, n_segments) <= gpu.max_shared_bytes
        and size * n_segments <= _MAX_SEGMENTS_SUMMED
        for height, n_segments in shapes
    )


def shared_bytes(n_rows: int, size: int, n_segments: int) -> int:
    """What `lay_out` of link.cuh takes."""
    reach = n_segments * SEGMENT_WORDS
    link = SEGMENT_WORDS + n_rows * size * (reach + SEGMENT_WORDS)
    return 4 * (link + size * (reach + LINK_DEFINES["STRIP_TILES"] * TILE_WORDS) + n_rows)


def products(walks: Walks, depth: int, linking: Linking, bits: int) -> DeviceArray:
    """[walk][r][c][limb], for results of at most `bits` bits."""
    gpu, (n_rows, size, n_columns) = walks.gpu, walks.shape
    n_words = 4 * groups_for(bits + 2, 128)
    results = gpu.empty((len(walks), n_rows, n_columns, n_words), np.uint32)
    column_bytes = 4 * n_columns * max(n_rows, size) * (n_words + TILE_WORDS)
    link_bytes = min(groups_for(depth, linking.n_steps) * linking.nbytes, _LINK_BYTES)

    def work(run: slice) -> None:
        _walk(walks[run], depth, linking, results[run])

    memory.fill_in_runs(gpu, len(walks), column_bytes + max(link_bytes, linking.nbytes), work)
    return results


def _walk(walks: Walks, depth: int, linking: Linking, results: DeviceArray) -> None:
    gpu, count, (n_rows, size, n_columns) = walks.gpu, len(walks), walks.shape
    n_words, height = results.shape[3], max(n_rows, size)
    capacity = groups_for(n_words, TILE_WORDS) * TILE_WORDS
    words = gpu.empty((count, n_columns, height, capacity), np.uint32)
    length = block_products.write_columns(walks, words)
    columns = _Columns(words, gpu.upload(np.full(count * n_columns, length, np.uint32)))

    busy_warps = max(count * n_columns, LINK_DEFINES["RESIDENT_WARPS"] * gpu.multiprocessors)
    affordable = int(_LAUNCH_PRODUCTS / (busy_warps * 4 * capacity * linking.nbytes))
    n_steps = linking.n_steps * max(min(affordable, _LINK_BYTES // linking.nbytes), 1)
    for stop in range(depth, 0, -n_steps):
        gpu.wait()
        _multiply(
            gpu, block_products.of_steps(walks, linking, max(stop - n_steps, 0), stop), columns
        )
    _multiply(gpu, block_products.of_rows(walks), columns)

    n_numbers = count * n_rows * n_columns
    gpu.launch(
        _PROGRAM,
        "unbalance",
        groups_for(n_numbers, _UNBALANCE_WARPS),
        32 * _UNBALANCE_WARPS,
        *(n_numbers, words, n_rows, n_columns, height, capacity, columns.lengths, n_words, results),
        record=False,
    )


def _multiply(gpu: Gpu, links: DeviceArray, columns: _Columns) -> None:
    _, n_links, n_rows, size, n_words = links.shape
    shape = n_rows, size, n_words // SEGMENT_WORDS
    arguments = links, n_links, *shape, columns.words, *columns.words.shape[1:], columns.lengths
    n_warps = len(columns.lengths)
    gpu.launch(_PROGRAM, "multiply", n_warps, 32, *arguments, shared_bytes=shared_bytes(*shape))
