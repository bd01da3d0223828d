"""Running a row-by-row operation on any device, wherever its arrays live, in bounded memory."""

from collections.abc import Callable
from functools import partial

import numpy as np

from modulon.device import arrays, pipeline
from modulon.device.array_types import Array, DeviceArray, on_host
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.device.pipeline import Stage, Steps

# Below this, pinning and queues cost more than they save.
_DIRECT_BYTES = 1 << 20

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
    rows = max(pipeline.CHUNK_BYTES // row_bytes // multiple, 1) * multiple
    if (
        isinstance(device, Gpu)
        and all(isinstance(end, np.ndarray) or end.device is device for end in (source, target))
        and source.nbytes + target.nbytes > _DIRECT_BYTES
        and rows * row_bytes <= pipeline.CHUNK_BYTES
    ):
        _through_gpu(device, compute, source, target, rows)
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


def _through_gpu(gpu: Gpu, compute: Compute, source: Array, target: Array, rows: int) -> None:
    """Overlap the copies of some chunks with the kernels of others. One end may be on the GPU."""
    stages_source, stages_target = (
        isinstance(end, np.ndarray) and not (end.flags.c_contiguous and gpu.is_pinned(end))
        for end in (source, target)
    )

    def task(first: int, stage: Stage) -> Steps:
        given, wanted = source[first : first + rows], target[first : first + rows]
        if stages_source:
            given = stage.hold(given)
        yield
        result = wanted if is_ready(wanted, gpu) else gpu.empty(wanted.shape, wanted.dtype)
        compute(stage.send(given), result, first)
        fetched = stage.fetch(result) if stages_target else None
        if fetched is None and result is not wanted:
            gpu.copy(wanted, result, wait=False)
        yield
        if fetched is not None:
            stage.deliver(on_host(wanted), fetched)

    pipeline.run(
        gpu,
        (partial(task, first) for first in range(0, len(source), rows)),
        fills_buffers=stages_source or stages_target,
        share_arrays=is_ready(target, gpu),
    )
