"""The interface between a search and its device."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.classifier.batch import Batch
from modulon.cmf.classifier.jobs import Jobs
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.tape.tape import Tape
from modulon.device.base import Device
from modulon.parallel.lazy_pool import Item, LazyPool
from modulon.parallel.workers import Value

if TYPE_CHECKING:
    from modulon.cmf.sweep.backends.gpu_classifier import GpuClassifier

HostWork: TypeAlias = Callable[[Plan, Device, Item], Value]
"""A function of the plan, the host's device and one item. It must be fit to be pickled."""
Screen: TypeAlias = Callable[[Indices], NDArray[np.bool_]]
"""Given the numbers of a family's members, it flags those that may have factorial reduction."""


class Backend(Protocol):
    n_workers: int
    """How many workers share the device."""
    wants_recheck: bool
    """Whether the host should repeat each walk that is reported from this device's integers."""

    has_kernels: bool
    """It is false for the Python reference, which takes every walk through the exact pass."""

    def direction_batch_sizes(self, plan: Plan, is_shared: bool) -> tuple[int, int]:
        """Return the first and the largest size of a batch for `cmf.classifier`.

        Unless a batch `is_shared` among the cores, a CPU has a process with batches on each.
        """

    def take_small_walks(self, plan: Plan, batch: Batch, endless: Jobs) -> Jobs:
        """Give verdicts on those of a field's walks that suit the device, and return the rest."""

    def exact_batch_sizes(self, depth: int) -> tuple[int, int]:
        """Return the first and the largest size of a batch for the exact pass."""

    def classifier(self, pool: LazyPool[Plan]) -> "GpuClassifier | None":
        """Make a classifier for the pool's fractions, if the device has kernels for that."""

    def screen(self, plan: Plan) -> Screen:
        """Make the screen for a plan's family."""

    def float_pass_device(self, tape: Tape, n_steps: int) -> Device:
        """Choose where the float pass takes `n_steps` steps in all: here, or on the host."""

    def float_pass_bytes(self) -> int:
        """Return the memory for the records of the walks that the float pass takes at once."""

    def map_on_host(
        self, pool: LazyPool[Plan], work: HostWork[Item, Value], items: list[Item]
    ) -> list[Value]:
        """Return ``work(plan, host, item)`` for each item, for work that only the host can do."""
