"""A batch of walks in a GPU's memory."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modulon.bigint import limbs
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu
from modulon.errors import InputError, InputTypeError

MAX_INDEX = 2**31 - 1
"""Of a start and of a depth, so that a step's n fits a word."""


@dataclass(frozen=True)
class Walks:
    """Each walk stands for rows T(s) T(s + 1) ... T(s + depth - 1) columns.

    All four arrays hold uint32, and each may have its own number of limbs.
    """

    steps: DeviceArray
    """[walk][m][m][coefficient][limb]: the polynomials of T, from the constant up."""
    starts: DeviceArray
    """[walk]: s, from 0 to `MAX_INDEX`."""
    rows: DeviceArray
    """[walk][r][m][limb]"""
    columns: DeviceArray
    """[walk][m][c][limb]"""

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
    def of(cls, gpu: Gpu, steps: Any, starts: ArrayLike, rows: Any, columns: Any) -> "Walks":
        """From NumPy arrays or nested lists of integers. Polynomials may differ in length."""
        if not isinstance(steps, np.ndarray):
            steps = _padded(steps)
        first = np.asarray(starts)
        if first.dtype.kind not in "iu" or (first < 0).any() or (first > MAX_INDEX).any():
            raise InputError(f"starts must be integers from 0 to {MAX_INDEX:,}")
        steps, rows, columns = (_upload(gpu, array) for array in (steps, rows, columns))
        return cls(steps, gpu.upload(first.astype(np.uint32)), rows, columns)

    @property
    def arrays(self) -> tuple[DeviceArray, ...]:
        return self.steps, self.starts, self.rows, self.columns

    @property
    def gpu(self) -> Gpu:
        return self.steps.device

    @property
    def shape(self) -> tuple[int, int, int]:
        """r, m and c."""
        return self.rows.shape[1], self.steps.shape[1], self.columns.shape[2]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, run: slice) -> "Walks":
        return Walks(*(array[run] for array in self.arrays))


def _padded(steps: Sequence[Sequence[Sequence[Sequence[int]]]]) -> list[Any]:
    length = max((len(entry) for step in steps for row in step for entry in row), default=0) or 1
    return [
        [[[*entry, *[0] * (length - len(entry))] for entry in row] for row in step]
        for step in steps
    ]


def _upload(gpu: Gpu, integers: Any) -> DeviceArray:
    if isinstance(integers, np.ndarray) and integers.dtype.kind == "i":
        array, packed = integers, limbs.from_array(integers)
    else:
        array = np.asarray(integers, object)
        packed = limbs.from_ints(list(map(operator.index, array.flat)))
    return gpu.upload(packed.words).reshape(*array.shape, packed.width)


def to_ints(integers: DeviceArray) -> NDArray[np.object_]:
    """Python integers on the host, in an array without the axis of limbs."""
    flat = limbs.to_ints(limbs.Limbs(integers.reshape(-1, integers.shape[-1])))
    return np.array(flat, object).reshape(integers.shape[:-1])
