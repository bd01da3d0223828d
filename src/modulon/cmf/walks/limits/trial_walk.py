"""A trial walk, which tells from what depth the values of a walk of higher order can be trusted.

It doubles the depth until q grows as fast as any solution does, and p/q calms down. A solution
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
from modulon.cmf.walks.limits.enclosures import WORKING_BITS, Value
from modulon.cmf.walks.limits.spectrum import Spectrum
from modulon.cmf.walks.walk import Walk

_FIRST_DEPTH = 64
_LONG = 16  # times its first depth: the trial of a walk that no one eigenvalue leads
_FADING_STEPS = 128  # over the lead: by then a q that does not follow the leaders lags
_SLOWEST = 0.92  # what a doubling leaves of an error of n^-0.12
_SPEEDING = 1.25  # an error of exp(-sqrt(n)) gains 1.41 times as much with each doubling
_LAG_BITS = 12  # by which the basis alone may make q seem to lag, beyond a factor of the depth


class Trial(NamedTuple):
    outcome: Literal["steady", "constant", "oscillates", "grows", "unknown", "out of reach"]
    depth: int
    """From which it is steady; otherwise, up to which it is not known to be."""
    lags: bool = False
    """Whether q has none of the solutions that grow fastest."""
    power: float = 0
    """k, if the moves of p/q shrink only as n^-k."""


class _Stage(NamedTuple):
    """The walk at one depth."""

    value: Value
    moves: list[arb]
    """The distances to the next few values."""

    @staticmethod
    def of(walk: Walk, rows: fmpz_mat, depth: int) -> _Stage:
        value, moves = Value.of(rows * walk.columns), []
        for n in range(depth, depth + walk.step.size + 1):
            rows = rows * walk.step.at(n)
            moves.append(abs(value.move_to(Value.of(rows * walk.columns)).distance))
        return _Stage(value, moves)

    @property
    def swing(self) -> arb:
        return sum(self.moves, arb(0))

    def is_calmer_than(self, earlier: _Stage, n_steps: int) -> bool:
        """It swings less, and has come as far as its pace implies, as it would not in circles."""
        distance = abs(earlier.value.move_to(self.value).distance)
        return bool(self.swing < 0.9 * earlier.swing and n_steps * self.moves[1] < 4 * distance)


def run(
    walk: Walk,
    spectrum: Spectrum,
    needed_bits: int,
    product: Callable[[int, int], fmpz_mat],
    is_cheap: Callable[[int], bool],
    turning_depth: int,
) -> Trial:
    """`product` is that of the steps between two depths, and `needed_bits` the walk's height."""
    first = max(turning_depth, _FIRST_DEPTH)
    last = first * (2 if spectrum.n_leaders == 1 else _LONG)
    is_within_reach = last == 2 * _FIRST_DEPTH or is_cheap(last)
    with working_precision(WORKING_BITS):
        depth = first if is_within_reach else _FIRST_DEPTH
        rows = walk.rows * product(0, depth)
        stages = [_Stage.of(walk, rows, depth)]
        calm_from, lag_bits = depth, 0
        while (
            not stages[-1].swing.is_zero()
            and is_within_reach
            and (depth < last or is_cheap(2 * depth))
        ):
            stretch = product(depth, 2 * depth)
            rows = rows * stretch
            stages.append(_Stage.of(walk, rows, 2 * depth))
            trace = sum(stretch[k, k] for k in range(walk.step.size))
            lag = (stages[-2].value.q * trace).bit_length() - stages[-1].value.q.bit_length()
            lags = lag > _LAG_BITS + depth.bit_length()
            is_calm = stages[-1].is_calmer_than(stages[-2], depth)
            if not is_calm or _drifts(stages) or (lag_bits and not lags):
                calm_from = 2 * depth
            lag_bits, depth = lag_bits + lag if lags else 0, 2 * depth
            is_absent = lag_bits > needed_bits and depth >= _LONG * first // 2
            is_lasting = depth >= max(last, calm_from * (2 if spectrum.n_leaders == 1 else 8))
            if is_lasting and (not lags or is_absent):
                return Trial("steady", calm_from, lags, _power(stages))
            follows_leaders = not lags and depth >= max(4 * first, _FADING_STEPS / spectrum.lead)
            if spectrum.is_complex_pair and follows_leaders and not is_calm:
                return Trial("oscillates", depth)
            if depth >= _LONG * first and not is_calm:
                if _runs_away([stage.value for stage in stages[-4:]], needed_bits):
                    return Trial("grows", depth)
                if (not lags or is_absent) and depth >= 4 * _LONG * first:
                    break
        if stages[-1].swing.is_zero():
            return Trial("constant", depth)
    return Trial("unknown" if is_within_reach else "out of reach", max(depth, last), lag_bits > 0)


def _drifts(stages: list[_Stage]) -> bool:
    """Whether the last doubling took p/q about as far as the one before, or further."""
    moves = [abs(x.value.move_to(y.value).distance) for x, y in pairwise(stages[-3:])]
    return len(moves) == 2 and not moves[1] < _SLOWEST * moves[0]


def _power(stages: list[_Stage]) -> float:
    """The bits that the last doubling gained, unless that is clearly more than the one before."""
    gains = [float((x.swing / y.swing).log_base(2)) for x, y in pairwise(stages[-3:])]
    return gains[1] if len(gains) == 2 and 0 < gains[1] < _SPEEDING * gains[0] < math.inf else 0


def _runs_away(values: list[Value], needed_bits: int) -> bool:
    """Whether p/q grows as a power of the depth, or by more than its coefficients allow."""
    sizes = [abs(value.ball()) for value in values]
    if not all(later > 1.3 * earlier for earlier, later in pairwise(sizes)):
        return False
    is_power = sizes[-1] * sizes[-3] < 1.5 * sizes[-2] ** 2
    return bool(is_power or sizes[-1] > sizes[0] * arb((1, needed_bits)))
