"""What every back end does for walks, and the records that it takes and returns.

A segment of a walk is a run of consecutive steps, T(start) ... T(stop - 1).
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from flint import fmpz, fmpz_mat

from modulon.cmf.walks.batches import Item, Result
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.values import Difference, Sample, Value
from modulon.cmf.walks.walk import Walk
from modulon.device.base import Device
from modulon.parallel.jobs import Job
from modulon.parallel.lazy_pool import Context, LazyPool

Factors: TypeAlias = list[fmpz_mat]
"""The product of a segment, left as one or more factors. The caller multiplies them out exactly,
or in balls where a few digits will do."""


class ProductRequest(NamedTuple):
    """A request for the products of a step's integer matrix between each cut and the next."""

    step: Step
    cuts: Sequence[int]
    keep_scalar: bool = False
    """Unless this is set, each product may be off by a factor that is not 0."""


class ValueRequest(NamedTuple):
    """A request for p/q at one depth, and for its differences to some later values."""

    walk: Walk
    depth: int
    samples: Sequence[Sample] = ()


class Evaluation(NamedTuple):
    """The answer to a `ValueRequest`. p/q is in lowest terms with q > 0, unless q is 0."""

    p: int | fmpz
    q: int | fmpz
    differences: Callable[[Value], list[Difference]]
    """Given p/q, it returns the differences to the samples. Most of its work waits for the call."""


WalkJob: TypeAlias = Job[Sequence[ValueRequest], Iterator[Evaluation], list[Result]]
"""The host's work on some walks. It yields requests, is sent their answers, and returns results."""
Work: TypeAlias = Callable[[Context, Device, Sequence[Item]], WalkJob[Result]]
"""It makes a job from a pool's context, the host and some items. It must be fit to be pickled."""


class Backend(Protocol):
    """The products of walks on one device."""

    def factor_lists(self, requests: Sequence[ProductRequest]) -> Iterator[list[Factors]]:
        """Give, for each request in turn, the factors of each of its segments."""

    def segments(self, step: Step) -> Callable[[int, int], Factors]:
        """Return a function from a segment's start and stop to its factors, up to a scalar.

        It serves a walk that is taken further a little at a time.
        """

    def evaluate(self, requests: Sequence[ValueRequest]) -> Iterator[Evaluation]:
        """Answer each request in turn."""

    def job_batch_size(self, depth: int) -> int:
        """Return the fewest walks of this depth that keep `map_jobs` busy."""

    def map_batches(
        self, work: Callable[[range], Result], count: int, depth: int
    ) -> Iterator[Result]:
        """Give ``work(batch)``, in order, for batches of walks that cover ``range(count)``."""

    def map_jobs(
        self, pool: LazyPool[Context], work: Work[Context, Item, Result], items: Sequence[Item]
    ) -> list[Result]:
        """Join the results of jobs that cover the items of one batch, and answer their requests."""
