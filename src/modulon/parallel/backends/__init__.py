"""What a pool needs to know about a worker's device."""

from collections.abc import Callable

from modulon.device.backends import picker
from modulon.device.base import Device
from modulon.parallel.backends.cpu import CpuBackend
from modulon.parallel.backends.gpu import GpuBackend
from modulon.parallel.backends.protocol import Backend

backend_for: Callable[[Device], Backend] = picker(cpu=CpuBackend, gpu=GpuBackend, python=CpuBackend)
