"""Launches `kernels/screen.cu`."""

import numpy as np

from modulon.cmf.growth.backends.protocol import SCREEN_TABLE, Flags, Terms
from modulon.device import arrays, pipeline
from modulon.device.gpu import Gpu
from modulon.device.program import Program, Target

_PROGRAM = Program("cmf/growth/kernels/screen.cu", {"THREADS": 128})


def programs(target: Target) -> list[Program]:
    return [_PROGRAM]


class GpuBackend:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    def screen(self, a: Terms, b: Terms, passed: Flags) -> None:
        gpu, flags = self.gpu, passed.view(np.uint8)
        primes = gpu.upload(SCREEN_TABLE)
        n_rows = max(1, pipeline.CHUNK_BYTES // max(a[0].nbytes, b[0].nbytes))
        for first in range(0, len(flags), n_rows):
            rows = slice(first, first + n_rows)
            found = gpu.empty(flags[rows].shape, np.uint8)
            gpu.launch_each(
                _PROGRAM,
                "screen",
                len(found),
                passed=found,
                count=len(found),
                a=gpu.upload(a[rows]),
                a_width=a.shape[1],
                b=gpu.upload(b[rows]),
                b_width=b.shape[1],
                primes=primes,
            )
            arrays.assign(flags[rows], found)
