"""Times work, and compares each measurement with its peer and its target."""

from __future__ import annotations

import hashlib
import operator
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import VerificationError

# SHA3-256 of 16 MiB, on the Zen 3 thread where the quoted CPU peers were timed.
_BASELINE_SHA3_SECONDS = 0.040


class Measurement(float):
    """A measured number that keeps the samples from which it was taken.

    Multiplying or dividing it by a plain number does the same to its samples, so a time keeps them
    when it becomes a rate or changes its unit. Any other arithmetic gives a plain float.

    >>> rate = 8 / Measurement(2.0, [2.0, 4.0])
    >>> rate, rate.samples
    (4.0, (4.0, 2.0))
    """

    samples: tuple[float, ...]

    def __new__(cls, value: float, samples: Iterable[float] = ()) -> Measurement:
        measurement = super().__new__(cls, value)
        measurement.samples = tuple(samples)
        return measurement

    def __mul__(self, factor: float) -> float:
        return self._scaled(operator.mul, factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> float:
        return self._scaled(operator.truediv, divisor)

    def __rtruediv__(self, dividend: float) -> float:
        return self._scaled(lambda own, other: other / own, dividend)

    def _scaled(self, scale: Callable[[float, float], float], other: float) -> float:
        value = scale(float(self), float(other))
        if isinstance(other, Measurement):  # the two sets of samples do not pair up
            return value
        return Measurement(value, (scale(sample, float(other)) for sample in self.samples))


def samples_of(figure: float | None) -> tuple[float, ...]:
    """Return the samples behind a figure. A quoted or derived figure has none."""
    return figure.samples if isinstance(figure, Measurement) else ()


def spread_of(figure: float | None) -> float | None:
    """Return the interquartile range of a figure's samples over their median, if it has several."""
    samples = samples_of(figure)
    if len(samples) < 2:
        return None
    lower, median, upper = statistics.quantiles(samples, n=4, method="inclusive")
    return (upper - lower) / median


def best(times: Sequence[float]) -> Measurement:
    """Return the shortest of several times of one piece of work, with the samples of them all."""
    return Measurement(min(times), (x for one in times for x in samples_of(one) or [one]))


@dataclass(frozen=True)
class Settings:
    """The options of a run, which every topic receives."""

    quick: bool = False
    """Whether to try the benchmarks out in small sizes, to which no target applies."""
    folder: Path | None = None
    """The folder for raw data and charts."""

    def small(self, device: Device) -> bool:
        """Say whether to use small sizes: if asked, or if a CPU is standing in for a GPU."""
        return self.quick or (isinstance(device, Gpu) and device.target.on_cpu)


@dataclass(frozen=True)
class Row:
    """One figure of a benchmark, with the peer's figure and the target in the same unit.

    A unit that ends in ``/s``, or is ``x`` or ``%``, is better when higher. A figure that is a
    `Measurement` is reported with its samples and their spread.
    """

    work: str
    device: str
    value: float
    unit: str
    peer: str | None = None
    peer_value: float | None = None
    quoted: bool = False
    """Whether the peer's figure is a stated baseline, and not a timing from this run."""
    target: float | None = None

    def _speed_over(self, other: float) -> float:
        higher_is_better = self.unit.endswith("/s") or self.unit in ("x", "%")
        return float(self.value / other if higher_is_better else other / self.value)

    @property
    def ratio(self) -> float | None:
        """How many times better than the peer's this figure is, if there is a peer."""
        return None if self.peer_value is None else self._speed_over(self.peer_value)

    @property
    def met(self) -> bool | None:
        """Whether the figure reaches its target, if it has one."""
        return None if self.target is None else self._speed_over(self.target) >= 1


def seconds(
    work: Callable[[], object], device: Device | None = None, *, samples: int = 7, calls: int = 1
) -> float:
    """Measure the wall-clock seconds of one call of `work`, after a call to warm up.

    A sample is `calls` calls in a row, and on a GPU the wait for them. A GPU's figure is the
    median sample. A CPU's, and a peer's, is the best, since other processes only ever add time.
    The result is a `Measurement`, which keeps every sample.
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
    return Measurement(statistics.median(times) if isinstance(device, Gpu) else min(times), times)


def baseline_scale() -> float:
    """Estimate the factor that carries a quoted CPU time to this machine, by timing SHA3-256."""
    block = bytes(16 << 20)
    return float(seconds(lambda: hashlib.sha3_256(block))) / _BASELINE_SHA3_SECONDS


def confirm(agrees: bool, work: str) -> None:
    """Refuse to time a wrong result."""
    if not agrees:
        raise VerificationError(f"{work} gave a wrong result, so it was not timed")
