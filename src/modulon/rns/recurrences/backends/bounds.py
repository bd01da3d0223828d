"""The bounds pass: it finds on the GPU how large a batch's results and steps can be."""

from typing import NamedTuple

import numpy as np
from flint import fmpz_poly
from numpy.typing import NDArray

from modulon.bigint import limbs
from modulon.device import headers, memory
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target
from modulon.errors import InputError
from modulon.rns.recurrences.walks import MAX_INDEX, Walks

_THREADS = 128
_STEP_THREADS = 1 << 16  # in the whole launch
_NO_BOUND = 2**32 - 1

_STEP_BOUNDS = Program("rns/recurrences/kernels/step_bounds.cu", {"THREADS": _THREADS})
_SIZE_BOUNDS = {
    size: Program("rns/recurrences/kernels/size_bounds.cu", {"THREADS": _THREADS, "SIZE": size})
    for size in (0, 2, 3, 4, 5)
}


def programs(target: Target) -> list[Program]:
    return [_STEP_BOUNDS, *_SIZE_BOUNDS.values()]


def programs_for(size: int) -> list[Program]:
    """List the programs that bound steps of this size."""
    return [_STEP_BOUNDS, _SIZE_BOUNDS.get(size, _SIZE_BOUNDS[0])]


def _n_samples(depth: int) -> int:
    """Count the steps that size_bounds.cu evaluates in a walk from 0. No other walk has more."""
    count, spacing = 0, headers.constants(_SIZE_BOUNDS[0].path)["SPACING"]
    while depth:
        count, depth = count + 1, depth - 1 - (depth - 1) // spacing
    return count


def bound_bits(walks: Walks, depth: int) -> NDArray[np.uint32]:
    """Give each walk a proven number of bits that none of its results exceeds in magnitude."""
    gpu, (n_rows, size, n_columns) = walks.steps.device, walks.shape
    gpu.require_fp64("bounding the size of a walk")
    n_scratch = 0 if size in _SIZE_BOUNDS else size * (size + 2)
    program, n_samples = _SIZE_BOUNDS.get(size, _SIZE_BOUNDS[0]), _n_samples(depth)

    def bound(run: slice) -> NDArray[np.uint32]:
        some = walks[run]
        bits = gpu.empty(len(some), np.uint32)
        samples = gpu.empty((len(some), size**2, n_samples, 2), np.float64)
        common = {"size": size, "depth": depth, "samples": samples, "n_samples": n_samples}
        steps = some.arguments_for(some.steps)
        gpu.launch_each(program, "sample_steps", samples.size // 2, record=False, **steps, **common)
        gpu.launch_each(
            program,
            "bound_bits",
            len(some),
            record=False,
            n_walks=len(some),
            starts=some.starts,
            **common,
            rows=some.rows,
            n_rows=n_rows,
            row_words=some.rows.shape[3],
            columns=some.columns,
            n_columns=n_columns,
            column_words=some.columns.shape[3],
            bits=bits,
            scratch=gpu.empty((n_scratch, len(some), 2), np.float64),
        )
        return gpu.download(bits)

    walk_bytes = 4 + 16 * (n_scratch + size**2 * n_samples)
    bits = np.concatenate(list(memory.in_runs(gpu, len(walks), walk_bytes, bound, share=1 / 16)))
    if bits.max() == _NO_BOUND:
        raise InputError(
            f"at depth {depth:,} a walk may have over 4 billion bits, too many for a GPU"
        )
    return bits


class StepBounds(NamedTuple):
    """These hold for the steps of every walk in a batch. Entries are listed row by row."""

    magnitudes: list[fmpz_poly]
    """For each entry, this polynomial's coefficients bound the magnitudes of the entry's own."""
    ones: list[bool]
    """This says whether each entry is always the constant 1."""
    last_start: int

    def largest(self, depth: int) -> list[int]:
        """Bound the magnitude of each entry in every step up to `depth`."""
        return [int(entry(self.last_start + depth)) for entry in self.magnitudes]


def step_bounds(walks: Walks) -> StepBounds:
    """Bound the coefficients of the steps over the whole batch."""
    gpu, (count, size, _, length, n_words) = walks.steps.device, walks.steps.shape
    n_items = size * size * length
    n_shares = min(groups_for(count, 16), groups_for(_STEP_THREADS, n_items * n_words), 2048)
    there = gpu.zeros((n_items, n_words + 1), np.uint32)
    gpu.launch_each(
        _STEP_BOUNDS,
        "bound_coefficients",
        n_shares * n_items * n_words,
        record=False,
        n_walks=count,
        integers=walks.steps,
        n_items=n_items,
        n_words=n_words,
        n_shares=n_shares,
        found=there,
    )
    found, last_start = gpu.download(there), int(gpu.download(walks.starts).max())
    if last_start > MAX_INDEX:
        raise InputError(f"starts must be from 0 to {MAX_INDEX:,}")
    bounds = limbs.to_ints(limbs.Limbs(np.ascontiguousarray(found[:, :-1]), signed=False))
    flags, flag = found[:, -1].tolist(), headers.constants(_STEP_BOUNDS.path)
    # The kernel bounds -x - 1 in place of a negative x.
    bounds = [x + bool(own & flag["ANY_NEGATIVE"]) for x, own in zip(bounds, flags, strict=True)]
    magnitudes = [fmpz_poly(bounds[first : first + length]) for first in range(0, n_items, length)]
    constant_terms = zip(magnitudes, flags[::length], strict=True)
    ones = [entry.is_one() and not own & flag["ANY_BUT_ONE"] for entry, own in constant_terms]
    return StepBounds(magnitudes, ones, last_start)
