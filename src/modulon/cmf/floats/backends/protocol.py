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

    def records(self, at: Layout) -> NDArray[np.float64]:
        """Make the walks' first records in host memory."""
        records = np.zeros((self.pairs.shape[1], at.record_length))
        records[:, : at.weight] = self.points[self.pairs[0]]
        records[:, at.weight : at.left] = self.trajectories[self.pairs[1]]
        return records


class Stepper(NamedTuple):
    """A stepper takes the walks of one batch further, and keeps their records between calls."""

    advance: Callable[[Array, Array, bool, int], None]
    """``advance(walks, readings, begins, n_steps)`` steps the walks with these numbers, and waits.

    It writes p, q and a radius to the row of `readings` for each. `begins` is for their first call.
    """
    at_once: int
    """This many walks keep the device busy."""
    most_waves: int
    """One call should take at most this many times `at_once` walks."""


class Backend(Protocol):
    def start(self, tape: Tape, batch: Batch, statuses: Array, n_terms: int) -> Stepper:
        """Set up walks that update `statuses`, and take singular steps in series of `n_terms`."""
