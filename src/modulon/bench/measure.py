"""Timing, and the row in which a measurement meets its peer and its target."""

import hashlib
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import VerificationError

# SHA3-256 of 16 MiB, on the Zen 3 thread where the quoted CPU peers were timed.
_BASELINE_SHA3_SECONDS = 0.040


@dataclass(frozen=True)
class Settings:
    quick: bool = False
    """Small sizes, to try the benchmarks out. Targets do not apply to them."""
    folder: Path | None = None
    """Where raw data and charts go."""

    def small(self, device: Device) -> bool:
        """Whether to use small sizes: if asked, or if a processor is standing in for a GPU."""
        return self.quick or (isinstance(device, Gpu) and device.target.on_cpu)


@dataclass(frozen=True)
class Row:
    """One figure. A unit that ends in ``/s``, or is ``x`` or ``%``, is better when higher."""

    work: str
    device: str
    value: float
    unit: str
    peer: str | None = None
    peer_value: float | None = None
    """In the same unit."""
    quoted: bool = False
    """The peer's figure is a stated baseline, not a timing from this run."""
    target: float | None = None
    """In the same unit: for a target of twice the peer's speed, work it out from `peer_value`."""

    def _speed_over(self, other: float) -> float:
        higher_is_better = self.unit.endswith("/s") or self.unit in ("x", "%")
        return self.value / other if higher_is_better else other / self.value

    @property
    def ratio(self) -> float | None:
        """How many times better than the peer."""
        return None if self.peer_value is None else self._speed_over(self.peer_value)

    @property
    def met(self) -> bool | None:
        return None if self.target is None else self._speed_over(self.target) >= 1


def seconds(
    work: Callable[[], object], device: Device | None = None, *, samples: int = 7, calls: int = 1
) -> float:
    """Wall-clock seconds for one call of `work`, after a call to warm up.

    A sample is `calls` calls in a row, and on a GPU the wait for them. A GPU's figure is the
    median sample. A CPU's, and a peer's, is the best, since other processes only ever add time.
    """
    wait = device.wait_all if isinstance(device, Gpu) else lambda: None
    work()
    wait()
    times = []
    for _ in range(samples):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        wait()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times) if isinstance(device, Gpu) else min(times)


def baseline_scale() -> float:
    """The factor that carries a quoted CPU time to this machine, roughly: that of SHA3-256."""
    block = bytes(16 << 20)
    return seconds(lambda: hashlib.sha3_256(block)) / _BASELINE_SHA3_SECONDS


def confirm(agrees: bool, work: str) -> None:
    """Refuse to time a wrong result."""
    if not agrees:
        raise VerificationError(f"{work} gave a wrong result, so it was not timed")
