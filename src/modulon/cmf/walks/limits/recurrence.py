"""The three-term recurrence of a 2 x 2 walk that reads one column, and what it proves.

With T = [[A, B], [C, D]] in a basis whose last vector is the column, that column obeys

    B(n-1) w(n+1) = a(n) w(n) - det T(n-1) B(n) w(n-1),    a(n) = D(n) B(n-1) + A(n-1) B(n).

So the rest of the walk after depth N is the continued fraction t(N) = 1 + r(N+1) / t(N+1), with
r(n) = -det T(n-1) B(n) B(n-2) / (a(n) a(n-1)). The discriminant 1 + 4 r(n) decides everything:
whether the walk converges, and from which depth the tail t, and with it the limit, is confined.
"""

from typing import TypeVar

from flint import arb, fmpq, fmpz, fmpz_mat, fmpz_poly

from modulon.cmf.walks.limits import roots
from modulon.cmf.walks.limits.roots import shifted
from modulon.cmf.walks.walk import MAX_DEPTH, Walk

Number = TypeVar("Number", fmpz, arb)


class Recurrence:
    """The recurrence of one walk. Its discriminant is `top` / `bottom`."""

    def __init__(self, walk: Walk) -> None:
        (top_left, corner), (bottom_left, bottom_right) = walk.step.matrix
        determinant, (x, y) = walk.step.determinant, walk.columns.entries()[::2]
        self._basis = [(fmpz(0), x), (fmpz(1), y)] if x else [(y, fmpz(0)), (fmpz(0), y)]
        if x:  # the step in that basis is [[-y, x], [1, 0]] T [[0, x], [1, y]]
            upper, lower = top_left * x + corner * y, bottom_left * x + bottom_right * y
            top_left, corner = bottom_right * x - corner * y, lower * x - upper * y
            bottom_right, determinant = upper, determinant * x * x
        before = shifted(corner, -1)
        self._corners, self._crossed = corner * before, corner * shifted(top_left, -1)
        self._a = bottom_right * before + self._crossed
        self.bottom = self._a * shifted(self._a, -1)
        self.top = self.bottom - 4 * corner * shifted(before * determinant, -1)
        self.is_constant = not corner or walk.rows.det() == 0
        """Whether p/q is the same at every depth."""

    @property
    def growth(self) -> int:
        """The power of n with which the discriminant grows."""
        return int(self.top.degree() - self.bottom.degree())

    @property
    def oscillates(self) -> bool:
        """Whether p/q has no limit, finite or infinite, unless a singular step freezes it.

        A positive discriminant gives a limit unless it grows faster than n^2 (Stern and Stolz), and
        a negative one only if it is no further below zero than -1 / (4 n^2).
        """
        if not self._a:
            return True
        growth, lead = self.growth, self.top.leading_coefficient()
        if lead >= 0:
            return growth > 2
        return bool(growth > -2 or (growth == -2 and -4 * lead > self.bottom.leading_coefficient()))

    def scale(self, least: int = 1) -> float:
        """Return the n, from `least` on, from which the discriminant follows its leading term."""
        parts = self.top, self.bottom, self.top - self.bottom
        return max(roots.largest_size(part, least) for part in parts)

    def least_tail(self, depth: int) -> fmpq | None:
        """Return a positive lower bound on t(depth); None if the walk may still turn after that.

        If -r(n+1) <= (1 - g(n)) g(n+1) from the depth on, then t(n) >= g(n) there (Pringsheim).
        g = 1/2 serves where the discriminant is not negative, and g = 1/2 - 1/(4m), with m a
        shift of n, where it is at least -1 / (4m (m + 1)).
        """
        if not roots.stays_positive(self.bottom, depth + 1):
            return None
        if not self.top or roots.stays_positive(self.top, depth + 1):
            return fmpq(1, 2)
        for lag in sorted({0, depth // 32}):
            m = fmpz_poly([-1 - lag, 1])
            margin = 4 * m * (m + 1) * self.top + self.bottom
            if not margin or roots.stays_positive(margin, depth + 1):
                return fmpq(1, 2) - fmpq(1, 4 * (depth - lag))
        return None

    def turning_depth(self, least: int) -> int:
        """Double a depth until it has a `least_tail` or is out of reach, and return it."""
        while least <= MAX_DEPTH and self.least_tail(least) is None:
            least *= 2
        return least

    def column(self, depth: int, top: Number, bottom: Number) -> list[Number]:
        """Return the column that reads the limit from the product to a depth, if t = top / bottom.

        For an infinite t it is a positive multiple of the walk's own column.
        """
        a = self._a(depth)
        sign = -1 if a < 0 else 1
        upper, lower = bottom * self._corners(depth), top * a - bottom * self._crossed(depth)
        return [sign * (x * upper + y * lower) for x, y in self._basis]

    def polynomial_column(self, top: fmpz_poly, bottom: fmpz_poly) -> list[fmpz_poly]:
        """Return `column` as a function of the depth, up to its sign, for a t rational in n."""
        upper, lower = bottom * self._corners, top * self._a - bottom * self._crossed
        return [x * upper + y * lower for x, y in self._basis]

    def far_columns(self, depth: int, least_tail: fmpq) -> fmpz_mat:
        """Return columns such that the limit lies between what they and the walk's own read."""
        return fmpz_mat([[x, x] for x in self.column(depth, least_tail.p, least_tail.q)])
