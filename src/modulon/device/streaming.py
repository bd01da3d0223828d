"""Running a row-by-row operation on any device, wherever its arrays live, in bounded memory."""

import math
import threading
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from modulon.device import arrays, cpu, registry
from modulon.device.array_types import Array, DeviceArray, HostArray
from modulon.device.base import Device
from modulon.device.gpu import Gpu

# Four queues of 8 to 32 MiB keep both directions of a PCIe 5 link busy.
CHUNK_BYTES = 16 << 20
QUEUES = 4
# Below this, pinning and queues cost more than they save.
_DIRECT_BYTES = 1 << 20
_COPY_GRAIN = 1 << 19

Compute = Callable[[Array, Array, int], None]
"""A function of source rows, target rows (both ready on the device) and the first row's index."""


def map_rows(
    device: Device, compute: Compute, source: Array, target: Array, *, multiple: int = 1
) -> None:
    """Fill each row of `target` from the same row of `source`, by `compute` on `device`.

    Arrays that are elsewhere pass through in chunks of some multiple of `multiple` rows, in
    order. `target` is contiguous. It may be `source` itself, in which case `compute` must read a
    row before it writes that row; any other overlap is dealt with here.
    """
    if len(source) == 0:
        return
    if arrays.overlap(source, target) and not arrays.same_memory(source, target):
        source = arrays.duplicate(source)
    if is_ready(source, device) and is_ready(target, device):
        compute(source, target, 0)
        return
    row_bytes = max(source.nbytes // len(source), target.nbytes // len(source), 1)
    rows = max(CHUNK_BYTES // row_bytes // multiple, 1) * multiple
    if (
        isinstance(device, Gpu)
        and isinstance(source, np.ndarray)
        and isinstance(target, np.ndarray)
        and source.nbytes + target.nbytes > _DIRECT_BYTES
        and rows * row_bytes <= CHUNK_BYTES
    ):
        _pipeline(device).run(compute, source, target, rows)
        return
    for first in range(0, len(source), rows):
        part = target[first : first + rows]
        result = part if is_ready(part, device) else arrays.empty(device, part.shape, part.dtype)
        compute(arrays.move(source[first : first + rows], device), result, first)
        if result is not part:
            arrays.assign(part, result)


def is_ready(array: Array, device: Device) -> bool:
    """Whether the kernels of `device` can use `array` as it lies."""
    if isinstance(array, DeviceArray):
        return array.device is device
    flags = array.flags
    return flags.c_contiguous and flags.aligned and not isinstance(device, Gpu)


def copy_host(target: HostArray, source: HostArray) -> None:
    """Copy into a contiguous host array that does not overlap the source, on all cores."""
    if source.flags.c_contiguous and registry.has_extension():
        cpu.launch(
            "memory.copy",
            target.nbytes,
            grain=_COPY_GRAIN,
            record=False,
            target=target,
            source=source,
        )
    else:
        target[...] = source


class _StagingQueue:
    """A queue with pinned buffers for one chunk on its way in and one on its way out."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.queue = gpu.new_queue()
        self._buffers: dict[str, NDArray[np.uint8]] = {}
        self._pending_copy: tuple[HostArray, HostArray] | None = None

    def _staging(self, direction: str, like: HostArray) -> HostArray:
        if direction not in self._buffers:
            self._buffers[direction] = self.gpu.pinned(CHUNK_BYTES)
        flat = self._buffers[direction][: math.prod(like.shape) * like.itemsize]
        return flat.view(like.dtype).reshape(like.shape)

    def start(self, compute: Compute, source: HostArray, target: HostArray, first: int) -> None:
        gpu = self.gpu
        if not (source.flags.c_contiguous and gpu.is_pinned(source)):
            staged = self._staging("in", source)
            copy_host(staged, source)
            source = staged
        destination = target if gpu.is_pinned(target) else self._staging("out", target)
        with gpu.using(self.queue):
            chunk = gpu.empty(source.shape, source.dtype)
            result = gpu.empty(target.shape, target.dtype)
            gpu.copy(chunk, source, wait=False)
            compute(chunk, result, first)
            gpu.copy(destination, result, wait=False)
        if destination is not target:
            self._pending_copy = target, destination

    def finish(self) -> None:
        pending, self._pending_copy = self._pending_copy, None
        with self.gpu.using(self.queue):
            self.gpu.wait()
        if pending is not None:
            copy_host(*pending)


class _Pipeline:
    """Queues that take chunks in turn, so that copies in, kernels and copies out overlap."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._queues = [_StagingQueue(gpu) for _ in range(QUEUES)]
        self._in_use = threading.Lock()

    def run(self, compute: Compute, source: HostArray, target: HostArray, rows: int) -> None:
        self._gpu.wait()  # `compute` may read what the caller's queue is still writing
        with self._in_use:
            try:
                for turn, first in enumerate(range(0, len(source), rows)):
                    queue = self._queues[turn % QUEUES]
                    queue.finish()
                    chunk = slice(first, first + rows)
                    queue.start(compute, source[chunk], target[chunk], first)
            finally:
                for queue in self._queues:
                    queue.finish()


@cache
def _pipeline(gpu: Gpu) -> _Pipeline:
    return _Pipeline(gpu)
