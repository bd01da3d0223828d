"""Cuts walks into launches that each take a short time, whatever the speed of the device.

A card that drives a display is reset if a launch takes about two seconds, and its doubles may be 64
times slower than a server card's. Ctrl-C, too, is heard only between launches.
"""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

SECONDS = 0.05
_MAX_GROWTH = 4


class Pace:
    """How much work fits in a launch, as learnt from the launches so far. The first is the least.

    Work is counted in rounds of unit steps, taken by as many walks as the device runs `at_once`.
    """

    def __init__(self, at_once: int, most_turns: int) -> None:
        """No launch takes more than `most_turns` times that many walks."""
        self._at_once, self._most_turns, self._work = at_once, most_turns, 0.0

    def run(
        self, launch: Callable[[slice, int, int], None], rounds: NDArray[np.uint16], n_steps: int
    ) -> None:
        """Calls launch(some walks, the steps that they have taken, how many more), which waits.

        `rounds` has those in a step of each walk, in ascending order. A launch takes more walks
        than run at once only if it has the time for all their steps.
        """
        first, at_once = 0, max(1, min(self._at_once, len(rounds)))
        while first < len(rounds):
            stop = first + 1
            for _ in range(2):  # the second time with the rounds of the last walk that might fit
                fitting = int(self._work / (int(rounds[stop - 1] or 1) * max(n_steps, 1)))
                n_turns = min(max(1, fitting), self._most_turns)
                stop = min(first + n_turns * at_once, len(rounds))
            per_step, taken = int(rounds[stop - 1] or 1), 0
            while True:
                count = min(n_steps - taken, max(1, int(self._work / (per_step * n_turns))))
                started = perf_counter()
                launch(slice(first, stop), taken, count)
                work = per_step * max(count, 1) * (stop - first) / at_once
                self._learn(work, perf_counter() - started)
                if (taken := taken + count) == n_steps:
                    break
            first = stop

    def _learn(self, work: float, seconds: float) -> None:
        fitting = work * SECONDS / max(seconds, SECONDS / _MAX_GROWTH)
        self._work = fitting if seconds > SECONDS else max(self._work, fitting)
