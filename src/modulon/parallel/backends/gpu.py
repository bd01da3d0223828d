"""Workers that drive a GPU, each from its own thread and with its own queue."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from modulon.device import registry
from modulon.device.array_types import Untyped
from modulon.device.base import Device
from modulon.device.gpu import Gpu


class GpuBackend:
    batch_seconds = 1.0
    holds_gil = False

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        # Queues are used again, because the memory that a GPU's allocator holds is tied to one.
        self._spare_queues: list[Untyped] = []

    def all_alike(self, *, needs_fp64: bool) -> list[Device]:
        """Where OpenCL lists both GPUs and processors, the two count as different kinds."""
        own = self._gpu
        alike = [gpu for gpu in registry.gpus(own.kind) if gpu.target.on_cpu == own.target.on_cpu]
        able: list[Device] = [gpu for gpu in alike if gpu.has_fp64 or not needs_fp64]
        if not able:
            own.require_fp64("this job")
        return able

    def thread_context(self) -> AbstractContextManager[None]:
        self._gpu.wait()
        return self._own_queue()

    @contextmanager
    def _own_queue(self) -> Iterator[None]:
        try:
            queue = self._spare_queues.pop()
        except IndexError:
            queue = self._gpu.new_queue()
        with self._gpu.using(queue):
            yield
        self._spare_queues.append(queue)
