"""A trial walk, which tells from what depth the values of a walk of higher order can be trusted.

It doubles the depth until q grows as fast as any solution does, and p/q slows down. A solution
that grows faster than q will move p/q later, however little of it there is now, so it is taken to
be absent only once it would have outgrown the smallest of the walk's coefficients.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Literal, NamedTuple

from flint import arb, fmpz_mat

from modulon.cmf.precision import working_precision
from modulon.cmf.walks.limits.spectrum import Spectrum
from modulon.cmf.walks.values import WORKING_BITS, Value
from modulon.cmf.walks.walk import Walk

_FIRST_DEPTH = 64
_LONG = 16  # with several dominant eigenvalues, a trial goes to this many times its first depth
_FADING_STEPS = 128  # a subdominant q shows itself within this many steps over the spectral gap
_SLOWEST = 0.92  # what a doubling leaves of an error of n^-0.12
_SPEEDING = 1.25  # an error of exp(-sqrt(n)) gains 1.41 times as much with each doubling
_BASIS_BITS = 12  # the basis alone may make q this much smaller, beyond a factor of the depth


Outcome = Literal["steady", "constant", "oscillates", "grows", "unknown", "out of reach"]


class Trial(NamedTuple):
    outcome: Outcome
    depth: int
    """The depth from which the walk is steady, or up to which it is not known to be."""
    is_subdominant: bool = False
    """Whether q has none of the solutions that grow fastest."""
    power: float = 0
    """It is k if the differences of p/q shrink only as n^-k, and otherwise 0."""


class _State(NamedTuple):
    """The state of the walk at one depth."""

    value: Value
    distances: list[arb]
    """The distances to the next few values."""

    @staticmethod
    def of(walk: Walk, rows: fmpz_mat, depth: int) -> _State:
        value, distances = Value.of(rows * walk.columns), []
        for n in range(depth, depth + walk.step.size + 1):
            rows = rows * walk.step.at(n)
            distances.append(abs(value.difference_to(Value.of(rows * walk.columns)).distance))
        return _State(value, distances)

    @property
    def variation(self) -> arb:
        return sum(self.distances, arb(0))

    def is_slower_than(self, earlier: _State, n_steps: int) -> bool:
        """Whether it varies less, and has come as far as its pace implies, unlike an oscillator."""
        distance = abs(earlier.value.difference_to(self.value).distance)
        has_advanced = n_steps * self.distances[1] < 4 * distance
        return bool(has_advanced and self.variation < 0.9 * earlier.variation)


def run(
    walk: Walk,
    spectrum: Spectrum,
    needed_bits: int,
    product: Callable[[int, int], fmpz_mat],
    is_cheap: Callable[[int], bool],
    turning_depth: int,
) -> Trial:
    """Take the trial walk, from `turning_depth` on and for as long as the depth `is_cheap`.

    `product` multiplies the steps between two depths. `needed_bits` is the length of the walk's
    coefficients, with some to spare.
    """
    first = max(turning_depth, _FIRST_DEPTH)
    last = first * (2 if spectrum.n_dominant == 1 else _LONG)
    is_within_reach = last == 2 * _FIRST_DEPTH or is_cheap(last)
    with working_precision(WORKING_BITS):
        depth = first if is_within_reach else _FIRST_DEPTH
        rows = walk.rows * product(0, depth)
        states = [_State.of(walk, rows, depth)]
        steady_from, deficit_bits = depth, 0  # the deficit is how far q falls behind the trace
        while (
            not states[-1].variation.is_zero()
            and is_within_reach
            and (depth < last or is_cheap(2 * depth))
        ):
            segment = product(depth, 2 * depth)
            rows = rows * segment
            states.append(_State.of(walk, rows, 2 * depth))
            trace = sum(segment[k, k] for k in range(walk.step.size))
            deficit = (states[-2].value.q * trace).bit_length() - states[-1].value.q.bit_length()
            is_subdominant = deficit > _BASIS_BITS + depth.bit_length()
            slows = states[-1].is_slower_than(states[-2], depth)
            if not slows or _drifts(states) or (deficit_bits and not is_subdominant):
                steady_from = 2 * depth
            deficit_bits, depth = deficit_bits + deficit if is_subdominant else 0, 2 * depth
            is_absent = deficit_bits > needed_bits and depth >= _LONG * first // 2
            is_lasting = depth >= max(last, steady_from * (2 if spectrum.n_dominant == 1 else 8))
            if is_lasting and (not is_subdominant or is_absent):
                return Trial("steady", steady_from, is_subdominant, _power(states))
            is_late = depth >= max(4 * first, _FADING_STEPS / spectrum.gap)
            if spectrum.is_complex_pair and is_late and not (is_subdominant or slows):
                return Trial("oscillates", depth)
            if depth >= _LONG * first and not slows:
                if _is_unbounded([state.value for state in states[-4:]], needed_bits):
                    return Trial("grows", depth)
                if (not is_subdominant or is_absent) and depth >= 4 * _LONG * first:
                    break
        if states[-1].variation.is_zero():
            return Trial("constant", depth)
    depth = max(depth, last)
    return Trial("unknown" if is_within_reach else "out of reach", depth, deficit_bits > 0)


def _drifts(states: list[_State]) -> bool:
    """Whether the last doubling took p/q about as far as the one before, or further."""
    distances = [abs(x.value.difference_to(y.value).distance) for x, y in pairwise(states[-3:])]
    return len(distances) == 2 and not distances[1] < _SLOWEST * distances[0]


def _power(states: list[_State]) -> float:
    """Return the bits that the last doubling gained; 0 if clearly more than the one before."""
    gains = [float((x.variation / y.variation).log_base(2)) for x, y in pairwise(states[-3:])]
    return gains[1] if len(gains) == 2 and 0 < gains[1] < _SPEEDING * gains[0] < math.inf else 0


def _is_unbounded(values: list[Value], needed_bits: int) -> bool:
    """Whether p/q grows as a power of the depth, or by more than its coefficients allow."""
    sizes = [abs(value.ball()) for value in values]
    if not all(later > 1.3 * earlier for earlier, later in pairwise(sizes)):
        return False
    is_power = sizes[-1] * sizes[-3] < 1.5 * sizes[-2] ** 2
    return bool(is_power or sizes[-1] > sizes[0] * arb((1, needed_bits)))
