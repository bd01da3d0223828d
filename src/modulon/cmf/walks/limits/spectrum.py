"""What the eigenvalues of a step say about a walk that has no three-term recurrence."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

from flint import acb, arb, fmpz_poly

from modulon.cmf.precision import working_precision
from modulon.cmf.walks import matrices
from modulon.cmf.walks.limits import roots
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import MAX_DEPTH
from modulon.parallel.cached import cached_property


class Spectrum:
    """The eigenvalues of T(n) as n grows. The dominant ones are those of the largest modulus.

    They are taken to keep their order of size once the symmetric functions of their squares follow
    their leading terms. That stands for the last root of a discriminant, but is no proof.
    """

    def __init__(self, step: Step) -> None:
        self._terms = terms = matrices.characteristic(step.matrix)
        self._leading_invariants = [terms[-1], _of_the_squares(terms, 1)]
        dominant, gaps = _dominant_and_gaps(leading_polynomial(terms)[1])
        self.gap = gaps[0] if gaps else 1.0
        """The share of the dominant modulus by which the next eigenvalue falls short of it."""
        self.n_dominant = len(dominant)
        self.is_complex_pair = len(dominant) == 2 and not dominant[0].imag.contains(0)

    @property
    def least_gap(self) -> float:
        """The `gap` between the two closest eigenvalues of different moduli."""
        terms, gaps = self._terms, []
        while any(terms[1:]):
            _, polynomial = leading_polynomial(terms)
            gaps += _dominant_and_gaps(polynomial)[1]
            terms = terms[polynomial.degree() - next(k for k, x in enumerate(polynomial) if x) :]
        return min(gaps, default=1.0)

    def turning_depth(self, gap: float, *, of_all: bool) -> int:
        """Return a power of two from which the dominant eigenvalues, or all, keep their order.

        It is the later, the smaller the `gap` below the eigenvalue that the walk follows.
        """
        invariants = self._invariants if of_all else self._leading_invariants
        size = max(2 * max(map(roots.typical_size, invariants)) / gap, self.scale(of_all=of_all))
        depth = 1 << int(min(size, 2 * MAX_DEPTH)).bit_length()
        while depth <= MAX_DEPTH and not all(roots.keeps_its_sign(x, depth) for x in invariants):
            depth *= 2
        return depth

    def scale(self, *, of_all: bool) -> float:
        """Return the n from which the dominant eigenvalues, or all, follow their leading terms."""
        return max(map(roots.largest_size, self._invariants)) if of_all else self._leading_scale

    @cached_property
    def _leading_scale(self) -> float:
        return max(map(roots.largest_size, self._leading_invariants))

    @cached_property
    def _invariants(self) -> list[fmpz_poly]:
        later = [_of_the_squares(self._terms, k) for k in range(2, len(self._terms) - 1)]
        return self._leading_invariants + later


def _of_the_squares(terms: list[fmpz_poly], k: int) -> fmpz_poly:
    """Return term k for the squares of the eigenvalues, up to its sign (Graeffe's step)."""
    reach = range(1, min(k, len(terms) - 1 - k) + 1)
    return terms[k] * terms[k] + 2 * sum((-1) ** j * terms[k - j] * terms[k + j] for j in reach)


def leading_polynomial(terms: Sequence[fmpz_poly]) -> tuple[Fraction, fmpz_poly]:
    """Return s, and the polynomial whose roots are the limits of the eigenvalues over n^s.

    s is the least power that bounds them. From a later vertex of the Newton polygon on, the terms
    give the eigenvalues of a lower order.
    """
    rises = [term.degree() - terms[0].degree() for term in terms]
    slopes = (Fraction(rises[k], k) for k, term in enumerate(terms) if k and term)
    slope = max(slopes, default=Fraction(0))
    leading = [x.leading_coefficient() * (rises[k] == slope * k) for k, x in enumerate(terms)]
    return slope, fmpz_poly(leading[::-1])


def complex_roots(polynomial: fmpz_poly) -> list[acb]:
    """List each root as often as it occurs."""
    # python-flint 0.9 declares a list of roots, and returns each with its multiplicity.
    counted: list[tuple[acb, int]] = polynomial.complex_roots()  # type: ignore[assignment, unused-ignore]
    return [root for root, count in counted for _ in range(count)]


def _dominant_and_gaps(polynomial: fmpz_poly) -> tuple[list[acb], list[float]]:
    """Return the roots of the largest modulus, and the relative gap below each modulus."""
    with working_precision(64 + 2 * polynomial.height_bits()):
        found = complex_roots(polynomial)
        sizes = sorted(map(abs, found), key=arb.mid, reverse=True)
        dominant = [root for root in found if abs(root).overlaps(sizes[0])]
        gaps = [float(1 - y / x) for x, y in pairwise(sizes) if not x.overlaps(y)]
        return dominant, [max(gap, 1 / MAX_DEPTH) for gap in gaps]
