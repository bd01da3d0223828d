"""Choosing the best of many scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon.arguments import whole_number
from modulon.device import memory, pieces
from modulon.device import top_k as ranking_gpu
from modulon.device.array_types import Array, DeviceArray
from modulon.device.arrays import Call
from modulon.device.base import KernelRun, record_kernel, record_reference
from modulon.device.gpu import Gpu
from modulon.errors import InputError, InputTypeError
from modulon.rns import operands, reference
from modulon.rns.conversions import Where


def top_k(
    scores: Any, k: int, *, alive: Any = None, largest: bool = False, device: Where = None
) -> Any:
    """The int64 indices of the `k` smallest, or largest, of a vector of scores, best first.

    Ties go to the lower index. NaN scores, and those that are false in `alive`, come last, in
    order of index. If there are fewer than `k` scores, all are ranked.

    >>> top_k([0.5, float("nan"), -1.0, 0.5], 4).tolist()
    [2, 0, 3, 1]
    """
    k = whole_number(k, "k", 0)
    with Call(scores, device) as call:
        values = pieces.within_reach(_read_scores(call, scores), call.device)
        flags: Any = None if alive is None else _read_alive(call, alive, values.shape)
        k = min(k, len(values))
        if k == 0:
            return call.result(np.empty(0, np.int64))
        if isinstance(call.device, Gpu):
            return call.result(ranking_gpu.top_k(call.device, values, flags, k, bool(largest)))
        assert isinstance(values, np.ndarray)
        living = np.broadcast_to(True, values.shape) if flags is None else flags
        if call.device.kind == "python":
            record_reference("rns.top_k")
            ranked = reference.top_k(values.tolist(), living.tolist(), k, largest)
            return call.result(np.array(ranked, np.int64))
        record_kernel(KernelRun("rns.top_k", "cpu", "NumPy"))
        return call.result(_by_partition(values, living, k, largest))


def _read_scores(call: Call, data: Any) -> Array:
    scores = call.array(data)
    if scores.ndim != 1:
        raise InputError(f"scores has shape {scores.shape}; it must be a vector")
    if scores.dtype in (np.float32, np.float64):
        return scores
    if (
        isinstance(scores, np.ndarray)
        and np.can_cast(scores.dtype, np.float64)
        and scores.dtype != bool
    ):
        floats = scores.astype(np.float64)
        if scores.dtype.kind not in "iu" or np.abs(floats).max(initial=0) < 2**53:
            return floats
    raise InputTypeError(f"scores has type {scores.dtype}; it must be float32 or float64")


def _read_alive(call: Call, data: Any, shape: tuple[int, ...]) -> Array:
    alive = call.array(data)
    operands.require_beside(call, alive, "alive")
    if alive.shape != shape:
        raise InputError(f"alive has shape {alive.shape}, but scores has shape {shape}")
    if isinstance(alive, np.ndarray) and (alive.dtype.kind in "biu" or not alive.size):
        return alive.astype(bool, copy=False)
    if alive.dtype not in (np.bool_, np.uint8):
        raise InputTypeError(f"alive has type {alive.dtype}; it must be bool or uint8")
    return pieces.within_reach(alive, call.device)


def _by_partition(
    scores: NDArray[Any], alive: NDArray[Any], k: int, largest: bool
) -> NDArray[np.int64]:
    def keys(chosen: Any) -> Any:  # NumPy sorts NaN last.
        return np.where(alive[chosen], -scores[chosen] if largest else scores[chosen], np.nan)

    best = np.empty(0, np.int64)
    for piece in memory.cut(len(scores), 8, max(memory.PIECE_BYTES // 4, 8 * k)):
        fresh, place = keys(piece), min(k, piece.stop - piece.start) - 1
        contenders = np.flatnonzero(~(fresh > np.partition(fresh, place)[place]))
        best = np.concatenate([best, piece.start + contenders])
        best = best[np.argsort(keys(best), kind="stable")[:k]]
    return best


def take(items: Any, indices: Any, name: str, count: int) -> Any:
    """items[indices], for a vector of `count` items that is beside the result of `top_k`."""
    with Call(indices, None) as call:
        source, chosen = call.array(items), call.array(indices)
        operands.require_beside(call, source, name)
        if source.shape != (count,):
            raise InputError(f"{name} has shape {source.shape}; it must be ({count},)")
        if isinstance(chosen, DeviceArray):
            assert isinstance(source, DeviceArray)
            return call.result(ranking_gpu.take(source, chosen))
        assert isinstance(source, np.ndarray)
        return call.result(source[chosen])


def saturate(scores: Any, limit: float) -> Any:
    """float64 scores as float32, held between -limit and limit. NaN stays NaN."""
    with Call(scores, None) as call:
        wide = call.array(scores)
        if isinstance(wide, DeviceArray):
            return call.result(ranking_gpu.saturate(wide, limit))
        return call.result(np.clip(wide, -limit, limit).astype(np.float32))
