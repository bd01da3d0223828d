"""A batch of walks in a GPU's memory."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modulon.bigint import limbs
from modulon.device import arrays
from modulon.device.array_types import DeviceArray, HostArray, on_gpu
from modulon.device.base import Device
from modulon.errors import InputError, InputTypeError

MAX_INDEX = 2**31 - 1
"""This is the largest start and the largest depth, so that a step's n fits a word."""

Matrices: TypeAlias = Sequence[Sequence[Sequence[SupportsIndex]]]
PolynomialMatrices: TypeAlias = Sequence[Matrices]


@dataclass(frozen=True)
class Walks:
    """Each walk stands for rows T(s) T(s + 1) ... T(s + depth - 1) columns.

    All four arrays hold uint32, and each may have its own number of words.
    """

    steps: DeviceArray
    """[walk][m][m][coefficient][word]: the polynomials of T, from the constant up."""
    starts: DeviceArray
    """[walk]: s, from 0 to `MAX_INDEX`."""
    rows: DeviceArray
    """[walk][r][m][word]"""
    columns: DeviceArray
    """[walk][m][c][word]"""

    def __post_init__(self) -> None:
        steps, starts, rows, columns = shapes = [array.shape for array in self.arrays]
        if (
            list(map(len, shapes)) != [5, 1, 4, 4]
            or not steps[0] == starts[0] == rows[0] == columns[0]
            or not steps[1] == steps[2] == rows[2] == columns[1]
            or 0 in steps[1:] + rows[1:] + columns[1:]
        ):
            raise InputError(f"steps, starts, rows and columns of shapes {shapes} do not match")
        if any(array.dtype != np.uint32 for array in self.arrays):
            raise InputTypeError("the arrays of a batch of walks must hold uint32")

    @classmethod
    def of(
        cls,
        gpu: Device,
        steps: HostArray | PolynomialMatrices,
        starts: ArrayLike,
        rows: HostArray | Matrices,
        columns: HostArray | Matrices,
    ) -> "Walks":
        """Upload NumPy arrays or nested lists of integers. Polynomials may differ in length."""
        if not isinstance(steps, np.ndarray):
            steps = _padded(steps)
        first = np.asarray(starts)
        if first.dtype.kind not in "iu" or (first < 0).any() or (first > MAX_INDEX).any():
            raise InputError(f"starts must be integers from 0 to {MAX_INDEX:,}")
        there = on_gpu(arrays.move(first.astype(np.uint32), gpu))
        return cls(_upload(gpu, steps), there, _upload(gpu, rows), _upload(gpu, columns))

    @property
    def arrays(self) -> tuple[DeviceArray, ...]:
        return self.steps, self.starts, self.rows, self.columns

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers r, m and c: the rows, the side of a step, and the columns."""
        return self.rows.shape[1], self.steps.shape[1], self.columns.shape[2]

    def arguments_for(self, matrices: DeviceArray) -> dict[str, object]:
        """Give the arguments by which a kernel evaluates the steps, the rows or the columns.

        It takes the entries of the rows and the columns as polynomials of one coefficient.
        """
        n_coefficients, n_words = math.prod(matrices.shape[3:-1]), matrices.shape[-1]
        lengths = {"n_coefficients": n_coefficients, "coefficient_words": n_words}
        return {"n_walks": len(self), "starts": self.starts, "polynomials": matrices, **lengths}

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, run: slice) -> "Walks":
        return Walks(*(array[run] for array in self.arrays))


def _padded(steps: PolynomialMatrices) -> PolynomialMatrices:
    length = max((len(entry) for step in steps for row in step for entry in row), default=0) or 1
    return [
        [[[*entry, *[0] * (length - len(entry))] for entry in row] for row in step]
        for step in steps
    ]


def _upload(gpu: Device, integers: HostArray | Matrices | PolynomialMatrices) -> DeviceArray:
    if isinstance(integers, np.ndarray) and integers.dtype.kind == "i":
        array, packed = integers, limbs.from_array(integers)
    else:
        array = np.asarray(integers, object)
        packed = limbs.from_ints(list(map(operator.index, array.flat)))
    return on_gpu(packed.to(gpu).words).reshape(*array.shape, packed.width)


def to_ints(integers: DeviceArray) -> NDArray[np.object_]:
    """Download integers as Python's, in an array without the axis of words."""
    flat = limbs.to_ints(limbs.Limbs(integers.reshape(-1, integers.shape[-1])))
    return np.array(flat, object).reshape(integers.shape[:-1])
