"""Chooses the folds of two formulas, from the ratios of their solutions."""

from typing import NamedTuple

from modulon.cmf.equivalences.infinity import fold_ratio
from modulon.cmf.equivalences.systems import System

MAX_FOLD = 24
MAX_FOLDED_DEGREE = 2000

# Two folds that grow alike can still differ by a root of unity of degree 1 or 2. These are the
# orders of such roots, and of their quotients.
_ORDERS = (1, 2, 3, 4, 6, 12)


class Folds(NamedTuple):
    """The folds that are worth trying, each pair a multiple of the one before."""

    pairs: list[tuple[int, int]]
    is_complete: bool
    """Whether formulas that no pair relates are related by no folds at all."""


def folds_of(first: System, second: System) -> Folds:
    """Find the least folds with the same growth at infinity, for two systems of one kind."""
    ratio, kind = fold_ratio(first.scale, second.scale), first.infinity.convergence
    is_exact = kind != "power" or (first.singularities.is_exact and second.singularities.is_exact)
    if ratio is None:
        return Folds([], is_exact)
    if max(ratio.numerator, ratio.denominator) > MAX_FOLD:
        return Folds([], is_complete=False)
    pairs: list[tuple[int, int]] = []
    for order in _ORDERS[:2] if kind == "factorial" else _ORDERS:  # its C is rational
        pair = ratio.numerator * order, ratio.denominator * order
        leading = first.infinity.folded_leading(pair[0])
        if leading != second.infinity.folded_leading(pair[1]):
            continue
        degree = max(pair[0] * first.degree, pair[1] * second.degree)
        if max(pair) > MAX_FOLD or degree > MAX_FOLDED_DEGREE:
            return Folds(pairs, is_complete=False)
        # If C is a root of unity, then C and 1/C differ by one too, until a fold makes them 1.
        is_last = kind != "power" or leading == 1
        if is_last or not pairs:
            pairs.append(pair)
        if is_last:
            break
    return Folds(pairs, is_exact)


def singularities_agree(first: System, second: System) -> bool:
    """Tell whether the folds that match two systems' scales have the same singularities.

    What differs at the least such folds differs at all their multiples.
    """
    ratio = fold_ratio(first.scale, second.scale)
    left, right = first.singularities, second.singularities
    if ratio is None or left.n_points * ratio != right.n_points:
        return False
    if max(ratio.numerator, ratio.denominator) > MAX_FOLD:
        return True
    return left.folded(ratio.numerator) == right.folded(ratio.denominator)
