"""Launches the reduction of fractions to lowest terms."""

import math
from collections.abc import Iterator

import numpy as np

from modulon.device import memory
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target
from modulon.errors import InputError
from modulon.rns.backends.gpu_crt import has_tensor_cores
from modulon.rns.recurrences.backends.block_products import SEGMENT_WORDS
from modulon.rns.recurrences.backends.tensor_cores import LINK_DEFINES, TILE_WORDS, shared_bytes

MAX_BITS = 1 << 26
"""Places within a number are 32-bit. Long before this, FLINT on the host is faster."""

_THREADS = 64
_MOVE_THREADS = 256
_LANES = 32  # As in divsteps.cuh.
_STATE_WORDS = 7
_BLOCK = 16
_BALANCE_WARPS = 4
# Longer leaps make fewer passes over a pair, and cost more to plan. These were the fastest.
_LEAP_LIMBS, _STRIDE_LEAP_LIMBS = 12, 8
# A launch makes this many passes over a limb in each thread, which takes some 0.3 s.
_LIMB_PASSES = 1 << 20
_RESIDENT_PAIRS = 384  # On each multiprocessor.
# Strides only tie at 640 words. They are 1.3 times as fast at 1,300, and 1.8 times at 2,600.
_MIN_TENSOR_WORDS = 1024
# By the words in a number: the rounds in a stride. Its matrix then all but fills 5 or 9 segments.
_STRIDE_ROUNDS = {0: 88, 2400: 160}

_PROGRAM = Program(
    "rns/recurrences/kernels/gcd.cu",
    {
        "THREADS": _THREADS,
        "GROUPS": _RESIDENT_PAIRS // _THREADS,
        "MOVE_THREADS": _MOVE_THREADS,
        "LEAP_LIMBS": _LEAP_LIMBS,
        "BLOCK": _BLOCK,
    },
)
_STRIDES = Program(
    "rns/recurrences/kernels/strides.cu",
    {
        **LINK_DEFINES,
        "THREADS": _THREADS,
        "GROUPS": 8,
        "BALANCE_WARPS": _BALANCE_WARPS,
        "LEAP_LIMBS": _STRIDE_LEAP_LIMBS,
    },
)


def programs(target: Target) -> list[Program]:
    return [_PROGRAM, *[_STRIDES] * has_tensor_cores(target)]


def lowest_terms(integers: DeviceArray, on_tensor_cores: bool | None = None) -> DeviceArray:
    """Divides p and q, the first and last integers of each item, by their gcd.

    [item][...][limb] in, and [item][2][limb] out, with q >= 0. A zero q leaves the sign of p.
    Neither may be the most negative value of its width, whose negation would not fit. Items of
    like size should be neighbours. Checks say whether to use tensor cores.
    """
    gpu, count, n_words = integers.device, len(integers), integers.shape[-1]
    if 32 * n_words > MAX_BITS:
        raise InputError(f"a GPU reduces at most {MAX_BITS:,} bits, not {32 * n_words:,}")
    if on_tensor_cores is None:
        on_tensor_cores = has_tensor_cores(gpu.target) and n_words >= _MIN_TENSOR_WORDS
    results = gpu.empty((count, 2, n_words), np.uint32)

    def work(run: slice) -> None:
        _Reduction(integers[run]).write(results[run], on_tensor_cores)

    pair_bytes = 32 * n_words + (12_000 if on_tensor_cores else 1000)
    memory.fill_in_runs(gpu, count, pair_bytes, work)
    return results


