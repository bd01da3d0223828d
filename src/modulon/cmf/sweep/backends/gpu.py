"""A search on a GPU, which leaves the work that needs FLINT to a pool of processes."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.classifier.batch import Batch
from modulon.cmf.classifier.jobs import Jobs, State
from modulon.cmf.floats.backends.gpu import compiles
from modulon.cmf.sweep import field_walks
from modulon.cmf.sweep.backends.cpu import (
    MAX_DIRECTIONS,
    CpuBackend,
    screen_from_host,
    shared_batch_sizes,
)
from modulon.cmf.sweep.backends.gpu_classifier import GpuClassification, GpuClassifier, full_batch
from modulon.cmf.sweep.backends.gpu_members import GridScreen
from modulon.cmf.sweep.backends.protocol import HostWork, Screen
from modulon.cmf.sweep.inputs.sources import FamilySource
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.tape.tape import Tape
from modulon.cmf.walks import products
from modulon.cmf.walks.batches import MAX_BATCH, gpu_batch_size
from modulon.device import compiling, cores, memory, registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.parallel.lazy_pool import Item, LazyPool
from modulon.parallel.workers import Value

_FIRST_BATCH_SECONDS = 2  # of the work that a batch of a field's walks leaves to the cores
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

    def direction_batch_sizes(self, plan: Plan, is_shared: bool) -> tuple[int, int]:
        # The float pass and small walks take a thread each. A batch that was sized by its time
        # alone might never have enough of them to fill the GPU.
        is_card, full = not self._gpu.target.on_cpu, full_batch(plan.depth)
        if is_card and plan.filter:
            return full, field_walks.MAX_BATCH
        costs = field_walks.costs(plan)
        has_small_walks = is_card and costs.has_small_walks
        most = field_walks.MAX_BATCH if has_small_walks else MAX_DIRECTIONS
        least, most = shared_batch_sizes(plan, costs.left_seconds, most)
        if has_small_walks:
            count = int(_FIRST_BATCH_SECONDS * cores.threads() / costs.left_seconds)
            least = min(max(least, min(count, full)), most)
        return least, most

    def take_small_walks(self, plan: Plan, batch: Batch, endless: Jobs) -> Jobs:
        is_small = field_walks.are_small(plan, batch, endless)
        places, positions = np.flatnonzero(is_small), endless.numbers[:, 0]
        # On a processor a GPU's kernels never pay, and are run to be tested.
        if len(places) < (1 if self._gpu.target.on_cpu else field_walks.LEAST_SMALL_WALKS):
            return endless
        is_left = ~is_small

        def on_gpu(run: slice) -> None:
            found, some = GpuClassification(self._gpu, plan, len(batch.step_bits)), places[run]
            found.add_steps(endless[some], batch.step_bits)
            verdicts = found.verdicts(positions[some])
            if len(decided := some[verdicts.states != State.UNDECIDED][:1]):
                batch.check(endless[decided], found.verdicts(positions[decided]))
            batch.record(positions[some], verdicts)
            is_left[some] = verdicts.states == State.UNDECIDED

        def on_host(run: slice) -> None:
            batch.classify(positions[places[run]], endless[places[run]])

        compiling.on_gpu_when_ready(len(places), on_gpu, on_host, cores.threads())
        return endless[np.flatnonzero(is_left)]

    def classifier(self, pool: LazyPool[Plan]) -> GpuClassifier:
        return GpuClassifier(self._gpu, pool)

    def screen(self, plan: Plan) -> Screen:
        assert isinstance(plan.source, FamilySource)
        grid = GridScreen.of(self._gpu, plan.source.integer_terms, plan.space)
        if grid is None:
            return partial(screen_from_host, plan, self._gpu)

        def screen(indices: Indices) -> NDArray[np.bool_]:
            flags = grid.may_reduce(indices)
            with products.kernel_unchanged():  # the host's screen also looks at the factors of b
                flags[flags] = screen_from_host(plan, registry.host(), indices[flags])
            return flags

        return screen

    def float_pass_device(self, tape: Tape, n_steps: int) -> Device:
        repays = tape.layout.words == 1 or n_steps * tape.n_operations >= _LEAST_TWO_WORD_OPERATIONS
        return self._gpu if repays and compiles(tape) else registry.host()

    def float_pass_bytes(self) -> int:
        return min(_FLOAT_PASS_BYTES, memory.room(self._gpu, 1 / 16) or _FLOAT_PASS_BYTES)

    def map_on_host(
        self, pool: LazyPool[Plan], work: HostWork[Item, Value], items: list[Item]
    ) -> list[Value]:
        return CpuBackend(registry.host()).map_on_host(pool, work, items)
