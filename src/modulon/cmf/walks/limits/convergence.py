"""Where a walk tends. It is walked further than was asked when its own depth cannot tell.

For a 2 x 2 walk that reads one column the enclosures are proven by its `Recurrence`, except for the
narrower ones that a `TailSeries` estimates. Any other walk's are estimated from its values, and
only once a trial walk has shown that they can be trusted.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

from flint import arb, arb_mat, fmpq, fmpz_mat

from modulon.cmf.precision import magnitude_bits, working_precision
from modulon.cmf.walks import matrices, products
from modulon.cmf.walks.limits import digits, enclosures, trial_walk
from modulon.cmf.walks.limits.enclosures import Enclosure
from modulon.cmf.walks.limits.recurrence import Recurrence
from modulon.cmf.walks.limits.spectrum import Spectrum
from modulon.cmf.walks.limits.tail_series import TailSeries
from modulon.cmf.walks.limits.trial_walk import Outcome, Trial
from modulon.cmf.walks.steps import Fact, Step
from modulon.cmf.walks.values import WORKING_BITS, Difference, Sample, Value
from modulon.cmf.walks.walk import MAX_DEPTH, MAX_PRODUCT_BITS, Walk
from modulon.device.base import Device
from modulon.parallel.cached import cached_property

GAP_FACTOR = 64
"""The value at depth 2N stands for the limit if p/q is as far from both, to within this factor."""

_CHEAP_BITS = 1 << 24  # a product of this size takes a fraction of a second
_CHEAP_MULTIPLE = 8  # a walk may be taken to this many times the depth that was asked for
_SPARE_BITS = 64
_SCALES = 4  # a limit is told from a simple number only at a depth of so many times `scale`
_AMPLE = 500  # a number is compared with the limit to at least so many bits or steps
_SERIES_DEPTH = 256  # from this depth on, a `TailSeries` is tried
_SLOW_BITS = 64  # a walk that gains fewer when its depth is doubled is slow
_SLOW_DEPTH = 2048  # and is not taken beyond this


class Convergence(ABC):
    """What is known of the limit of a walk that is measured at `depth`.

    The walk must have no pole, and must not freeze. `best` is the sharpest enclosure so far.
    """

    def __init__(self, walk: Walk, depth: int, host: Device) -> None:
        self.walk, self.depth = walk, depth
        self._key = walk.rows, walk.columns, depth, host
        self._product = products.multiplier(walk.step, host)
        self.best: Enclosure | None = None
        self.first_depth: int | None = None
        """The depth at which walking further first gave an enclosure."""
        self._further: Iterator[Enclosure] | None = None
        """The enclosures that `refined` has not yet taken."""

    @staticmethod
    def of(walk: Walk, depth: int, host: Device) -> Convergence:
        return (_SecondOrder if walk.is_second_order else _HigherOrder)(walk, depth, host)

    @property
    @abstractmethod
    def samples(self) -> list[Sample]:
        """The later values that `distances` needs. The first is p/q at twice the depth."""

    @abstractmethod
    def distances(self, differences: Sequence[Difference]) -> arb | None:
        """Return how far from p/q the limit seems to be, from the differences to the `samples`."""

    @abstractmethod
    def agrees_with_gap(self, distances: arb, gap: arb) -> bool:
        """Whether these `distances` let the value at twice the depth stand for the limit."""

    @property
    @abstractmethod
    def is_steady(self) -> bool:
        """Whether the walk can no longer turn, so that the `distances` hold."""

    @property
    @abstractmethod
    def turning_depth(self) -> int:
        """A depth before which the walk may still turn."""

    @property
    @abstractmethod
    def is_out_of_reach(self) -> bool:
        """Whether it costs too much to walk to the `turning_depth`."""

    @property
    @abstractmethod
    def outcome(self) -> Outcome:
        """What p/q has been shown to do.

        It is ``"constant"`` if p/q stops moving, ``"oscillates"`` if it has no limit, finite or
        infinite, and ``"grows"`` if it grows without bound. Other outcomes rule none of these out.
        """

    @property
    @abstractmethod
    def scale(self) -> float:
        """The n from which the step follows its leading terms, or more if no enclosure can tell."""

    @abstractmethod
    def _enclosures(self) -> Iterator[Enclosure]:
        """Give enclosures at ever greater depths, for as long as they are cheap."""

    def refined(self, is_enough: Callable[[Enclosure], bool] = lambda _: True) -> Enclosure | None:
        """Walk on until the `best` enclosure is enough or that is no longer cheap; return it."""
        self._further = self._further or self._enclosures()
        with working_precision(WORKING_BITS):
            while not (self.best and is_enough(self.best)) and (found := next(self._further, None)):
                self.first_depth = self.first_depth or found.depth
                if self.best is None or found.ball.rad() < self.best.ball.rad():
                    self.best = found
        return self.best

    def tends_to(
        self, number: Callable[[int], arb], within: arb | None = None, *, is_rational: bool = False
    ) -> bool | None:
        """Whether a number is the limit; None if it is too near to tell at a depth within reach.

        `number` encloses it to so many bits. To say yes takes an enclosure that `is_conclusive`,
        and whose radius is below `within`.
        """

        def excludes(found: Enclosure) -> bool:
            bits = max(0, magnitude_bits(found.ball)) - magnitude_bits(found.ball.rad())
            return not found.ball.overlaps(number(max(bits, 0) + _SPARE_BITS))

        def confirms(found: Enclosure) -> bool:
            is_within = within is None or found.ball.rad() < within
            return is_within and self.is_conclusive(found, self._rational_bits * is_rational)

        def decides(found: Enclosure) -> bool:
            is_ample = found.depth >= _AMPLE or found.ball.rad() < arb((1, -_AMPLE))
            return (is_ample and confirms(found)) or excludes(found)

        best = self.refined(decides)
        with working_precision(WORKING_BITS):
            return None if best is None else not excludes(best) and (confirms(best) or None)

    def is_conclusive(self, found: Enclosure, more_bits: int = 0) -> bool:
        """Whether a simple number in this ball is taken to be the limit itself.

        A limit comes very near to a simple number in two ways. A coefficient is that near to one,
        as in PCF(2, 1/10^200), which its size betrays. Or the walk has a large scale, as in
        PCF(2n + 1, 10^6) = 1000 coth(1000), and tells the two apart after a few times that.
        """
        size = arb(1) if found.ball.contains(0) else abs(found.ball.mid()).min(1)
        is_sharp = found.ball.rad() < size * arb((1, -self._needed_bits - more_bits))
        return bool(is_sharp and found.depth >= _SCALES * self.scale)

    def value(self) -> str | None:
        """Return the digits of the limit that are certain."""
        if self.best is None:
            return None
        ball = self.best.ball
        shared, number = digits.of(ball)
        if number:
            with working_precision(WORKING_BITS):  # a few zeros at the end of a long one are chance
                within = digits.last_place(number) * arb((1, -_SPARE_BITS))
            if self.tends_to(partial(digits.exactly, number), within, is_rational=True):
                return number
        return shared if self.best.ball is ball else digits.of(self.best.ball).shared

    @cached_property
    def _needed_bits(self) -> int:
        """How sharp a ball must be to tell a simple number from the limit."""
        walk = self.walk
        reading = max(x.bit_length() for x in (*walk.rows.entries(), *walk.columns.entries()))
        return int(matrices.bound_bits(walk.step.matrix, 0) + reading + _SPARE_BITS)

    @property
    def power(self) -> float:
        """It is k if a trial walk saw the differences of p/q shrink only as n^-k, and else 0."""
        return 0

    @property
    def _rational_bits(self) -> int:
        """How much sharper a ball must be to show that the limit is a rational number.

        An error of n^-k may stop shrinking at about h^-k, for coefficients as large as h.
        """
        return int(self.power * (self._needed_bits - _SPARE_BITS))

    def _shared(self, name: str, make: Callable[[], Fact]) -> Fact:
        """Compute something once for all that examine this walk at this depth."""
        return self.walk.step.remembered(name, self._key, make)

    def _is_cheap(self, depth: int) -> bool:
        return is_cheap(self.walk.step, self.depth, depth)


def is_cheap(step: Step, measured_depth: int, depth: int) -> bool:
    """Tell whether a walk that is measured at one depth may be taken to another."""
    n_bits = step.product_bits(depth)
    is_near = depth <= _CHEAP_MULTIPLE * measured_depth and n_bits <= MAX_PRODUCT_BITS
    return depth <= MAX_DEPTH and (is_near or n_bits <= _CHEAP_BITS)


class _SecondOrder(Convergence):
    """A 2 x 2 walk that reads one column, which obeys a three-term recurrence."""

    def __init__(self, walk: Walk, depth: int, host: Device) -> None:
        super().__init__(walk, depth, host)
        self._recurrence = self._shared("recurrence", partial(Recurrence, walk))
        self._least_tail = self._recurrence.least_tail(2 * depth)
        self._grows = False

    @property
    def samples(self) -> list[Sample]:
        stop = 2 * self.depth
        far = self._recurrence.far_columns(stop, self._least_tail or fmpq(1, 2))
        own = Sample(stop, self.walk.columns)
        return [own] if self._recurrence.oscillates else [own, Sample(stop, far)]

    def distances(self, differences: Sequence[Difference]) -> arb | None:
        return enclosures.between(*differences)

    def agrees_with_gap(self, distances: arb, gap: arb) -> bool:
        return are_within(distances, gap, GAP_FACTOR)

    @property
    def is_steady(self) -> bool:
        return self._least_tail is not None

    @cached_property
    def turning_depth(self) -> int:
        return self._recurrence.turning_depth(max(2 * self.depth, 8))

    @property
    def is_out_of_reach(self) -> bool:
        return not self._is_cheap(self.turning_depth)

    @property
    def outcome(self) -> Outcome:
        if self._recurrence.is_constant:
            return "constant"
        if self._recurrence.oscillates:
            return "oscillates"
        return "grows" if self._grows else "unknown"

    @property
    def scale(self) -> float:
        least = max(1, self.depth // _SCALES)  # no enclosure is shallower than the walk
        return self._shared("scale", partial(self._recurrence.scale, least))

    @cached_property
    def _series(self) -> TailSeries:
        return self._shared("series", partial(TailSeries, self._recurrence, self._needed_bits))

    def _enclosures(self) -> Iterator[Enclosure]:
        rows, start, stop = self.walk.rows, 0, self.turning_depth
        while self._is_cheap(stop):
            rows = rows * self._product(start, stop)
            if least_tail := self._recurrence.least_tail(stop):
                yield from self._enclosed(rows, stop, least_tail)
                if self.best is None:  # q may be 0 in the limit, which then is 0 for q/p
                    flipped = self._enclosed(fmpz_mat([[0, 1], [1, 0]]) * rows, stop, least_tail)
                    self._grows = any(x.ball.contains(0) and self.is_conclusive(x) for x in flipped)
                    if self._grows:
                        return
            start, stop = stop, 2 * stop

    def _enclosed(self, rows: fmpz_mat, depth: int, least_tail: fmpq) -> Iterator[Enclosure]:
        """Give the proven enclosure at this depth; then, for a slow walk, the tail series' one."""
        own = Value.of(rows * self.walk.columns)
        far = Value.of(rows * self._recurrence.far_columns(depth, least_tail))
        proven = None
        distances = enclosures.between(own.difference_to(own), own.difference_to(far))
        if distances is not None:
            yield (proven := enclosures.around(own, distances, depth))
        if depth >= _SERIES_DEPTH and (tail := self._series.at(depth)) is not None:
            with working_precision(self._series.bits):
                column = arb_mat([[x] for x in self._recurrence.column(depth, tail, arb(1))])
                p, q = (arb_mat(rows) * column).entries()
                ball = p / q
            if ball.is_finite() and (proven is None or proven.ball.overlaps(ball)):
                yield Enclosure(ball, depth)


