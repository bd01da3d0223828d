"""A search on a GPU, which leaves the work that needs FLINT to a pool of processes."""

from modulon.cmf.floats.backends.gpu import compiles
from modulon.cmf.sweep.backends.cpu import CpuBackend, first_direction_batch
from modulon.cmf.sweep.backends.gpu_classifier import GpuClassifier
from modulon.cmf.sweep.backends.protocol import HostWork
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.tape.tape import Tape
from modulon.cmf.walks.batches import MAX_BATCH, gpu_batch_size
from modulon.device import memory, registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.parallel.lazy_pool import Item, LazyPool
from modulon.parallel.workers import Value

_MAX_DIRECTIONS = 1 << 18  # in a batch, whose steps are all held at once
_FLOAT_PASS_BYTES = 192 << 20  # a GPU needs many walks at once, for its threads to end together
# The cores finish fewer operations than this in two words before the GPU's kernel is compiled.
_LEAST_TWO_WORD_OPERATIONS = 1 << 35


class GpuBackend:
    n_workers = 2  # while one's kernels run, the other prepares its batch or reads its results
    wants_recheck = has_kernels = True

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def exact_batch_sizes(self, depth: int) -> tuple[int, int]:
        return gpu_batch_size(depth), MAX_BATCH

    def direction_batch_sizes(self, plan: Plan) -> tuple[int, int]:
        return min(2 * first_direction_batch(plan), _MAX_DIRECTIONS), _MAX_DIRECTIONS

    def classifier(self, pool: LazyPool[Plan]) -> GpuClassifier:
        return GpuClassifier(self._gpu, pool)

    def float_pass_device(self, tape: Tape, n_steps: int) -> Device:
        repays = tape.layout.words == 1 or n_steps * tape.n_operations >= _LEAST_TWO_WORD_OPERATIONS
        return self._gpu if repays and compiles(tape) else registry.host()

    def float_pass_bytes(self) -> int:
        return min(_FLOAT_PASS_BYTES, memory.room(self._gpu, 1 / 16) or _FLOAT_PASS_BYTES)

    def map_on_host(
        self, pool: LazyPool[Plan], work: HostWork[Item, Value], items: list[Item]
    ) -> list[Value]:
        return CpuBackend(registry.host()).map_on_host(pool, work, items)
