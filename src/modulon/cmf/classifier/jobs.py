"""The walks that a kernel is asked about, and what it may answer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from modulon.bigint import limbs
from modulon.cmf.field_steps import Steps
from modulon.cmf.field_steps.batch import TABLE
from modulon.cmf.fields.reading import Reading
from modulon.cmf.walks.limits.convergence import is_cheap
from modulon.cmf.walks.limits.spectrum import Spectrum
from modulon.cmf.walks.steps import Step
from modulon.device import headers
from modulon.device.array_types import on_host

Indices: TypeAlias = NDArray[np.int64]
States: TypeAlias = NDArray[np.uint8]

MAX_SIZE = headers.constants("cmf/classifier/kernels/digits.hpp")["MAX_SIZE"]
MAX_DEPTH = 5000
"""The work is quadratic in the depth. At 20,000 it takes 3 to 4 times that of the exact pass."""
MAX_READING_BITS = 1 << 14
MAX_PRODUCT_BITS = 1 << 20
"""The most bits of an entry that a GPU multiplies out. Its work is quadratic in them."""


class State(IntEnum):
    """What is known of a walk. The members from OK to UNSETTLED are statuses."""

    UNDECIDED = 0
    """The exact pass must measure it."""
    OK = 1
    POLE = 2
    SMALL_DENOMINATOR = 3
    RATIONAL = 4
    NOT_CONVERGING = 5
    UNSETTLED = 6
    ENDLESS = 7
    """It meets no pole and never freezes, and nothing more is known yet."""
    NEEDS_DIGITS = 8
    """The limit was given to too few bits."""
    NEEDS_SPECTRUM = 9
    """It takes a trial walk, for which the step's `Eigenvalues` must be known exactly."""


def count_statuses(states: States) -> Counter[str]:
    """Count the walks that have each status, of those that are decided."""
    counts = enumerate(np.bincount(states).tolist())
    return Counter({State(k).name.lower(): n for k, n in counts if n and k != State.UNDECIDED})


class Eigenvalues(NamedTuple):
    """What a trial walk needs to know of the `Spectrum` of a step."""

    turning_depth: int
    n_dominant: int
    is_complex_pair: bool
    reach: int
    """The greatest power of two to which the walk is cheap."""
    gap: float

    @classmethod
    def of(cls, step: Step, depth: int) -> Self:
        spectrum, reach = Spectrum(step), 1
        while is_cheap(step, depth, 2 * reach):
            reach *= 2
        first = spectrum.turning_depth(spectrum.gap, of_all=False)
        return cls(first, spectrum.n_dominant, spectrum.is_complex_pair, reach, spectrum.gap)


class Verdicts(NamedTuple):
    """The states of some walks, with an upper bound on the delta of each that is OK."""

    states: States
    bounds: NDArray[np.float64]
    is_tight: NDArray[np.bool_]
    """Any other bound is below the threshold that was given, and a lower one would lower it."""

    @classmethod
    def undecided(cls, count: int) -> Self:
        return cls(np.zeros(count, np.uint8), np.zeros(count), np.zeros(count, bool))

    def put(self, places: Indices, found: Self) -> None:
        self.states[places], self.bounds[places], self.is_tight[places] = found


@dataclass(frozen=True)
class Jobs:
    """Walks whose steps are in one batch."""

    steps: Steps
    readings: NDArray[np.uint32]
    """The table [reading][two rows and two columns][entry][word]."""
    numbers: Indices
    """For each walk: the number of its step, that of its reading, and that of its way or -1."""
    ways: Steps | None = None
    """A way is a constant matrix, by which the rows of a reading are multiplied first."""
    eigenvalues: NDArray[np.void] | None = None
    """They are given for each walk or for none."""

    @classmethod
    def of(
        cls,
        steps: Steps,
        chosen: Indices,
        readings: Sequence[Reading],
        reading_numbers: Indices | int = 0,
    ) -> Self:
        numbers = np.full((len(chosen), 3), -1, np.int64)
        numbers[:, 0], numbers[:, 1] = chosen, reading_numbers
        parts = [part for x in readings for part in (x.rows, x.columns.transpose())]
        words = on_host(limbs.from_ints([int(x) for part in parts for x in part.entries()]).words)
        return cls(steps, words.reshape(len(readings), 4, -1, words.shape[1]), numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: Indices | slice) -> Self:
        eigenvalues = None if self.eigenvalues is None else self.eigenvalues[chosen]
        return replace(self, numbers=self.numbers[chosen], eigenvalues=eigenvalues)

    def knowing(self, eigenvalues: Sequence[Eigenvalues]) -> Self:
        return replace(self, eigenvalues=np.array([*map(tuple, eigenvalues)], "i8, i8, i8, i8, f8"))

    def field(self, name: str) -> Indices:
        """Return a column of the table of steps, for these walks."""
        return self.steps.table[:, TABLE[name]][self.numbers[:, 0]]


def fits(size: int, depth: int, reading: Reading) -> bool:
    """Tell whether the kernels can take the walks of a search."""
    entries = (*reading.rows.entries(), *reading.columns.entries())
    is_short = max(x.bit_length() for x in entries) <= MAX_READING_BITS
    return size <= MAX_SIZE and depth <= MAX_DEPTH and is_short
