"""The deflated continued fraction of a 2 x 2 walk.

With T = [[A, B], [C, D]] in a basis whose last vector is the column that is read, that column obeys

    B(n-1) w(n+1) = a(n) w(n) - det T(n-1) B(n) w(n-1),    a(n) = D(n) B(n-1) + A(n-1) B(n).

Scaled so that each w(n+1) gains a factor B(n-1) on w(n), these are the numerators and denominators
of the fraction with that a, and b(n) = -det T(n-1) B(n) B(n-2), but for their first two values.
"""

from math import inf
from typing import NamedTuple

from flint import fmpz_mat, fmpz_poly

from modulon.arguments import shown
from modulon.cmf.recurrences.deflation import deflate
from modulon.cmf.walks.limits.roots import shifted
from modulon.cmf.walks.product_tree import multiply_primitive, primitive
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.steps import Step, first_root
from modulon.cmf.walks.walk import Walk, check_product
from modulon.errors import VerificationError

MAX_LAG = 100_000  # the Mobius map holds the product of so many steps, which takes a second or so
# Of an entry of a field's step. At this size each of FLINT's gcds, which Ctrl-C cannot stop, takes
# about a second.
MAX_ENTRY_BITS = 1 << 22

FIRST_COLUMN, LAST_COLUMN = fmpz_mat([[1, 1], [0, 0]]), fmpz_mat([[0, 0], [1, 1]])
"""The `Walk.columns` that read both p and q from one column."""

_ZERO, _ONE, _NEXT = fmpz_poly(), fmpz_poly([1]), fmpz_poly([1, 1])


class Deflated(NamedTuple):
    """The fraction a(0) + b(1)/(a(1) + ...), with nothing left to divide out, and its walk.

    The leading coefficient of a is positive, and b has no positive integer root.
    """

    a: fmpz_poly
    b: fmpz_poly
    mobius: fmpz_mat
    """It takes the convergent at depth N to the walk's value at depth N + `lag`."""
    lag: int

    def walk(self) -> Walk:
        """Return the walk of the fraction itself, without the Mobius map."""
        return polynomial_walk(self.a, self.b)


def polynomial_walk(a: fmpz_poly, b: fmpz_poly) -> Walk:
    """Return the walk of a fraction whose terms are integer polynomials."""
    matrix = [[_ZERO, b(_NEXT)], [_ONE, a(_NEXT)]]
    rows = fmpz_mat(2, 2, [1, a[0], 0, 1])
    return Walk(Step(matrix, _ONE, _ONE), rows, LAST_COLUMN, is_fraction=True)


def fraction_of(walk: Walk) -> Deflated:
    """Turn a second-order walk into a continued fraction, or raise a `WalkError` that says why.

    The lag is 0 for a fraction and 1 for a field's walk, unless b would then have a positive
    integer root or the walk repeats a value. The fraction then begins after the last such depth.
    """
    rows, step = _in_basis(walk)
    a, b, gain = _three_terms(step)
    a, b, divisor = deflate(a, b)
    lag = max(int(not walk.is_fraction), _last_root(step.matrix[0][1]) + 1, _last_root(b) + 1)
    if lag > MAX_LAG:
        message = f"its fraction begins at depth {shown(lag)}; the limit is {MAX_LAG:,}"
        raise WalkError("error", message)
    if lag > 1:
        check_product(step, lag)
    if lag != 1:
        a, b = shifted(a, lag - 1), shifted(b, lag - 1)

    # Neither b nor B vanishes from the lag on, so gain / divisor has no zero or pole there.
    common = gain.gcd(divisor)
    top, bottom = (gain // common)(lag), (divisor // common)(lag)
    product = multiply_primitive([rows, *map(step.at, range(lag))])
    later = product * step.at(lag)
    ours = [product[0, 1] * bottom, later[0, 1] * top, product[1, 1] * bottom, later[1, 1] * top]
    first_two = fmpz_mat(2, 2, [a[0], a[0] * a(1) + b(1), 1, a(1)])
    mobius = normalised(fmpz_mat(2, 2, ours) * adjugate(first_two))

    p, q = (mobius * first_two * fmpz_mat(2, 1, [b(2), a(2)])).entries()
    last = later * step.at(lag + 1)
    if p * last[1, 1] != q * last[0, 1] or not mobius.det():
        raise VerificationError("a walk and its continued fraction disagree")
    return Deflated(a, b, mobius, lag)


def normalised(mobius: fmpz_mat) -> fmpz_mat:
    """Return the same map in coprime integers, of which the first that is not 0 is positive."""
    return primitive(mobius if next(filter(None, mobius.entries())) > 0 else -mobius)


def adjugate(mobius: fmpz_mat) -> fmpz_mat:
    """Return the inverse map."""
    p, q, r, s = mobius.entries()
    return fmpz_mat(2, 2, [s, -q, -r, p])


def _in_basis(walk: Walk) -> tuple[fmpz_mat, Step]:
    """Return the rows and the step in a basis whose last vector is the column that is read."""
    if walk.step.size != 2:
        size = walk.step.size
        raise WalkError("error", f"a continued fraction needs 2 x 2 matrices, not {size} x {size}")
    if not walk.reads_one_column:
        raise WalkError("error", "a continued fraction needs p and q to be read from one column")
    n_bits = max(x.length() * x.height_bits() for row in walk.step.matrix for x in row)
    if n_bits > MAX_ENTRY_BITS and not walk.is_fraction:
        excess = f"{n_bits:,} bits; the limit for a continued fraction is {MAX_ENTRY_BITS:,}"
        raise WalkError("error", f"the trajectory's step has a polynomial of {excess}")
    if not walk.is_endless:
        raise walk.end()
    x, y = walk.columns.entries()[::2]
    if not (x or y):
        raise WalkError("small_denominator", "q is 0 at every depth")
    (p, q), (r, s) = walk.step.matrix
    if not x:
        rows, step = walk.rows, walk.step
    elif not y:
        rows, step = walk.rows * fmpz_mat(2, 2, [0, 1, 1, 0]), Step([[s, r], [q, p]], _ONE, _ONE)
    else:
        upper, lower = p * x + q * y, r * x + s * y
        matrix = [[p * y - r * x, upper * y - lower * x], [r, lower]]
        rows, step = walk.rows * fmpz_mat(2, 2, [1, x, 0, y]), Step(matrix, _ONE, _ONE)
    if not (step.matrix[0][1] and rows.det()):
        raise WalkError("rational", "p/q is the same at every depth")
    return rows, step


def _three_terms(step: Step) -> tuple[fmpz_poly, fmpz_poly, fmpz_poly]:
    """Return a and b before deflation, and the factor that w(n+1) gains on w(n)."""
    (top_left, corner), (bottom_left, bottom_right) = step.matrix
    if top_left:
        gain = shifted(corner, -1)
        a = bottom_right * gain + corner * shifted(top_left, -1)
        b = -corner * shifted(gain * step.determinant, -1)
    else:  # the step of a fraction, from which B(n-1) would only be divided out again
        a, b, gain = bottom_right, corner * shifted(bottom_left, -1), _ONE
    if not a:
        raise WalkError("not_converging", "p/q takes two values in turn, as a fraction with a = 0")
    return a, b, gain


def _last_root(polynomial: fmpz_poly) -> int:
    """Return the greatest integer root that is not negative, or -1."""
    last = -1
    while (root := first_root(polynomial)) != inf:
        last += int(root) + 1
        polynomial = shifted(polynomial, int(root) + 1)
    return last
