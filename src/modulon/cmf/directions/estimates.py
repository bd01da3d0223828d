"""Estimates the limiting delta along one trajectory, with one of three efforts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from modulon.cmf import field_steps
from modulon.cmf.digits.limit import LimitOf
from modulon.cmf.directions import primes
from modulon.cmf.directions.arithmetic import Arithmetic, arithmetic_of
from modulon.cmf.directions.limits import LeadingBits
from modulon.cmf.directions.samples import Growth, Samples
from modulon.cmf.directions.short_walk import ShortWalk
from modulon.cmf.directions.spectrum import Size
from modulon.cmf.field_steps.batch import NEVER, TABLE
from modulon.cmf.fields.reading import Reading
from modulon.cmf.fields.trajectory import Rule
from modulon.cmf.naming import names
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk
from modulon.parallel.cached import cached_property

Direction: TypeAlias = tuple[int, ...]


class Effort(NamedTuple):
    """The sizes of the walks that an estimate makes."""

    n_primes: int
    n_periods: int
    short_depth: int
    """The exact product goes to twice this depth."""
    deep_bits: int
    """The bits of all the steps of a deep walk. Two million take about a fifth of a second."""


EFFORTS = Effort(1, 1, 128, 50_000), Effort(3, 2, 256, 300_000), Effort(4, 2, 256, 2_000_000)
FINAL = len(EFFORTS) - 1

MAX_MODULUS = 60  # each residue needs its own primes
_MORE_PERIODS = 4  # above size 2, the error includes a share for the periods that were not walked
_MAX_DEEP_DEPTH = 50_000
_LEAST_ERROR = 1e-7  # of the integral in floats
_LEAST_RATE = 0.01  # a fit to a walk that converges like a power of the depth stays below this


class Estimate(NamedTuple):
    """What is known of the walk along one trajectory."""

    direction: Direction
    effort: int
    sizes: tuple[Size, ...]
    """The sizes of the eigenvalues, which the images of a trajectory share."""
    limit: LeadingBits
    delta: float
    error: float
    rate: float
    depth: int
    method: Literal["primes", "walk"]
    measured_delta: float | None = None
    name: names.Name | None = None


class Flaw(Enum):
    """Why a walk has no estimate."""

    SINGULAR = "a pole or a step with no inverse"
    RATIONAL = "a rational or infinite limit"
    SLOW = "converging slower than exponentially or not at all"


class _Limiting(NamedTuple):
    delta: float
    error: float
    rate: float


@dataclass(frozen=True)
class Estimator:
    """Estimates walks from one start, in one reading."""

    rule: Rule
    start: Sequence[fmpq]
    reading: Reading

    @cached_property
    def _arithmetic(self) -> Arithmetic:
        return arithmetic_of(self.rule, self.start)

    def regular(self, directions: Sequence[Direction]) -> list[Direction]:
        """Drop, natively and at once, the walks that meet a pole or a step with no inverse."""
        if any(x.height_bits() > 62 for x in self.start):
            return [*directions]
        moves = np.array(directions)
        tops, bottoms = np.array([(int(x.p), int(x.q)) for x in self.start]).T
        starts = np.broadcast_to(tops, moves.shape), np.broadcast_to(bottoms, moves.shape)
        table = field_steps.build(self.rule, starts, moves).table
        firsts = table[:, [TABLE[f"FIRST_{x}"] for x in ("POLE", "ZERO", "SINGULAR")]]
        is_kept = (firsts == NEVER).all(axis=1) | (table[:, TABLE["STATE"]] != TABLE["BUILT"])
        return [x for x, keep in zip(directions, is_kept, strict=True) if keep]

    def estimate(self, direction: Direction, effort: int) -> Estimate | Flaw:
        """Sum over primes if that is possible, and fit a deep walk if not or at the last effort."""
        walk = self.reading.walk(field_steps.one_step(self.rule, self.start, direction))
        if not walk.is_endless or walk.step.first_singular < math.inf:
            return Flaw.SINGULAR
        short = ShortWalk(walk, EFFORTS[effort].short_depth)
        if (limit := short.irrational_limit()) is None:
            return Flaw.RATIONAL
        eigenvalue, decay = short.fit() or (None, None)
        if decay and not (decay.order or decay.rate):
            return Flaw.SLOW
        deep = _deep_walk(short, effort) if effort == FINAL else None
        q = eigenvalue and self._growth_of_q(short, deep or short, eigenvalue, effort)
        summed = _limiting(decay, q) if decay and q else None
        known = partial(Estimate, direction, effort, tuple(short.sizes), limit)
        if summed and not deep:
            return known(*summed, short.depths[-1], "primes")

        deep = deep or _deep_walk(short, effort)
        name = _name(walk) if effort == FINAL else None
        if name and name.kind == "rational":
            return Flaw.RATIONAL
        if (fitted := _fitted(deep, decay, q)) is None:
            # The first walks may be too short to show the rate beside a large power of the depth.
            return Flaw.SLOW if effort else self.estimate(direction, 1)
        if summed and abs(summed.delta - fitted.delta) <= summed.error + 2 * fitted.error:
            return known(*summed, deep.depths[-1], "primes", fitted.delta, name)
        return known(*fitted, deep.depths[-1], "walk", fitted.delta, name)

    def _growth_of_q(
        self, short: ShortWalk, deepest: Samples, eigenvalue: Growth, effort: int
    ) -> Growth | None:
        """Use that log q is the sum of its eigenvalue's logarithms and of log |det P| / size."""
        walk, factors, (modulus, denominators) = short.walk, short.factors, self._arithmetic
        if factors is None or modulus > MAX_MODULUS or not walk.reads_one_column:
            return None
        n_primes, n_periods, *_ = EFFORTS[effort]
        if effort == FINAL and walk.step.size > 2:
            n_periods *= _MORE_PERIODS
        large = primes.large_primes(walk, factors, modulus, n_primes=n_primes, n_periods=n_periods)
        if large is None:
            return None
        if large.order and n_primes == 1:  # one prime may have fallen short by chance
            return self._growth_of_q(short, deepest, eigenvalue, effort + 1)
        size = walk.step.size
        if abs(order := eigenvalue.order + large.order / size) > _LEAST_ERROR:
            return Growth(order, math.inf, 0)
        small = primes.small_primes(deepest, denominators)
        rate = eigenvalue.rate + (large.rate + small.rate) / size
        return Growth(0, rate, eigenvalue.error + (large.error + small.error) / size)


