"""Multiplies a field's steps to the depth on a GPU, by `modulon.rns.recurrences`."""

from collections.abc import Iterator

import numpy as np

from modulon.cmf.classifier.backends import cpu_steps
from modulon.cmf.classifier.backends.protocol import Run
from modulon.cmf.classifier.jobs import MAX_PRODUCT_BITS, Indices, Jobs
from modulon.device import compiling, cores, memory
from modulon.device.gpu import Gpu
from modulon.rns import recurrences

_RUN_BYTES = 96 << 20  # of products
# A core's time for a product is about size^2 bits^2 times this. It is worth sending only if that
# is more than reading the GPU's result, and a batch only if it saves every core the time of the
# GPU's launches.
_CORE_SECONDS = 1.5e-14
_LEAST_WALK_SECONDS, _LEAST_RUN_SECONDS = 40e-6, 0.03


class GpuBackend:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def runs(self, jobs: Jobs, step_bits: Indices, depth: int) -> Iterator[Run]:
        size, bits = jobs.steps.rule.size, step_bits * depth
        seconds = _CORE_SECONDS * size**2 * bits.astype(float) ** 2
        is_sent = bits <= MAX_PRODUCT_BITS
        if not self._gpu.target.on_cpu:  # there a GPU's kernels never pay, and are run to be tested
            is_sent &= seconds > _LEAST_WALK_SECONDS
            is_sent &= seconds[is_sent].sum() > _LEAST_RUN_SECONDS * cores.threads()
        sent = np.flatnonzero(is_sent)
        sent = sent[np.argsort(bits[sent], kind="stable")]
        yield Run(np.flatnonzero(~is_sent))
        budget = min(_RUN_BYTES, memory.room(self._gpu, 1 / 64) or _RUN_BYTES)
        totals = np.cumsum(bits[sent] * size**2 // 8) // budget
        lacking: compiling.StillCompiling | None = None
        for places in np.split(sent, np.flatnonzero(np.diff(totals)) + 1) if len(sent) else ():
            runs = [Run(places)]
            if not (lacking and lacking.is_under_way()):
                try:
                    with compiling.without_waiting():
                        runs = [*self._products(jobs[places], places, depth)]
                except compiling.StillCompiling as refusal:
                    lacking = refusal.with_traceback(None)
            yield from runs

    def _products(self, jobs: Jobs, places: Indices, depth: int) -> Iterator[Run]:
        gpu, size, count = self._gpu, jobs.steps.rule.size, len(jobs)
        steps = cpu_steps.padded(jobs)
        unit = gpu.upload(np.tile(np.eye(size, dtype=np.uint32)[..., None], (count, 1, 1, 1)))
        walks = recurrences.Walks(gpu.upload(steps), gpu.zeros(count, np.uint32), unit, unit)
        for members, products in recurrences.products(walks, depth):
            yield Run(places[members], gpu.download_later(products)())
