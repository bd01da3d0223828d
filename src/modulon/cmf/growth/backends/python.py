"""Screens formulas on the reference, one at a time."""

from modulon.cmf.growth import reference
from modulon.cmf.growth.backends.protocol import Flags, Terms
from modulon.device.base import Device, record_reference


class PythonBackend:
    def __init__(self, device: Device) -> None:
        self.device = device

    def screen(self, a: Terms, b: Terms, passed: Flags) -> None:
        record_reference("cmf.growth.reference")
        passed[:] = [*map(reference.may_reduce, a.tolist(), b.tolist())]
