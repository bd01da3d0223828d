"""Copies of whole arrays between the host and a GPU, at close to the speed of their link."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise, starmap

import numpy as np

from modulon.device import host_copies, pipeline
from modulon.device.array_types import Array, DeviceArray, HostArray
from modulon.device.pipeline import Stage, Steps, Task
from modulon.device.program import Program, Target
from modulon.errors import InputError

# Up to here, the driver's own copy from pageable memory is as quick.
DIRECT_BYTES = 8 << 20
_TRANSPOSE = {
    size: Program("device/kernels/transpose.cu", {"WORD": f"u{8 * size}", "THREADS": 256})
    for size in (4, 8)
}


def programs(target: Target) -> list[Program]:
    return list(_TRANSPOSE.values())


def upload(target: DeviceArray, source: HostArray) -> None:
    """Copy a host array with any strides into an array of its size, and wait for that."""
    gpu, flags = target.device, source.flags
    if source.nbytes <= DIRECT_BYTES or (flags.c_contiguous and gpu.is_pinned(source)):
        gpu.copy(target, np.ascontiguousarray(source))
        return
    _require_same_size(target, source)
    if flags.c_contiguous:
        source = host_copies.as_bytes(source)
    target = DeviceArray(gpu, target.memory, target.offset, source.shape, source.dtype)
    if source.ndim == 2 and flags.f_contiguous and source.itemsize in _TRANSPOSE:
        words = source.T.reshape(-1)  # a GPU transposes far sooner than the host
        tasks = (partial(_transpose, target, words[run], run.start) for run in _runs(words))
        pipeline.run(gpu, tasks)
    else:
        pipeline.run(gpu, _uploads(target, source))


def download(target: HostArray, source: DeviceArray, *, is_new: bool = False) -> None:
    """Copy into a contiguous host array of the same size, and wait for that.

    A target that `is_new` gets its pages while any kernels are still making the source.
    """
    gpu = source.device
    if source.nbytes <= DIRECT_BYTES or not target.flags.c_contiguous or gpu.is_pinned(target):
        gpu.copy(target, source)
        return
    _require_same_size(target, source)
    to, origin = host_copies.as_bytes(target), source.reshape(-1).view(np.uint8)
    head = -to.ctypes.data % host_copies.PAGE_BYTES  # so that each thread fills whole pages
    if is_new:
        with host_copies.touching(to):
            gpu.wait()
    pipeline.run(gpu, (partial(_download, to[run], origin[run]) for run in _runs(to, head)))


def _require_same_size(target: Array, source: Array) -> None:
    if target.nbytes != source.nbytes:
        raise InputError(f"cannot copy {source.nbytes} bytes into {target.nbytes}")


def _runs(array: HostArray, head: int = 0) -> Iterator[slice]:
    """Cut rows into runs that fit a stage and are enough to overlap, with a cut after `head`."""
    share = 1 << (array.nbytes // pipeline.QUEUES).bit_length() - 1
    chunk_bytes = min(max(share, DIRECT_BYTES // 2), pipeline.CHUNK_BYTES)
    step = max(chunk_bytes // (array.nbytes // len(array)), 1)
    cuts = [0, *range(head % step or step, len(array), step), len(array)]
    return starmap(slice, pairwise(cuts))


def _uploads(target: DeviceArray, source: HostArray) -> Iterator[Task]:
    if source.ndim > 1 and source[0].nbytes > pipeline.CHUNK_BYTES:
        for row in range(len(source)):
            yield from _uploads(target[row], source[row])
    else:
        yield from (partial(_upload, target[run], source[run]) for run in _runs(source))


def _upload(target: DeviceArray, source: HostArray, stage: Stage) -> Steps:
    held = stage.hold(source)
    yield
    target.device.copy(target, held, wait=False)
    yield


def _transpose(matrix: DeviceArray, words: HostArray, first: int, stage: Stage) -> Steps:
    held = stage.hold(words)
    yield
    matrix.device.launch_each(
        _TRANSPOSE[words.itemsize],
        "transpose",
        len(words),
        record=False,
        matrix=matrix,
        n_rows=len(matrix),
        width=matrix.shape[1],
        words=stage.send(held),
        first=first,
        count=len(words),
    )
    yield


def _download(target: HostArray, source: DeviceArray, stage: Stage) -> Steps:
    yield
    fetched = stage.fetch(source)
    yield
    stage.deliver(target, fetched)