class _HigherOrder(Convergence):
    """A larger walk, or one that reads p and q with different columns."""

    @property
    def samples(self) -> list[Sample]:
        return self._samples(self.depth)

    def distances(self, differences: Sequence[Difference]) -> arb | None:
        gap, halfway, beyond = differences
        return enclosures.extrapolated(halfway, gap, beyond)

    def agrees_with_gap(self, distances: arb, gap: arb) -> bool:
        """These balls are wide, so it is enough that they do not rule the agreement out."""
        ratio = distances / gap
        return not (ratio > GAP_FACTOR or ratio * GAP_FACTOR < 1)

    @property
    def is_steady(self) -> bool:
        return self.outcome == "steady" and self._trial.depth <= self.depth

    @property
    def turning_depth(self) -> int:
        return self._trial.depth

    @property
    def is_out_of_reach(self) -> bool:
        return self.outcome == "out of reach"

    @property
    def outcome(self) -> Outcome:
        return self._trial.outcome

    @cached_property
    def scale(self) -> float:
        return self._spectrum.scale(of_all=self._trial.is_subdominant) / self._spectral_gap

    @property
    def power(self) -> float:
        return self._trial.power

    @cached_property
    def _spectrum(self) -> Spectrum:
        return self.walk.step.remembered("spectrum", None, partial(Spectrum, self.walk.step))

    def _samples(self, depth: int) -> list[Sample]:
        columns = self.walk.columns
        return [
            Sample(2 * depth, columns),
            Sample((3 * depth + 1) // 2, columns),
            Sample(2 * depth, self.walk.step.at(2 * depth) * columns),
        ]

    @cached_property
    def _first_trial(self) -> Trial:
        """A trial walk that assumes q to grow with the dominant eigenvalues."""
        turning_depth = partial(self._spectrum.turning_depth, self._spectrum.gap, of_all=False)
        return self._shared("first trial", lambda: self._trial_from(turning_depth()))

    @cached_property
    def _spectral_gap(self) -> float:
        """The gap below the eigenvalue that q follows.

        If q is subdominant and the error shrinks as a power of n, that is one of two close ones.
        """
        trial, spectrum = self._first_trial, self._spectrum
        return spectrum.least_gap if trial.is_subdominant and trial.power else spectrum.gap

    @cached_property
    def _trial(self) -> Trial:
        trial = self._first_trial
        if not trial.is_subdominant:
            return trial
        depth = self._spectrum.turning_depth(self._spectral_gap, of_all=True)
        if depth <= trial.depth:
            return trial
        return self._shared("second trial", partial(self._trial_from, depth))

    def _trial_from(self, depth: int) -> Trial:
        bits = self._needed_bits
        return trial_walk.run(self.walk, self._spectrum, bits, self._product, self._is_cheap, depth)

    def _enclosures(self) -> Iterator[Enclosure]:
        if self.outcome != "steady":
            return
        first = self.turning_depth
        depth, last_radius = first, None
        rows, values = self.walk.rows, []
        for ends in pairwise([0, first // 8, first // 4, first // 2, first]):
            rows = rows * self._product(*ends)
            values.append(Value.of(rows * self.walk.columns))
        while depth == first or self._is_cheap(2 * depth):
            value, samples = values[-1], self._samples(depth)
            halfway = rows * self._product(depth, samples[1].depth)
            rows = halfway * self._product(samples[1].depth, 2 * depth)
            pairs = zip((rows, halfway, rows), samples, strict=True)
            later = (Value.of(x * sample.columns) for x, sample in pairs)
            distances = self.distances([*map(value.difference_to, later)])
            values.append(Value.of(rows * self.walk.columns))
            if distances is not None:
                yield (plain := enclosures.around(value, distances, depth))
                ball = enclosures.accelerated(values)
                if ball is not None and plain.ball.overlaps(ball):
                    yield Enclosure(ball, depth)
            radius = None if distances is None else magnitude_bits(distances.rad())
            is_slow = radius is None or last_radius is None or last_radius - radius < _SLOW_BITS
            if is_slow and depth >= max(_SCALES * first, _SLOW_DEPTH, 4 * self.depth):
                return
            depth, last_radius = 2 * depth, radius


def are_within(distances: arb, gap: arb, factor: int) -> bool:
    """Whether each of the distances has the sign of the gap, and its size to within a factor."""
    ratio = distances / gap
    return bool(ratio < factor and ratio * factor > 1)
