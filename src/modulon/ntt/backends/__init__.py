"""The back ends that run transforms and products on each kind of device."""

from collections.abc import Callable

from modulon.device.backends import picker
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.ntt.backends.cpu import CpuBackend
from modulon.ntt.backends.protocol import Backend
from modulon.ntt.backends.python import PythonBackend


def _gpu(gpu: Gpu) -> Backend:
    from modulon.ntt.backends.gpu import GpuBackend

    return GpuBackend(gpu)


backend_for: Callable[[Device], Backend] = picker(cpu=CpuBackend, gpu=_gpu, python=PythonBackend)
