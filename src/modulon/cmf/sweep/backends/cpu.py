"""A search on the host, by the CPU's kernels or the Python reference."""

from modulon.cmf.sweep.backends.protocol import HostWork
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.tape.tape import Tape
from modulon.cmf.walks.batches import MAX_BATCH
from modulon.device.base import Device
from modulon.parallel.lazy_pool import Item, LazyPool
from modulon.parallel.workers import Value

_FLOAT_PASS_BYTES = 2 << 20


class CpuBackend:
    n_workers = 1  # the executor forks a copy of it for each core
    wants_recheck = False

    def __init__(self, device: Device) -> None:
        self._device = device

    def exact_batch_sizes(self, depth: int) -> tuple[int, int]:
        return 1, MAX_BATCH

    def classifier(self, pool: LazyPool[Plan]) -> None:
        return None

    def float_pass_device(self, tape: Tape, n_steps: int) -> Device:
        return self._device

    def float_pass_bytes(self) -> int:
        return _FLOAT_PASS_BYTES

    def map_on_host(
        self, pool: LazyPool[Plan], work: HostWork[Item, Value], items: list[Item]
    ) -> list[Value]:
        return [work(pool.context, self._device, item) for item in items]
