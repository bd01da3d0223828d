"""The rule by which a search's filter keeps or drops a walk, given p and q at three depths."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self, SupportsFloat

import numpy as np
from flint import fmpz
from numpy.typing import NDArray

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.expressions.grammar import quote
from modulon.cmf.floats.engine import Estimates
from modulon.cmf.sweep.inputs.keys import check_keys
from modulon.cmf.tape.tape import AT_A_POLE
from modulon.cmf.walks.walk import checked_depth
from modulon.errors import InputError

# The filter's decisions. A walk is DOUBTFUL only while its estimates are too coarse for another.
KEPT, FAR, UNSETTLED, POLE, DOUBTFUL = range(5)

# This is added to each radius, times |p| + |q|. It covers the rounding in `Filter.decide` itself.
_ROUNDING = 2.0**-49


@dataclass(frozen=True)
class Filter:
    """Keeps a walk whose p/q has settled by `depth`, and is `near` a target if there are any."""

    depth: int
    tolerance: float
    near: tuple[float, ...]

    @classmethod
    def of(cls, given: object, depth: int) -> Self | None:
        """Read the value of a search's key `filter`."""
        if given is None or given is False:
            return None
        table = {} if given is True else given
        if not isinstance(table, Mapping):
            raise InputError("filter must be true, false, or a table of depth, tolerance and near")
        check_keys(table, ("depth", "tolerance", "near"), "filter")
        tolerance, near = table.get("tolerance", 1e-6), table.get("near", [])
        try:
            is_number = isinstance(tolerance, SupportsFloat) and not isinstance(tolerance, bool)
            tolerance = float(tolerance) if is_number else math.nan
        except (OverflowError, TypeError):  # a huge integer; a SymPy symbol, or an array
            tolerance = math.nan
        if not 1e-14 <= tolerance <= 1:
            found = quote(str(table["tolerance"]))
            raise InputError(f"filter.tolerance must be a number from 1e-14 to 1, not {found}")
        targets = near if isinstance(near, list | tuple) else [near]
        depth = checked_depth(table.get("depth", depth), least=1)
        return cls(depth, tolerance, tuple(map(_nearest_double, targets)))

    @property
    def depths(self) -> tuple[int, int, int]:
        """The depths at which p/q must agree."""
        return 3 * self.depth // 4, self.depth - 1, self.depth

    @np.errstate(all="ignore")
    def decide(self, estimates: Estimates) -> NDArray[np.uint8]:
        """Return the decisions that hold for every p and q within the radii, or else DOUBTFUL.

        These are the tests of `decide_exactly`. Every comparison with NaN is false.
        """
        p, q, radius = np.moveaxis(estimates.readings, -1, 0).copy()
        sizes = np.abs(p) + np.abs(q)
        radius += _ROUNDING * sizes
        larger = np.maximum(np.abs(p[-1]), np.abs(q[-1]))
        least, most = (self.tolerance * (larger + sign * radius[-1]) for sign in (-1, 1))

        gap = np.abs(p[:-1] * q[-1] - p[-1] * q[:-1])
        error = radius[:-1] * (sizes[-1] + 2 * radius[-1]) + radius[-1] * sizes[:-1]
        unsettled = (gap - error > most * (np.abs(q[:-1]) + radius[:-1])).any(axis=0)
        settled = (gap + error < least * (np.abs(q[:-1]) - radius[:-1])).all(axis=0)
        settled &= (np.abs(q) > radius).all(axis=0)

        far, near = np.full(len(larger), bool(self.near)), np.full(len(larger), not self.near)
        for target in self.near:
            gap, error = np.abs(p[-1] - target * q[-1]), radius[-1] * (1 + abs(target))
            far &= gap - error > most
            near |= gap + error < least
        causes = [estimates.statuses == AT_A_POLE, unsettled, far, settled & near]
        return np.select(causes, [POLE, UNSETTLED, FAR, KEPT], DOUBTFUL).astype(np.uint8)

    def decide_exactly(self, fractions: Sequence[tuple[fmpz, fmpz]]) -> int:
        """Apply the rule to p and q at the `depths`. They need not be in lowest terms.

        The tolerance is the decimal that was written. A target is known to its last place.
        """
        *earlier, (p, q) = fractions
        top, bottom = Fraction(repr(self.tolerance)).as_integer_ratio()

        def differs(numerator: fmpz, denominator: fmpz, leeway: int = 0) -> bool:
            gap = abs(numerator * q - p * denominator) - leeway * abs(q)
            return bool(gap * bottom > top * max(abs(p), abs(q)) * abs(denominator))

        def is_far(target: float) -> bool:
            last_place, scale = math.ulp(target).as_integer_ratio()
            return differs(fmpz(int(Fraction(target) * scale)), fmpz(scale), last_place)

        if not all(q for _, q in fractions) or any(differs(*fraction) for fraction in earlier):
            return UNSETTLED
        return FAR if self.near and all(map(is_far, self.near)) else KEPT


def _nearest_double(target: object) -> float:
    limit = Limit.of(target)
    if not math.isfinite(value := float(limit.ball(128))):
        raise InputError(
            f"filter.near must be within the range of doubles, not {quote(limit.text)}"
        )
    return value
