"""A long read of a Tink file into host memory is one launch, whose threads read the file too.

Each piece then goes from the page cache through the core's own cache to its place, so decrypting
costs no second pass through memory.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from modulon.aes.backends.key import Key
from modulon.aes.reference import BLOCK
from modulon.device import cores, cpu
from modulon.device.array_types import Array, on_host
from modulon.device.base import Device

Range: TypeAlias = tuple[int, Array]
"""An offset in the plaintext, and the flat bytes to fill from there."""

# Each segment costs two system calls, and none can be interrupted or shared among threads.
SEGMENT_SIZES = range(4 << 10, (64 << 20) + 1)
# Threads that write to the same new huge page of 2 MiB each clear it.
_GRAIN_BYTES = 8 << 20


def suits(device: Device, segment_size: int, ranges: Sequence[Range]) -> bool:
    """Whether `read_ranges` can do a read, and it is long enough to lose nothing by it."""
    if device.kind != "cpu" or segment_size not in SEGMENT_SIZES:
        return False
    if not all(isinstance(to, np.ndarray) and to.flags.carray for _, to in ranges):
        return False
    spans = sorted((offset, offset + target.size) for offset, target in ranges if target.size)
    are_apart = all(earlier[1] <= later[0] for earlier, later in pairwise(spans))
    return are_apart and sum(stop - start for start, stop in spans) >= segment_size


def read_ranges(
    key: Key,
    header: bytes,
    descriptor: int,
    file_start: int,
    file_size: int,
    segment_size: int,
    ranges: Sequence[Range],
) -> int | None:
    """Fill ranges within the plaintext, and return the number of any segment that failed."""
    rows = [(at, at + to.size, on_host(to).ctypes.data) for at, to in ranges if to.size]
    table = np.array(sorted(rows), np.uint64)
    ends = table[:, :2].astype(np.int64) - (0, 1)
    firsts, lasts = ((ends + len(header)) // (segment_size - BLOCK)).T
    # Neighbouring ranges may share a segment, which is read once.
    numbers = np.unique(np.concatenate([*map(np.arange, firsts, lasts + 1)])).astype(np.uint32)
    grain = min(_GRAIN_BYTES // segment_size, len(numbers) // (4 * cores.threads()))
    failed = np.zeros(1, np.uint64)
    cpu.launch(
        "aes.read_segments",
        len(numbers),
        grain=max(grain, 1),
        key=key.schedule(),
        descriptor=descriptor,
        file_start=file_start,
        file_size=file_size,
        segment_size=segment_size,
        header=header,
        numbers=numbers,
        ranges=table,
        n_ranges=len(table),
        failed=failed,
    )
    return int(failed[0]) - 1 if failed[0] else None