class _Reduction:
    """The arrays of gcd.cu for some fractions.

    The cost is quadratic, so long numbers take several launches, and Ctrl-C is heard between them.
    """

    def __init__(self, integers: DeviceArray) -> None:
        self.gpu, self.count, self.n_words = integers.device, len(integers), integers.shape[-1]
        self.source = integers, math.prod(integers.shape[1:]), self.n_words
        self.n_limbs = groups_for(32 * self.n_words, 28) + 1  # A quotient may be a limb longer.
        self.capacity = self.n_limbs + 2 * max(_LEAP_LIMBS, _BLOCK) + 2
        self.states = self.gpu.empty((self.count, _STATE_WORDS), np.uint32)
        self.fraction, self.working = (self._pairs(self.capacity) for _ in range(2))
        n_waves = groups_for(self.count, _RESIDENT_PAIRS * self.gpu.multiprocessors)
        self.n_passes = max(_LIMB_PASSES // (self.n_limbs * n_waves), 1)

    def write(self, results: DeviceArray, on_tensor_cores: bool) -> None:
        states, capacity, working = self.states, self.capacity, self.working
        self._each_pair(_PROGRAM, "inspect", *self.source, states)
        targets = self.fraction, None if on_tensor_cores else working
        self._move("split", *self.source, states, self.n_limbs, capacity, *targets)
        if on_tensor_cores:
            self._stride()
        else:
            for unfinished in self._until_done():
                self._each_pair(
                    _PROGRAM, "gcd", states, capacity, working, self.n_passes, unfinished
                )
        for begin in range(0, self.n_limbs, _BLOCK * self.n_passes):
            if begin:
                self.gpu.wait()
            passes = begin, begin + _BLOCK * self.n_passes
            self._each_pair(_PROGRAM, "divide", states, capacity, working, self.fraction, *passes)
        self._move("join", states, capacity, self.fraction, self.n_words, results)

    def _stride(self) -> None:
        gpu, count = self.gpu, self.count
        n_rounds = max(rounds for least, rounds in _STRIDE_ROUNDS.items() if self.n_words >= least)
        n_segments = groups_for(28 * (n_rounds + 1) + 2, 32 * SEGMENT_WORDS)
        link_words, room = n_segments * SEGMENT_WORDS, n_rounds + 2 * _STRIDE_LEAP_LIMBS + 2
        longest = self.n_words + link_words + 3 * SEGMENT_WORDS
        pairs = gpu.empty((count, 2, groups_for(longest, TILE_WORDS) * TILE_WORDS), np.uint32)
        arrays = self.states, pairs, pairs.shape[2], gpu.empty((count, 2), np.uint32)
        links = gpu.empty((count, 4, link_words), np.uint32), link_words
        scratch = self._pairs(3 * room), room

        shape = groups_for(count, _BALANCE_WARPS), 32 * _BALANCE_WARPS
        gpu.launch(_STRIDES, "balance", *shape, count, *self.source, *arrays)
        room_to_apply = shared_bytes(2, 2, n_segments)
        for unfinished in self._until_done():
            self._each_pair(_STRIDES, "plan", *arrays, n_rounds, *scratch, *links)
            arguments = *arrays, n_rounds, *links, unfinished
            gpu.launch(_STRIDES, "advance", count, 32, *arguments, shared_bytes=room_to_apply)
        self._each_pair(_STRIDES, "finish", *arrays, self.capacity, self.working)

    def _until_done(self) -> Iterator[DeviceArray]:
        """Flags for kernels to raise, until one is left alone. The card stays a turn ahead."""
        earlier = None
        while True:
            unfinished = self.gpu.zeros(1, np.uint32)
            yield unfinished
            later = self.gpu.download_later(unfinished)
            if earlier and not earlier()[0]:
                later()
                return
            earlier = later

    def _pairs(self, capacity: int) -> DeviceArray:
        return self.gpu.empty((groups_for(self.count, _LANES), capacity, _LANES), np.uint64)

    def _each_pair(self, program: Program, kernel: str, *arguments: object) -> None:
        groups = groups_for(self.count, _THREADS)
        self.gpu.launch(program, kernel, groups, _THREADS, self.count, *arguments)

    def _move(self, kernel: str, *arguments: object) -> None:
        shape = groups_for(self.count, 8), _MOVE_THREADS
        self.gpu.launch(_PROGRAM, kernel, *shape, self.count, *arguments, record=False)
