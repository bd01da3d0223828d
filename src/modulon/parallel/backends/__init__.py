"""What a pool needs to know about a worker's device."""

from collections.abc import Callable

from modulon.device.backends import picker
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.parallel.backends.cpu import CpuBackend
from modulon.parallel.backends.protocol import Backend


def _gpu(gpu: Gpu) -> Backend:
    from modulon.parallel.backends.gpu import GpuBackend

    return GpuBackend(gpu)


backend_for: Callable[[Device], Backend] = picker(cpu=CpuBackend, gpu=_gpu, python=CpuBackend)
