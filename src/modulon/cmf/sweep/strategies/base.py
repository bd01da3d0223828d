"""What every strategy has: a plan, a device, and the host's check of that device's results."""

from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

from modulon.cmf.sweep.backends import backend_for
from modulon.cmf.sweep.exact_pass import measure_walks
from modulon.cmf.sweep.outputs.limit_columns import LimitColumns, MeasuredWalk
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.sweep.outputs.totals import N_SHOWN, BatchResult
from modulon.cmf.sweep.plan import Plan
from modulon.device.base import Device
from modulon.errors import VerificationError
from modulon.parallel.lazy_pool import LazyPool

_ROUNDING = 1e-12  # two roundings of one delta may differ in the last place


class DeltaBounds(NamedTuple):
    """The interval in which a device has put the delta of a walk."""

    walk: int
    lower: float
    upper: float


class Strategy(ABC):
    """Evaluates the walks of the pool's plan on one device. Each worker has its own."""

    uses_every_core = False
    """Whether one worker does, so that a CPU's batches are not to be shared among processes."""

    def __init__(self, pool: LazyPool[Plan], device: Device) -> None:
        self._plan, self._pool = pool.context, pool
        self._device, self._backend = device, backend_for(device)
        self._top = self._plan.top or N_SHOWN
        self.batch_sizes = self._backend.exact_batch_sizes(self._plan.depth)
        """The number of walks to begin with, and the most that a batch should grow to."""

    @abstractmethod
    def evaluate(self, batch: range, threshold: float) -> BatchResult:
        """Evaluate the walks with these numbers. No delta below `threshold` can be ranked."""

    def _recheck(self, rows: list[ResultRow]) -> None:
        """Repeat these walks on the host, if the device's back end asks for that."""
        if self._backend.wants_recheck:
            deltas = {row["index"]: row["delta"] for row in rows}
            bounds = [DeltaBounds(k, x - _ROUNDING, x + _ROUNDING) for k, x in deltas.items()]
            self._rows_from_host(bounds)

    def _rows_from_host(self, bounds: list[DeltaBounds]) -> list[ResultRow]:
        """Return the host's rows, or raise VerificationError if a delta is out of its bounds."""
        measure = partial(_row_within, str(self._device))
        return self._backend.map_on_host(self._pool, measure, bounds)


def _row_within(device_name: str, plan: Plan, host: Device, bounds: DeltaBounds) -> ResultRow:
    [measured] = measure_walks(plan, [bounds.walk], host)
    check_delta(device_name, measured, bounds)
    return LimitColumns(plan, measured, host).for_the_ranking()


def check_delta(device_name: str, measured: MeasuredWalk, bounds: DeltaBounds) -> None:
    """Raise VerificationError unless the exact pass has found a delta within the bounds."""
    index, lower, upper = bounds
    row = measured.row
    if row["status"] != "ok" or not lower <= row["delta"] <= upper:
        raise VerificationError(
            f"{device_name} and the exact pass on the CPU disagree on walk {index}: the delta is "
            f"from {lower!r} to {upper!r} there, and {row['delta'] or row['status']} here"
        )
