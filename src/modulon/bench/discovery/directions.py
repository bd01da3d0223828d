"""Finding the best published directions, from a field and a start alone."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm
from modulon.cmf.directions import best_directions
from modulon.device import cores
from modulon.device.base import Device

_N_CORES = 2  # the targets are for so many


class _Case(NamedTuple):
    work: str
    p: int
    z: int
    start: tuple[int, ...]
    measure: float
    """The published irrationality measure, to four decimals."""
    target_seconds: float | None


_CASES = (
    _Case("Rukhadze's direction for log 2", 2, -1, (1, 1, 2), 3.8914, 10),
    _Case("Rhin and Viola's direction for zeta(2)", 3, 1, (2, 2, 2, 4, 4), 5.4412, 600),
)
_QUICK = _Case("the best of a small box for log 2", 2, -1, (1, 1, 2), 4.6221, None)


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    top, box = (1, {"each": range(3)}) if settings.quick else (10, None)
    for case in (_QUICK,) if settings.quick else _CASES:
        # A run is long, so the one that is timed is the one that is checked.
        with cores.limits(threads=min(_N_CORES, cores.threads())):
            began = time.perf_counter()
            field = cmf.pfq(case.p, case.p - 1, case.z)
            best = best_directions(field, case.start, top, trajectory=box)[0]
            seconds = time.perf_counter() - began
        confirm(round(best["irrationality_measure"] or 0, 4) == case.measure, case.work)
        yield Row(
            f"{case.work}, on two cores", str(device), seconds, "s", target=case.target_seconds
        )
