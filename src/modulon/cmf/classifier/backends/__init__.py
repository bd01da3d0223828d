"""The devices that take a field's walks to their depth. `cpu.Kernels` does all the rest."""

from collections.abc import Callable

from modulon.cmf.classifier.backends.cpu import CpuBackend
from modulon.cmf.classifier.backends.protocol import Backend
from modulon.device.backends import picker
from modulon.device.base import Device
from modulon.device.gpu import Gpu


def _gpu(gpu: Gpu) -> Backend:
    from modulon.cmf.classifier.backends.gpu import GpuBackend

    return GpuBackend(gpu)


backend_for: Callable[[Device], Backend] = picker(cpu=CpuBackend, gpu=_gpu, python=CpuBackend)
