"""Reading the part of a tensor that an index selects, in bounded memory."""

import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modulon.aes.formats.seekable import SeekableFile
from modulon.arguments import is_integer, shown
from modulon.checkpoints.backends.frameworks import Framework
from modulon.checkpoints.header import F4, MAX_AXES, Entry
from modulon.device import arrays, rows
from modulon.device.array_types import Array, Untyped, on_host
from modulon.errors import InputError, InputTypeError

STAGING_BYTES = 64 << 20
"""The most that is decrypted at once for the sake of the parts that are picked from it."""
SKIPPED_BYTES = 1 << 20
"""A gap that may hold a whole segment of the usual size, and so is worth skipping."""


class Runs(NamedTuple):
    """Runs of `length` bytes, at `start` plus a multiple of each axis's stride."""

    start: int
    axes: tuple[tuple[int, int], ...]
    """The count and the stride of each axis, outermost first."""
    length: int

    @property
    def nbytes(self) -> int:
        return math.prod(count for count, _ in self.axes) * self.length

    @property
    def span(self) -> int:
        return sum((count - 1) * stride for count, stride in self.axes) + self.length

    @property
    def longest_gap(self) -> int:
        if not self.axes:
            return 0
        inner = self._replace(axes=self.axes[1:])
        return max(self.axes[0][1] - inner.span, inner.longest_gap)

    @property
    def unit(self) -> int:
        """The most bytes that divide every run and every distance between runs."""
        return math.gcd(self.length, *(stride for _, stride in self.axes))


def split_lists(shape: tuple[int, ...], index: object) -> tuple[object, tuple[object, ...] | None]:
    """Make of `index` one that `select` takes, and if it holds lists, one for what that gives.

    The second is for the framework, whose rules say where the axes of lists go.
    """
    items = index if isinstance(index, tuple) else (index,)
    if not any(map(_is_list, items)):
        return index, None
    taken, _ = select(shape, tuple(slice(None) if _is_list(x) else x for x in items))
    n_free = len(shape) - sum(item is not None and item is not ... for item in items)
    rest: list[object] = []
    axis = 0
    for item in items:
        if item is None or item is ...:
            rest.append(item)
            axis += 0 if item is None else n_free
            continue
        if _is_list(item):
            listed = _listed(item, shape[axis])
            first = min(listed, default=0)
            taken[axis] = range(first, max(listed, default=-1) + 1)
            rest.append(np.array(listed, np.int64) - first)
        else:
            rest.append(slice(None) if isinstance(item, slice) else 0)
        axis += 1
    return tuple(slice(x.start, x.stop, x.step) for x in taken), tuple(rest)


def _is_list(item: object) -> bool:
    return isinstance(item, list | range) or getattr(item, "ndim", 0) == 1


def _listed(item: Untyped, length: int) -> list[int]:
    values = item.tolist() if hasattr(item, "tolist") else item
    if not all(map(is_integer, values)) or str(getattr(item, "dtype", "")) == "torch.uint8":
        raise InputTypeError("a list in an index must hold integers, and not be a mask")
    return [_positions(value, length).start for value in values]


def select(shape: tuple[int, ...], index: object) -> tuple[list[range], tuple[int, ...]]:
    """Return the positions that `index` takes on each axis, and the shape of the result."""
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [place for place, item in enumerate(items) if item is ...]
    n_free = len(shape) - sum(item is not None and item is not ... for item in items)
    if n_free < 0 or len(ellipses) > 1:
        raise IndexError(f"too many indices, or ellipses, for a tensor of shape {list(shape)}")
    place = ellipses[0] if ellipses else len(items)
    items[place : place + 1] = [slice(None)] * n_free
    taken: list[range] = []
    result = []
    for item in items:
        if item is not None:
            taken.append(_positions(item, shape[len(taken)]))
        if item is None or isinstance(item, slice):
            result.append(1 if item is None else len(taken[-1]))
    if len(result) > MAX_AXES:
        raise IndexError(f"a tensor has at most {MAX_AXES} axes")
    return taken, tuple(result)


