"""Workers on the host, whether they run the CPU's kernels or the Python reference."""

from contextlib import AbstractContextManager, nullcontext

from modulon.device.base import Device


class CpuBackend:
    batch_seconds = 0.05
    holds_gil = True

    def __init__(self, device: Device) -> None:
        self._device = device

    def all_alike(self, *, needs_fp64: bool) -> list[Device]:
        return [self._device]

    def thread_context(self) -> AbstractContextManager[None]:
        return nullcontext()
