"""Filling host memory on all cores, from an array or a file.

One core copies at a quarter of the speed of a GPU's link, and slower still into new pages.
"""

from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from modulon.device import cpu, registry
from modulon.device.array_types import HostArray
from modulon.io import files

GRAIN_BYTES = 1 << 20


def copy(target: HostArray, source: HostArray) -> None:
    """Copy into a contiguous array of the same shape and type, apart from the source."""
    if source.nbytes > GRAIN_BYTES and source.flags.c_contiguous and registry.has_extension():
        ends = {"target": as_bytes(target), "source": as_bytes(source)}
        cpu.launch("memory.copy", target.nbytes, grain=GRAIN_BYTES, record=False, **ends)
    else:
        target[...] = source


def as_bytes(array: HostArray) -> NDArray[np.uint8]:
    """View a contiguous array as flat bytes."""
    return array.reshape(-1).view(np.uint8)


def read_at(descriptor: int, offset: int, target: NDArray[np.uint8]) -> int:
    """Fill `target` from a place in a file, unless the file ends first. Returns the bytes read."""
    if target.size > GRAIN_BYTES and registry.has_extension():
        place = {"descriptor": descriptor, "offset": offset}
        options = {"grain": GRAIN_BYTES, "record": False}
        if not cpu.launch("memory.read_file", target.size, target=target, **place, **options):
            return target.size
    return files.read_at(descriptor, offset, target.data)


def read_next(file: BinaryIO, target: NDArray[np.uint8]) -> int:
    """Fill `target` from a file or a pipe, unless that ends first. Returns the bytes read."""
    descriptor = files.plain_descriptor(file) if target.size > GRAIN_BYTES else None
    if descriptor is None:
        return files.read_into(file, target.data)
    start = file.tell()
    return file.seek(start + read_at(descriptor, start, target)) - start
