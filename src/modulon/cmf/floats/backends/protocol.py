"""What a back end of the float pass provides, and the records that it is given."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.tape.tape import Layout, Tape
from modulon.device.array_types import Array


class Batch(NamedTuple):
    """A batch has tables of points and of trajectories, and a row of each for every walk."""

    points: NDArray[np.float64]
    """A row has the first slots of a walk's record, up to its weight."""
    trajectories: NDArray[np.float64]
    """A row has the next slots: the weight and the trajectory."""
    pairs: NDArray[np.uint32]
    """The first row numbers each walk's point, and the second its trajectory."""
    n_terms: int
    """Singular steps are taken in power series of this many terms, a multiple of 8."""

    def records(self, at: Layout) -> NDArray[np.float64]:
        """Make the walks' first records in host memory."""
        records = np.zeros((self.pairs.shape[1], at.record_length))
        records[:, : at.weight] = self.points[self.pairs[0]]
        records[:, at.weight : at.left] = self.trajectories[self.pairs[1]]
        return records


class Launch(NamedTuple):
    """A launch takes some walks of a batch further. The fields are the kernels' parameters."""

    walks: Array
    """These are the numbers of the walks."""
    begins: int
    """This is 1 in the walks' first launch, and otherwise 0."""
    n_steps: int
    statuses: Array
    """Each walk of the batch has a status, which the launch updates."""
    readings: Array
    """Each walk of the batch has a row, to which the launch writes p, q and a radius."""


class Stepper(NamedTuple):
    """A stepper takes the walks of one batch further, and keeps their records between calls."""

    advance: Callable[[Launch], None]
    """This runs a launch, and waits for it."""
    at_once: int
    """This many walks keep the device busy."""
    most_waves: int
    """One call should take at most this many times `at_once` walks."""


class Backend(Protocol):
    def start(self, tape: Tape, batch: Batch) -> Stepper:
        """Make the first records of a batch of walks that run this tape."""