def _positions(item: object, length: int) -> range:
    if is_integer(item):
        position = operator.index(item)
        if not -length <= position < length:
            raise IndexError(f"index {shown(position)} is outside an axis of length {length}")
        return range(length)[position:][:1]
    if not isinstance(item, slice) or not all(
        bound is None or is_integer(bound) for bound in (item.start, item.stop, item.step)
    ):
        raise InputTypeError(
            "an index may hold integers, slices and flat lists of integers, None and ...: "
            "for anything else, index what get_tensor returns"
        )
    if item.step is not None and item.step < 1:
        raise InputError("the step of a slice must be positive")
    return range(length)[item]


def check_pairs(entry: Entry, taken: list[range], shape: tuple[int, ...]) -> None:
    """Refuse a selection that would part the two values in a byte of an F4 tensor."""
    last = taken[-1]
    is_odd = entry.shape[-1] % 2 or last.start % 2 or len(last) % 2
    if is_odd or last.step > 1 or shape[-1] != len(last):
        raise InputError("the last axis of an F4 tensor must stay last, and be cut between pairs")


def runs_of(entry: Entry, taken: list[range], start: int) -> Runs:
    """Find the bytes that `select` chose, of a tensor that begins at `start` and is not empty."""
    shape, length = entry.shape, entry.element.bits // 8
    if entry.element is F4:
        last = taken[-1]
        shape, length = (*shape[:-1], shape[-1] // 2), 1
        taken = [*taken[:-1], range(last.start // 2, last.stop // 2)]
    axes: list[tuple[int, int]] = []
    stride = length
    for size, positions in zip(reversed(shape), reversed(taken), strict=True):
        start += positions.start * stride
        if not axes and positions.step * stride == length:
            length *= len(positions)
        elif len(positions) > 1:
            axes.insert(0, (len(positions), positions.step * stride))
        stride *= size
    return Runs(start, tuple(axes), length)


def _pieces(runs: Runs) -> Iterator[Runs]:
    """Cut `runs`, in order, into single runs and into groups that are worth reading whole."""
    if not runs.axes:
        yield runs
        return
    (count, stride), inner = runs.axes[0], runs._replace(axes=runs.axes[1:])
    budget = STAGING_BYTES * min(runs.unit, 8) // 8  # on a GPU a unit has an index of 8 bytes
    group = 1 if runs.longest_gap >= SKIPPED_BYTES else max(budget // stride, 1)
    for first in range(0, count, group):
        start, n_rows = runs.start + first * stride, min(group, count - first)
        if n_rows == 1:
            yield from _pieces(inner._replace(start=start))
        else:
            yield Runs(start, ((n_rows, stride), *inner.axes), runs.length)


def read_runs(file: SeekableFile, runs: Runs, target: Array, framework: Framework) -> None:
    """Fill `target` with the bytes of `runs`. They are decrypted and picked out on its device."""
    device, direct, filled = framework.device, [], 0
    for piece in _pieces(runs):
        part = target[filled : (filled := filled + piece.nbytes)]
        if not piece.axes:
            direct.append((piece.start, part))
            continue
        staging = arrays.empty(device, (piece.span,), np.uint8)
        file.read_into([(piece.start, staging)], device)
        _pick(part, staging, piece)
    file.read_into(direct, device)
    framework.wait()


def _pick(target: Array, staging: Array, runs: Runs) -> None:
    """Copy `runs` out of `staging`, which begins with the first of them."""
    counts, strides = zip(*runs.axes, strict=True)
    if isinstance(staging, np.ndarray):
        picked = np.ndarray(counts, f"V{runs.length}", staging, strides=strides)
        on_host(target).view(picked.dtype).reshape(counts)[...] = picked
        return
    unit, indices = runs.unit, np.zeros(1, np.int64)
    for count, stride in (*runs.axes, (runs.length // unit, unit)):
        indices = np.add.outer(indices, np.arange(count) * (stride // unit)).reshape(-1)
    arrays.assign(target, rows.take_rows(staging.reshape(-1, unit), indices).reshape(-1))
