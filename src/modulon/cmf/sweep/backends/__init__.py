"""The parts of a search that depend on the device."""

from collections.abc import Callable

from modulon.cmf.sweep.backends.cpu import CpuBackend
from modulon.cmf.sweep.backends.gpu import GpuBackend
from modulon.cmf.sweep.backends.protocol import Backend
from modulon.device.backends import picker
from modulon.device.base import Device

backend_for: Callable[[Device], Backend] = picker(cpu=CpuBackend, gpu=GpuBackend, python=CpuBackend)
