"""Launches the reduction of fractions to lowest terms."""

import math

import numpy as np

from modulon.device.gpu import DeviceArray, groups_for
from modulon.device.program import Program, Target
from modulon.rns.exact import memory

MAX_BITS = 1 << 26
"""Places within a number are 32-bit. Long before this, FLINT on the host is faster."""

_THREADS = 64
_MOVE_THREADS = 256
_LANES = 32  # As in divsteps.cuh.
_STATE_WORDS = 8
_LEAP_LIMBS = 12
_BLOCK = 16
# A launch makes this many passes over a limb in each thread, which takes some 0.3 s.
_LIMB_PASSES = 1 << 20
_RESIDENT_PAIRS = 384  # On each multiprocessor.

_PROGRAM = Program(
    "rns/exact/gcd.cu",
    {
        "THREADS": _THREADS,
        "GROUPS": _RESIDENT_PAIRS // _THREADS,
        "MOVE_THREADS": _MOVE_THREADS,
        "LEAP_LIMBS": _LEAP_LIMBS,
        "BLOCK": _BLOCK,
    },
)


def programs(target: Target) -> list[Program]:
    return [_PROGRAM]


def lowest_terms(integers: DeviceArray) -> DeviceArray:
    """Divides p and q, the first and last integers of each item, by their gcd.

    [item][...][limb] in, and [item][2][limb] out, with q >= 0. A zero q leaves the sign of p.
    Neither may be the most negative value of its width, whose negation would not fit. Items of
    like size should be neighbours.
    """
    gpu, count, n_words = integers.device, len(integers), integers.shape[-1]
    if 32 * n_words > MAX_BITS:
        raise ValueError(f"a GPU reduces at most {MAX_BITS:,} bits, not {32 * n_words:,}")
    results = gpu.empty((count, 2, n_words), np.uint32)
    memory.fill_in_runs(
        gpu, count, 16 * _capacity(n_words), lambda run: _reduce(integers[run], results[run])
    )
    return results


def _n_limbs(n_words: int) -> int:
    """With one of signs, for the quotient's sake."""
    return groups_for(32 * n_words, 28) + 1


def _capacity(n_words: int) -> int:
    return _n_limbs(n_words) + 2 * max(_LEAP_LIMBS, _BLOCK) + 2


def _reduce(integers: DeviceArray, results: DeviceArray) -> None:
    gpu, count, n_words = integers.device, len(integers), integers.shape[-1]
    n_limbs, capacity = _n_limbs(n_words), _capacity(n_words)
    states = gpu.empty((count, _STATE_WORDS), np.uint32)
    fraction, working = (
        gpu.empty((groups_for(count, _LANES), capacity, _LANES), np.uint64) for _ in range(2)
    )

    def each_pair(kernel: str, *arguments: object) -> None:
        gpu.launch(_PROGRAM, kernel, groups_for(count, _THREADS), _THREADS, count, *arguments)

    def move(kernel: str, *arguments: object) -> None:
        groups = groups_for(count, 8)
        gpu.launch(_PROGRAM, kernel, groups, _MOVE_THREADS, count, *arguments, record=False)

    source = integers, math.prod(integers.shape[1:]), n_words
    each_pair("inspect", *source, states)
    move("split", *source, states, n_limbs, capacity, fraction, working)

    # The cost is quadratic, so long numbers take several launches, and Ctrl-C is heard between.
    n_waves = groups_for(count, _RESIDENT_PAIRS * gpu.multiprocessors)
    n_passes = max(_LIMB_PASSES // (n_limbs * n_waves), 1)
    while True:
        unfinished = gpu.zeros(1, np.uint32)
        each_pair("gcd", states, n_limbs, capacity, working, n_passes, unfinished)
        if not gpu.download(unfinished)[0]:
            break
    for begin in range(0, n_limbs + 1, _BLOCK * n_passes):
        gpu.wait()
        each_pair("divide", states, capacity, working, fraction, begin, begin + _BLOCK * n_passes)
    move("join", states, capacity, fraction, n_words, results)
