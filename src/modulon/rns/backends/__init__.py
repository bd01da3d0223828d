"""The code that does residue arithmetic on each kind of device."""

from collections.abc import Callable

from modulon.device.backends import picker
from modulon.device.base import Device
from modulon.rns.backends.cpu import CpuBackend
from modulon.rns.backends.gpu import GpuBackend
from modulon.rns.backends.protocol import Backend
from modulon.rns.backends.python import PythonBackend

backend_for: Callable[[Device], Backend] = picker(
    cpu=CpuBackend, gpu=GpuBackend, python=PythonBackend
)
