"""Screens a grid of a family's members on a GPU, which makes their terms from their numbers."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.growth.backends.gpu import screened
from modulon.cmf.sweep.inputs import spaces
from modulon.cmf.sweep.inputs.family_terms import FamilyTerms
from modulon.cmf.sweep.inputs.spaces import Grid, Indices, Sample, Space
from modulon.device import memory
from modulon.device.gpu import Gpu
from modulon.device.program import Program, Target

_MAX_AXES = 16  # a thread keeps their values
_MAX_VALUES = 1 << 22  # on all the axes together
_PIECE_BYTES = 256 << 20
_PROGRAM = Program("cmf/sweep/kernels/members.cu", {"THREADS": 128, "MAX_AXES": _MAX_AXES})


def programs(target: Target) -> list[Program]:
    return [_PROGRAM]


class GridScreen:
    """Holds a family's terms and the values of its coefficients on a GPU."""

    def __init__(self, gpu: Gpu, terms: FamilyTerms, grid: Grid, sample: Sample | None) -> None:
        self._gpu, self._terms, self._sample = gpu, terms, sample
        axes = [spaces.coordinates(axis, np.arange(axis.count), 1) for axis in grid.spaces]
        rows = [[factor, power, *exponents] for factor, power, exponents in terms.a + terms.b]
        self._counts = gpu.upload(np.array([axis.count for axis in grid.spaces], np.int64))
        self._values = gpu.upload(np.vstack([np.hstack(axis) for axis in axes]))
        self._table = gpu.upload(np.array(rows, np.int64))

    @classmethod
    def of(cls, gpu: Gpu, terms: FamilyTerms, space: Space) -> Self | None:
        """Return None for a list of members, and for a grid that is too large for the kernel."""
        sample = space if isinstance(space, Sample) else None
        grid = sample.space if sample else space
        if not (isinstance(grid, Grid) and terms.has_small_factors and terms.a and terms.b):
            return None
        n_values = sum(axis.count for axis in grid.spaces)
        fits = 0 < len(grid.spaces) <= _MAX_AXES and n_values <= _MAX_VALUES and grid.count < 2**62
        return cls(gpu, terms, grid, sample) if fits else None

    def may_reduce(self, indices: Indices) -> NDArray[np.bool_]:
        """Flag the members that pass the screen, or whose terms are too large for it."""
        gpu, terms = self._gpu, self._terms
        places = self._sample.places(indices) if self._sample else indices
        flags = np.empty(len(places), bool)
        for run in memory.cut(len(places), 8 * sum(terms.widths), _PIECE_BYTES):
            count = len(places[run])
            a, b = (gpu.empty((count, width), np.int64) for width in terms.widths)
            fit = gpu.empty((count,), np.uint8)
            gpu.launch_each(
                _PROGRAM,
                "members",
                count,
                a=a,
                a_width=a.shape[1],
                b=b,
                b_width=b.shape[1],
                fit=fit,
                places=gpu.upload(places[run]),
                count=count,
                counts=self._counts,
                n_axes=len(self._counts),
                values=self._values,
                n_values=len(self._values),
                terms=self._table,
                n_a_terms=len(terms.a),
                n_b_terms=len(terms.b),
            )
            flags[run] = gpu.download(screened(gpu, a, b)) >= gpu.download(fit)
        return flags
