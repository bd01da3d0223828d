"""The range check in NumPy, which needs no compiled extension."""

from collections.abc import Callable
from dataclasses import dataclass

from modulon.device.array_types import Array, on_host
from modulon.device.base import Device


@dataclass
class PythonBackend:
    device: Device

    def check_range(self, array: Array, bound: int) -> Callable[[], bool]:
        entries = on_host(array)
        return lambda: int(entries.min()) >= 0 and int(entries.max()) < bound
