"""Classifies a batch of a field's walks, and tightens the bounds of those that may be ranked."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from modulon.cmf import field_steps
from modulon.cmf.classifier.backends import backend_for
from modulon.cmf.classifier.backends.cpu import Kernels
from modulon.cmf.classifier.backends.cpu_steps import first_twins
from modulon.cmf.classifier.jobs import Eigenvalues, Indices, Jobs, State, Verdicts
from modulon.cmf.field_steps.batch import TABLE
from modulon.cmf.fields.reading import Reading
from modulon.cmf.fields.trajectory import Rule
from modulon.device import cores
from modulon.device.base import Device
from modulon.errors import VerificationError

Starts: TypeAlias = tuple[Indices, Indices]
"""The numerators and the denominators, with a row for each walk."""
Spectra: TypeAlias = Callable[[Indices], list[Eigenvalues]]
"""Gives the exact eigenvalues of the steps at some positions in the batch."""

_GOLDEN = 0.6180339887  # its multiples spread any first part of an order over the whole
_LEAST_SAMPLE, _CAUTION, _SPARE_RANKS = 32, 1.5, 5
_MARGIN = 0.98  # of 1 + delta: it costs 2% more digits, where too high a guess costs a second pass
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
        self.twins = np.arange(count)
        """For each walk, the position of one that is known to be the same, which may be its own."""
        self._n_twins = np.ones(count, np.int64)
        self._threshold, self._best = threshold, np.empty(0)
        self._loose: list[tuple[Indices, Jobs]] = []

    def end(self, rule: Rule, starts: Starts, moves: Indices, reading: Reading) -> Jobs:
        """Build the steps, and give a status to each walk that ends. Return the endless ones."""
        steps = field_steps.build(rule, starts, moves, inverse_transpose=reading.inverse_transpose)
        built = np.flatnonzero(steps.table[:, TABLE["STATE"]] == TABLE["BUILT"])
        jobs = Jobs.of(steps, built, [reading])
        states, self.step_bits[built] = self.kernels.endings(jobs)
        is_endless = states == State.ENDLESS
        self.verdicts.states[built] = np.where(is_endless, State.UNDECIDED, states)
        return jobs[np.flatnonzero(is_endless)]

    def classify(self, positions: Indices, jobs: Jobs, spectra: Spectra | None = None) -> None:
        """Classify endless walks, which have these positions in the batch. Twins share the work."""
        twins = first_twins(jobs)
        distinct, counts = np.unique(twins, return_counts=True)
        self.twins[positions], self._n_twins[positions[distinct]] = positions[twins], counts
        own, jobs, states = positions[distinct], jobs[distinct], self.verdicts.states
        self._take_in_runs(own, jobs)
        doubtful = np.flatnonzero(states[own] == State.NEEDS_SPECTRUM)
        states[own[doubtful]] = State.UNDECIDED
        if spectra and len(doubtful):
            self._take(
                own[doubtful], jobs[doubtful].knowing(spectra(own[doubtful])), self._guess(1)
            )
        self._copy_to_twins(positions)

    def _take_in_runs(self, positions: Indices, jobs: Jobs) -> None:
        """The higher the threshold, the fewer digits a walk needs, so a sample goes first."""
        order = np.argsort(np.arange(len(jobs)) * _GOLDEN % 1)
        n_sampled = min(max(_LEAST_SAMPLE, cores.threads()), len(jobs) // 4)
        sample, rest = np.split(order, [n_sampled if self._threshold == -math.inf else 0])
        self._take(positions[sample], jobs[sample], self._guess(1))
        guess = self._guess(len(sample) / max(len(jobs), 1))
        runs = self._backend.runs(jobs[rest], self.step_bits[positions[rest]], self.kernels.depth)
        waiting, is_checked = [next(runs, None)], False

        def prepare_next() -> None:
            waiting.append(next(runs, None))

        while run := waiting.pop():
            chosen = rest[run.places]
            if run.products is not None and not is_checked:
                one, is_checked = jobs[chosen[:1]], True
                self.check(one, self.kernels.classify(one, -math.inf, run.products[:1]))
            self._take(positions[chosen], jobs[chosen], guess, run.products, prepare_next)
            guess = max(guess, self._guess(1))

    def check(self, one: Jobs, found: Verdicts) -> None:
        """Raise VerificationError unless the cores alone come to a GPU's verdict on one walk.

        A faulty GPU may put bounds so low that none of its walks reaches the exact pass.
        """
        own = self.kernels.classify(one, -math.inf)
        states = {own.states[0], found.states[0]}
        gap = abs(max(own.bounds[0], -1) - max(found.bounds[0], -1))  # the cores' bounds stop at -1
        is_off = states == {State.OK} and own.is_tight[0] and found.is_tight[0] and gap > _MAX_GAP
        if is_off or len(states - {State.UNDECIDED, State.NEEDS_SPECTRUM}) > 1:
            raise VerificationError(f"{self.device} and the CPU disagree on a walk of the field")

    def tighten(self, positions: Indices, threshold: float) -> None:
        """Make the bound of each of these walks tight, or else lower than the threshold."""
        for loose, jobs in self._loose:
            if len(places := np.flatnonzero(np.isin(loose, self.twins[positions]))):
                found = self.kernels.classify(jobs[places], threshold)
                found.states[found.states != State.OK] = State.UNDECIDED
                self.verdicts.put(loose[places], found)
        self._copy_to_twins(positions)

    def _copy_to_twins(self, positions: Indices) -> None:
        for array in self.verdicts:
            array[positions] = array[self.twins[positions]]

    def record(self, positions: Indices, found: Verdicts) -> None:
        self.verdicts.put(positions, found)
        is_known = (found.states == State.OK) & found.is_tight
        bounds = np.repeat(found.bounds[is_known], self._n_twins[positions[is_known]])
        self._best = np.sort(np.concatenate([self._best, bounds]))[-self._top :]

    def _guess(self, share: float) -> float:
        """Guess the final threshold, rather too low, when this share of the walks is done."""
        if not share or (share == 1 and len(self._best) < self._top):
            return self._threshold
        spare = _SPARE_RANKS * int(self._n_twins.max(initial=1))
        best = self._best[-math.ceil(_CAUTION * self._top * share) - spare :]
        return max(self._threshold, _MARGIN * (1 + best[0]) - 1) if len(best) else -math.inf

    def _take(
        self,
        positions: Indices,
        jobs: Jobs,
        threshold: float,
        products: NDArray[np.uint32] | None = None,
        meanwhile: Callable[[], object] | None = None,
    ) -> None:
        found = self.kernels.classify(jobs, threshold, products, meanwhile)
        self.record(positions, found)
        loose = np.flatnonzero((found.states == State.OK) & ~found.is_tight)
        self._loose.append((positions[loose], jobs[loose]))
