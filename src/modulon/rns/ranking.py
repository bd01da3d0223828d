"""Choosing the best of many scores."""

import numpy as np

import modulon.device.top_k
from modulon.arguments import whole_number
from modulon.device import staging
from modulon.device.array_types import Array, ArrayLike, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import DeviceName
from modulon.errors import InputError, InputTypeError
from modulon.rns import operands


def top_k(
    scores: ArrayLike,
    k: int,
    *,
    alive: ArrayLike | None = None,
    largest: bool = False,
    device: DeviceName = None,
) -> ResultArray:
    """Find the indices of the `k` smallest scores, or of the largest.

    Ties go to the lower index. NaN scores and dead entries come last, in order of index.

    Parameters
    ----------
    scores : array_like, shape (B,)
        Floats of 32 or 64 bits. On the host, integers below 2**53 will do too.
    k : int
        How many to find. If there are fewer scores, all are ranked.
    alive : array_like of bool, shape (B,), optional
        False for each dead entry. It must be where the scores are.
    largest : bool
        Whether larger scores are better.
    device : str, optional
        Where to work. The default is where the scores are.

    Returns
    -------
    array of int64, shape (min(k, B),)
        The indices, best first, where the scores are and of their kind.

    Raises
    ------
    ValueError
        If `k` is negative, or a shape is wrong.
    TypeError
        If the scores are of another type.

    Examples
    --------
    >>> top_k([0.5, float("nan"), -1.0, 0.5], 4).tolist()
    [2, 0, 3, 1]
    """
    k = whole_number(k, "k", 0)
    with Call(scores, device) as call:
        values = staging.on_device_or_host(_read_scores(call, scores), call.device)
        flags = None if alive is None else _read_alive(call, alive, values.shape)
        k = min(k, len(values))
        if k == 0:
            return call.result(np.empty(0, np.int64))
        return call.result(modulon.device.top_k.top_k(call.device, values, flags, k, bool(largest)))


def _read_scores(call: Call, data: ArrayLike) -> Array:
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


def _read_alive(call: Call, data: ArrayLike, shape: tuple[int, ...]) -> Array:
    alive = call.array(data)
    operands.require_same_place(call, alive, "alive")
    if alive.shape != shape:
        raise InputError(f"alive has shape {alive.shape}, but scores has shape {shape}")
    if isinstance(alive, np.ndarray) and (alive.dtype.kind in "biu" or not alive.size):
        return alive.astype(bool, copy=False)
    if alive.dtype not in (np.bool_, np.uint8):
        raise InputTypeError(f"alive has type {alive.dtype}; it must be bool or uint8")
    return staging.on_device_or_host(alive, call.device)
