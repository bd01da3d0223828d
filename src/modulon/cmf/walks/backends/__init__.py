"""The back ends that multiply the steps of walks."""

from collections.abc import Callable

from modulon.cmf.walks.backends.cpu import CpuBackend
from modulon.cmf.walks.backends.gpu import GpuBackend
from modulon.cmf.walks.backends.protocol import Backend
from modulon.cmf.walks.backends.python import PythonBackend
from modulon.device.backends import picker
from modulon.device.base import Device

backend_for: Callable[[Device], Backend] = picker(
    cpu=CpuBackend, gpu=GpuBackend, python=PythonBackend
)
