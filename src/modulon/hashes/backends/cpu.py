"""Launches the CPU's hash kernels."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from modulon.device import cpu
from modulon.device.array_types import Array
from modulon.hashes.batch import Batch
from modulon.hashes.permutations import Permutation, Rescue
from modulon.hashes.sponges import DIGEST, Sponge

_MOST_LANES = 8
# About 100 microseconds of permutations.
_GRAINS = {"rescue": 64, "poseidon2": 512}


def _family(permutation: Permutation) -> str:
    return "rescue" if isinstance(permutation, Rescue) else "poseidon2"


@cache
def _table(permutation: Permutation) -> NDArray[np.uint64]:
    """What the constructors in rescue.hpp and poseidon2.hpp read."""
    if isinstance(permutation, Rescue):
        steps = [(step.mixes, step.power, *step.constants) for step in permutation.steps]
        rows = [(len(steps), permutation.dense), *permutation.mds, *steps]
    else:
        rows = [*permutation.initial, *permutation.terminal, permutation.internal]
    return np.array([int(word) for word in chain(*rows)], np.uint64)


def permute(permutation: Permutation, source: Array, target: Array) -> None:
    family = _family(permutation)
    arguments = _table(permutation), source, target
    cpu.launch(f"hashes.permute_{family}", len(source), *arguments, grain=_GRAINS[family])


@cache
def _absorber(sponge: Sponge) -> tuple[str, NDArray[np.uint64], NDArray[np.uint64], int]:
    """The kernel, its two tables, and how many vectors of permutations make a grain."""
    permutation = sponge.permutation()
    family = _family(permutation)
    slots = sponge.rate_start, sponge.tag_slot, sponge.digest_start, sponge.adds
    tables = _table(permutation), np.array(slots, np.uint64)
    return f"hashes.absorb_{family}", *tables, _GRAINS[family] // _MOST_LANES


def _prepared(sponge: Sponge, batch: Batch) -> tuple[str, tuple[object, ...], int]:
    """The kernel, its first arguments and its grain, none of which depends on the data."""
    kernel, table, slots, vectors = _absorber(sponge)
    grain = (vectors // (batch.blocks or 1) or 1) * _MOST_LANES
    return kernel, (table, slots, batch.layout(sponge)), grain


def absorb(sponge: Sponge, batch: Batch, target: Array) -> None:
    kernel, first, grain = _prepared(sponge, batch)
    arguments = *first, batch.data, batch.spans, batch.states, target
    cpu.launch(kernel, batch.count, *arguments, grain=grain)


@lru_cache(maxsize=256)
def row_hasher(sponge: Sponge, shape: tuple[int, ...]) -> Callable[[Array], Array]:
    """What hashes contiguous elements (..., n) of one shape, for calls too small to plan anew."""
    count, length, digests = math.prod(shape[:-1]), shape[-1], (*shape[:-1], DIGEST)
    batch = Batch(np.empty(0, np.uint64), count, length, length, tag=sponge.element_tag(length))
    kernel, (table, slots, layout), grain = _prepared(sponge, batch)

    def run(rows: Array) -> Array:
        target = np.empty(digests, np.uint64)
        cpu.launch(kernel, count, table, slots, layout, rows, None, None, target, grain=grain)
        return target

    return run
