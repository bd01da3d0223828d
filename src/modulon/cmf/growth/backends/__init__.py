"""The code that screens for factorial reduction on each kind of device."""

from collections.abc import Callable

from modulon.cmf.growth.backends.cpu import CpuBackend
from modulon.cmf.growth.backends.protocol import Backend
from modulon.cmf.growth.backends.python import PythonBackend
from modulon.device.backends import picker
from modulon.device.base import Device
from modulon.device.gpu import Gpu


def _gpu(gpu: Gpu) -> Backend:
    from modulon.cmf.growth.backends.gpu import GpuBackend

    return GpuBackend(gpu)


backend_for: Callable[[Device], Backend] = picker(cpu=CpuBackend, gpu=_gpu, python=PythonBackend)
