"""The interface between a search and its device."""

from collections import Counter
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.tape.tape import Tape
from modulon.device.base import Device
from modulon.parallel.lazy_pool import Item, LazyPool
from modulon.parallel.workers import Value


class Classification(Protocol):
    """The statuses of a batch of walks, with bounds on their deltas."""

    def statuses(self) -> Counter[str]:
        """Count the walks that have each status, of those that are decided."""

    def undecided(self) -> Indices:
        """List the positions in the batch of the walks that have no status yet."""

    def best(self, count: int) -> tuple[Indices, NDArray[np.float64], NDArray[np.float64]]:
        """Return the positions, lower bounds and upper bounds of the `count` best walks.

        They are in descending order of their upper bounds.
        """


class Classifier(Protocol):
    """Classifies the walks of one plan, with no work on the host for each walk."""

    @property
    def batch_sizes(self) -> tuple[int, int]:
        """The number of walks to begin with, and the most that a batch should grow to."""

    def classify(self, indices: Indices) -> Classification: ...


class Backend(Protocol):
    n_workers: int
    """How many workers share the device."""
    wants_recheck: bool
    """Whether the host should repeat each walk that is reported from this device's integers."""

    def exact_batch_sizes(self, depth: int) -> tuple[int, int]:
        """Return the first and the largest size of a batch for the exact pass."""

    def classifier(self, pool: LazyPool[Plan]) -> Classifier | None:
        """Make a classifier for the pool's plan, if the device has kernels for that."""

    def float_pass_device(self, tape: Tape, n_steps: int) -> Device:
        """Choose where the float pass takes `n_steps` steps in all: here, or on the host."""

    def float_pass_bytes(self) -> int:
        """Return the memory for the records of the walks that the float pass takes at once."""

    def map_on_host(
        self, pool: LazyPool[Plan], work: Callable[[Plan, Item], Value], items: list[Item]
    ) -> list[Value]:
        """Return ``work(plan, item)`` for each item, for work that only the host can do."""
