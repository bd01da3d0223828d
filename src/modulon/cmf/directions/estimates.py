"""Estimates the limiting delta along one trajectory, with one of three efforts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from modulon.cmf import field_steps
from modulon.cmf.directions import primes
from modulon.cmf.directions.lattice import Lattice, lattice_of
from modulon.cmf.directions.limits import LeadingBits
from modulon.cmf.directions.samples import Growth, Samples
from modulon.cmf.directions.short_walk import ShortWalk
from modulon.cmf.directions.spectrum import Size
from modulon.cmf.field_steps.batch import NEVER, TABLE
from modulon.cmf.fields.reading import Reading
from modulon.cmf.fields.trajectory import Rule
from modulon.cmf.naming import names
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import MAX_PRODUCT_BITS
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


EFFORTS = Effort(1, 2, 128, 50_000), Effort(3, 3, 256, 300_000), Effort(4, 3, 256, 2_000_000)
FINAL = len(EFFORTS) - 1

MAX_MODULUS = 60  # each residue needs its own primes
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
    def _lattice(self) -> Lattice:
        return lattice_of(self.rule, self.start)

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

    def estimate(self, direction: Direction, effort: int) -> Estimate | None:
        """Return None for a walk that ends, has a rational limit, or converges slowly or never."""
        walk = self.reading.walk(field_steps.one_step(self.rule, self.start, direction))
        if not walk.is_endless or walk.step.first_singular < math.inf:
            return None
        short = ShortWalk(walk, EFFORTS[effort].short_depth)
        if (limit := short.leading_bits()) is None or limit.is_rational():
            return None
        decay = q = None
        if fit := short.fit():
            decay = Growth(float(fit[1].order), fit[1].rate, 0)
            if not (decay.order or decay.rate):
                return None
            q = self._growth_of_q(short, fit[0], effort)
        summed = _limiting(decay, q) if decay and q else None
        known = partial(Estimate, direction, effort, tuple(short.sizes), limit)
        depth = max(2 * short.depths[-1], _depth_for(walk.step, EFFORTS[effort].deep_bits))
        if (summed and effort < FINAL) or walk.step.product_bits(depth) > MAX_PRODUCT_BITS:
            return summed and known(*summed, short.depths[-1], "primes")

        deep = Samples.for_a_fit(walk, depth)
        name = names.name_of(deep.limit, None, is_quick=True) if effort == FINAL else None
        fitted = _fitted(deep, decay, q)
        if fitted is None or (name and name.kind == "rational"):
            return None
        if summed and abs(summed.delta - fitted.delta) <= summed.error + 2 * fitted.error:
            return known(*summed, depth, "primes", fitted.delta, name)
        return known(*fitted, depth, "walk", fitted.delta, name)

    def _growth_of_q(self, short: ShortWalk, eigenvalue: Size, effort: int) -> Growth | None:
        """Use that log q is the sum of its eigenvalue's logarithms and of log |det P| / size."""
        walk, factors, (modulus, denominators) = short.walk, short.factors, self._lattice
        if factors is None or modulus > MAX_MODULUS or not walk.reads_one_column:
            return None
        n_primes, n_periods, *_ = EFFORTS[effort]
        large = primes.large_primes(walk, factors, modulus, n_primes=n_primes, n_periods=n_periods)
        if large is None:
            return None
        if large.order and n_primes == 1:  # one prime may have fallen short by chance
            return self._growth_of_q(short, eigenvalue, effort + 1)
        size = walk.step.size
        if abs(order := eigenvalue.order + large.order / size) > _LEAST_ERROR:
            return Growth(order, math.inf, 0)
        small = primes.small_primes(short, denominators)
        rate = eigenvalue.rate + (large.rate + small.rate) / size
        return Growth(0, rate, (large.error + small.error) / size)


def _depth_for(step: Step, bits: int) -> int:
    return min(bits // step.bound_bits(_MAX_DEEP_DEPTH), _MAX_DEEP_DEPTH)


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
    decay = decay or deep.decay()
    if decay is None or (not decay.order and decay.rate <= max(decay.error, _LEAST_RATE)):
        return None
    is_factorial = True if decay.order else False if q and not q.order else None
    found = deep.growth_of_q(is_factorial=is_factorial)
    return _limiting(decay, found) if (found.order or found.rate) > found.error else None
