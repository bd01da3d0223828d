"""What a batch of walks needs, found on the card: its results' size and its steps' shape."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.bigint import limbs
from modulon.device import memory
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target
from modulon.errors import InputError
from modulon.rns.recurrences.walks import MAX_INDEX, Walks

_THREADS = 128
_ENVELOPE_THREADS = 1 << 16
_ANY_NEGATIVE, _ANY_BUT_ONE = 1, 2  # As in survey.cu.

_SURVEY = Program("rns/recurrences/kernels/survey.cu", {"THREADS": _THREADS})
_BOUND = {
    size: Program("rns/recurrences/kernels/bound.cu", {"THREADS": _THREADS, "SIZE": size})
    for size in (0, 2, 3, 4)
}


def programs(target: Target) -> list[Program]:
    return [_SURVEY, *_BOUND.values()]


def bound_bits(walks: Walks, depth: int) -> NDArray[np.uint32]:
    """For each walk, a proven number of bits that none of its results exceeds in magnitude."""
    gpu, (n_rows, size, n_columns) = walks.gpu, walks.shape
    gpu.require_fp64("bounding the size of a walk")
    n_kept = 0 if size in _BOUND else size * (size + 2)

    def bound(run: slice) -> NDArray[np.uint32]:
        some, count = walks[run], run.stop - run.start
        bits, scratch = gpu.empty(count, np.uint32), gpu.empty((n_kept, count, 2), np.float64)
        gpu.launch(
            _BOUND.get(size, _BOUND[0]),
            "bound",
            groups_for(count, _THREADS),
            _THREADS,
            *(count, size, some.steps, *some.steps.shape[3:], some.starts, depth),
            *(some.rows, n_rows, some.rows.shape[3]),
            *(some.columns, n_columns, some.columns.shape[3], bits, scratch),
            record=False,
        )
        return gpu.download(bits)

    return np.concatenate(list(memory.in_runs(gpu, len(walks), 4 + 16 * n_kept, bound)))


class Envelope(NamedTuple):
    """What holds for the steps of every walk in a batch. Entries are listed row by row."""

    magnitudes: list[list[int]]
    """For each entry, bounds on its coefficients, up to the last that is not always zero."""
    ones: list[bool]
    """Whether each entry is always the constant 1."""
    last_start: int


def envelope(walks: Walks) -> Envelope:
    found = walks.gpu.download(_queue_envelope(walks.steps))
    last_start = int(walks.gpu.download(walks.starts).max())
    if last_start > MAX_INDEX:
        raise InputError(f"starts must be from 0 to {MAX_INDEX:,}")
    bounds = limbs.to_ints(limbs.Limbs(np.ascontiguousarray(found[:, :-1]), signed=False))
    flags, length = found[:, -1].tolist(), walks.steps.shape[3]
    magnitudes, ones = [], []
    for first in range(0, len(bounds), length):
        entry = [bounds[k] + (flags[k] & _ANY_NEGATIVE) for k in range(first, first + length)]
        while entry and not entry[-1]:
            entry.pop()
        magnitudes.append(entry)
        ones.append(len(entry) == 1 and not flags[first] & _ANY_BUT_ONE)
    return Envelope(magnitudes, ones, last_start)


def _queue_envelope(integers: DeviceArray) -> DeviceArray:
    gpu, (count, *items, n_words) = integers.device, integers.shape
    n_items = math.prod(items)
    n_shares = min(groups_for(count, 16), groups_for(_ENVELOPE_THREADS, n_items * n_words), 2048)
    found = gpu.zeros((n_items, n_words + 1), np.uint32)
    groups = groups_for(n_shares * n_items * n_words, _THREADS)
    arguments = count, integers, n_items, n_words, n_shares, found
    gpu.launch(_SURVEY, "envelope", groups, _THREADS, *arguments, record=False)
    return found


def chosen(walks: Walks, members: NDArray[np.intp]) -> Walks:
    """A copy of some of the walks."""
    gpu, count = walks.gpu, len(members)
    indices = gpu.upload(members.astype(np.uint32))
    copies = [gpu.empty((count, *array.shape[1:]), np.uint32) for array in walks.arrays]
    for source, copy in zip(walks.arrays, copies, strict=True):
        n_words = copy.size // count
        _gather(count, indices, source, 1, n_words, copy, n_words, n_words)
    return Walks(*copies)


def side_by_side(*arrays: DeviceArray) -> DeviceArray:
    """Each walk's integers from all these arrays, as [walk][integer][limb] of one width."""
    gpu, count = arrays[0].device, len(arrays[0])
    width = max(array.shape[-1] for array in arrays)
    lengths = [math.prod(array.shape[1:-1]) for array in arrays]
    joined = gpu.empty((count, sum(lengths), width), np.uint32)
    target = joined.reshape(-1)
    for array, length in zip(arrays, lengths, strict=True):
        _gather(count, None, array, length, array.shape[-1], target, width, sum(lengths) * width)
        target = target[length * width :]
    return joined


def _gather(
    count: int,
    members: DeviceArray | None,
    source: DeviceArray,
    n_items: int,
    n_words: int,
    target: DeviceArray,
    target_words: int,
    stride: int,
) -> None:
    groups = groups_for(count * n_items * target_words, _THREADS)
    arguments = count, members, source, n_items, n_words, target, target_words, stride
    source.device.launch(_SURVEY, "gather", groups, _THREADS, *arguments, record=False)
