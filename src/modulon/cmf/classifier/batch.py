"""Classifies a batch of a field's walks, and tightens the bounds of those that may be ranked."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from modulon.cmf import field_steps
from modulon.cmf.classifier.backends import backend_for
from modulon.cmf.classifier.backends.cpu import Kernels
from modulon.cmf.classifier.backends.protocol import Run
from modulon.cmf.classifier.jobs import Indices, Jobs, State, Verdicts
from modulon.cmf.field_steps.batch import TABLE
from modulon.cmf.fields.reading import Reading
from modulon.cmf.fields.trajectory import Rule
from modulon.device.base import Device
from modulon.errors import VerificationError

Starts: TypeAlias = tuple[Indices, Indices]
"""The numerators and the denominators, with a row for each walk."""

_GOLDEN_SECTION = 0.6180339887
_SLACK = 1e-6  # between a tight bound and the delta
_MAX_GAP = 1e-3  # between two tight bounds on one delta, with much to spare


class Batch:
    """The verdicts on a batch of walks. A walk that the kernels cannot take is UNDECIDED."""

    def __init__(
        self, kernels: Kernels, device: Device, count: int, top: int, threshold: float
    ) -> None:
        """No delta below `threshold` can be among the `top` best."""
        self.kernels, self._backend, self._top = kernels, backend_for(device), top
        self.device, self.verdicts = device, Verdicts.undecided(count)
        self.step_bits = np.zeros(count, np.int64)
        self._guess, self._best = threshold, np.empty(0)
        self._classified: list[tuple[Indices, Jobs]] = []

    def end(self, rule: Rule, starts: Starts, moves: Indices, reading: Reading) -> Jobs:
        """Build the steps, and give a status to each walk that ends. Return the endless ones."""
        steps = field_steps.build(rule, starts, moves, inverse_transpose=reading.inverse_transpose)
        built = np.flatnonzero(steps.table[:, TABLE["STATE"]] == TABLE["BUILT"])
        jobs = Jobs.of(steps, built, [reading])
        states, self.step_bits[built] = self.kernels.endings(jobs)
        is_endless = states == State.ENDLESS
        self.verdicts.states[built] = np.where(is_endless, State.UNDECIDED, states)
        return jobs[np.flatnonzero(is_endless)]

    def classify(self, positions: Indices, jobs: Jobs) -> None:
        """Classify endless walks, which have these positions in the batch.

        The higher the threshold, the fewer digits a walk needs. So the best deltas so far stand in
        for it, beginning with those of a sample from all over the batch.
        """
        order = np.argsort(np.arange(len(jobs)) * _GOLDEN_SECTION % 1)
        n_first = 2 * self._top if self._guess == -math.inf else 0
        self._take(positions[order[:n_first]], jobs[order[:n_first]])
        positions, jobs = positions[order[n_first:]], jobs[order[n_first:]]
        runs = self._backend.runs(jobs, self.step_bits[positions], self.kernels.depth)
        waiting, is_checked = [next(runs, None)], False
        while run := waiting.pop():
            if run.products is not None and not is_checked:
                one, is_checked = jobs[run.places[:1]], True
                self.check(one, self.kernels.classify(one, -math.inf, run.products[:1]))
            some = positions[run.places], jobs[run.places]
            self._take(*some, run, lambda: waiting.append(next(runs, None)))

    def check(self, one: Jobs, found: Verdicts) -> None:
        """Raise VerificationError unless the cores alone come to a GPU's verdict on one walk.

        A faulty GPU may put bounds so low that none of its walks reaches the exact pass.
        """
        own = self.kernels.classify(one, -math.inf)
        states = {own.states[0], found.states[0]}
        gap = abs(max(own.bounds[0], -1) - max(found.bounds[0], -1))  # the cores' bounds stop at -1
        is_off = states == {State.OK} and own.is_tight[0] and found.is_tight[0] and gap > _MAX_GAP
        if is_off or len(states - {State.UNDECIDED}) > 1:
            raise VerificationError(f"{self.device} and the CPU disagree on a walk of the field")

    def tighten(self, positions: Indices, threshold: float) -> None:
        """Make the bound of each of these walks tight, or else lower than the threshold."""
        for classified, jobs in self._classified:
            if len(places := np.flatnonzero(np.isin(classified, positions))):
                found = self.kernels.classify(jobs[places], threshold)
                self.verdicts.put(classified[places], found)

    def record(self, positions: Indices, found: Verdicts) -> None:
        self.verdicts.put(positions, found)
        bounds = found.bounds[(found.states == State.OK) & found.is_tight]
        self._best = np.sort(np.concatenate([self._best, bounds]))[-self._top :]
        if len(self._best) == self._top:
            self._guess = max(self._guess, self._best[0] - _SLACK)

    def _take(
        self,
        positions: Indices,
        jobs: Jobs,
        run: Run | None = None,
        meanwhile: Callable[[], object] | None = None,
    ) -> None:
        found = self.kernels.classify(jobs, self._guess, run and run.products, meanwhile)
        self.record(positions, found)
        loose = np.flatnonzero((found.states == State.OK) & ~found.is_tight)
        self._classified.append((positions[loose], jobs[loose]))
