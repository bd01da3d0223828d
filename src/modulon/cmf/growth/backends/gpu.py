"""Launches `kernels/screen.cu`."""

import numpy as np

from modulon.cmf.growth.backends.protocol import SCREEN_TABLE, Flags, Terms
from modulon.device import arrays, memory, pipeline
from modulon.device.array_types import DeviceArray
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
        for rows in memory.cut(len(flags), max(a[0].nbytes, b[0].nbytes), pipeline.CHUNK_BYTES):
            arrays.assign(flags[rows], screened(gpu, gpu.upload(a[rows]), gpu.upload(b[rows])))


def screened(gpu: Gpu, a: DeviceArray, b: DeviceArray) -> DeviceArray:
    """Return a byte for each formula whose terms are on the GPU, which is 1 if it passes."""
    passed = gpu.empty((len(a),), np.uint8)
    gpu.launch_each(
        _PROGRAM,
        "screen",
        len(passed),
        passed=passed,
        count=len(passed),
        a=a,
        a_width=a.shape[1],
        b=b,
        b_width=b.shape[1],
        primes=gpu.table("cmf.growth.primes", lambda: SCREEN_TABLE),
    )
    return passed
