"""Links: the exact products of runs of steps, in the balanced bytes that tensor cores multiply."""

import functools
import math
from typing import NamedTuple

import numpy as np

from modulon.device.array_types import DeviceArray
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target
from modulon.rns.backends.gpu_crt import has_tensor_cores
from modulon.rns.recurrences.backends.bounds import Envelope
from modulon.rns.recurrences.walks import Walks

SEGMENT_WORDS = 8

_LIMB_BITS = 28
_THREADS = 128
_SEGMENT_BITS = 32 * SEGMENT_WORDS
_MAX_LINK_STEPS = 256
# By the size of the matrix: a link's segments, and the most limbs in a step's entry. A thread then
# holds a step and a column of the link in its registers.
_MERGED = {1: (4, 16), 2: (4, 16), 3: (3, 8), 4: (3, 4), 5: (2, 3), 6: (2, 2)}
# Entries are rounded up to one of these lengths, so that few programs serve a whole sweep.
_ENTRY_LIMBS = (1, 2, 3, 4, 6, 8, 12, 16)

_EVALUATE = Program("rns/recurrences/kernels/evaluate.cu", {"THREADS": _THREADS})


class Linking(NamedTuple):
    """How a batch's steps become links."""

    size: int
    n_segments: int
    """In each entry of a link."""
    merge: Program | None = None
    """None if each step is a link."""
    degree: int = 0
    growth: tuple[int, ...] = (0,)
    """The limbs that a link needs after each of its steps."""

    @property
    def n_steps(self) -> int:
        return len(self.growth)

    @property
    def nbytes(self) -> int:
        return self.size**2 * self.n_segments * 4 * SEGMENT_WORDS


@functools.lru_cache(maxsize=256)
def _merge_program(
    entry_limbs: tuple[int, ...], n_segments: int, is_wide: bool, entry_words: int
) -> Program:
    size, most = math.isqrt(len(entry_limbs)), max(entry_limbs)
    registers = size * (n_segments * _SEGMENT_BITS // _LIMB_BITS + most) + sum(entry_limbs) + 32
    choices = "".join(f"(e) == {e} ? {count} : " for e, count in enumerate(entry_limbs))
    defines = {
        "THREADS": _THREADS,
        "GROUPS": 4 if registers <= 128 else 3 if registers <= 168 else 2,
        "SIZE": size,
        "LINK_WORDS": n_segments * SEGMENT_WORDS,
        "MOST_LIMBS": most,
        "WIDE_COEFFICIENTS": is_wide,
        "ENTRY_WORDS": entry_words,
    }
    return Program(
        "rns/recurrences/kernels/merge.cu", defines, f"#define ENTRY_LIMBS(e) ({choices}0)\n"
    )


def programs(target: Target) -> list[Program]:
    shapes = [((0, 3, 1, 2), 4, False, 0), ((2,) * 16, 3, False, 4), ((16,) * 4, 4, True, 0)]
    return [_EVALUATE, *(_merge_program(*shape) for shape in shapes)] * has_tensor_cores(target)


def _segments_for(bits: int) -> int:
    return groups_for(bits + 2, _SEGMENT_BITS)


def segments_of(integers: DeviceArray) -> int:
    return _segments_for(32 * integers.shape[-1])


def plan(walks: Walks, envelope: Envelope, depth: int, may_merge: bool) -> Linking:
    """The longest links that provably fit, from the largest step that any walk can have."""
    size, n = walks.shape[1], envelope.last_start + depth
    step = [sum(c * n**k for k, c in enumerate(entry)) for entry in envelope.magnitudes]
    single = Linking(size, _segments_for(max(step).bit_length()))
    n_segments, most_limbs = _MERGED.get(size, (0, 0))
    needed = [x and groups_for(x.bit_length() + 1, _LIMB_BITS) for x in step]
    if not may_merge or not 0 < max(needed) <= most_limbs:
        return single

    longest = min(count for count in _ENTRY_LIMBS if count >= max(needed))
    entry_limbs = tuple(longest if longest > 3 and count > 1 else count for count in needed)
    is_wide = any(c >> 31 for entry in envelope.magnitudes for c in entry)
    growth: list[int] = []
    matrix = power = np.array(step, object).reshape(size, size)
    while len(growth) < min(depth, _MAX_LINK_STEPS):
        bits = power.max().bit_length()
        if _segments_for(bits) > n_segments:
            break
        growth.append(max([4 * groups_for(bits + 1, 4 * _LIMB_BITS), *growth[-1:]]))
        power = power @ matrix
    if len(growth) < 2:
        return single
    degree = max(map(len, envelope.magnitudes)) - 1
    # Where entries are many and short, finding their coefficients would rival using them.
    entry_words = math.prod(walks.steps.shape[3:]) if size > 2 and longest <= 3 else 0
    program = _merge_program(entry_limbs, n_segments, is_wide, entry_words)
    return Linking(size, n_segments, program, degree, tuple(growth))


def of_steps(walks: Walks, linking: Linking, first: int, stop: int) -> DeviceArray:
    """The links of steps `first` to before `stop`, last first, as [walk][link][m][m][word]."""
    gpu, count, size = walks.gpu, len(walks), linking.size
    n_links = groups_for(stop - first, linking.n_steps)
    links = gpu.empty((count, n_links, size, size, linking.n_segments * SEGMENT_WORDS), np.uint32)
    if linking.merge is None:
        _evaluate(walks, walks.steps, stop - 1, n_links, links, links.shape[4])
        return links
    growth = gpu.table(
        ("rns", "growth", linking.growth), lambda: np.array(linking.growth, np.uint32)
    )
    gpu.launch(
        linking.merge,
        "merge",
        groups_for(count * n_links * size, _THREADS),
        _THREADS,
        *(count, walks.steps, walks.steps.shape[3], linking.degree, walks.steps.shape[4]),
        *(walks.starts, stop - 1, stop - first, linking.n_steps, growth, links),
    )
    return links


def of_rows(walks: Walks) -> DeviceArray:
    """The rows as one link."""
    n_words = segments_of(walks.rows) * SEGMENT_WORDS
    link = walks.gpu.empty((len(walks), 1, *walks.shape[:2], n_words), np.uint32)
    _evaluate(walks, _constants(walks.rows), 0, 1, link, n_words)
    return link


def write_columns(walks: Walks, target: DeviceArray) -> int:
    """Writes the columns to [walk][c][row][word], modulo its capacity. Returns their length."""
    n_words = min(segments_of(walks.columns) * SEGMENT_WORDS, target.shape[3])
    _evaluate(walks, _constants(walks.columns), 0, 1, target, n_words, transposed=True)
    return n_words


def _constants(matrices: DeviceArray) -> DeviceArray:
    return matrices.reshape(*matrices.shape[:3], 1, matrices.shape[3])


def _evaluate(
    walks: Walks,
    polynomials: DeviceArray,
    last: int,
    n_links: int,
    target: DeviceArray,
    n_words: int,
    transposed: bool = False,
) -> None:
    count, n_rows, n_columns = polynomials.shape[:3]
    strides = math.prod(target.shape[-2:]), target.shape[-1]
    walks.gpu.launch(
        _EVALUATE,
        "evaluate",
        groups_for(count * n_links * n_rows * n_columns, _THREADS),
        _THREADS,
        *(count, polynomials, *polynomials.shape[1:], walks.starts, last, n_links, target, n_words),
        *(math.prod(target.shape[-3:]), *(strides[::-1] if transposed else strides)),
        record=False,
    )
