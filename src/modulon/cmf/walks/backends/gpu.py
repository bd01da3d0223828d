"""Walks on a GPU, by `modulon.rns.recurrences`. Every product is exact, the samples' too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
from flint import fmpz, fmpz_mat, fmpz_poly

from modulon.cmf.walks import batches, matrices
from modulon.cmf.walks.backends.cpu import CpuBackend
from modulon.cmf.walks.backends.protocol import Evaluation, Factors, ProductRequest, ValueRequest
from modulon.cmf.walks.batches import Item, Result
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.values import Difference, Value
from modulon.cmf.walks.walk import Walk
from modulon.device import registry
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu
from modulon.rns import recurrences

# A GPU gives each gcd one thread, which takes as long as FLINT does over a pair for each 32 limbs.
_LIMBS_PER_PAIR = 32


class GpuBackend:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def factor_lists(self, requests: Sequence[ProductRequest]) -> Iterator[list[Factors]]:
        segments = []
        for step, cuts, _ in requests:
            unit = fmpz_mat(matrices.identity(step.size, 1))
            segments += [_Segment(step, x, y - x, unit, unit) for x, y in pairwise(cuts)]
        found = iter(_on_each(segments, self._gpu, _integer_matrices))
        return ([[next(found)] for _ in request.cuts[1:]] for request in requests)

    def segments(self, step: Step) -> Callable[[int, int], Factors]:
        return CpuBackend(registry.host()).segments(step)  # one walk cannot fill a GPU

    def evaluate(self, requests: Sequence[ValueRequest]) -> Iterator[Evaluation]:
        to_samples = [_Segment.of(x.walk, *sample) for x in requests for sample in x.samples]
        to_depths = [_Segment.of(x.walk, x.depth, x.walk.columns) for x in requests]
        later = iter(_on_each(to_samples, self._gpu, _integer_matrices))
        for request, (p, q) in zip(requests, fractions(to_depths, self._gpu), strict=True):
            yield Evaluation(p, q, partial(_differences, [*islice(later, len(request.samples))]))

    def map_batches(
        self, work: Callable[[range], Result], count: int, depth: int
    ) -> Iterator[Result]:
        size = batches.gpu_batch_size(depth)
        return (work(range(k, min(k + size, count))) for k in range(0, count, size))

    def map_items(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return batches.map_items(work, items)


class _Segment(NamedTuple):
    """The product rows T(start) ... T(start + length - 1) columns, of a step's integer matrix."""

    step: Step
    start: int
    length: int
    rows: fmpz_mat
    columns: fmpz_mat

    @staticmethod
    def of(walk: Walk, depth: int, columns: fmpz_mat) -> _Segment:
        """Return the walk to a depth. Of two equal columns, only one is multiplied."""
        distinct = [row[: 1 if walk.reads_one_column else 2] for row in columns.tolist()]
        return _Segment(walk.step, 0, depth, walk.rows, fmpz_mat(distinct))

    def group(self) -> tuple[int, ...]:
        """Return a key that is the same for segments of one shape and of about one size.

        Those share arrays on the GPU, in which padding takes a few times their size at most.
        """
        step, _, length, rows, columns = self
        sizes = (
            max(entry.length() for entry in chain(*step.matrix)) // 8,
            max(entry.height_bits() for entry in chain(*step.matrix)) // 64,
            max(x.bit_length() for x in (*rows.entries(), *columns.entries())) // 64,
        )
        return length, rows.nrows(), step.size, columns.ncols(), *(x.bit_length() for x in sizes)


def fractions(segments: Sequence[_Segment], gpu: Gpu) -> list[tuple[int | fmpz, int | fmpz]]:
    """Return the first and last entry of each product as p and q in lowest terms, with q >= 0."""
    return _on_each(segments, gpu, _lowest_terms)


def _on_each(
    segments: Sequence[_Segment], gpu: Gpu, fetch: Callable[[DeviceArray], Sequence[Result]]
) -> list[Result]:
    """Multiply the segments in groups, and return in their order what `fetch` makes of each."""
    groups = defaultdict(list)
    for index, segment in enumerate(segments):
        groups[segment.group()].append(index)
    found: dict[int, Result] = {}
    for indices in groups.values():
        group = [segments[index] for index in indices]
        walks = recurrences.Walks.of(
            gpu,
            [matrices.entrywise(fmpz_poly.coeffs, one.step.matrix) for one in group],
            [one.start for one in group],
            [one.rows.tolist() for one in group],
            [one.columns.tolist() for one in group],
        )
        for members, products in recurrences.products(walks, group[0].length):
            found.update(zip(np.take(indices, members).tolist(), fetch(products), strict=True))
    return [found[index] for index in range(len(segments))]


def _integer_matrices(products: DeviceArray) -> list[fmpz_mat]:
    return [*map(fmpz_mat, recurrences.to_ints(products).tolist())]


def _lowest_terms(products: DeviceArray) -> list[tuple[int | fmpz, int | fmpz]]:
    if products.shape[-1] <= _LIMBS_PER_PAIR * len(products):
        with suppress(MemoryError):  # another process has filled the GPU since
            return [*map(tuple, recurrences.to_ints(recurrences.lowest_terms(products)).tolist())]
    return [Value.of(matrix).reduced() for matrix in _integer_matrices(products)]


def _differences(later: list[fmpz_mat], value: Value) -> list[Difference]:
    return [value.difference_to(Value.of(matrix)) for matrix in later]
