"""Launches the range check of field elements."""

from collections.abc import Callable

import numpy as np

from modulon.device.array_types import DeviceArray
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target

_THREADS = 256
_WORDS_PER_THREAD = 8
_PROGRAMS = {
    size: Program(
        "field/kernels/range.cu",
        {"WORD": f"u{8 * size}", "THREADS": _THREADS, "WORDS_PER_THREAD": _WORDS_PER_THREAD},
    )
    for size in (4, 8)
}


def programs(target: Target) -> list[Program]:
    return list(_PROGRAMS.values())


def check_below(array: DeviceArray, bound: int) -> Callable[[], bool]:
    """Queue a test that every word, read as unsigned, is below `bound`. The result waits for it."""
    gpu = array.device
    found = gpu.zeros(1, np.uint32)
    groups = groups_for(array.size, _THREADS * _WORDS_PER_THREAD)
    arguments = array, array.size, bound - 1, found
    program = _PROGRAMS[array.dtype.itemsize]
    gpu.launch(program, "any_above", groups, _THREADS, *arguments, record=False)
    fetch = gpu.download_later(found)
    return lambda: not fetch()[0]
