"""The parts of a search that depend on the device."""

from collections.abc import Callable

from modulon.cmf.sweep.backends.cpu import CpuBackend
from modulon.cmf.sweep.backends.protocol import Backend
from modulon.device.backends import picker
from modulon.device.base import Device
from modulon.device.gpu import Gpu


def _gpu(gpu: Gpu) -> Backend:
    from modulon.cmf.sweep.backends.gpu import GpuBackend

    return GpuBackend(gpu)


backend_for: Callable[[Device], Backend] = picker(cpu=CpuBackend, gpu=_gpu, python=CpuBackend)
