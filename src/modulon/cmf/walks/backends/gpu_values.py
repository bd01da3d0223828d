"""Answers packed requests on a GPU: p/q in lowest terms, and its distances to the samples."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.walks.backends import packing
from modulon.cmf.walks.backends.packing import LEADING_WORDS, Found, Pack, Shape
from modulon.device import memory
from modulon.device.array_types import DeviceArray, HostArray
from modulon.device.gpu import Gpu
from modulon.device.program import Program, Target
from modulon.rns import recurrences

# A GPU gives each gcd one thread, which takes as long as FLINT does over a pair for each 32 limbs.
_LIMBS_PER_PAIR = 32
_LAUNCH_PRODUCTS = 1 << 38  # These take some 0.2 s. Ctrl-C acts only between launches.
_MOST_COLUMN_BYTES = 1 << 28

_PROGRAM = Program("cmf/walks/kernels/differences.cu", {"THREADS": 128})


def programs(target: Target) -> list[Program]:
    return [_PROGRAM]


def answers(
    gpu: Gpu, questions: list[dict[Shape, Pack]], *, is_repeated: bool = False
) -> list[list[Found]]:
    """Answer the walks of each question in the order of its packs. Like packs run together.

    `is_repeated` is as for `recurrences.products`.
    """
    alike = defaultdict(list)
    for question in questions:
        for shape, pack in question.items():
            alike[shape].append(pack)
    found = {
        shape: _in_runs(gpu, shape, packing.joined(packs), is_repeated)
        for shape, packs in alike.items()
    }
    return [
        [one for shape, pack in question.items() for one in islice(found[shape], len(pack.steps))]
        for question in questions
    ]


def _in_runs(gpu: Gpu, shape: Shape, pack: Pack, is_repeated: bool) -> Iterator[Found]:
    def work(run: slice) -> list[Found]:
        return _values(gpu, shape.depths, Pack(*(array[run] for array in pack)), is_repeated)

    return chain(*memory.halving([slice(0, len(pack.steps))], work))


def _values(gpu: Gpu, depths: tuple[int, ...], pack: Pack, is_repeated: bool) -> list[Found]:
    def products(members: NDArray[np.intp], k: int) -> Iterator[tuple[HostArray, DeviceArray]]:
        starts = np.zeros(len(members), np.uint32)
        parts = pack.steps[members], starts, pack.rows[members], pack.columns[members, k]
        walks = recurrences.Walks(*map(gpu.upload, parts))
        return recurrences.products(walks, depths[k], is_repeated=is_repeated)

    found: dict[int, Found] = {}
    for members, results in products(np.arange(len(pack.steps)), 0):
        fractions = _lowest_terms(results)
        count, n_words = len(fractions), fractions.shape[-1]
        n_dropped = int(_leading_words(fractions.reshape(-1, n_words))[:, 0].max())
        used_words = min(n_dropped + LEADING_WORDS, n_words)
        later = np.empty((count, len(depths) - 1, 2, LEADING_WORDS + 1), np.uint32)
        for k in range(1, len(depths)):
            for owners, samples in products(members, k):
                later[owners, k - 1, 0] = _cross_products(fractions, used_words, owners, samples)
                later[owners, k - 1, 1] = _leading_words(samples)
        words = gpu.download(fractions).reshape(count, -1, n_words)[..., :used_words]
        is_reduced = fractions is not results
        for member, (p, *_, q), own in zip(members.tolist(), words, later, strict=True):
            found[member] = Found(p.tobytes(), q.tobytes(), is_reduced, own.tobytes())
    return [found[member] for member in range(len(found))]


def _lowest_terms(products: DeviceArray) -> DeviceArray:
    """Return the products as they are if FLINT would reduce them sooner."""
    if products.shape[-1] <= _LIMBS_PER_PAIR * len(products):
        with suppress(MemoryError):  # another process has filled the GPU since
            return recurrences.lowest_terms(products)
    return products


def _cross_products(
    fractions: DeviceArray, used_words: int, owners: HostArray, later: DeviceArray
) -> HostArray:
    """Give the leading words of q p' - p q', for each `later` p'/q' and its owner's p/q."""
    gpu, later_words = later.device, later.shape[-1]
    n_words = used_words + later_words

    def work(run: slice) -> HostArray:
        count = len(owners[run])
        columns = gpu.empty((count, n_words, 2), np.int64)
        integers = gpu.empty((count, n_words), np.uint32)
        gpu.launch_each(
            _PROGRAM,
            "cross_columns",
            count * n_words,
            record=False,
            count=count,
            fractions=fractions,
            stride=math.prod(fractions.shape[1:]),
            n_words=fractions.shape[-1],
            used_words=used_words,
            owners=gpu.upload(owners[run].astype(np.uint32)),
            later=later[run],
            later_stride=math.prod(later.shape[1:]),
            later_words=later_words,
            columns=columns,
        )
        arrays = {"columns": columns, "n_words": n_words, "integers": integers}
        gpu.launch_each(_PROGRAM, "carry_columns", count, record=False, count=count, **arrays)
        return _leading_words(integers)

    most = min(_LAUNCH_PRODUCTS // (used_words * later_words), _MOST_COLUMN_BYTES // (16 * n_words))
    return np.vstack([*memory.in_runs(gpu, len(later), 20 * n_words, work, most=max(most, 1))])


def _leading_words(integers: DeviceArray) -> HostArray:
    """Run the kernel of this name on the last integer of each item."""
    gpu, count = integers.device, len(integers)
    found = gpu.empty((count, LEADING_WORDS + 1), np.uint32)
    layout = {"stride": math.prod(integers.shape[1:]), "n_words": integers.shape[-1]}
    arrays = {"integers": integers, "found": found}
    gpu.launch_each(_PROGRAM, "leading_words", count, record=False, count=count, **layout, **arrays)
    return gpu.download(found)
