"""What the ``cpu`` and ``python`` back ends share: reading values from a walk's factors.

p/q at depth N is exact. Delta also needs the distance to the value at depth 2N, but only to a few
digits. So the second half of the walk is multiplied in balls, whose precision is raised until those
digits are certain.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

from flint import arb, arb_mat, fmpz_mat

from modulon.cmf.precision import working_precision
from modulon.cmf.walks import batches
from modulon.cmf.walks.backends.protocol import (
    Evaluation,
    Factors,
    ProductRequest,
    ValueRequest,
    Work,
)
from modulon.cmf.walks.batches import Item, Result
from modulon.cmf.walks.product_tree import Factor, multiply, multiply_primitive
from modulon.cmf.walks.values import WORKING_BITS, Difference, Value, are_accurate
from modulon.device.base import Device
from modulon.parallel import jobs
from modulon.parallel.lazy_pool import Context, LazyPool


class HostBackend(ABC):
    """A back end whose batches run in worker processes, one to a core."""

    def __init__(self, device: Device) -> None:
        self._device = device

    @abstractmethod
    def factor_lists(self, requests: Sequence[ProductRequest]) -> Iterator[list[Factors]]: ...

    def evaluate(self, requests: Sequence[ValueRequest]) -> Iterator[Evaluation]:
        products = [ProductRequest(x.walk.step, [0, x.depth, *_sample_depths(x)]) for x in requests]
        return map(_evaluation, requests, self.factor_lists(products))

    def job_batch_size(self, depth: int) -> int:
        return 1

    def map_batches(
        self, work: Callable[[range], Result], count: int, depth: int
    ) -> Iterator[Result]:
        return batches.map_batches(work, count, depth, self._device)

    def map_jobs(
        self, pool: LazyPool[Context], work: Work[Context, Item, Result], items: Sequence[Item]
    ) -> list[Result]:
        job = work(pool.context, self._device, items)  # the other cores have batches of their own
        return jobs.run_here(job, self.evaluate)


def _sample_depths(request: ValueRequest) -> list[int]:
    return sorted({sample.depth for sample in request.samples})


def _evaluation(request: ValueRequest, segments: list[Factors]) -> Evaluation:
    walk, (first, *rest) = request.walk, segments[0]
    rows = multiply_primitive([walk.rows * first, *rest])
    p, q = Value.of(rows * walk.columns).reduced()
    return Evaluation(p, q, partial(_differences, request, rows, segments[1:]))


def _differences(
    request: ValueRequest, rows: fmpz_mat, segments: list[Factors], value: Value
) -> list[Difference]:
    """`rows` are the walk's two rows at its depth, and `segments` lead on to the samples."""
    (walk, depth, samples), stops = request, _sample_depths(request)
    if walk.reads_one_column:  # then the leading digits cancel here, exactly, and not in the balls
        rows = fmpz_mat([[value.q, -value.p], [0, 1]]) * rows

    def multiplied_as(kind: Callable[[fmpz_mat], Factor]) -> list[Difference]:
        """Compute the differences in matrices of balls, or of integers."""
        products = (multiply([*map(kind, factors)]) for factors in segments)
        _, *later_rows = accumulate(products, operator.mul, initial=kind(rows))
        differences = []
        for stop, columns in samples:
            later = operator.mul(later_rows[stops.index(stop)], kind(columns))
            top, q = later[0, 0], later[1, 1]
            if not walk.reads_one_column:
                top = value.q * top - value.p * q
            differences.append(Difference(arb(top) / (arb(q) * value.q), arb(q)))
        return differences

    bits, exact_bits = 192, depth * walk.step.bound_bits(2 * depth)
    while 4 * bits <= exact_bits:
        with working_precision(bits):
            differences = multiplied_as(arb_mat)
        if are_accurate(differences, value):
            return differences
        bits *= 4
    with working_precision(max(bits, WORKING_BITS)):
        return multiplied_as(fmpz_mat)
