"""Reduces fractions to lowest terms, by the kernels of gcd.cu and gcd_tensor.cu."""

import math
from collections.abc import Iterator

import numpy as np

from modulon.device import headers, memory
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target
from modulon.errors import InputError
from modulon.rns.backends.gpu_crt import has_tensor_cores
from modulon.rns.recurrences.backends.block_products import LIMB_BITS, SEGMENT_WORDS, segments_for
from modulon.rns.recurrences.backends.tensor_cores import TILE_WORDS, shared_bytes

# Places within a number are 32-bit. Long before this, FLINT on the host is faster.
_MAX_BITS = 1 << 26
_THREADS = 64
_MOVE_THREADS = 256
_MOVE_PAIRS = headers.constants("rns/recurrences/kernels/gcd.cu")["MOVE_PAIRS"]
_DIVSTEPS = headers.constants("rns/recurrences/kernels/divsteps.cuh")
_BLOCK = 16  # A pass of the division finds this many limbs of each quotient.
_BALANCE_WARPS = 4
# Longer jumps make fewer passes over a pair, and cost more to plan. These were the fastest.
_JUMP_LIMBS, _TENSOR_JUMP_LIMBS = 12, 8
# A launch makes this many passes over a limb in each thread, which takes some 0.3 s.
_LIMB_PASSES = 1 << 20
_RESIDENT_PAIRS = 384  # On each multiprocessor.
# Tensor cores only tie at 640 words. They are 1.3 times as fast at 1,300, and 1.8 times at 2,600.
_MIN_TENSOR_WORDS = 1024
# From so many words in a number, a long jump has so many rounds. Its transition matrix then all but
# fills 5 or 9 segments.
_LONG_JUMP_ROUNDS = {0: 88, 2400: 160}

