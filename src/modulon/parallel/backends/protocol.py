"""The interface between the pools and a worker's device."""

from contextlib import AbstractContextManager
from typing import Protocol

from modulon.device.base import Device


class Backend(Protocol):
    batch_seconds: float
    """A batch is sized to take about this long."""
    holds_gil: bool
    """Whether a worker keeps the GIL while it works, so that only processes can work at once."""

    def all_alike(self, *, needs_fp64: bool) -> list[Device]:
        """List the devices of this one's kind, with it among them unless it lacks doubles."""

    def thread_context(self) -> AbstractContextManager[None]:
        """Finish the caller's work on the device, and return a context for a worker's thread."""
