"""Launches the range check of field elements."""

import numpy as np

from modulon.device.gpu import DeviceArray, groups_for
from modulon.device.program import Program, Target

_THREADS = 256
_WORDS_PER_THREAD = 8
_PROGRAMS = {
    size: Program(
        "field/range.cu",
        {"WORD": f"u{8 * size}", "THREADS": _THREADS, "WORDS_PER_THREAD": _WORDS_PER_THREAD},
    )
    for size in (4, 8)
}


def programs(target: Target) -> list[Program]:
    return list(_PROGRAMS.values())


def all_below(array: DeviceArray, bound: int) -> bool:
    """Whether every 32- or 64-bit word, read as unsigned, is below `bound`. Waits for the GPU."""
    gpu = array.device
    found = gpu.zeros(1, np.uint32)
    groups = groups_for(array.size, _THREADS * _WORDS_PER_THREAD)
    arguments = array, array.size, bound - 1, found
    program = _PROGRAMS[array.dtype.itemsize]
    gpu.launch(program, "any_above", groups, _THREADS, *arguments, record=False)
    return not gpu.download(found)[0]
