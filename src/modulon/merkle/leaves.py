"""How a row of a trace becomes a leaf."""

import numpy as np
from numpy.typing import NDArray

from modulon.hashes.hasher import DeviceName, Hasher
from modulon.hashes.sponges import RATE


def cut(columns: range, size: int) -> list[range]:
    return [columns[start : start + size] for start in range(0, len(columns), size)]


def partition(width: int, partitions: int) -> list[range] | None:
    """The runs of columns that Winterfell hashes apart and then merges, if it does so."""
    size = max(-(-width // partitions), RATE)
    return None if partitions == 1 or size == width else cut(range(width), size)


def of_rows(
    rows: NDArray[np.uint64], hasher: Hasher, partitions: int, device: DeviceName
) -> NDArray[np.uint64]:
    runs = partition(rows.shape[1], partitions)
    if runs is not None:
        parts = [hasher.hash_elements(rows[:, run.start : run.stop], device=device) for run in runs]
        rows = np.hstack(parts)
    return np.asarray(hasher.hash_elements(rows, device=device))
