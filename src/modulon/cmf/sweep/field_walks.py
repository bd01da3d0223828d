"""Hands a field's walks to `cmf.classifier`, and estimates the time that they will take."""

import math
import random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.classifier.backends.cpu import Kernels
from modulon.cmf.classifier.batch import Batch
from modulon.cmf.classifier.jobs import MAX_PRODUCT_BITS, Jobs
from modulon.cmf.fields.field import rule_of
from modulon.cmf.sweep.inputs import spaces
from modulon.cmf.sweep.inputs.sources import FieldSource
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks import products
from modulon.cmf.walks.walk import reads_one_column
from modulon.device import cores, registry

MAX_BATCH = 1 << 18
"""The most walks in a batch that has a GPU thread for each. Their steps are all held at once."""
LEAST_SMALL_WALKS = 1 << 14
"""A GPU gives each small walk one thread, and fewer would leave most of it idle."""
SPARE_BITS = 3
"""The integers of a GPU's bounds pass must have this many bits more than a step's entries."""

_SMALL_BITS = 8 * 32 - SPARE_BITS
_SAMPLE_SIZE, _WALKS_PER_SAMPLED = 256, 64
# A core takes the first time for any walk. For an endless one it also takes the second for each
# entry of each step, and the third for each entry of the product times the square of its bits.
_BUILD_SECONDS, _STEP_SECONDS, _SQUARED_BIT_SECONDS = 35e-6, 0.25e-6, 5e-14
_LEAST_PRODUCT_SECONDS = 150e-6  # a GPU saves half of a product that takes longer
_CORES_PER_GPU, _SENDING_SECONDS = 100, 2e-6  # for a small walk
_EXACT_WALK_SECONDS = 10e-3  # a guess, for a walk that the classifier leaves to the exact pass
_LEADING_SHARE = 1 / 4  # a guess at how many endless walks lead to a target, and need a product


def endless(plan: Plan, batch: Batch, walks: Indices) -> Jobs:
    """Give a status to each of these walks that ends, and return the endless ones."""
    source = plan.source
    assert isinstance(source, FieldSource)
    n_axes = len(source.field.axes)
    tops, bottoms = spaces.coordinates(plan.space, walks, 2 * n_axes)
    is_whole = (bottoms[:, n_axes:] == 1).all(axis=1, keepdims=True)  # or else its row is an error
    starts = tops[:, :n_axes], bottoms[:, :n_axes] * is_whole
    return batch.end(rule_of(source.field), starts, tops[:, n_axes:], source.reading)


def row_bits(plan: Plan) -> int:
    """Count the bits of the largest initial value."""
    assert isinstance(plan.source, FieldSource)
    return max(int(x.bit_length()) for x in plan.source.reading.rows.entries())


def are_small(plan: Plan, batch: Batch, jobs: Jobs) -> NDArray[np.bool_]:
    """Tell which endless walks a GPU can classify by itself, with a thread for each."""
    source = plan.source
    assert isinstance(source, FieldSource)
    is_plain = source.reading.column is not None and not (plan.target or source.limit)
    bits = np.maximum(batch.step_bits[jobs.numbers[:, 0]], row_bits(plan))
    fits = bits <= min(_SMALL_BITS, MAX_PRODUCT_BITS // plan.depth)
    return fits & (is_plain and source.field.size == 2)


class Costs(NamedTuple):
    """The time of one core for the average walk of a search."""

    alone_seconds: float = _BUILD_SECONDS
    left_seconds: float = _BUILD_SECONDS
    """What is left of that time, when the core has a GPU beside it."""
    saved_seconds: float = 0.0
    has_small_walks: bool = False
    """Whether a batch can have enough of them for the GPU."""


def costs(plan: Plan, most_sampled: int = _SAMPLE_SIZE) -> Costs:
    """Estimate the costs from the steps of a sample, which is the same in every process."""
    source, n_walks = plan.source, plan.space.count
    assert isinstance(source, FieldSource)
    count = min(most_sampled, n_walks // _WALKS_PER_SAMPLED)
    if not reads_one_column(source.reading.columns):
        return Costs(_EXACT_WALK_SECONDS, _EXACT_WALK_SECONDS)
    if not count:
        return Costs()
    batch = Batch(Kernels(plan.depth, None), registry.host(), count, 1, -math.inf)
    with products.kernel_unchanged():
        jobs = endless(plan, batch, np.array(random.Random(0).sample(range(n_walks), count)))
    bits = plan.depth * batch.step_bits[jobs.numbers[:, 0]].astype(float)
    weight = source.field.size**2 * (_LEADING_SHARE if plan.target else 1) / count
    squared = _SQUARED_BIT_SECONDS * bits**2
    seconds = weight * (_STEP_SECONDS * plan.depth + squared)

    is_small = are_small(plan, batch, jobs)
    is_small &= is_small.sum() / count * min(n_walks, MAX_BATCH) >= 2 * LEAST_SMALL_WALKS
    is_long = (source.field.size**2 * squared > _LEAST_PRODUCT_SECONDS) & (bits <= MAX_PRODUCT_BITS)
    taken, halved = seconds[is_small].sum(), weight * squared[is_long & ~is_small].sum() / 2
    on_the_gpu = taken / _CORES_PER_GPU + _SENDING_SECONDS * is_small.sum() / count
    saved = halved + taken - cores.threads() * on_the_gpu
    alone = _BUILD_SECONDS + seconds.sum()
    return Costs(float(alone), float(alone - taken - halved), float(saved), bool(is_small.any()))
