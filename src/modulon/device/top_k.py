"""Finding the best k of many scores, on any device."""

import math
from typing import overload

import numpy as np
from numpy.typing import NDArray

from modulon.device import arrays, memory
from modulon.device.array_types import Array, DeviceArray, HostArray, on_host
from modulon.device.base import Device, KernelRun, record_kernel, record_reference
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target

_PROGRAM = Program("device/kernels/top_k.cu", {"THREADS": 256})
_ENTRY_BYTES = 16


def programs(target: Target) -> list[Program]:
    return [_PROGRAM]


@overload
def top_k(
    device: Gpu, scores: Array, alive: Array | None, k: int, largest: bool
) -> DeviceArray: ...
@overload
def top_k(device: Device, scores: Array, alive: Array | None, k: int, largest: bool) -> Array: ...
def top_k(device: Device, scores: Array, alive: Array | None, k: int, largest: bool) -> Array:
    """Find the int64 indices of the `k` smallest or largest scores, best first, on `device`.

    Ties go to the lower index. NaN scores, and those that are false in `alive`, come last. The
    scores are float32 or float64, and 0 < k <= len(scores). Both vectors are on `device` or on the
    host.
    """
    if isinstance(device, Gpu):
        return _by_merge_sort(device, scores, alive, k, largest)
    flags = np.broadcast_to(True, scores.shape) if alive is None else on_host(alive)
    select = _by_reference if device.kind == "python" else _by_partition
    return select(on_host(scores), flags, k, largest)


def _by_reference(scores: HostArray, alive: HostArray, k: int, largest: bool) -> NDArray[np.int64]:
    record_reference("device.top_k")

    def rank(i: int) -> tuple[bool, float]:
        if not alive[i] or math.isnan(scores[i]):
            return True, 0
        return False, -scores[i] if largest else scores[i]

    return np.array(sorted(range(len(scores)), key=rank)[:k], np.int64)


def _by_partition(scores: HostArray, alive: HostArray, k: int, largest: bool) -> NDArray[np.int64]:
    record_kernel(KernelRun("device.top_k", "cpu", "NumPy"))

    def keys(chosen: "slice | NDArray[np.int64]") -> HostArray:  # NumPy sorts NaN last.
        return np.where(alive[chosen], -scores[chosen] if largest else scores[chosen], np.nan)

    best = np.empty(0, np.int64)
    for piece in memory.cut(len(scores), 8, max(memory.PIECE_BYTES // 4, 8 * k)):
        fresh, place = keys(piece), min(k, piece.stop - piece.start) - 1
        contenders = np.flatnonzero(~(fresh > np.partition(fresh, place)[place]))
        best = np.concatenate([best, piece.start + contenders])
        best = best[np.argsort(keys(best), kind="stable")[:k]]
    return best


def _by_merge_sort(gpu: Gpu, scores: Array, alive: Array | None, k: int, largest: bool) -> Array:
    """Each piece of the scores competes with the best so far."""
    best: Array = gpu.empty((0, 2), np.uint64)
    for piece in memory.cut(len(scores), _ENTRY_BYTES, max(memory.PIECE_BYTES, k * _ENTRY_BYTES)):
        count = piece.stop - piece.start
        entries = gpu.empty((count + len(best), 2), np.uint64)
        gpu.copy(entries[count:], best)
        gpu.launch_each(
            _PROGRAM,
            "make_entries",
            count,
            count=count,
            first_index=piece.start,
            scores=arrays.move(scores[piece], gpu),
            size=scores.dtype.itemsize,
            alive=None if alive is None else arrays.move(alive[piece], gpu),
            largest=largest,
            entries=entries,
        )
        best = _first_in_order(entries, k)
    indices = gpu.empty(k, np.int64)
    gpu.launch_each(
        _PROGRAM, "extract_indices", k, record=False, count=k, entries=best, indices=indices
    )
    return indices


def _first_in_order(runs: DeviceArray, k: int) -> Array:
    gpu, count, span = runs.device, len(runs), 1
    spare = gpu.empty(runs.shape, np.uint64)
    while span < count:
        length, n_runs = min(span, k), groups_for(count, span)
        gpu.launch_each(
            _PROGRAM,
            "merge",
            n_runs * length,
            record=False,
            count=count,
            span=span,
            length=length,
            merged_length=min(2 * span, k),
            runs=runs,
            merged=spare,
        )
        runs, spare, span = spare, runs, 2 * span
    return arrays.duplicate(runs[:k])
