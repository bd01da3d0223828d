"""Walks on a GPU, by `modulon.rns.recurrences`. Every product is exact, the samples' too.

The Python of a large batch takes far longer than its kernels. So worker processes run it, a chunk
of walks to a job, and the calling thread only passes their packed requests to the GPU.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain, pairwise
from typing import TypeAlias

import numpy as np
from flint import fmpz_mat, fmpz_poly

from modulon.cmf.walks import matrices
from modulon.cmf.walks.backends import gpu_values, packing
from modulon.cmf.walks.backends.cpu import CpuBackend
from modulon.cmf.walks.backends.packing import Found, Pack, Shape
from modulon.cmf.walks.backends.protocol import (
    Evaluation,
    Factors,
    ProductRequest,
    ValueRequest,
    Work,
)
from modulon.cmf.walks.batches import Item, Result
from modulon.cmf.walks.steps import Step
from modulon.device import compiling, registry
from modulon.device.base import recent, record_kernel
from modulon.device.gpu import Gpu
from modulon.parallel import forks, jobs
from modulon.parallel.lazy_pool import Context, LazyPool
from modulon.rns import recurrences

_Question: TypeAlias = dict[Shape, Pack]
_Answer: TypeAlias = list[Found] | None
"""It is None while the GPU's kernels are being compiled."""

_MOST_WALKS_HERE = 64  # so few do not repay forking
_CHUNK_WALKS = 8, 64  # the fewest and the most in one job
_CHUNKS_PER_PROCESS = 8
_WALKS_PER_PROCESS = 1024  # in one batch, at whose ends the workers wait for the GPU
_STEPS_PER_PROCESS = 1 << 20


class GpuBackend:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def factor_lists(self, requests: Sequence[ProductRequest]) -> Iterator[list[Factors]]:
        segments = [(step, *ends) for step, cuts, _ in requests for ends in pairwise(cuts)]
        found = iter(self._products(segments))
        return ([[next(found)] for _ in request.cuts[1:]] for request in requests)

    def segments(self, step: Step) -> Callable[[int, int], Factors]:
        return CpuBackend(registry.host()).segments(step)  # one walk cannot fill a GPU

    def evaluate(self, requests: Sequence[ValueRequest]) -> Iterator[Evaluation]:
        return jobs.run_here(_evaluating(requests), lambda x: gpu_values.answers(self._gpu, [x])[0])

    def job_batch_size(self, depth: int) -> int:
        each = min(max(1, _STEPS_PER_PROCESS // max(depth, 1)), _WALKS_PER_PROCESS)
        return each * max(1, forks.n_possible())

    def map_batches(
        self, work: Callable[[range], Result], count: int, depth: int
    ) -> Iterator[Result]:
        size = self.job_batch_size(depth)
        return (work(range(k, min(k + size, count))) for k in range(0, count, size))

    def map_jobs(
        self, pool: LazyPool[Context], work: Work[Context, Item, Result], items: Sequence[Item]
    ) -> list[Result]:
        is_few, n_processes, kernel = len(items) <= _MOST_WALKS_HERE, forks.n_possible(), None

        def serve(questions: list[_Question]) -> Sequence[_Answer]:
            nonlocal kernel
            waiting = nullcontext() if is_few else compiling.without_waiting()
            with suppress(compiling.StillCompiling), waiting:
                found = gpu_values.answers(self._gpu, questions, is_repeated=not is_few)
                kernel = recent.kernel
                return found
            return [None] * len(questions)

        if is_few or n_processes < 2:
            found = [jobs.run_here(_packing(work, items, pool.context), lambda x: serve([x])[0])]
        else:
            size = int(np.clip(len(items) // (_CHUNKS_PER_PROCESS * n_processes), *_CHUNK_WALKS))
            chunks = (items[k : k + size] for k in range(0, len(items), size))
            found = pool.map_jobs([partial(_packing, work, chunk) for chunk in chunks], serve)
        if kernel:
            record_kernel(kernel)  # and not one that the host ran after it
        return [*chain(*found)]

    def _products(self, segments: list[tuple[Step, int, int]]) -> list[fmpz_mat]:
        """Return T(start) ... T(stop - 1) for each step, start and stop."""
        groups = defaultdict(list)
        for index, (step, start, stop) in enumerate(segments):
            lengths = packing.length_classes([*chain(*step.matrix)], [1])
            groups[stop - start, step.size, lengths].append(index)
        found: dict[int, fmpz_mat] = {}
        for (depth, size, _), indices in groups.items():
            steps = [matrices.entrywise(fmpz_poly.coeffs, segments[k][0].matrix) for k in indices]
            starts, units = (
                [segments[k][1] for k in indices],
                [matrices.identity(size, 1)] * len(steps),
            )
            walks = recurrences.Walks.of(self._gpu, steps, starts, units, units)
            for members, products in recurrences.products(walks, depth):
                integers = map(fmpz_mat, recurrences.to_ints(products).tolist())
                found.update(zip(np.take(indices, members).tolist(), integers, strict=True))
        return [found[index] for index in range(len(segments))]


def _packing(
    work: Work[Context, Item, Result], items: Sequence[Item], context: Context
) -> jobs.Job[_Question, _Answer, list[Result]]:
    """Run the job of some items, turning its requests into questions for a GPU."""
    host = registry.host()
    job = work(context, host, items)
    try:
        requests = next(job)
        while True:
            # A walk without samples freezes, at a depth of its own, so it would share no launch.
            on_gpu = yield from _evaluating([x for x in requests if x.samples])
            on_host = CpuBackend(host).evaluate([x for x in requests if not x.samples])
            requests = job.send(map(next, [on_gpu if x.samples else on_host for x in requests]))
    except StopIteration as end:
        results: list[Result] = end.value
        return results


def _evaluating(
    requests: Sequence[ValueRequest],
) -> jobs.Job[_Question, _Answer, Iterator[Evaluation]]:
    packs, places = packing.packed(requests)
    found = (yield packs) if packs else []
    if found is None:
        return CpuBackend(registry.host()).evaluate(requests)
    return (packing.evaluation(found[place]) for place in places)
