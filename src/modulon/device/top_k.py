"""Launches top-k, and the small steps that keep scores on the card around it."""

from typing import Any

import numpy as np

from modulon.device import arrays, memory
from modulon.device.array_types import Array, DeviceArray
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target

_THREADS = 256
_PROGRAM = Program("device/kernels/top_k.cu", {"THREADS": _THREADS})
_ENTRY_BYTES = 16


def programs(target: Target) -> list[Program]:
    return [_PROGRAM]


def _run(gpu: Gpu, kernel: str, n_threads: int, *arguments: object) -> None:
    groups = groups_for(n_threads, _THREADS)
    gpu.launch(_PROGRAM, kernel, groups, _THREADS, *arguments, record=kernel == "enter")


def top_k(gpu: Gpu, scores: Array, alive: Array | None, k: int, largest: bool) -> DeviceArray:
    """For 0 < k <= len(scores). Each piece of the scores competes with the best so far."""
    best = gpu.empty((0, 2), np.uint64)
    for piece in memory.cut(len(scores), _ENTRY_BYTES, max(memory.PIECE_BYTES, k * _ENTRY_BYTES)):
        count = piece.stop - piece.start
        entries = gpu.empty((count + len(best), 2), np.uint64)
        gpu.copy(entries[count:], best)
        values: Any = arrays.move(scores[piece], gpu)
        flags = None if alive is None else arrays.move(alive[piece], gpu)
        arguments = values, values.dtype.itemsize, flags, largest, entries
        _run(gpu, "enter", count, count, piece.start, *arguments)
        best = _sort(entries, k)
    found = gpu.empty(k, np.int64)
    _run(gpu, "indices", k, k, best, found)
    return found


def _sort(runs: DeviceArray, k: int) -> DeviceArray:
    gpu, count, span = runs.device, len(runs), 1
    spare = gpu.empty(runs.shape, np.uint64)
    while span < count:
        length, n_runs = min(span, k), groups_for(count, span)
        _run(gpu, "merge", n_runs * length, count, span, length, min(2 * span, k), runs, spare)
        runs, spare, span = spare, runs, 2 * span
    best: DeviceArray = arrays.duplicate(runs[:k])
    return best


def take(items: DeviceArray, indices: DeviceArray) -> DeviceArray:
    taken = items.device.empty(len(indices), items.dtype)
    _run(items.device, "take", len(taken), len(taken), indices, items, items.dtype.itemsize, taken)
    return taken


def saturate(scores: DeviceArray, limit: float) -> DeviceArray:
    scores.device.require_fp64("narrowing scores")
    narrow = scores.device.empty(scores.shape, np.float32)
    _run(scores.device, "saturate", scores.size, scores.size, scores, limit, narrow)
    return narrow
