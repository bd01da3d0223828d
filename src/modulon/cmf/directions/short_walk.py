"""A walk of a few hundred steps, which shows its limit and the eigenvalues that it follows."""

import math

from flint import fmpz

from modulon.cmf.directions import spectrum
from modulon.cmf.directions.limits import LeadingBits
from modulon.cmf.directions.samples import Growth, Samples, log_distance, log_largest
from modulon.cmf.walks.walk import Walk

_DEPTH_PER_ROOT = 16  # this far beyond the determinant's roots, a step follows its leading terms
_MAX_DEPTH = 1 << 13
_BITS_PER_STEP = 3  # a far start has a deep walk, and needs more bits for its larger coefficients


class ShortWalk(Samples):
    """The samples at half a depth, at that depth and at twice it, beside the facts of the step."""

    def __init__(self, walk: Walk, least_depth: int) -> None:
        self.sizes = spectrum.eigenvalue_sizes(walk.step)
        factors = [factor for factor, _ in walk.step.determinant.factor()[1]]
        linear = [(int(x[1]), int(x[0])) for x in factors if x.degree() == 1]
        self.factors = linear if len(linear) == len(factors) else None
        """The factors of the determinant, if all are linear."""
        needed = _DEPTH_PER_ROOT * max((abs(b) // a for a, b in linear), default=0)
        depth = min(max(least_depth, needed), _MAX_DEPTH)
        super().__init__(walk, [depth // 2, depth, 2 * depth])
        self._log_errors = self.log_error(0), self.log_error(1)

    def irrational_limit(self) -> LeadingBits | None:
        """Return the leading bits of the limit, or None if it is seen to be rational."""
        if not all(map(math.isfinite, self._log_errors)):  # p/q does not move
            return None
        known_bits = min(-self._log_errors[-1] / math.log(2), _BITS_PER_STEP * self.depths[1])
        leading = LeadingBits.of(*self.values[-1], known_bits)
        if (fraction := leading.fraction()) is None:
            return leading
        # The walk's other bits must agree too: log(1 + 10^-15) is very near many fractions.
        p, q = sorted(self.values[-1], key=abs)
        distance = log_distance((p, q), (fmpz(fraction.numerator), fmpz(fraction.denominator)))
        return leading if distance > self._log_errors[-1] else None

    def fit(self) -> tuple[Growth, Growth] | None:
        """Return how the eigenvalue of q grows and the error falls, if the eigenvalues show it."""
        (half, depth, _), size = self.depths, self.walk.step.size
        pairs = zip(self.values[1:], self.products[1:], strict=True)
        before, after = (log_largest(*value) - log_largest(x.det()) / size for value, x in pairs)
        decay = (self._log_errors[0] - self._log_errors[1]) / (depth - half)
        return spectrum.followed(self.sizes, (after - before) / depth, decay, depth)
