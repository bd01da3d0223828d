"""A search on the host, by the CPU's kernels or the Python reference."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.classifier.batch import Batch
from modulon.cmf.classifier.jobs import Jobs
from modulon.cmf.growth.screen import may_reduce
from modulon.cmf.sweep import field_walks
from modulon.cmf.sweep.backends.protocol import HostWork, Screen
from modulon.cmf.sweep.inputs import spaces
from modulon.cmf.sweep.inputs.sources import FamilySource, FieldSource
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.tape.tape import Tape
from modulon.cmf.walks import products
from modulon.cmf.walks.batches import MAX_BATCH
from modulon.device import cores, memory, registry
from modulon.device.base import Device
from modulon.parallel.lazy_pool import Item, LazyPool
from modulon.parallel.workers import Value

_FLOAT_PASS_BYTES = 2 << 20
_SCREEN_BYTES = 2 << 20  # of terms, which then stay in the processor's caches
_DIRECTIONS_PER_CORE = 2048  # of 2 x 2 walks at depth 200
_WALKS_PER_RANKED = 50
MAX_DIRECTIONS = 1 << 15  # in a batch, whose steps are all held at once
_LONGEST_BATCH_SECONDS = 5  # progress is shown and saved only between batches
_N_SAMPLED = 32  # enough to tell long steps from short ones


class CpuBackend:
    n_workers = 1  # the executor forks a copy of it for each core
    wants_recheck = False

    def __init__(self, device: Device) -> None:
        self._device, self.has_kernels = device, device.kind != "python"

    def exact_batch_sizes(self, depth: int) -> tuple[int, int]:
        return 1, MAX_BATCH

    def direction_batch_sizes(self, plan: Plan, is_shared: bool) -> tuple[int, int]:
        if not is_shared:
            return 1, MAX_DIRECTIONS
        seconds = field_walks.costs(plan, _N_SAMPLED).alone_seconds
        return shared_batch_sizes(plan, seconds, MAX_DIRECTIONS)

    def take_small_walks(self, plan: Plan, batch: Batch, endless: Jobs) -> Jobs:
        return endless

    def classifier(self, pool: LazyPool[Plan]) -> None:
        return None

    def screen(self, plan: Plan) -> Screen:
        return partial(screen_from_host, plan, self._device)

    def float_pass_device(self, tape: Tape, n_steps: int) -> Device:
        return self._device

    def float_pass_bytes(self) -> int:
        return _FLOAT_PASS_BYTES

    def map_on_host(
        self, pool: LazyPool[Plan], work: HostWork[Item, Value], items: list[Item]
    ) -> list[Value]:
        with products.kernel_unchanged():  # `last_kernel` goes on naming the device's own work
            return pool.map(partial(_on_host, work, self.has_kernels), items)


def _on_host(work: HostWork[Item, Value], has_kernels: bool, plan: Plan, item: Item) -> Value:
    return work(plan, registry.host() if has_kernels else registry.get("python"), item)


def screen_from_host(plan: Plan, device: Device, indices: Indices) -> NDArray[np.bool_]:
    """Screen members whose terms NumPy makes. One whose terms are too large is flagged."""
    source, flags = plan.source, np.ones(len(indices), bool)
    assert isinstance(source, FamilySource)
    for run in memory.cut(len(indices), 8 * sum(source.integer_terms.widths), _SCREEN_BYTES):
        points = spaces.coordinates(plan.space, indices[run], len(source.names))
        a, b, fit = source.integer_terms.of(points)
        flags[run][fit] = may_reduce(a[fit], b[fit], device)
    return flags


def shared_batch_sizes(plan: Plan, walk_seconds: float, most: int) -> tuple[int, int]:
    """Size the first and the largest batch of a field's walks, given a core's time for each."""
    assert isinstance(plan.source, FieldSource)
    work = (plan.depth / 200 * plan.source.field.size / 2) ** 2
    count = cores.threads() * max(1, int(_DIRECTIONS_PER_CORE / max(work, 1)))
    # The exact pass measures the best of the first batch, and that should be a small part of it.
    count = max(count, min(_WALKS_PER_RANKED * (plan.top or 1), 4 * count))
    most = min(most, cores.threads() * math.ceil(_LONGEST_BATCH_SECONDS / walk_seconds))
    return min(count, most), most
