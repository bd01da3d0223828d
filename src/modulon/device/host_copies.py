"""Copies between host memory and arrays or files, on the native threads.

One core copies at a quarter of the speed of a GPU's link, and slower still into new pages. A
function whose name begins with ``start`` works in the background, and returns what finishes that.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from modulon.device import cpu, registry
from modulon.device.array_types import HostArray
from modulon.io import files

GRAIN_BYTES = 1 << 20
PAGE_BYTES = 2 << 20
"""The size of a huge page. The system clears a new one, and the thread that waits has it cached."""


def _is_worth_threads(target: HostArray) -> bool:
    return target.nbytes > GRAIN_BYTES and registry.has_extension()


def start_copy(
    target: HostArray, source: HostArray, grain: int = GRAIN_BYTES
) -> Callable[[], object]:
    """Copy into a contiguous array of the same shape and type, apart from the source."""
    if _is_worth_threads(target):
        start = partial(cpu.start, grain=grain, target=as_bytes(target))
        if source.flags.c_contiguous:
            return start("memory.copy", target.nbytes, source=as_bytes(source))
        if source.ndim == 2 and source[0].flags.c_contiguous and source.strides[0] > 0:
            length, stride = source[0].nbytes, source.strides[0]
            span = as_strided(as_bytes(source[0]), [(len(source) - 1) * stride + length], [1])
            return start(
                "memory.copy_rows", target.nbytes, source=span, length=length, stride=stride
            )
    return partial(np.copyto, target, source)


def as_bytes(array: HostArray) -> NDArray[np.uint8]:
    """View a contiguous array as flat bytes."""
    return array.reshape(-1).view(np.uint8)


@contextmanager
def touching(target: NDArray[np.uint8]) -> Iterator[None]:
    """Use the time of the block to have the system supply the pages of memory to be overwritten."""
    if not _is_worth_threads(target):
        yield
        return
    finish = cpu.start("memory.touch", target.size, grain=2 * PAGE_BYTES, target=target)
    try:
        yield
    finally:
        finish(stop=True)


def start_read(descriptor: int, offset: int, target: NDArray[np.uint8]) -> Callable[[], int]:
    """Fill `target` from a place in a file, unless that ends first. The end counts the bytes."""
    read_alone = partial(files.read_at, descriptor, offset, target.data)
    if not _is_worth_threads(target):
        return read_alone
    place = {"descriptor": descriptor, "offset": offset}
    finish = cpu.start("memory.read_file", target.size, grain=GRAIN_BYTES, target=target, **place)
    return lambda: read_alone() if finish() else target.size


def start_write(descriptor: int, offset: int, source: NDArray[np.uint8]) -> Callable[[], object]:
    """Write to a place in a file, on one thread: the system lets no more write to it at once."""
    write_here = partial(files.write_at, descriptor, offset, source.data)
    if not _is_worth_threads(source):
        return write_here
    place = {"descriptor": descriptor, "offset": offset}
    finish = cpu.start("memory.write_file", source.size, grain=source.size, source=source, **place)
    return lambda: finish() and write_here()


def read_next(file: BinaryIO, target: NDArray[np.uint8]) -> int:
    """Fill `target` from a file or a pipe, unless that ends first. Returns the bytes read."""
    descriptor = files.plain_descriptor(file) if _is_worth_threads(target) else None
    if descriptor is None:
        return files.read_into(file, target.data)
    start = file.tell()
    return file.seek(start + start_read(descriptor, start, target)()) - start
