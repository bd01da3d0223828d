"""The one place where a device decides which back end of an algorithm runs."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from modulon.device.base import Device
from modulon.device.gpu import Gpu

Backend = TypeVar("Backend")


def picker(
    *,
    cpu: Callable[[Device], Backend],
    gpu: Callable[[Gpu], Backend],
    python: Callable[[Device], Backend],
) -> Callable[[Device], Backend]:
    """Make a folder's `backend_for`, given what makes its back end for each kind of device.

    A back end is made once for each device, and shared by all threads. Each folder imports its GPU
    code inside `gpu`, so that a program without a GPU starts sooner.
    """

    @cache
    def backend_for(device: Device) -> Backend:
        if isinstance(device, Gpu):
            return gpu(device)
        return python(device) if device.kind == "python" else cpu(device)

    return backend_for
