"""The hashers on the CPU."""

import math
import struct
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from modulon.device import cpu
from modulon.device.array_types import Array, HostArray
from modulon.hashes.backends.protocol import Batch
from modulon.hashes.backends.python import PythonBackend
from modulon.hashes.constants import DIGEST
from modulon.hashes.permutations import Rescue
from modulon.hashes.sponges import Sponge

_MAX_LANES = 8


class _Kernels(NamedTuple):
    """The kernels of one sponge, and their constants. A launch reads bytes faster than arrays."""

    permute: str
    absorb: str
    table: bytes
    """What the constructors in rescue.hpp and poseidon2.hpp read."""
    slots: bytes
    """The struct Slots of sponge.cpp."""
    grain: int
    """How many permutations take about 100 microseconds."""

    def grain_for(self, batch: Batch) -> int:
        """Return how many of these messages make a grain, in whole vectors."""
        return (self.grain // _MAX_LANES // (batch.n_blocks or 1) or 1) * _MAX_LANES


@cache
def _kernels(sponge: Sponge) -> _Kernels:
    permutation = sponge.permutation()
    if isinstance(permutation, Rescue):
        family, grain = "rescue", 64
        steps = [(step.mixes, step.power, *step.constants) for step in permutation.steps]
        rows = [(len(steps), permutation.dense), *permutation.mds, *steps]
    else:
        family, grain = "poseidon2", 512
        rows = [*permutation.initial, *permutation.terminal, permutation.internal]
    table = np.array([int(word) for word in chain(*rows)], np.uint64).tobytes()
    slots = struct.pack("=4Q", sponge.rate_start, sponge.tag_slot, sponge.digest_start, sponge.adds)
    return _Kernels(f"hashes.permute_{family}", f"hashes.absorb_{family}", table, slots, grain)


class CpuBackend(PythonBackend):
    """The sponge's native kernels. `messages_with_int`, which is in NumPy, is inherited."""

    def permute(self, sponge: Sponge, source: Array, target: Array) -> None:
        kernel, _, table, _, grain = _kernels(sponge)
        cpu.launch(kernel, len(source), grain=grain, table=table, source=source, target=target)

    def absorb(self, sponge: Sponge, batch: Batch, target: Array) -> None:
        kernels = _kernels(sponge)
        cpu.launch(
            kernels.absorb,
            batch.count,
            grain=kernels.grain_for(batch),
            table=kernels.table,
            slots=kernels.slots,
            layout=batch.layout(sponge),
            data=batch.data,
            spans=batch.spans,
            states=batch.states,
            target=target,
        )


@lru_cache(maxsize=256)
def prepare_small_call(sponge: Sponge, shape: tuple[int, ...]) -> Callable[[HostArray], HostArray]:
    """Return a function that hashes checked rows of this shape that pass `small_calls.size_of`."""
    _, kernel, table, slots, _ = kernels = _kernels(sponge)
    count, result_shape, dtype = math.prod(shape[:-1]), (*shape[:-1], DIGEST), np.dtype(np.uint64)
    batch = Batch.of_rows(sponge, np.empty((count, shape[-1]), dtype))
    grain, layout = kernels.grain_for(batch), batch.layout(sponge)

    def run(rows: HostArray) -> HostArray:
        target = np.empty(result_shape, dtype)
        cpu.launch(
            kernel,
            count,
            grain=grain,
            table=table,
            slots=slots,
            layout=layout,
            data=rows,
            spans=None,
            states=None,
            target=target,
        )
        return target

    return run