_DEFINES = {"THREADS": _THREADS, "GROUPS": _RESIDENT_PAIRS // _THREADS, "JUMP_LIMBS": _JUMP_LIMBS}
_PROGRAM = Program(
    "rns/recurrences/kernels/gcd.cu", _DEFINES | {"MOVE_THREADS": _MOVE_THREADS, "BLOCK": _BLOCK}
)
_TENSOR_PROGRAM = Program(
    "rns/recurrences/kernels/gcd_tensor.cu",
    _DEFINES | {"GROUPS": 8, "JUMP_LIMBS": _TENSOR_JUMP_LIMBS, "BALANCE_WARPS": _BALANCE_WARPS},
)


def programs(target: Target) -> list[Program]:
    return [_PROGRAM, *[_TENSOR_PROGRAM] * has_tensor_cores(target)]


def lowest_terms(integers: DeviceArray, on_tensor_cores: bool | None = None) -> DeviceArray:
    """Divide p and q, the first and last integers of each item, by their gcd.

    It takes [item][...][word] and gives [item][2][word], with q >= 0. A zero q leaves p's sign.
    Neither may be the most negative value of its width, whose negation would not fit. Items of
    like size should be neighbours. Tests and benchmarks say whether to use tensor cores.
    """
    gpu, count, n_words = integers.device, len(integers), integers.shape[-1]
    if 32 * n_words > _MAX_BITS:
        raise InputError(f"a GPU reduces at most {_MAX_BITS:,} bits, not {32 * n_words:,}")
    if on_tensor_cores is None:
        on_tensor_cores = has_tensor_cores(gpu.target) and n_words >= _MIN_TENSOR_WORDS
    results = gpu.empty((count, 2, n_words), np.uint32)

    def work(run: slice) -> None:
        _Reduction(integers[run]).write(results[run], on_tensor_cores)

    pair_bytes = 32 * n_words + (12_000 if on_tensor_cores else 1000)
    memory.fill_in_runs(gpu, count, pair_bytes, work)
    return results


class _Reduction:
    """This holds the arrays of gcd.cu for some fractions, and launches the kernels on them.

    The cost is quadratic, so long numbers take several launches, and Ctrl-C can act between them.
    """

    def __init__(self, integers: DeviceArray) -> None:
        self.gpu, self.count, self.n_words = integers.device, len(integers), integers.shape[-1]
        stride = math.prod(integers.shape[1:])
        self.source = {"integers": integers, "stride": stride, "n_words": self.n_words}
        self.n_limbs = groups_for(32 * self.n_words, LIMB_BITS) + 1  # A quotient may be longer.
        self.capacity = self.n_limbs + 2 * max(_JUMP_LIMBS, _BLOCK) + 2
        self.states = self.gpu.empty((self.count, _DIVSTEPS["STATE_WORDS"]), np.uint32)
        self.fraction, self.working = (self._pairs(self.capacity) for _ in range(2))
        n_waves = groups_for(self.count, _RESIDENT_PAIRS * self.gpu.multiprocessors)
        self.n_passes = max(_LIMB_PASSES // (self.n_limbs * n_waves), 1)

    def write(self, results: DeviceArray, on_tensor_cores: bool) -> None:
        fraction = {"fraction": self.fraction, "capacity": self.capacity}
        working = None if on_tensor_cores else self.working
        self._each_pair(_PROGRAM, "start_states", **self.source)
        self._convert(
            "split_into_limbs", **self.source, **fraction, n_limbs=self.n_limbs, working=working
        )
        if on_tensor_cores:
            self._gcd_on_tensor_cores()
        else:
            pairs = {"working": working, "capacity": self.capacity}
            for flag in self._until_done():
                self._each_pair(_PROGRAM, "gcd", **pairs, n_jumps=self.n_passes, unfinished=flag)
        for begin in range(0, self.n_limbs, _BLOCK * self.n_passes):
            if begin:
                self.gpu.wait()
            passes = {"begin": begin, "end": begin + _BLOCK * self.n_passes}
            self._each_pair(_PROGRAM, "divide", **fraction, **passes, working=self.working)
        self._convert("join_into_words", **fraction, n_words=self.n_words, results=results)

    def _gcd_on_tensor_cores(self) -> None:
        """Run the kernels of gcd_tensor.cu, which explains the sizes of their arrays."""
        gpu, count, program = self.gpu, self.count, _TENSOR_PROGRAM
        n_rounds = max(n for least, n in _LONG_JUMP_ROUNDS.items() if self.n_words >= least)
        n_segments = segments_for(LIMB_BITS * (n_rounds + 1))
        entry_stride, n_limbs = n_segments * SEGMENT_WORDS, n_rounds + 2 * _TENSOR_JUMP_LIMBS + 2
        longest = self.n_words + entry_stride + 3 * SEGMENT_WORDS
        words = gpu.empty((count, 2, groups_for(longest, TILE_WORDS) * TILE_WORDS), np.uint32)
        extents = gpu.empty((count, 2), np.uint32)
        transitions = gpu.empty((count, 4, entry_stride), np.uint32)
        pairs = {"pairs": words, "capacity": words.shape[2], "extents": extents}
        jump = {"n_rounds": n_rounds, "transitions": transitions, "entry_stride": entry_stride}
        scratch = {"scratch": self._pairs(3 * n_limbs), "scratch_limbs": n_limbs}
        working = {"working": self.working, "working_capacity": self.capacity}

        grid = groups_for(count, _BALANCE_WARPS), 32 * _BALANCE_WARPS
        balance = gpu.launcher(program, "balance_pairs", *grid, count=count, states=self.states)
        room = shared_bytes(2, 2, n_segments)
        apply = gpu.launcher(program, "apply_long_jump", count, 32, shared_bytes=room)
        balance(**self.source, **pairs)
        for flag in self._until_done():
            self._each_pair(program, "plan_long_jump", **pairs, **jump, **scratch)
            apply(states=self.states, **pairs, **jump, unfinished=flag)
        self._each_pair(program, "store_gcd", **pairs, **working)

    def _until_done(self) -> Iterator[DeviceArray]:
        """Give a new flag for each launch, until a launch does not raise its flag.

        A flag is read only once the next launch is queued, so that the GPU never waits.
        """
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
        lanes = _DIVSTEPS["LANES"]
        return self.gpu.empty((groups_for(self.count, lanes), capacity, lanes), np.uint64)

    def _each_pair(self, program: Program, kernel: str, **arguments: object) -> None:
        """Launch a kernel in which a thread takes each pair."""
        arguments.update(count=self.count, states=self.states)
        self.gpu.launch_each(program, kernel, self.count, record=True, **arguments)

    def _convert(self, kernel: str, **arguments: object) -> None:
        """Launch a kernel that converts between words and limbs."""
        grid = groups_for(self.count, _MOVE_PAIRS), _MOVE_THREADS
        launch = self.gpu.launcher(_PROGRAM, kernel, *grid, record=False, count=self.count)
        launch(states=self.states, **arguments)
