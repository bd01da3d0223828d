"""The code that runs AES on each kind of device. `protocol.py` says what each back end does."""

from collections.abc import Callable

from modulon.aes.backends.cpu import CpuBackend
from modulon.aes.backends.protocol import Backend
from modulon.aes.backends.python import PythonBackend
from modulon.device.backends import picker
from modulon.device.base import Device
from modulon.device.gpu import Gpu


def _gpu(gpu: Gpu) -> Backend:
    from modulon.aes.backends.gpu import GpuBackend

    return GpuBackend(gpu)


backend_for: Callable[[Device], Backend] = picker(cpu=CpuBackend, gpu=_gpu, python=PythonBackend)
