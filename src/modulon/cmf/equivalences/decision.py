"""Decides whether two formulas are equivalent."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from flint import fmpz_poly

from modulon.cmf.equivalences.certificates import MAX_DEGREE, Certificate, solve
from modulon.cmf.equivalences.curvature import PRIMES
from modulon.cmf.equivalences.folds import (
    MAX_FOLD,
    MAX_FOLDED_DEGREE,
    folds_of,
    singularities_agree,
)
from modulon.cmf.equivalences.minimal import may_be_exchanged
from modulon.cmf.equivalences.systems import System
from modulon.cmf.expressions.rational import polynomial_text
from modulon.cmf.formulas.pcf import FormulaLike, as_formula

if TYPE_CHECKING:
    import sympy

Status = Literal["equivalent", "different", "not_found"]

_KINDS = {
    "factorial": "a power of n!",
    "exponential": "C^n, with C no root of unity",
    "root": "exp(c sqrt n)",
    "power": "a power of n",
}
_UNEQUAL_SCALES = {
    "factorial": "no folds give the ratios of their solutions the same factorial growth",
    "exponential": "no folds give them the same rate x1/x2",
    "root": "no folds give the ratios of their solutions the same growth exp(c sqrt n)",
    "power": "only one of them has singularities that cannot be removed",
}


class Equivalence:
    """The answer of `equivalence`. As a truth value it tells whether they are equivalent.

    Attributes
    ----------
    status : str
        ``"equivalent"`` or ``"different"``, both of which are proven, or ``"not_found"``.
    reason : str
        What shows the status: the certificate, the invariant that differs, or the limit reached.
    folds : tuple of int or None
        The folds (k1, k2) of the two formulas, if they are equivalent.
    matrix : SymPy matrix or None
        The matrix U of polynomials in ``Symbol("n")``, if they are equivalent.
    matrix_text : list of lists of str, or None
        The same as text that SymPy reads, which is made far faster.
    """

    def __init__(self, status: Status, reason: str, certificate: Certificate | None = None) -> None:
        self.status, self.reason = status, reason
        self.folds = certificate.folds if certificate else None
        self._coefficients = certificate and [
            [[int(c) for c in entry.coeffs()] for entry in row] for row in certificate.matrix
        ]

    @property
    def matrix(self) -> sympy.Matrix | None:
        if self._coefficients is None:
            return None
        import sympy

        n = sympy.Symbol("n")
        rows = self._coefficients
        return sympy.Matrix([[sympy.Poly(x[::-1], n).as_expr() for x in row] for row in rows])

    @property
    def matrix_text(self) -> list[list[str]] | None:
        if self._coefficients is None:
            return None
        return [[polynomial_text(fmpz_poly(x)) for x in row] for row in self._coefficients]

    def as_dict(self) -> dict[str, object]:
        """Return the answer as JSON can hold it."""
        matrix = self.matrix_text
        return {"status": self.status, "reason": self.reason, "folds": self.folds, "matrix": matrix}

    def __bool__(self) -> bool:
        return self.status == "equivalent"

    def __repr__(self) -> str:
        return f"<Equivalence {self.status}: {self.reason}>"


def equivalence(first: FormulaLike, second: FormulaLike) -> Equivalence:
    """Prove that two continued fractions are the same formula in two forms, or that they are not.

    With M(n) = [[0, b(n)], [1, a(n)]], the fold by k is F(n) = M(kn - k + 1) ... M(kn). Two
    formulas are equivalent if F1(n) U(n + 1) = c(n) U(n) F2(n) for some folds, an invertible matrix
    U of polynomials with rational coefficients, and a rational function c. If both converge, U must
    also take one limit to the other, as it does of itself unless they converge like a power of n.
    Of a fraction that ends, U relates only the tail beyond that end, and the reason says so.

    Parameters
    ----------
    first, second : PCF, pair (a, b), or anything else that `PCF` takes
        They need not converge, and their limits need no name.

    Returns
    -------
    Equivalence
        Its U was checked exactly, for the formulas as they were given. The status is
        ``"not_found"`` if U would need too high a fold or degree.

    Raises
    ------
    ValueError
        If a formula cannot be read.

    Examples
    --------
    >>> answer = equivalence(("2", "n^2"), ("1", "n^2 + n"))
    >>> answer.status, answer.folds
    ('equivalent', (1, 1))
    >>> answer.matrix
    Matrix([
    [ n, -n**2],
    [-1, n - 1]])
    >>> equivalence(("2n + 1", "n^2"), ("3n + 1", "n - 2n^2")).reason
    'proven: no folds give them the same rate x1/x2'
    """
    systems = System(as_formula(first)), System(as_formula(second))
    kinds = [_KINDS[system.infinity.convergence] for system in systems]
    if kinds[0] != kinds[1]:
        return _different(f"the ratios of their solutions grow like {kinds[0]} and like {kinds[1]}")
    folds = folds_of(*systems)
    if folds.is_complete and not folds.pairs:
        return _different(_UNEQUAL_SCALES[systems[0].infinity.convergence])
    if systems[0].infinity.exponent_class != systems[1].infinity.exponent_class:
        return _different("their exponents at infinity do not differ by an integer")
    if all(x.singularities.is_exact for x in systems) and not singularities_agree(*systems):
        return _different("their singularities, the roots of b that no U removes, differ")
    for pair in folds.pairs:
        if certificate := solve(*systems, pair).certificate:
            return proven(certificate, *systems)
    if folds.is_complete:
        return _refuted(*systems, folds.pairs[-1])
    return Equivalence(
        "not_found",
        f"they may need a fold above {MAX_FOLD}, or one of degree above {MAX_FOLDED_DEGREE:,}, "
        "or the roots of b lie too far apart to tell which folds they need",
    )


def proven(certificate: Certificate, first: System, second: System) -> Equivalence:
    degree = max(entry.degree() for row in certificate.matrix for entry in row)
    reason = f"proven: U has degree {degree} for the folds {certificate.folds}, and was checked"
    for which, system in (("first", first), ("second", second)):
        if system.last_singular_step:
            reason += (
                f"; the {which} formula ends or has a pole, so U relates only its tail beyond "
                f"n = {system.last_singular_step}, and not its value"
            )
    return Equivalence("equivalent", reason, certificate)


def _refuted(first: System, second: System, folds: tuple[int, int]) -> Equivalence:
    """Show that there is no U, at folds that would have one if any had."""
    curvatures = first.curvatures(folds[0]), second.curvatures(folds[1])
    for prime, one, other in zip(PRIMES, *curvatures, strict=True):
        if one != other:
            return _different(f"their p-curvatures differ for p = {prime}")
    certificate, is_complete, exchanges = solve(first, second, folds, prove=True)
    if certificate:
        return proven(certificate, first, second)
    if not is_complete:
        reason = f"no invariant tells them apart, but U may need a degree above {MAX_DEGREE:,}"
        return Equivalence("not_found", reason)
    if exchanges:
        return _different(
            "their recurrences are related, but only by matrices U that exchange the two "
            "solutions, so no U of any folds takes one limit to the other"
        )
    may_exchange = may_be_exchanged(first) and may_be_exchanged(second)
    return _different(
        f"their rates and singularities allow only the folds {folds}, their exponents bound "
        "the degree of U, and the linear system for U has no invertible solution"
        + (" that takes one limit to the other" if may_exchange else "")
    )


def _different(invariant: str) -> Equivalence:
    return Equivalence("different", f"proven: {invariant}")