def _deep_walk(short: ShortWalk, effort: int) -> Samples:
    depth = EFFORTS[effort].deep_bits // short.walk.step.bound_bits(_MAX_DEEP_DEPTH)
    return Samples.for_a_fit(short.walk, max(2 * short.depths[-1], min(depth, _MAX_DEEP_DEPTH)))


def _name(walk: Walk) -> names.Name | None:
    try:
        return names.name_of_limit(LimitOf(walk), None, is_quick=True)
    except WalkError:  # no digit of the limit is within easy reach
        return None


def _limiting(decay: Growth, q: Growth) -> _Limiting | None:
    """Return the limit of -1 - log(error) / log q. It is None if q grows too slowly to have one."""
    rate = math.inf if decay.order else decay.rate
    if q.order > 0 and not decay.order:
        return _Limiting(-1.0, _LEAST_ERROR, rate)
    top, bottom = (decay.order, q.order) if decay.order else (decay.rate, q.rate)
    if q.order < 0 or bottom <= 0:
        return None
    error = (decay.error + q.error * top / bottom) / bottom
    return _Limiting(top / bottom - 1, error + _LEAST_ERROR, rate)


def _fitted(deep: Samples, decay: Growth | None, q: Growth | None) -> _Limiting | None:
    """Fit a deep walk. A known decay is used, but of q only that it is not factorial."""
    if decay is None:
        decay = deep.decay()
        if decay is None or (not decay.order and decay.rate <= max(decay.error, _LEAST_RATE)):
            return None
    is_factorial = True if decay.order else False if q and not q.order else None
    found = deep.growth_of_q(is_factorial=is_factorial)
    return _limiting(decay, found) if (found.order or found.rate) > found.error else None
