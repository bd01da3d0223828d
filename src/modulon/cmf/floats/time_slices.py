"""Cuts walks into launches that each take a short time, whatever the speed of the device.

A GPU that drives a display is reset if a launch takes about two seconds, and its doubles may be 64
times slower than a server GPU's. Ctrl-C, too, is heard only between launches.
"""

from collections.abc import Iterator
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

SECONDS = 0.05
_MAX_GROWTH = 4


class TimeSlicer:
    """This learns from the launches so far how much work fits in one. The first is the least.

    A wave is as many walks as the device runs `at_once`. A pass is one unit step along each axis
    that has any left. Work is counted in passes of a wave. No launch takes over `most_waves`.
    """

    def __init__(self, at_once: int, most_waves: int) -> None:
        self._at_once, self._most_waves, self._work = at_once, most_waves, 0.0

    def cut(self, passes: NDArray[np.uint16], n_steps: int) -> Iterator[tuple[slice, int, int]]:
        """Give launches: some walks, the steps that they have taken, and how many more to take.

        The caller runs each to its end before it asks for the next, which is how they are timed.
        `passes` counts those in a step of each walk, in ascending order. A launch takes more walks
        than run at once only if it has the time for all their steps.
        """
        first, at_once = 0, max(1, min(self._at_once, len(passes)))
        while first < len(passes):
            stop = first + 1
            for _ in range(2):  # the second time with the passes of the last walk that might fit
                fitting = int(self._work / (int(passes[stop - 1] or 1) * max(n_steps, 1)))
                n_waves = min(max(1, fitting), self._most_waves)
                stop = min(first + n_waves * at_once, len(passes))
            per_step, taken = int(passes[stop - 1] or 1), 0
            while True:
                count = min(n_steps - taken, max(1, int(self._work / (per_step * n_waves))))
                started = perf_counter()
                yield slice(first, stop), taken, count
                work = per_step * max(count, 1) * (stop - first) / at_once
                self._learn(work, perf_counter() - started)
                if (taken := taken + count) == n_steps:
                    break
            first = stop

    def _learn(self, work: float, seconds: float) -> None:
        fitting = work * SECONDS / max(seconds, SECONDS / _MAX_GROWTH)
        self._work = fitting if seconds > SECONDS else max(self._work, fitting)
